// RUN: qt-opt %s | qt-opt | FileCheck %s
// RUN: qt-opt %s --mlir-print-op-generic | qt-opt | FileCheck %s
// RUN: qt-opt %s --emit-bytecode | qt-opt | FileCheck %s

// What version 2 of the dialect wrote must stay readable.
// RUN: qt-opt %S/Inputs/version-2-run-time.mlirbc | FileCheck %s
// RUN: qt-opt %S/Inputs/version-2-run-time.mlir | FileCheck %s

!x = !qtensor.tensor<[2, ?n(9)], f32>
!row = !qtensor.tensor<[2, 1], f32>
!positions = !qtensor.tensor<[?n(9)], i32, eps 1.0, range [0, 8]>
!size = !qtensor.tensor<[1], i32, eps 1.0, range [0, 9]>

// CHECK-LABEL: @ops
// CHECK-SAME: qtensor.least_sizes = {n = 3 : i64}
func.func @ops(%x: !x) -> !x attributes {qtensor.least_sizes = {n = 3}} {
  // CHECK: qtensor.iota 0 ->
  %0 = qtensor.iota 0 -> !positions
  // CHECK: qtensor.iota ?n(9) ->
  %1 = qtensor.iota ?n(9) -> !size
  // CHECK: qtensor.reduce max %arg0 axes [1]
  %2 = qtensor.reduce max %x axes [1] : (!x) -> !row
  // CHECK: qtensor.fail_if %2, "a \22quoted\22 name"
  qtensor.fail_if %2, "a \"quoted\" name" : !row
  // CHECK: qtensor.slice %arg0 axis 1 start ?(?n(9) - 1) count 1
  %3 = qtensor.slice %x axis 1 start ?(?n(9) - 1) count 1 : (!x) -> !row
  // CHECK: qtensor.scale %arg0 by %3 any_sign
  %4 = qtensor.scale %x by %3 any_sign : (!x, !row) -> !x
  return %4 : !x
}

// Equal formulas are one size, however they are written.
// CHECK-LABEL: @derived
// CHECK-SAME: %arg0: !qtensor.tensor<[?((?n(9) + 3) floordiv 4)], f32>
// CHECK-SAME: %arg1: !qtensor.tensor<[2 * ?(?m(4) + ?n(9))], f32>
// CHECK-SAME: %arg2: !qtensor.tensor<[?n(9)], f32>
func.func @derived(
    %halved_twice: !qtensor.tensor<[?((?((?n(9) + 1) floordiv 2) + 1) floordiv 2)], f32>,
    %common_factor: !qtensor.tensor<[?(2 * ?n(9) + 2 * ?m(4))], f32>,
    %cancelled: !qtensor.tensor<[?((2 * ?n(9) + 1) floordiv 2)], f32>) {
  return
}

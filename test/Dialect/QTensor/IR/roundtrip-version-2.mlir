// RUN: qt-opt %s | qt-opt | FileCheck %s
// RUN: qt-opt %s --mlir-print-op-generic | qt-opt | FileCheck %s
// RUN: qt-opt %s --emit-bytecode | qt-opt | FileCheck %s

// What version 2 of the dialect wrote must stay readable.
// RUN: qt-opt %S/Inputs/version-2.mlirbc | FileCheck %s
// RUN: qt-opt %S/Inputs/version-2.mlir | FileCheck %s

!x = !qtensor.tensor<[2, 4], f32>
!row = !qtensor.tensor<[1, 4], f32>
!flag = !qtensor.tensor<[], f32>
!codes = !qtensor.tensor<[2, 4], ui8, eps 0.5, zero_point 3, range [-3, 0]>
!indices = !qtensor.tensor<[2, 4], ui8, eps 1.0, range [0, 3]>
!fixed = !qtensor.tensor<[1, 1], i32, eps 0.25, range [0, 9]>

// CHECK-LABEL: @ops
func.func @ops(%x: !x, %row: !row, %go: !flag, %fixed: !fixed) -> !x {
  // CHECK: qtensor.quantize %arg0 by <round_then_shift, scale [0.5], zero_point [3], codes [0, 3], rounding ceil>
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 3], rounding ceil> : (!x) -> !codes
  // CHECK: qtensor.rescale [%0] * [%arg3] + %arg3 shift 2 rounding floor :
  %1 = qtensor.rescale [%0] * [%fixed] + %fixed shift 2 rounding floor : (!codes, !fixed, !fixed) -> !codes
  // CHECK: qtensor.encode %arg0
  %2 = qtensor.encode %x : (!x) -> !codes
  // CHECK: qtensor.reinterpret %2
  %3 = qtensor.reinterpret %2 : (!codes) -> !indices
  // CHECK: qtensor.gather %arg1[%3] axis 1
  %4 = qtensor.gather %row[%3] axis 1 : (!row, !indices) -> !x
  // CHECK: qtensor.broadcast %arg1
  %5 = qtensor.broadcast %row : (!row) -> !x
  // CHECK: qtensor.drop_eps %5
  %6 = qtensor.drop_eps %5 : (!x) -> !x
  // CHECK: qtensor.apply log1p %6
  %7 = qtensor.apply log1p %6 : (!x) -> !x
  // CHECK: qtensor.round trunc %7
  %8 = qtensor.round trunc %7 : (!x) -> !x
  // CHECK: qtensor.compare ge %8, %arg1
  %9 = qtensor.compare ge %8, %row : (!x, !row) -> !x
  // CHECK: qtensor.select %9, %4, %arg1
  %10 = qtensor.select %9, %4, %row : (!x, !x, !row) -> !x
  // CHECK: qtensor.while %arg2, [%10]
  %11 = qtensor.while %go, [%10] : (!flag, !x) -> !x {
  ^bb0(%carried: !x):
    // CHECK: qtensor.maximum %arg4, %arg1
    %12 = qtensor.maximum %carried, %row : (!x, !row) -> !x
    // CHECK: qtensor.minimum %12, %arg0
    %13 = qtensor.minimum %12, %x : (!x, !x) -> !x
    // CHECK: qtensor.yield %arg2, [%13]
    qtensor.yield %go, [%13] : !flag, !x
  }
  return %11 : !x
}

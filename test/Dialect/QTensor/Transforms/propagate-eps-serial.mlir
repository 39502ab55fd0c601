// RUN: qt-opt %s --qtensor-propagate-eps | FileCheck %s
// RUN: qt-opt %s --qtensor-propagate-eps --qtensor-integerize | FileCheck %s --check-prefix=CODES

// The eps laws of scans, scatters and sorts, and the codes that they then run on.

!x = !qtensor.tensor<[4], f32>
!positive = !qtensor.tensor<[4], f32, eps 0.5, range [1, 10]>
!signed = !qtensor.tensor<[4], f32, eps 0.5, range [-3, 2]>
!finer = !qtensor.tensor<[4], f32, eps 0.3, range [-3, 2]>
!ids = !qtensor.tensor<[4], ui8, eps 1.0, range [0, 3]>

// CHECK-LABEL: @scan
// CHECK: scan sum {{.*}} -> !qtensor.tensor<[4], f32, eps 0.5, range [0, 40]>
// CHECK: scan max {{.*}} : !qtensor.tensor<[4], f32, eps 0.5, range [1, 10]>{{$}}
// CHECK: scan product {{.*}} -> !qtensor.tensor<[4], f32, no_eps>
func.func @scan(%x: !positive) -> (!x, !x, !x) {
  %0 = qtensor.scan sum %x axis 0 : !positive -> !x
  %1 = qtensor.scan max %x axis 0 : !positive -> !x
  %2 = qtensor.scan product %x axis 0 : !positive -> !x
  return %0, %1, %2 : !x, !x, !x
}

// All four terms may fall on one position.
// CHECK-LABEL: @scatter
// CHECK: scatter sum {{.*}} -> !qtensor.tensor<[4], f32, eps 0.5, range [-11, 18]>
// CHECK: scatter replace {{.*}} -> !qtensor.tensor<[4], f32, eps 0.5, range [-3, 10]>
// CHECK: scatter sum {{.*}} -> !qtensor.tensor<[4], f32, no_eps>
func.func @scatter(%old: !positive, %x: !signed, %y: !finer, %ids: !ids) -> (!x, !x, !x) {
  %0 = qtensor.scatter sum at %ids into %old from %x axis 0 : (!ids, !positive, !signed) -> !x
  %1 = qtensor.scatter replace at %ids into %old from %x axis 0 : (!ids, !positive, !signed) -> !x
  %2 = qtensor.scatter sum at %ids into %old from %y axis 0 : (!ids, !positive, !finer) -> !x
  return %0, %1, %2 : !x, !x, !x
}

!bytes = !qtensor.tensor<[4], i8, eps 0.5>
!order = !qtensor.tensor<[4], i32, eps 1.0, range [0, 3]>

// CODES-LABEL: @on_codes
// CODES: %[[SUMS:.*]] = qtensor.scan sum %arg0 {{.*}} -> !qtensor.tensor<[4], i32, eps 0.5, range [-512, 508]>
// CODES: %[[ADDED:.*]] = qtensor.scatter sum at %arg1 into %[[SUMS]] from %arg0 {{.*}} -> !qtensor.tensor<[4], i32, eps 0.5
// CODES: qtensor.argsort %[[ADDED]]
func.func @on_codes(%codes: !bytes, %ids: !ids) -> !order {
  %x = qtensor.dequantize %codes : !bytes -> !x
  %0 = qtensor.scan sum %x axis 0 : !x
  %1 = qtensor.scatter sum at %ids into %0 from %x axis 0 : (!ids, !x, !x) -> !x
  %2 = qtensor.argsort %1 axis 0 count 4 : !x -> !order
  return %2 : !order
}

// RUN: qt-opt %s --canonicalize | FileCheck %s

!x = !qtensor.tensor<[2, 3], f32>
!t = !qtensor.tensor<[3, 2], f32>

// CHECK-LABEL: @moves_cancel
// CHECK-NEXT:  return %arg0
func.func @moves_cancel(%x: !x) -> !x {
  %0 = qtensor.transpose %x [1, 0] : (!x) -> !t
  %1 = qtensor.transpose %0 [1, 0] : (!t) -> !x
  %2 = qtensor.reshape %1 : (!x) -> !t
  %3 = qtensor.reshape %2 : (!t) -> !x
  %4 = qtensor.slice %3 axis 1 start 0 count 3 : (!x) -> !x
  %5 = qtensor.concat %4 axis 0 : (!x) -> !x
  %6 = qtensor.clamp %5 : (!x) -> !x
  return %6 : !x
}

// A square transpose keeps the type, and is no identity.
// CHECK-LABEL: @square_transpose
// CHECK-NEXT:  qtensor.transpose
func.func @square_transpose(%x: !qtensor.tensor<[2, 2], f32>) -> !qtensor.tensor<[2, 2], f32> {
  %0 = qtensor.transpose %x [1, 0] : (!qtensor.tensor<[2, 2], f32>) -> !qtensor.tensor<[2, 2], f32>
  return %0 : !qtensor.tensor<[2, 2], f32>
}

// CHECK-LABEL: @constants_fold_up_to_a_quantizer
// CHECK-NEXT:  %[[C:.*]] = qtensor.constant dense<[1.0{{0*}}e+00, 4.0{{0*}}e+00, 3.0{{0*}}e+00, 6.0{{0*}}e+00]>
// CHECK-NEXT:  qtensor.quantize %[[C]]
func.func @constants_fold_up_to_a_quantizer() -> !qtensor.tensor<[4], f32> {
  %0 = qtensor.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32> -> !x
  %1 = qtensor.transpose %0 [1, 0] : (!x) -> !t
  %2 = qtensor.slice %1 axis 0 start 0 count 2 step 2 : (!t) -> !qtensor.tensor<[2, 2], f32>
  %3 = qtensor.reshape %2 : (!qtensor.tensor<[2, 2], f32>) -> !qtensor.tensor<[4], f32>
  %4 = qtensor.quantize %3 by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]>
      : (!qtensor.tensor<[4], f32>) -> !qtensor.tensor<[4], f32>
  return %4 : !qtensor.tensor<[4], f32>
}

// RUN: qt-opt %s --convert-qtensor-to-quant=qcast | FileCheck %s
// RUN: qt-opt %s --convert-qtensor-to-quant --canonicalize | FileCheck %s --check-prefix=EXACT --implicit-check-not=qcast
// RUN: qt-opt %s --convert-qtensor-to-quant --convert-quant-to-qtensor | FileCheck %s --check-prefix=BACK --implicit-check-not=cast --implicit-check-not=linalg

!x = !qtensor.tensor<[batch: ?batch(8), 2], f32>
!u = !qtensor.tensor<[batch: ?batch(8), 2], ui8, eps 0.5, zero_point 3, range [-3, 252]>

// CHECK-LABEL: @codes(
// CHECK-SAME:    %[[X:.*]]: tensor<?x2xf32> {qtensor.axes =
// CHECK-NEXT:    %[[Q:.*]] = quant.qcast %[[X]] : {{.*}} to tensor<?x2x!quant.uniform<u8:f32, 5.000000e-01:3>>
// CHECK-NEXT:    %[[Y:.*]] = quant.dcast %[[Q]]
// CHECK-NEXT:    return %[[Q]], %[[Y]]
// BACK-LABEL:  @codes(%{{.*}}: !qtensor.tensor<[batch: ?batch(8), 2], f32>)
// BACK-NEXT:     qtensor.quantize {{.*}} scale [0.5], zero_point [3], codes [0, 255]> {{.*}} ui8, eps 0.5, zero_point 3, range [-3, 252]>
// BACK-NEXT:     qtensor.dequantize
func.func @codes(%x: !x) -> (!u, !x) {
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]> : (!x) -> !u
  %y = qtensor.dequantize %q : (!u) -> !x
  return %q, %y : !u, !x
}

// CHECK-LABEL: @fake_per_channel
// CHECK-NEXT:    quant.qcast {{.*}}!quant.uniform<i8<-8:7>:f32:1, {5.000000e-01:1,2.500000e-01:-2}>
// CHECK-NEXT:    quant.dcast
// EXACT-LABEL: @fake_per_channel
// EXACT:         linalg.generic {{.*}}qtensor.formula = "round_then_shift"
// EXACT:           math.roundeven
// EXACT:         quant.scast {{.*}}!quant.uniform<i8<-8:7>:f32:1, {5.000000e-01:1,2.500000e-01:-2}>
// EXACT-NEXT:    quant.dcast
// BACK-LABEL:  @fake_per_channel
// BACK-NEXT:     by <round_then_shift, axis 1, scale [0.5, 0.25], zero_point [1, -2], codes [-8, 7]>
// BACK-NEXT:     return
func.func @fake_per_channel(%x: !x) -> !x {
  %y = qtensor.quantize %x by <round_then_shift, axis 1, scale [0.5, 0.25], zero_point [1, -2], codes [-8, 7]> : (!x) -> !x
  return %y : !x
}

!w = !qtensor.tensor<[2], ui8, eps #qtensor.eps<axis 0 [0.5, 2.0]>, zero_point 128, range [-128, 127]>
!v = !qtensor.tensor<[2], f32>

// CHECK-LABEL: @weights
// CHECK-NEXT:    arith.constant dense<[1, -56]> : tensor<2xi8>
// CHECK-NEXT:    quant.scast {{.*}}!quant.uniform<u8:f32:0, {5.000000e-01:128,2.000000e+00:128}>
// CHECK-NEXT:    quant.dcast
// BACK-LABEL:  @weights
// BACK-NEXT:     qtensor.constant dense<[1, 200]> : tensor<2xui8>
func.func @weights() -> !v {
  %codes = qtensor.constant dense<[1, 200]> : tensor<2xui8> -> !w
  %y = qtensor.dequantize %codes : (!w) -> !v
  return %y : !v
}

!wide = !qtensor.tensor<[2], i64, eps 1.0, range [0, 9]>
!both = !qtensor.tensor<[2, 2], i32, eps #qtensor.eps<axis 0 [1.0, 2.0] * axis 1 [1.0, 3.0]>, range [0, 9]>
!other = !qtensor.tensor<[2], i8, eps 0.5, zero_point -128, range [0, 255]>

// CHECK-LABEL: @cannot_be_said
// CHECK-SAME:    !qtensor.tensor<[2], i64
// CHECK-SAME:    !qtensor.tensor<[2, 2], i32
// CHECK:         qtensor.quantize {{.*}} rounding floor
// CHECK:         qtensor.quantize {{.*}} zero_point -128
// BACK-LABEL:  @cannot_be_said
func.func @cannot_be_said(%x: !v, %wide: !wide, %both: !both) -> (!v, !other) {
  %floor = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255], rounding floor> : (!v) -> !v
  %moved = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!v) -> !other
  return %floor, %moved : !v, !other
}

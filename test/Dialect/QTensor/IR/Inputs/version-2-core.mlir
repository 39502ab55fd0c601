func.func private @types(
    !qtensor.tensor<[], f32>,
    !qtensor.tensor<[batch: ?n(64), "a b": ?n(64) * 7 * ?m(2) * 7, 3], f32, no_eps>,
    !qtensor.tensor<[4], ui8, eps 0.30000000000000004, zero_point 3, range [-3, 252]>,
    !qtensor.tensor<[2, 2], f32, eps #qtensor.eps<axis 0 [0.5, 8.0e-10] * axis 1 [1.0, 2.0]>, range [0, 1]>,
    !qtensor.tensor<[5], i8, eps #qtensor.eps<axis 0 [1.0, 2.0, 3.0, 4.0, 5.0]>, range [-127, 127]>)

!x = !qtensor.tensor<[1, 2, 4], f32>
!w = !qtensor.tensor<[2, 1, 3], f32>
!codes = !qtensor.tensor<[2, 1, 3], i8, eps 0.5, range [-2, 2]>
!one = !qtensor.tensor<[1, 1, 1], f32>
!m = !qtensor.tensor<[2, 4], f32>

func.func @ops(%x: !x, %one: !one) {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.046690788], zero_point [3], codes [0, 255]> : (!x) -> !x
  %1 = qtensor.quantize %x by <fused_shift_then_round, axis 1, scale [0.5, 0.25], zero_point [0, -128], codes [-128, 127]> : (!x) -> !x
  %2 = qtensor.constant dense_resource<weights> : tensor<2x1x3xi8> -> !codes
  %3 = qtensor.dequantize %2 : (!codes) -> !w
  %4 = qtensor.rescale [%2, %2] * [%one, %one] + %one shift -1 : (!codes, !codes, !one, !one, !one) -> !codes
  %5 = qtensor.conv %x, %3 strides [1] dilations [1] pad [2] [0] groups 2 : (!x, !w) -> !x
  %6 = qtensor.pool max %x window [2] strides [1] dilations [2] pad [1] [1] : (!x) -> !x
  %7 = qtensor.add %x, %one : (!x, !one) -> !x
  %8 = qtensor.mul %one, %x : (!one, !x) -> !x
  %9 = qtensor.div %x, %x : (!x, !x) -> !x
  %10 = qtensor.clamp %x min 0.0 max 6.0 : (!x) -> !x
  %11 = qtensor.reshape %x : (!x) -> !m
  %12 = qtensor.contract "ik,jk->ij" %11, %11 : (!m, !m) -> !qtensor.tensor<[2, 2], f32>
  %13 = qtensor.transpose %11 [1, 0] : (!m) -> !qtensor.tensor<[4, 2], f32>
  %14 = qtensor.slice %11 axis 1 start 1 count 2 step 2 : (!m) -> !qtensor.tensor<[2, 2], f32>
  %15 = qtensor.concat %11, %11 axis 0 : (!m, !m) -> !qtensor.tensor<[4, 4], f32>
  return
}

{-#
  dialect_resources: { builtin: { weights: "0x080000000102FFFE0001" } }
#-}

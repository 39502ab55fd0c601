// A quantized linear layer with a residual add.

!x = !qtensor.tensor<[1, 2], f32>
!w = !qtensor.tensor<[2, 2], f32>
!codes = !qtensor.tensor<[2, 2], i8, eps 0.25, range [-127, 127]>

func.func @main(%x: !x) -> !x {
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!x) -> !x
  %codes = qtensor.constant dense<[[100, -3], [7, 2]]> : tensor<2x2xi8> -> !codes
  %w = qtensor.dequantize %codes : (!codes) -> !w
  %product = qtensor.contract "ik,jk->ij" %q, %w : (!x, !w) -> !x
  %sum = qtensor.add %product, %q : (!x, !x) -> !x
  %y = qtensor.quantize %sum by <round_then_shift, scale [2.0], zero_point [0], codes [-128, 127]> : (!x) -> !x
  return %y : !x
}

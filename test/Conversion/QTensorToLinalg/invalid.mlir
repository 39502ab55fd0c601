// RUN: qt-opt %s --split-input-file --convert-qtensor-to-linalg --verify-diagnostics

// An op that an earlier pass lowers names that pass.

!f = !qtensor.tensor<[2], f32>
func.func @fake_quantizer(%x: !f) -> !f {
  // expected-error @+1 {{gives floats; run qtensor-integerize first}}
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 7]> : !f
  return %0 : !f
}

// -----

func.func @dequantize(%x: !qtensor.tensor<[2], i8, eps 0.5>) {
  // expected-error @+1 {{gives floats; run qtensor-integerize first}}
  %0 = qtensor.dequantize %x : !qtensor.tensor<[2], i8, eps 0.5> -> !qtensor.tensor<[2], f32>
  return
}

// -----

func.func @dims() {
  // expected-error @+1 {{qtensor-resolve-dims}}
  %i = qtensor.dim "i" size <4>
  return
}

// RUN: qt-opt %s --split-input-file --qtensor-propagate-eps --qtensor-check-eps --verify-diagnostics

!x = !qtensor.tensor<[2], f32>
!xx = !qtensor.tensor<[4], f32>

func.func @lost_unless_quantized(%x: !x) -> (!x, !xx) {
  // expected-note @+1 {{eps 0.5 comes from here}}
  %a = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!x) -> !x
  // expected-note @+1 {{eps 0.3 comes from here}}
  %b = qtensor.quantize %x by <round_then_shift, scale [0.3], zero_point [0], codes [0, 255]> : (!x) -> !x
  %relu = qtensor.clamp %b min 0.0 : (!x) -> !x

  %sum = qtensor.add %a, %relu : (!x, !x) -> !x
  %clamped = qtensor.clamp %sum min 0.0 : (!x) -> !x
  %fine = qtensor.quantize %clamped by <round_then_shift, scale [1.0], zero_point [0], codes [0, 255]> : (!x) -> !x

  // expected-warning @+1 {{eps is lost: this concat has operands of eps 0.5 and 0.3, and no quantizer follows}}
  %joined = qtensor.concat %a, %relu axis 0 : (!x, !x) -> !xx
  return %fine, %joined : !x, !xx
}

// -----
!x = !qtensor.tensor<[2], f32, eps 0.5, range [0, 3]>

// All problems come in one run.
func.func @declared(%x: !x) {
  // expected-error @+1 {{the result is declared with eps 0.5, but mul gives 0.25}}
  %0 = qtensor.mul %x, %x : (!x, !x) -> !x
  // expected-error @+1 {{the result is declared with range [0, 3], but add gives [0, 6]}}
  %1 = qtensor.add %x, %x : (!x, !x) -> !x
  // expected-error @+1 {{the result is declared with eps 0.5, but div gives none}}
  %2 = qtensor.div %x, %x : (!x, !x) -> !x
  // expected-error @+1 {{the result is declared with eps 0.5, but constant gives none}}
  %3 = qtensor.constant dense<0.3> : tensor<2xf32> -> !x
  // A wider range is no contradiction.
  %4 = qtensor.add %x, %x : (!x, !x) -> !qtensor.tensor<[2], f32, eps 0.5, range [-9, 9]>
  return
}

// -----
!x = !qtensor.tensor<[2, 2], f32>

func.func @quantized_weights_in_float(%x: !x) -> (!x, !x) {
  %w = qtensor.constant dense<0.3> : tensor<2x2xf32> -> !x
  %qw = qtensor.quantize %w by <round_then_shift, scale [0.5], zero_point [0], codes [-128, 127]> : (!x) -> !x
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!x) -> !x
  // expected-note @+1 {{the input has had no eps since here}}
  %shifted = qtensor.add %q, %w : (!x, !x) -> !x
  %relu = qtensor.clamp %shifted min 0.0 : (!x) -> !x
  // expected-warning @+1 {{this matmul is left in float: its input is not quantized}}
  %0 = qtensor.contract "ik,jk->ij" %relu, %qw : (!x, !x) -> !x
  // Float weights are the model's own choice.
  %1 = qtensor.contract "ik,jk->ij" %q, %w : (!x, !x) -> !x
  return %0, %1 : !x, !x
}

// -----
func.func @one_name_is_one_size(%x: !qtensor.tensor<[?n(4)], f32>,
// expected-error @+1 {{symbol "n" has two bounds}}
                                %y: !qtensor.tensor<[?n(5)], f32>) {
  return
}

// RUN: qt-opt %s --qtensor-propagate-eps --qtensor-check-eps=strict --verify-diagnostics

!x = !qtensor.tensor<[2, 2], f32>
!a = !qtensor.tensor<[2, 2], f32, eps 0.5, range [0, 3]>
!b = !qtensor.tensor<[2, 2], f32, eps 0.3, range [0, 3]>

// expected-note @+2 {{eps 0.5 comes from here}}
// expected-note @+1 {{eps 0.3 comes from here}}
func.func @main(%a: !a, %b: !b) -> (!x, !x) {
  // expected-error @+1 {{eps is lost: this add has operands of eps 0.5 and 0.3}}
  %0 = qtensor.add %a, %b : (!a, !b) -> !x
  %w = qtensor.constant dense<0.3> : tensor<2x2xf32> -> !x
  // expected-error @+1 {{this matmul is left in float: its weights are not quantized}}
  %1 = qtensor.contract "ik,jk->ij" %a, %w : (!a, !x) -> !x
  // A product of two activations has no weights.
  %2 = qtensor.contract "ik,jk->ij" %0, %1 : (!x, !x) -> !x
  return %0, %2 : !x, !x
}

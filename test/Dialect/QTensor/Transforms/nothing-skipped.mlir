// RUN: qt-opt %s --split-input-file --qtensor-to-linalg --verify-diagnostics

!f = !qtensor.tensor<[2], f32>

// expected-error @+1 {{must take only qtensor tensors}}
func.func @behind_a_cast(%t: tensor<2xf32>) {
  %x = builtin.unrealized_conversion_cast %t : tensor<2xf32> to !f
  %y = qtensor.apply exp %x : (!f) -> !f
  return
}

// -----
// expected-error @+1 {{must take only qtensor tensors}}
func.func @inside_a_type(%pair: tuple<!qtensor.tensor<[2], f32>>) {
  return
}

// -----
func.func @no_signature() {
  // expected-error @+1 {{declared with eps 0.5, but constant gives none}}
  %0 = qtensor.constant dense<0.3> : tensor<f32> -> !qtensor.tensor<[], f32, eps 0.5, range [0, 1]>
  return
}

// -----
// expected-error @+1 {{must be in a func.func directly within the op that the pipeline runs on}}
%outside = qtensor.constant dense<1.0> : tensor<f32> -> !qtensor.tensor<[], f32>

// -----
!f = !qtensor.tensor<[2], f32>

module {
  module @inner {
    func.func @nested(%x: !f) -> !f {
      // expected-error @+1 {{must be in a func.func directly within}}
      %y = qtensor.apply exp %x : (!f) -> !f
      return %y : !f
    }
  }
}

// -----
func.func @upstream_alone(%t: tensor<2xf32>) -> tensor<2xf32> {
  return %t : tensor<2xf32>
}

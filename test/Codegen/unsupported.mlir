// RUN: qt-opt %s --split-input-file --qtensor-to-cpu=target=cpu:generic --verify-diagnostics
// RUN: qt-opt %s --split-input-file --qtensor-to-cuda --verify-diagnostics

// What the back ends cannot compile is an error on its line.

// No kernel calls a library.
func.func @exp(%x: tensor<4xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%empty : tensor<4xf32>) {
  ^bb0(%a: f32, %unused: f32):
    // expected-error @+1 {{'math.exp' op}}
    %b = math.exp %a : f32
    linalg.yield %b : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// The body of a named op has no lines of its own.
func.func @tanh(%x: tensor<4xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  // expected-error @+1 {{tanh' op}}
  %y = linalg.tanh ins(%x : tensor<4xf32>) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @softmax(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'linalg.softmax' op is not supported}}
  %y = linalg.softmax dimension(0) ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{qtensor.axes}}
func.func @unbounded(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

// -----

// One buffer cannot hold two states of a tensor.
func.func @stale_read(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %x) -> tensor<4xf32> {
    %a = tensor.extract %old[%i] : tensor<4xf32>
    %half = tensor.insert %a into %old[%c0] : tensor<4xf32>
    // expected-error @+1 {{must update the loop's tensor in place}}
    %b = tensor.extract %old[%c0] : tensor<4xf32>
    %new = tensor.insert %b into %half[%i] : tensor<4xf32>
    scf.yield %new : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

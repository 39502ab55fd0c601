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
  // expected-error @+1 {{'linalg.softmax' op is not one of the ops}}
  %y = linalg.softmax dimension(0) ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// A constant that is moved to the top loses its line, but its user has one.
func.func @bits(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %empty = tensor.empty() : tensor<2xf32>
  %mask = arith.constant dense<[true, false]> : tensor<2xi1>
  // expected-error @+1 {{'arith.constant' op has an unsupported element type 'i1'}}
  %z = linalg.select ins(%mask, %x, %y : tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) outs(%empty : tensor<2xf32>) -> tensor<2xf32>
  return %z : tensor<2xf32>
}

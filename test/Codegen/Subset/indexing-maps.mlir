// RUN: qt-opt %s --split-input-file --qtensor-check-subset --verify-diagnostics
// RUN: qt-opt %s --split-input-file --qtensor-form-kernels --verify-diagnostics

func.func @two_results(%x: tensor<4xf32>) {
  // expected-error @+1 {{must give one tensor, but gives 2}}
  %y:2 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%x, %x : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %b, %a : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  return
}

// -----
func.func @index_operand(%x: tensor<4xf32>) {
  %one = arith.constant 1 : index
  // expected-error @+1 {{cannot take an index as an operand}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> ()>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%one : index) outs(%x : tensor<4xf32>) {
  ^bb0(%a: index, %b: f32):
    linalg.yield %b : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @scatter(%x: tensor<4xf32>, %y: tensor<8xf32>) {
  // expected-error @+1 {{must index its result by each parallel loop once}}
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<8xf32>
  return
}

// -----
func.func @race(%x: tensor<4x4xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{must index its result by each parallel loop once}}
  %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x4xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @last(%x: tensor<4xf32>, %y: tensor<f32>) {
  // expected-error @+1 {{has a reduction loop, and so must read its result}}
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<f32>
  return
}

// -----
func.func @two_symbols(%x: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}]}, %y: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["m", 8]]}]}) {
  // expected-error @+1 {{needs the sizes ?n(8) and ?m(8) to be equal, but they can differ}}
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<?xf32>) outs(%y : tensor<?xf32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<?xf32>
  return
}

// -----
func.func @dynamic_window(%x: tensor<16xf32>, %y: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}]}, %z: tensor<4xf32>) {
  // expected-error @+1 {{reduces over a dynamic size, which must be that of an input whose elements it reads}}
  %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i + j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x, %y : tensor<16xf32>, tensor<?xf32>) outs(%z : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %sum = arith.addf %a, %c : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @remainder(%x: tensor<4xf32>, %y: tensor<8xf32>) {
  // expected-error @+1 {{has the index d0 mod 4, which is not linear in its loops}}
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (i mod 4)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<8xf32>
  return
}

// -----
func.func @divided_reduction(%x: tensor<4xf32>, %y: tensor<8xf32>, %z: tensor<f32>) {
  // expected-error @+1 {{cannot divide the index of a reduction loop}}
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%x, %y : tensor<4xf32>, tensor<8xf32>) outs(%z : tensor<f32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %sum = arith.addf %a, %c : f32
    linalg.yield %sum : f32
  } -> tensor<f32>
  return
}

// -----
func.func @partial_group(%x: tensor<4xf32>, %y: tensor<7xf32>) {
  // expected-error @+1 {{by 2, which does not divide its size, 7}}
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<7xf32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<7xf32>
  return
}

// -----
func.func @two_divisors(%x: tensor<3x2xf32>, %y: tensor<6xf32>) {
  // expected-error @+1 {{by both 2 and 3}}
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2, i floordiv 3)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<3x2xf32>) outs(%y : tensor<6xf32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<6xf32>
  return
}

// -----
func.func @outside(%x: tensor<4xf32>, %y: tensor<4x4xf32>) {
  // expected-error @+1 {{reaches outside of axis 0 of operand 0}}
  %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i - j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<4x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<4x4xf32>
  return
}

// -----
func.func @antidiagonal(%x: tensor<4x4xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{cannot walk backwards along a diagonal of operand 0}}
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (3 - i, i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4x4xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  return
}

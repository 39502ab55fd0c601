// RUN: qt-opt %s --split-input-file --qtensor-check-subset --verify-diagnostics
// RUN: qt-opt %s --split-input-file --qtensor-form-kernels --verify-diagnostics

func.func @library(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    // expected-error @+1 {{'arith.remf' op needs a math library}}
    %r = arith.remf %a, %a : f32
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @no_lowering(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    // expected-error @+1 {{has no lowering to LLVM}}
    %r = math.isinf %a : f32
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @float_to_bit(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    // expected-error @+1 {{cannot give an i1}}
    %r = arith.fptoui %a : f32 to i1
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @double_fma(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    %d = arith.extf %a : f32 to f64
    // expected-error @+1 {{needs a math library for f64}}
    %r = math.fma %d, %d, %d : f64
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @wide_conversion(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    // expected-error @+1 {{needs a library for i128}}
    %r = arith.fptosi %a : f32 to i128
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @odd_integer(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    // expected-error @+1 {{computes in 'i256', but kernels have only}}
    %r = arith.fptosi %a : f32 to i256
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @odd_float(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    // expected-error @+1 {{computes in 'f8E5M2', but kernels have only}}
    %r = arith.truncf %a : f32 to f8E5M2
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @rounding_mode(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    %d = arith.extf %a : f32 to f64
    // expected-error @+1 {{cannot choose a rounding mode}}
    %r = arith.truncf %d downward : f64 to f32
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @two_results(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    %n = arith.fptosi %a : f32 to i32
    // expected-error @+1 {{'arith.mului_extended' op is not one of the ops that a kernel's body may have}}
    %low, %high = arith.mului_extended %n, %n : i32
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @inner_table(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    // expected-error @+1 {{must be a scalar, or be outside of the body}}
    %table = arith.constant dense<1.0> : tensor<4xf32>
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @index_arithmetic(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    %i = linalg.index 0 : index
    // expected-error @+1 {{cannot compute on indices in a linalg.generic}}
    %j = arith.addi %i, %i : index
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @index_to_bit(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    %i = linalg.index 0 : index
    // expected-error @+1 {{must convert from or to i8, i16, i32 or i64}}
    %r = arith.index_cast %i : index to i1
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @round_trip(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    %n = arith.fptosi %a : f32 to i32
    %i = arith.index_cast %n : i32 to index
    // expected-error @+1 {{may make an integer only of a linalg.index or of a dynamic size}}
    %r = arith.index_cast %i : index to i8
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @gather_in_reduction(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%b: f32, %a: f32):
    %i = linalg.index 0 : index
    // expected-error @+1 {{'tensor.extract' op cannot be in a reduction}}
    %r = tensor.extract %x[%i] : tensor<4xf32>
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @two_positions(%x: tensor<4xf32>, %table: tensor<4x4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    %n = arith.fptosi %a : f32 to i32
    %i = arith.index_cast %n : i32 to index
    // expected-error @+1 {{may compute one of its indices at most}}
    %r = tensor.extract %table[%i, %i] : tensor<4x4xf32>
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----
func.func @size_as_position(%x: tensor<4xf32>, %table: tensor<9xf32>, %sized: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}]}) {
  %axis = arith.constant 0 : index
  %n = tensor.dim %sized, %axis : tensor<?xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    // expected-error @+1 {{cannot take a size as an index}}
    %r = tensor.extract %table[%n] : tensor<9xf32>
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}

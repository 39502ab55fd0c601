// RUN: qt-opt %s --split-input-file --verify-diagnostics

// The `qtensor.*` attributes that other ops carry.

// expected-error @+1 {{'qtensor.typo' is not one that an op can have}}
func.func private @f() attributes {qtensor.typo}

// -----
// expected-error @+1 {{'qtensor.failure' is not one that an argument can have}}
func.func private @f(tensor<2xi8> {qtensor.failure = "no"})

// -----
// expected-error @+1 {{'qtensor.name' is not one that a result can have}}
func.func private @f() -> (tensor<2xi8> {qtensor.name = "y"})

// -----
// expected-error @+1 {{'qtensor.axes' must be a list with the size of each axis}}
func.func private @f(tensor<2xf32> {qtensor.axes = []})

// -----
// expected-error @+1 {{'qtensor.axes' must be}}
func.func private @f(tensor<2xf32> {qtensor.axes = [{size = 3}]})

// -----
// expected-error @+1 {{'qtensor.axes' must be}}
func.func private @f(tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n"]]}]})

// -----
// expected-error @+1 {{of a builtin tensor}}
func.func private @f(!qtensor.tensor<[2], f32> {qtensor.axes = [{size = 2}]})

// -----
// expected-error @+1 {{'qtensor.dtype' must be ui8 or i1}}
func.func private @f(tensor<2xi8> {qtensor.dtype = f32})

// -----
// expected-error @+1 {{'qtensor.name' must be a string}}
func.func private @f(tensor<2xi8> {qtensor.name = 1})

// -----
// expected-error @+1 {{'qtensor.value' must be a tensor's elements}}
func.func private @f(tensor<2xi8> {qtensor.value = [1, 2]})

// -----
// expected-error @+1 {{'qtensor.failure' must be a string}}
func.func private @f() -> (tensor<2xi8> {qtensor.failure})

// -----
// expected-error @+1 {{'qtensor.input_tree' must be a string of JSON, on a function}}
func.func private @f() attributes {qtensor.input_tree = "[0"}

// -----
// expected-error @+1 {{'qtensor.result_tree' must be a string of JSON}}
func.func private @f() attributes {qtensor.result_tree = 0}

// -----
// expected-error @+1 {{'qtensor.least_sizes' must be a dictionary of sizes}}
func.func private @f() attributes {qtensor.least_sizes = {n = -1}}

// -----
// expected-error @+1 {{'qtensor.names_checked' must be a unit, on a function}}
func.func private @f() attributes {qtensor.names_checked = true}

// -----
// expected-error @+1 {{'qtensor.largest_code' must be an i64 from 0 to 32767, on a linalg op}}
func.func private @f() attributes {qtensor.largest_code = 127}

// -----
// expected-error @+1 {{'qtensor.formula' must be the name of a quantizer's formula}}
func.func private @f() attributes {qtensor.formula = "round"}

// -----
// expected-error @+1 {{'qtensor.code_type' must be a type}}
func.func private @f() attributes {qtensor.code_type = "i8"}

// -----
// expected-error @+1 {{'qtensor.float_reason' must be a string}}
func.func private @f() attributes {qtensor.float_reason}

// -----
// expected-error @+1 {{'qtensor.declared_on' must be a string}}
func.func private @f() attributes {qtensor.declared_on = 1}

// -----
// expected-error @+1 {{'qtensor.exact' must be a unit, on a qtensor op}}
func.func private @f() attributes {qtensor.exact}

// -----
// expected-error @+1 {{must be a unit, on a function}}
module attributes {qtensor.names_checked} {}

// -----
!x = !qtensor.tensor<[], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{'qtensor.cast' must be i32, i64 or f32, on a round}}
  %0 = qtensor.round trunc %x {qtensor.cast = i8} : !x
  return
}

// -----
!x = !qtensor.tensor<[], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{on a round}}
  %0 = qtensor.add %x, %x {qtensor.cast = i32} : !x
  return
}

// -----
!x = !qtensor.tensor<[], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{'qtensor.carried_ranges' must be an array of two i64 for each result}}
  qtensor.while %x, [] {qtensor.carried_ranges = array<i64: 0, 1>} : (!x) -> () {
    qtensor.yield %x, [] : !x
  }
  return
}

// -----
func.func @f(%x: tensor<2xi8>) {
  // expected-error @+1 {{'qtensor.largest_code' must be an i64 from 0 to 32767}}
  %0 = linalg.copy {qtensor.largest_code = 32768} ins(%x : tensor<2xi8>) outs(%x : tensor<2xi8>) -> tensor<2xi8>
  return
}

// -----
// Each of them, where it belongs.
!x = !qtensor.tensor<[], f32>
func.func @valid(%x: !x {qtensor.name = "x", qtensor.value = dense<1.0> : tensor<f32>},
                 %t: tensor<?xi8> {qtensor.dtype = ui8, qtensor.axes = [{name = "batch", size = 1, times = [["n", 8]]}]})
    -> (tensor<?xi8> {qtensor.dtype = i1, qtensor.failure = "out of range"})
    attributes {qtensor.input_tree = "{\"tuple\": [0, 1]}", qtensor.result_tree = "0",
                qtensor.least_sizes = {n = 1}, qtensor.names_checked} {
  %0 = qtensor.round trunc %x {qtensor.cast = i32} : !x
  %1 = qtensor.contract ",->" %x, %x {qtensor.exact, qtensor.float_reason = "no quantizer"} : !x
  %2 = qtensor.reshape %x {qtensor.declared_on = "order"} : !x
  %3 = qtensor.while %x, [%x] {qtensor.carried_ranges = array<i64: 0, 255>} : (!x, !x) -> !x {
  ^bb0(%a: !x):
    qtensor.yield %a, [%a] : !x, !x
  }
  %4 = linalg.copy {qtensor.largest_code = 127, qtensor.formula = "round_then_shift", qtensor.code_type = ui8}
      ins(%t : tensor<?xi8>) outs(%t : tensor<?xi8>) -> tensor<?xi8>
  return %4 : tensor<?xi8>
}

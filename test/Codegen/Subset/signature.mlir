// RUN: qt-opt %s --split-input-file --qtensor-check-subset --verify-diagnostics
// RUN: qt-opt %s --split-input-file --qtensor-form-kernels --verify-diagnostics

// expected-error @+1 {{must be tensors of f32 or integers, but one is 'f32'}}
func.func @scalar(%x: f32) {
  return
}

// -----
// expected-error @+1 {{but one is 'tensor<4xf64>'}}
func.func @doubles(%x: tensor<4xf64>) {
  return
}

// -----
// expected-error @+1 {{must be tensors of f32 or integers}}
func.func @encoded(%x: tensor<4xf32, "sparse">) {
  return
}

// -----
// expected-error @+1 {{axis 0 of input 0 is dynamic, but 'qtensor.axes' gives it no symbol}}
func.func @unbounded(%x: tensor<?xf32>) {
  return
}

// -----
func.func @bounds(%x: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}]},
                  // expected-error @+1 {{the size ?n has two different bounds}}
                  %y: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 4]]}]}) {
  return
}

// -----
// expected-error @+1 {{the size ?n has a least value, which a call cannot check}}
func.func @least() attributes {qtensor.least_sizes = {n = 2}} {
  return
}

// -----
// expected-error @+1 {{every size must be positive}}
func.func @nothing(%x: tensor<0xf32>) {
  return
}

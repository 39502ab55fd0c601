// RUN: qt-opt %s --split-input-file --verify-diagnostics

func.func @narrow_storage(%buffer: memref<?xi8>) {
  // expected-error @+1 {{has a view that cannot hold a 'tensor<4xi16>'}}
  %0 = qtexec.load %buffer <i8, [4], strides [1]> -> tensor<4xi16>
  return
}

// -----
func.func @dot(%x: vector<8xi16>, %sums: vector<8xi32>) {
  // expected-error @+1 {{needs factors and sums of the same width in bits}}
  %0 = qtexec.dot %x, %x, %sums : vector<8xi16> into vector<8xi32>
  return
}

// -----
qtexec.schedule {
  // expected-error @+1 {{refers to @missing, which is not a function}}
  qtexec.launch @missing()
}

// -----
// expected-error @+1 {{a block needs an item and a thread}}
func.func private @grid() attributes {grid = #qtexec.grid<8 by 0, repeats 1, threads 32, shared 0>}

// -----
qtexec.schedule {
  %flag = qtexec.alloc <1>
  // expected-error @+1 {{must start with a launch}}
  qtexec.loop %flag {
    %unused = qtexec.alloc <1>
  }
}

// -----
qtexec.schedule {
  %flags = qtexec.constant dense<0> : tensor<1xi8>
  // expected-error @+1 {{must read a qtexec.alloc}}
  qtexec.fail_if %flags, "never"
}

// -----
qtexec.schedule {
  // expected-error @+1 {{an element type that callers have}}
  %x = qtexec.input [batch: ?n(4), 3] of f64
}

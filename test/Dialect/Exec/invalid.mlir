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

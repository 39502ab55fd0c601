// RUN: qt-opt %s --qtensor-infer-names --split-input-file --verify-diagnostics

func.func @contraction(%x: !qtensor.tensor<[B: 2, X: 3], f32>, %y: !qtensor.tensor<[C: 3, E: 4], f32>) -> !qtensor.tensor<[2, 4], f32> {
  // expected-error @+1 {{pairs the axes 'X' and 'C'; the axes are [B: 2, X: 3] and [C: 3, E: 4]}}
  %0 = qtensor.contract "ik,kj->ij" %x, %y : (!qtensor.tensor<[B: 2, X: 3], f32>, !qtensor.tensor<[C: 3, E: 4], f32>) -> !qtensor.tensor<[2, 4], f32>
  return %0 : !qtensor.tensor<[2, 4], f32>
}

// -----

func.func @elementwise(%x: !qtensor.tensor<[h: 2, w: 2], f32>, %y: !qtensor.tensor<[w: 2, h: 2], f32>) -> !qtensor.tensor<[2, 2], f32> {
  // expected-error @+1 {{pairs the axes 'h' and 'w'; the axes are [h: 2, w: 2] and [w: 2, h: 2]}}
  %0 = qtensor.mul %x, %y : (!qtensor.tensor<[h: 2, w: 2], f32>, !qtensor.tensor<[w: 2, h: 2], f32>) -> !qtensor.tensor<[2, 2], f32>
  return %0 : !qtensor.tensor<[2, 2], f32>
}

// -----

func.func @concat(%x: !qtensor.tensor<[a: 2, b: 2], f32>, %y: !qtensor.tensor<[c: 2, d: 2], f32>) -> !qtensor.tensor<[4, 2], f32> {
  // expected-error @+1 {{pairs the axes 'b' and 'd'}}
  %0 = qtensor.concat %x, %y axis 0 : (!qtensor.tensor<[a: 2, b: 2], f32>, !qtensor.tensor<[c: 2, d: 2], f32>) -> !qtensor.tensor<[4, 2], f32>
  return %0 : !qtensor.tensor<[4, 2], f32>
}

// -----

func.func @named_axis_does_not_stretch(%x: !qtensor.tensor<[a: 1], f32>, %y: !qtensor.tensor<[a: 3], f32>) -> !qtensor.tensor<[3], f32> {
  // expected-error @+1 {{finds two sizes for the name 'a'; the axes are [a: 1] and [a: 3]}}
  %0 = qtensor.add %x, %y : (!qtensor.tensor<[a: 1], f32>, !qtensor.tensor<[a: 3], f32>) -> !qtensor.tensor<[3], f32>
  return %0 : !qtensor.tensor<[3], f32>
}

// -----

func.func @declared_name(%x: !qtensor.tensor<[a: 2], f32>) -> !qtensor.tensor<[b: 2], f32> {
  // expected-error @+1 {{gives [a: 2], but its result has [b: 2]}}
  %0 = qtensor.apply exp %x : (!qtensor.tensor<[a: 2], f32>) -> !qtensor.tensor<[b: 2], f32>
  return %0 : !qtensor.tensor<[b: 2], f32>
}

// -----

// dot_c3
func.func @dot_missing(%x: !qtensor.tensor<[a: 2], f32>, %y: !qtensor.tensor<[b: 3], f32>) -> !qtensor.tensor<[2, 3], f32> {
  // expected-error @+1 {{finds no axis named 'k'; the axes are [a: 2] and [b: 3]}}
  %0 = qtensor.dot %x, %y over ["k"] : (!qtensor.tensor<[a: 2], f32>, !qtensor.tensor<[b: 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  return %0 : !qtensor.tensor<[2, 3], f32>
}

// -----

// dot_c2
func.func @dot_sizes(%x: !qtensor.tensor<[k: 2], f32>, %y: !qtensor.tensor<[k: 3], f32>) -> !qtensor.tensor<[], f32> {
  // expected-error @+1 {{finds two sizes for the name 'k'; the axes are [k: 2] and [k: 3]}}
  %0 = qtensor.dot %x, %y over ["k"] : (!qtensor.tensor<[k: 2], f32>, !qtensor.tensor<[k: 3], f32>) -> !qtensor.tensor<[], f32>
  return %0 : !qtensor.tensor<[], f32>
}

// -----

// dot_c3
func.func @dot_duplicate(%x: !qtensor.tensor<[k: 2], f32>) -> !qtensor.tensor<[], f32> {
  // expected-error @+1 {{lists the name 'k' twice; the axes are [k: 2] and [k: 2]}}
  %0 = qtensor.dot %x, %x over ["k", "k"] : (!qtensor.tensor<[k: 2], f32>, !qtensor.tensor<[k: 2], f32>) -> !qtensor.tensor<[], f32>
  return %0 : !qtensor.tensor<[], f32>
}

// -----

// dot_c1
func.func @dot_unnamed(%x: !qtensor.tensor<[k: 2, 3], f32>) -> !qtensor.tensor<[3], f32> {
  // expected-error @+1 {{needs a name on every axis}}
  %0 = qtensor.dot %x, %x over ["k"] : (!qtensor.tensor<[k: 2, 3], f32>, !qtensor.tensor<[k: 2, 3], f32>) -> !qtensor.tensor<[3], f32>
  return %0 : !qtensor.tensor<[3], f32>
}

// -----

// align_c2
func.func @align_missing(%x: !qtensor.tensor<[a: 2, b: 3], f32>) -> !qtensor.tensor<[2], f32> {
  // expected-error @+1 {{has no place for axis 1; the axes are [a: 2, b: 3], and the list is ["a"]}}
  %0 = qtensor.align %x to ["a"] : (!qtensor.tensor<[a: 2, b: 3], f32>) -> !qtensor.tensor<[2], f32>
  return %0 : !qtensor.tensor<[2], f32>
}

// -----

// align_c1
func.func @align_duplicate(%x: !qtensor.tensor<[a: 2], f32>) -> !qtensor.tensor<[2, 2], f32> {
  // expected-error @+1 {{lists the name 'a' twice}}
  %0 = qtensor.align %x to ["a", "a"] : (!qtensor.tensor<[a: 2], f32>) -> !qtensor.tensor<[2, 2], f32>
  return %0 : !qtensor.tensor<[2, 2], f32>
}

// -----

func.func @align_result(%x: !qtensor.tensor<[a: 2, b: 3], f32>) -> !qtensor.tensor<[2, 3], f32> {
  // expected-error @+1 {{gives [b: 3, a: 2], but its result has [2, 3]}}
  %0 = qtensor.align %x to ["b", "a"] : (!qtensor.tensor<[a: 2, b: 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  return %0 : !qtensor.tensor<[2, 3], f32>
}

// -----

// regroup_c1
func.func @rename_missing(%x: !qtensor.tensor<[a: 2], f32>) -> !qtensor.tensor<[2], f32> {
  // expected-error @+1 {{finds no axis named 'z'; the axes are [a: 2]}}
  %0 = qtensor.regroup %x ["z"] into ["b"] : (!qtensor.tensor<[a: 2], f32>) -> !qtensor.tensor<[2], f32>
  return %0 : !qtensor.tensor<[2], f32>
}

// -----

// regroup_c2
func.func @rename_taken(%x: !qtensor.tensor<[a: 2, b: 3], f32>) -> !qtensor.tensor<[2, 3], f32> {
  // expected-error @+1 {{would give two axes the name 'b'; the axes are [a: 2, b: 3]}}
  %0 = qtensor.regroup %x ["a"] into ["b"] : (!qtensor.tensor<[a: 2, b: 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  return %0 : !qtensor.tensor<[2, 3], f32>
}

// -----

// regroup_c3
func.func @split_sizes(%x: !qtensor.tensor<[f: 6], f32>) -> !qtensor.tensor<[4, 2], f32> {
  // expected-error @+1 {{cannot split [6] into [h: 4, d: 2]; the axes are [f: 6]}}
  %0 = qtensor.regroup %x ["f"] into ["h", "d"] : (!qtensor.tensor<[f: 6], f32>) -> !qtensor.tensor<[4, 2], f32>
  return %0 : !qtensor.tensor<[4, 2], f32>
}

// -----

// regroup_c3
func.func @split_rank(%x: !qtensor.tensor<[f: 6], f32>) -> !qtensor.tensor<[6], f32> {
  // expected-error @+1 {{cannot give [6]}}
  %0 = qtensor.regroup %x ["f"] into ["h", "d"] : (!qtensor.tensor<[f: 6], f32>) -> !qtensor.tensor<[6], f32>
  return %0 : !qtensor.tensor<[6], f32>
}

// -----

// name_c1
func.func @name_sizes(%x: !qtensor.tensor<[2, 3], f32>) -> !qtensor.tensor<[a: 3, b: 2], f32> {
  // expected-error @+1 {{cannot name [a: 3, b: 2]; the axes are [2, 3]}}
  %0 = qtensor.name %x : (!qtensor.tensor<[2, 3], f32>) -> !qtensor.tensor<[a: 3, b: 2], f32>
  return %0 : !qtensor.tensor<[a: 3, b: 2], f32>
}

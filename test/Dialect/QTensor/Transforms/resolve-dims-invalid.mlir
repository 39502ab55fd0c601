// RUN: qt-opt %s --qtensor-resolve-dims --split-input-file --verify-diagnostics

func.func @clash(%x: !qtensor.tensor<[2], f32>, %y: !qtensor.tensor<[3, 4], f32>) {
  %i = qtensor.dim "i"
  // expected-note @+1 {{'i' has the size 2 from here}}
  %0 = qtensor.bind %x[%i] : (!qtensor.tensor<[2], f32>) -> !qtensor.tensor<[], f32>
  // expected-error @+1 {{the dim 'i' cannot stand for axis 0 of [3, 4], whose size is not 2}}
  %1 = qtensor.bind %y[%i, _] : (!qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[4], f32>
  return
}

// -----

func.func @remainder_and_product(%x: !qtensor.tensor<[7], f32>) {
  // expected-note @+1 {{'h' has the size 2 from here}}
  %h = qtensor.dim "h" size <2>
  %d = qtensor.dim "d"
  // expected-note @+1 {{'e' has the size 3 from here}}
  %e = qtensor.dim "e" size <3>
  // expected-error @+1 {{the dims ('h', 'd') cannot stand for axis 0 of [7], whose size is not a multiple of 2}}
  %0 = qtensor.bind %x[(%h, %d)] : (!qtensor.tensor<[7], f32>) -> !qtensor.tensor<[], f32>
  // expected-error @+1 {{whose size is not 6}}
  %1 = qtensor.bind %x[(%h, %e)] : (!qtensor.tensor<[7], f32>) -> !qtensor.tensor<[], f32>
  return
}

// -----

// bind_c3
func.func @two_unknowns(%x: !qtensor.tensor<[6], f32>) {
  %h = qtensor.dim "h"
  %d = qtensor.dim "d"
  // expected-error @+1 {{cannot infer more than one size in ('h', 'd')}}
  %0 = qtensor.bind %x[(%h, %d)] : (!qtensor.tensor<[6], f32>) -> !qtensor.tensor<[], f32>
  return
}

// -----

// order_c3
func.func @every_problem_is_reported(%x: !qtensor.tensor<[2, 2], f32>) -> !qtensor.tensor<[], f32> {
  %i = qtensor.dim "i"
  %j = qtensor.dim "j"
  %k = qtensor.dim "k"
  %open = qtensor.dim "open"
  %0 = qtensor.bind %x[%i, %j] : (!qtensor.tensor<[2, 2], f32>) -> !qtensor.tensor<[], f32>
  // expected-error @+1 {{needs a tensor that has the dim 'k', but this one has ('i', 'j')}}
  %1 = qtensor.order %0[%k] : (!qtensor.tensor<[], f32>) -> !qtensor.tensor<[2], f32>
  // expected-error @+1 {{lists the dim 'i' twice}}
  %2 = qtensor.order %0[%i, %i] : (!qtensor.tensor<[], f32>) -> !qtensor.tensor<[2, 2], f32>
  // expected-error @+1 {{the dim 'open' is used as a tensor, so it needs a size}}
  %3 = qtensor.index %open -> !qtensor.tensor<[], f32>
  // expected-error @+1 {{run qtensor-infer-names first}}
  %4 = qtensor.name %0 : (!qtensor.tensor<[], f32>) -> !qtensor.tensor<[], f32>
  // expected-error @+1 {{a loop cannot carry a tensor that has the dims ('i', 'j')}}
  qtensor.while %0, [] : (!qtensor.tensor<[], f32>) -> () {
    qtensor.yield %3, [] : !qtensor.tensor<[], f32>
  }
  // expected-error @+1 {{a result must be ordered first, but has the dims ('i', 'j')}}
  return %0 : !qtensor.tensor<[], f32>
}

// -----

func.func @run_time_sizes(%x: !qtensor.tensor<[?n(4), ?n(4)], f32>, %w: !qtensor.tensor<[?n(4), 1, 1], f32>, %y: !qtensor.tensor<[1, 1], f32>) {
  %i = qtensor.dim "i"
  // expected-error @+1 {{cannot take a diagonal along the run-time size ?n(4)}}
  %0 = qtensor.bind %x[%i, %i] : (!qtensor.tensor<[?n(4), ?n(4)], f32>) -> !qtensor.tensor<[], f32>
  %1 = qtensor.bind %w[%i, _, _] : (!qtensor.tensor<[?n(4), 1, 1], f32>) -> !qtensor.tensor<[1, 1], f32>
  // expected-error @+1 {{the weight of a convolution cannot have a dim whose size is chosen at run time}}
  %2 = qtensor.conv %y, %1 strides [] dilations [] pad [] [] : (!qtensor.tensor<[1, 1], f32>, !qtensor.tensor<[1, 1], f32>) -> !qtensor.tensor<[1, 1], f32>
  return
}

// -----

// bind_c2
func.func @entries(%x: !qtensor.tensor<[2, 3], f32>) {
  %i = qtensor.dim "i"
  // expected-error @+1 {{needs an entry for each axis of [2, 3]}}
  %0 = qtensor.bind %x[%i] : (!qtensor.tensor<[2, 3], f32>) -> !qtensor.tensor<[3], f32>
  return
}

// -----

// order_c2
func.func @empty_group(%x: !qtensor.tensor<[], f32>) {
  // expected-error @+1 {{must give an axis for each group of one or more dims}}
  %0 = qtensor.order %x[_] : (!qtensor.tensor<[], f32>) -> !qtensor.tensor<[1], f32>
  return
}

// -----

// bind_c1
func.func @groups(%x: !qtensor.tensor<[2], f32>) {
  %i = qtensor.dim "i"
  // expected-error @+1 {{needs groups that add up to its number of dims}}
  %0 = "qtensor.bind"(%x, %i) <{groups = array<i64: 2>}> : (!qtensor.tensor<[2], f32>, !qtensor.dim) -> !qtensor.tensor<[], f32>
  return
}

// -----

// index_c1
func.func @index_with_axes() {
  %i = qtensor.dim "i"
  // expected-error @+1 {{must give no positional axes}}
  %0 = qtensor.index %i -> !qtensor.tensor<[2], f32>
  return
}

// -----

func.func @returns_a_dim(%x: !qtensor.tensor<[2], f32>) -> !qtensor.dim {
  %i = qtensor.dim "i"
  // expected-error @+1 {{cannot take a dim; only qtensor ops can}}
  return %i : !qtensor.dim
}

// -----

// order_c1
func.func @order_groups(%x: !qtensor.tensor<[], f32>) {
  %i = qtensor.dim "i"
  // expected-error @+1 {{needs groups that add up to its number of dims}}
  %0 = "qtensor.order"(%x, %i) <{groups = array<i64: 2>}> : (!qtensor.tensor<[], f32>, !qtensor.dim) -> !qtensor.tensor<[2], f32>
  return
}

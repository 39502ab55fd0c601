// RUN: qt-opt %s --split-input-file %check_passes %integer_passes %print_values | FileCheck %s
// RUN: qt-opt %s --split-input-file --qtensor-flatten-model %check_passes %print_values | FileCheck %s

// Names and dims, among calls and loops.

!x = !qtensor.tensor<[2, 2], f32>
!named = !qtensor.tensor<[row: 2, column: 2], f32>

// CHECK-LABEL: @names
// CHECK-NEXT:  {{\[}}[2, 5], [5, 8]]
func.func private @flip(%x: !named) -> !x {
  %0 = qtensor.align %x to ["column", "row"] : !named -> !x
  return %0 : !x
}
func.func @names(%x: !x {qtensor.value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>}) -> !x {
  %0 = qtensor.name %x : !x -> !named
  %1 = call @flip(%0) : (!named) -> !x
  %2 = qtensor.add %1, %x : !x
  return %2 : !x
}

// -----
!x = !qtensor.tensor<[2, 2], f32>
!row = !qtensor.tensor<[2], f32>

// The dim and the bound tensor come from outside the loop.
// CHECK-LABEL: @dims
// CHECK-NEXT:  {{\[}}[3, 8], [7, 12]]
func.func @dims(%x: !x {qtensor.value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>}) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %j = qtensor.dim "j"
  %column = qtensor.bind %x[_, %j] : !x -> !row
  %0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x) -> !x {
    %1 = qtensor.order %column[%j] : !row -> !x
    %2 = qtensor.add %a, %1 : !x
    scf.yield %2 : !x
  }
  return %0 : !x
}

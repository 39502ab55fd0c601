// RUN: qt-opt %s --qtensor-infer-names --qtensor-resolve-dims --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines
// RUN: qt-opt %s --canonicalize --qtensor-infer-names --qtensor-resolve-dims --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines

// The values of the ops on names and dims, which are lowered first.

!m = !qtensor.tensor<[2, 3], f32>
!named = !qtensor.tensor<[a: 2, b: 3], f32>
!aligned = !qtensor.tensor<[3, 1, 2], f32>
!flat = !qtensor.tensor<[6], f32>
!pair = !qtensor.tensor<[2], f32>
!square = !qtensor.tensor<[2, 2], f32>
!scalar = !qtensor.tensor<[], f32>

// CHECK-LABEL: @names
// CHECK-NEXT{LITERAL}: [[[1, 4]], [[2, 5]], [[3, 6]]]
// CHECK-NEXT: [1, 4, 2, 5, 3, 6]
// CHECK-NEXT: [14, 77]
func.func @names(%m: !m {qtensor.value = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>})
    -> (!aligned, !flat, !pair) {
  %x = qtensor.name %m : !m -> !named
  %0 = qtensor.align %x to ["b", "c", "a"] : !named -> !aligned
  %1 = qtensor.regroup %x ["b", "a"] into ["c"] : !named -> !flat
  %2 = qtensor.dot %x, %x over ["b"] : !named -> !pair
  return %0, %1, %2 : !aligned, !flat, !pair
}

// CHECK-LABEL: @dims
// CHECK-NEXT{LITERAL}: [[1, 3], [2, 4]]
// CHECK-NEXT: [1, 4]
// CHECK-NEXT: [0, 1]
func.func @dims(%m: !square {qtensor.value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>})
    -> (!square, !pair, !pair) {
  %i = qtensor.dim "i"
  %j = qtensor.dim "j"
  %element = qtensor.bind %m[%i, %j] : !square -> !scalar
  %diagonal = qtensor.bind %m[%i, %i] : !square -> !scalar
  %position = qtensor.index %j -> !scalar
  %0 = qtensor.order %element[%j, %i] : !scalar -> !square
  %1 = qtensor.order %diagonal[%i] : !scalar -> !pair
  %2 = qtensor.order %position[%j] : !scalar -> !pair
  return %0, %1, %2 : !square, !pair, !pair
}

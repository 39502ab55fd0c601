// The first contraction reads these bytes as unsigned, and has them stored as
// words. The second must still see -2 in them, and not 254.

// RUN: qt-compile %s --target=cpu:generic -o %t.qtm 2>&1 | FileCheck %s --check-prefix=REMARK
// RUN: %run %t.qtm 'int8:[[[-1, 1], [1, 1], [2, 1], [3, 1]]]' 'int16:[[1, 10]]' | FileCheck %s

// REMARK: remark: this contraction uses no matrix instruction of cpu:generic, because a factor is stored as
// CHECK:      int32:{{\[\[\[}}258, 770], [6, 14], [8, 20], [10, 26]]]
// CHECK-NEXT: int32:[18, 22, 24, 26]
func.func @main(%in: tensor<1x4x2xi8>, %x: tensor<1x2xi16>) -> (tensor<1x4x2xi32>, tensor<4xi32>) {
  %empty = tensor.empty() : tensor<1x4x2xi8>
  %bytes = linalg.add ins(%in, %in : tensor<1x4x2xi8>, tensor<1x4x2xi8>) outs(%empty : tensor<1x4x2xi8>) -> tensor<1x4x2xi8>
  %w = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %zeros = arith.constant dense<0> : tensor<1x4x2xi32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(b, i, j, k) -> (b, i, k)>, affine_map<(b, i, j, k) -> (j, k)>,
                       affine_map<(b, i, j, k) -> (b, i, j)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%bytes, %w : tensor<1x4x2xi8>, tensor<2x2xi8>) outs(%zeros : tensor<1x4x2xi32>) {
  ^bb0(%code: i8, %weight: i8, %sum: i32):
    %lhs = arith.extui %code : i8 to i32
    %rhs = arith.extsi %weight : i8 to i32
    %product = arith.muli %lhs, %rhs : i32
    %next = arith.addi %sum, %product : i32
    linalg.yield %next : i32
  } -> tensor<1x4x2xi32>
  %first = arith.constant dense<0> : tensor<4xi32>
  %1 = linalg.contract
      indexing_maps = [affine_map<(j, k, pair) -> (k, pair)>, affine_map<(j, k, pair) -> (k, j, pair)>,
                       affine_map<(j, k, pair) -> (j)>]
      ins(%x, %bytes : tensor<1x2xi16>, tensor<1x4x2xi8>) outs(%first : tensor<4xi32>) -> tensor<4xi32>
  return %0, %1 : tensor<1x4x2xi32>, tensor<4xi32>
}

// RUN: qt-opt %s --qtensor-fold-transposes --mlir-print-local-scope | FileCheck %s

#same = affine_map<(i, j, k) -> (i, j, k)>
#rotate = {indexing_maps = [affine_map<(i, j, k) -> (k, i, j)>, #same],
           iterator_types = ["parallel", "parallel", "parallel"]}
#swap = {indexing_maps = [affine_map<(i, j, k) -> (j, i, k)>, #same],
         iterator_types = ["parallel", "parallel", "parallel"]}

// y[i, j, k] = -t[j, i, k] = -x[k, j, i]
// CHECK-LABEL: @maps_compose
// CHECK-NEXT:    linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d1, d0)>, {{.*}} ins(%arg0 :
// CHECK-NOT:     linalg.generic
func.func @maps_compose(%x: tensor<2x3x4xf32>, %out: tensor<4x3x2xf32>) -> tensor<4x3x2xf32> {
  %empty = tensor.empty() : tensor<3x4x2xf32>
  %t = linalg.generic #rotate ins(%x : tensor<2x3x4xf32>) outs(%empty : tensor<3x4x2xf32>) {
  ^bb0(%a: f32, %unused: f32):
    linalg.yield %a : f32
  } -> tensor<3x4x2xf32>
  %y = linalg.generic #swap ins(%t : tensor<3x4x2xf32>) outs(%out : tensor<4x3x2xf32>) {
  ^bb0(%a: f32, %unused: f32):
    %negated = arith.negf %a : f32
    linalg.yield %negated : f32
  } -> tensor<4x3x2xf32>
  return %y : tensor<4x3x2xf32>
}

!cube = tensor<2x2x2xf32>

// A first value and a result need the transposed tensor itself.
// CHECK-LABEL: @other_uses_stay
// CHECK:         %[[T:.*]] = linalg.generic
// CHECK:         %[[Y:.*]] = linalg.generic {{.*}} ins(%arg0 : {{.*}}) outs(%[[T]] :
// CHECK:         return %[[T]], %[[Y]]
func.func @other_uses_stay(%x: !cube) -> (!cube, !cube) {
  %t = linalg.generic #rotate ins(%x : !cube) outs(%x : !cube) {
  ^bb0(%a: f32, %unused: f32):
    linalg.yield %a : f32
  } -> !cube
  %y = linalg.generic #swap ins(%t : !cube) outs(%t : !cube) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> !cube
  return %t, %y : !cube, !cube
}

// CHECK-LABEL: @arithmetic_is_no_transpose
// CHECK:         %[[T:.*]] = linalg.generic
// CHECK:         linalg.generic {{.*}} ins(%[[T]] :
func.func @arithmetic_is_no_transpose(%x: !cube) -> !cube {
  %t = linalg.generic #rotate ins(%x : !cube) outs(%x : !cube) {
  ^bb0(%a: f32, %unused: f32):
    %negated = arith.negf %a : f32
    linalg.yield %negated : f32
  } -> !cube
  %y = linalg.generic #swap ins(%t : !cube) outs(%x : !cube) {
  ^bb0(%a: f32, %unused: f32):
    linalg.yield %a : f32
  } -> !cube
  return %y : !cube
}

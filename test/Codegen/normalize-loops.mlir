// RUN: qt-opt %s --qtensor-normalize-loops | FileCheck %s --implicit-check-not=bufferization

// The flag moves to the front, and the test passes it on.
// CHECK-LABEL: @canonicalized
// CHECK:         %[[LOOP:.*]]:2 = scf.while (%[[FLAG:.*]] = %arg1, %[[A:.*]] = %arg0)
// CHECK:           scf.condition(%{{.*}}) %[[FLAG]], %[[A]]
// CHECK:         ^bb0(%{{.*}}: tensor<i8>, %[[B:.*]]: tensor<4xf32>):
// CHECK-NEXT:      %[[NEXT:.*]] = linalg.square ins(%[[B]] :
// CHECK-NEXT:      scf.yield %arg2, %[[NEXT]]
// CHECK:         return %[[LOOP]]#1
func.func @canonicalized(%x: tensor<4xf32>, %go: tensor<i8>, %again: tensor<i8>) -> tensor<4xf32> {
  %y = scf.while (%a = %x, %flag = %go) : (tensor<4xf32>, tensor<i8>) -> tensor<4xf32> {
    %byte = tensor.extract %flag[] : tensor<i8>
    %zero = arith.constant 0 : i8
    %bit = arith.cmpi ne, %byte, %zero : i8
    scf.condition(%bit) %a : tensor<4xf32>
  } do {
  ^bb0(%b: tensor<4xf32>):
    %next = linalg.square ins(%b : tensor<4xf32>) outs(%b : tensor<4xf32>) -> tensor<4xf32>
    scf.yield %next, %again : tensor<4xf32>, tensor<i8>
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @hints
// CHECK-NEXT:    return %arg0
func.func @hints(%x: tensor<4xf32>, %place: tensor<4xf32>) -> tensor<4xf32> {
  %copy = bufferization.alloc_tensor() copy(%x) : tensor<4xf32>
  %y = bufferization.materialize_in_destination %copy in %place : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// A loop of another form is left for qtensor-check-subset to refuse.
// CHECK-LABEL: @scalar_condition
// CHECK-NEXT:    scf.while (%[[A:.*]] = %arg0)
// CHECK-NEXT:      scf.condition(%arg1) %[[A]]
func.func @scalar_condition(%x: tensor<4xf32>, %go: i1) -> tensor<4xf32> {
  %y = scf.while (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    scf.condition(%go) %a : tensor<4xf32>
  } do {
  ^bb0(%b: tensor<4xf32>):
    scf.yield %b : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @fast_math
// CHECK:         arith.divf %{{[^ ]*}}, %{{[^ ]*}} : f32
// CHECK-NEXT:    arith.addf {{.*}} fastmath<reassoc> : f32
func.func @fast_math(%x: tensor<4xf32>, %first: tensor<f32>) -> tensor<f32> {
  %y = linalg.reduce ins(%x : tensor<4xf32>) outs(%first : tensor<f32>) dimensions = [0] (%a: f32, %sum: f32) {
    %term = arith.divf %a, %a fastmath<fast> : f32
    %next = arith.addf %sum, %term fastmath<fast> : f32
    linalg.yield %next : f32
  }
  return %y : tensor<f32>
}

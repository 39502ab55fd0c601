// RUN: qt-opt %s --allow-unregistered-dialect --convert-qtensor-to-linalg | FileCheck %s --implicit-check-not=unrealized

!f = !qtensor.tensor<[4], f32>
!codes = !qtensor.tensor<[channel: 4], ui8, eps 0.5>

// CHECK-LABEL: func private @external(tensor<4xf32>
// CHECK-SAME:    i32) -> (tensor<4xi8> {qtensor.axes = [{name = "channel", size = 4 : i64}], qtensor.dtype = ui8})
func.func private @external(!f, i32) -> !codes

// CHECK-LABEL: @calls
// CHECK-NEXT:    %[[Y:.*]] = call @external(%arg0, %arg1) : (tensor<4xf32>, i32) -> tensor<4xi8>
// CHECK-NEXT:    return %[[Y]], %arg2 : tensor<4xi8>, memref<2xf32>
func.func @calls(%x: !f, %n: i32, %other: memref<2xf32>) -> (!codes, memref<2xf32>) {
  %y = call @external(%x, %n) : (!f, i32) -> !codes
  return %y, %other : !codes, memref<2xf32>
}

// CHECK-LABEL: @for
// CHECK:         scf.for {{.*}} iter_args(%[[A:.*]] = %arg0, %[[COUNT:.*]] = %arg1) -> (tensor<4xf32>, index)
// CHECK:           %[[SQUARE:.*]] = linalg.generic {{.*}} ins(%[[A]], %[[A]] :
// CHECK:           %[[NEXT:.*]] = bufferization.materialize_in_destination %[[SQUARE]] in %[[A]]
// CHECK-NEXT:      scf.yield %[[NEXT]], %[[COUNT]]
func.func @for(%x: !f, %n: index) -> !f {
  %y:2 = scf.for %i = %n to %n step %n iter_args(%a = %x, %count = %n) -> (!f, index) {
    %square = qtensor.mul %a, %a : !f
    scf.yield %square, %count : !f, index
  }
  return %y#0 : !f
}

// CHECK-LABEL: @if
// CHECK:         scf.if %arg1 -> (tensor<4xf32>)
// CHECK:           arith.addf
// CHECK:         else
// CHECK-NEXT:      scf.yield %arg0 : tensor<4xf32>
// CHECK:         arith.select %arg1, %arg0, %{{.*}} : tensor<4xf32>
func.func @if(%x: !f, %c: i1) -> !f {
  %y = scf.if %c -> !f {
    %sum = qtensor.add %x, %x : !f
    scf.yield %sum : !f
  } else {
    scf.yield %x : !f
  }
  %z = arith.select %c, %x, %y : !f
  return %z : !f
}

// CHECK-LABEL: @branches
// CHECK:         cf.cond_br %arg1, ^bb1(%arg0 : tensor<4xf32>), ^bb2(%arg0 : tensor<4xf32>)
// CHECK:       ^bb1(%[[A:.*]]: tensor<4xf32>):
// CHECK:         %[[SUM:.*]] = linalg.generic {{.*}} ins(%[[A]], %[[A]] :
// CHECK:         cf.br ^bb2(%[[SUM]] : tensor<4xf32>)
func.func @branches(%x: !f, %c: i1) -> !f {
  cf.cond_br %c, ^double(%x : !f), ^end(%x : !f)
^double(%a: !f):
  %sum = qtensor.add %a, %a : !f
  cf.br ^end(%sum : !f)
^end(%y: !f):
  return %y : !f
}

// CHECK-LABEL: @foreign_op_on_builtin_tensors
// CHECK-NEXT:    %[[COSINE:.*]] = math.cos %arg0 : tensor<4xf32>
// CHECK:         linalg.generic {{.*}} ins(%[[COSINE]], %arg0 :
func.func @foreign_op_on_builtin_tensors(%x: !f) -> !f {
  %0 = qtensor.to_builtin %x : !f -> tensor<4xf32>
  %1 = math.cos %0 : tensor<4xf32>
  %2 = qtensor.from_builtin %1 : tensor<4xf32> -> !f
  %3 = qtensor.add %2, %x : !f
  return %3 : !f
}

// Nothing says that this op could take other types, so it keeps its own.
// CHECK-LABEL: @unregistered_op
// CHECK-NEXT:    %[[X:.*]] = qtensor.from_builtin %arg0
// CHECK-NEXT:    %[[Y:.*]] = "other.op"(%[[X]])
// CHECK-NEXT:    %[[STORED:.*]] = qtensor.to_builtin %[[Y]]
// CHECK-NEXT:    return %[[STORED]]
func.func @unregistered_op(%x: !f) -> !codes {
  %y = "other.op"(%x) : (!f) -> !codes
  return %y : !codes
}

// CHECK-LABEL: @within_an_unregistered_op
// CHECK:         "other.region"
// CHECK:           %[[SUM:.*]] = linalg.generic {{.*}} ins(%arg0, %arg0 :
// CHECK:           %[[Y:.*]] = qtensor.from_builtin %[[SUM]]
// CHECK-NEXT:      "other.yield"(%[[Y]])
func.func @within_an_unregistered_op(%x: !f) {
  "other.region"() ({
    %sum = qtensor.add %x, %x : !f
    "other.yield"(%sum) : (!f) -> ()
  }) : () -> ()
  return
}

// CHECK-LABEL: module @nested
// CHECK-NEXT:    func @inner(%arg0: tensor<4xf32>
// CHECK:           arith.addf
module @nested {
  func.func @inner(%x: !f) -> !f {
    %sum = qtensor.add %x, %x : !f
    return %sum : !f
  }
}

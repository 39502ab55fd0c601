// RUN: qt-opt %s --convert-qtensor-to-linalg | FileCheck %s
// RUN: qt-opt %s --convert-qtensor-to-linalg | mlir-opt -o /dev/null

!f = !qtensor.tensor<[4], f32>
!flag = !qtensor.tensor<[], f32>

// The condition is carried first, as a byte.
// CHECK-LABEL: @while
// CHECK:         %[[LOOP:.*]]:2 = scf.while (%[[FLAG:.*]] = %{{.*}}, %[[A:.*]] = %arg0) : (tensor<i8>, tensor<4xf32>)
// CHECK-NEXT:      %[[BYTE:.*]] = tensor.extract %[[FLAG]][]
// CHECK-NEXT:      %[[ZERO:.*]] = arith.constant 0
// CHECK-NEXT:      %[[GO:.*]] = arith.cmpi ne, %[[BYTE]], %[[ZERO]]
// CHECK-NEXT:      scf.condition(%[[GO]]) %[[FLAG]], %[[A]]
// CHECK:           arith.mulf
// CHECK:           arith.cmpf une
// CHECK-COUNT-2:   bufferization.materialize_in_destination
// CHECK:         return %[[LOOP]]#1
func.func @while(%x: !f, %go: !flag, %again: !flag) -> !f {
  %y = qtensor.while %go, [%x] : (!flag, !f) -> !f {
  ^bb0(%a: !f):
    %square = qtensor.mul %a, %a : !f
    qtensor.yield %again, [%square] : !flag, !f
  }
  return %y : !f
}

// CHECK-LABEL: @flags_are_a_result
// CHECK-SAME:    -> (tensor<4xf32> {{.*}}, tensor<4xi8> {{.*}}qtensor.failure = "out of range"})
// CHECK-NOT:     cf.assert
// CHECK:         return %arg0, %{{.*}} : tensor<4xf32>, tensor<4xi8>
func.func @flags_are_a_result(%x: !f, %flags: !f) -> !f {
  qtensor.fail_if %flags, "out of range" : !f
  return %x : !f
}

// One more result would break the callers.
// CHECK-LABEL: @called
// CHECK:         linalg.fill ins(%true
// CHECK:           %[[SET:.*]] = arith.cmpf une, %in
// CHECK-NEXT:      %[[CLEAR:.*]] = arith.xori %[[SET]], %true
// CHECK-NEXT:      arith.andi %out, %[[CLEAR]]
// CHECK:         %[[ALL:.*]] = tensor.extract
// CHECK-NEXT:    cf.assert %[[ALL]], "in a callee"
// CHECK-NEXT:    return{{$}}
func.func @called(%flags: !f) {
  qtensor.fail_if %flags, "in a callee" : !f
  return
}

// CHECK-LABEL: @within_another_op
// CHECK:         scf.if
// CHECK:           cf.assert %{{.*}}, "in a branch"
// CHECK:         return{{$}}
func.func @within_another_op(%flags: !f, %c: i1) {
  call @called(%flags) : (!f) -> ()
  scf.if %c {
    qtensor.fail_if %flags, "in a branch" : !f
  }
  return
}

// RUN: qt-opt %s --split-input-file --qtensor-flatten-model | FileCheck %s --implicit-check-not=func.func --implicit-check-not=scf. --implicit-check-not=call --implicit-check-not=arith.

!x = !qtensor.tensor<[2], f32>

// CHECK-LABEL: func.func @only_public
// CHECK-NEXT:  %[[A:.*]] = qtensor.apply exp %arg0
// CHECK-NEXT:  %[[B:.*]] = qtensor.apply exp %[[A]]
// CHECK-NEXT:  return %[[B]]
func.func private @declared(!x)
func.func private @exp(%x: !x) -> !x {
  %0 = qtensor.apply exp %x : !x
  return %0 : !x
}
func.func @only_public(%x: !x) -> !x {
  %0 = call @exp(%x) : (!x) -> !x
  %1 = call @exp(%0) : (!x) -> !x
  return %1 : !x
}

// -----
// CHECK-NOT:   module @inner
// CHECK-LABEL: func.func @main
func.func @other() { return }
module @inner {
  func.func @main() { return }
}

// -----
!x = !qtensor.tensor<[2], f32>

// The counter is 1, 3 and 5.
// CHECK-LABEL: func.func @unrolled
// CHECK-NEXT:  %[[A:.*]] = qtensor.apply cos %arg0
// CHECK-NEXT:  %[[B:.*]] = qtensor.apply sin %[[A]]
// CHECK-NEXT:  %[[C:.*]] = qtensor.apply cos %[[B]]
// CHECK-NEXT:  return %[[C]]
func.func @unrolled(%x: !x) -> !x {
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %c6 = arith.constant 6 : i32
  %c3 = arith.addi %c1, %c2 : i32
  %0 = scf.for %i = %c1 to %c6 step %c2 iter_args(%a = %x) -> !x : i32 {
    %middle = arith.cmpi eq, %i, %c3 : i32
    %1 = scf.if %middle -> !x {
      %2 = qtensor.apply sin %a : !x
      scf.yield %2 : !x
    } else {
      %3 = qtensor.apply cos %a : !x
      scf.yield %3 : !x
    }
    scf.yield %1 : !x
  }
  return %0 : !x
}

// -----
!x = !qtensor.tensor<[], f32>

// A `while` stays, and each copy has arguments of its own.
// CHECK-LABEL: func.func @two_whiles
// CHECK:       qtensor.while
// CHECK-NEXT:  ^bb0(%[[A:.*]]: {{.*}}):
// CHECK-NEXT:  qtensor.yield %[[A]]
// CHECK:       qtensor.while
// CHECK-NEXT:  ^bb0(%[[B:.*]]: {{.*}}):
// CHECK-NEXT:  qtensor.yield %[[B]]
func.func private @loop(%x: !x) -> !x {
  %0 = qtensor.while %x, [%x] : (!x, !x) -> !x {
  ^bb0(%a: !x):
    qtensor.yield %a, [%a] : !x, !x
  }
  return %0 : !x
}
func.func @two_whiles(%x: !x) -> !x {
  %0 = call @loop(%x) : (!x) -> !x
  %1 = call @loop(%0) : (!x) -> !x
  return %1 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// A branch that is not taken may hold what could not be compiled.
// CHECK-LABEL: func.func @not_taken
// CHECK-NEXT:  return
func.func private @outside(!x)
func.func @not_taken(%x: !x) {
  %false = arith.constant false
  scf.if %false {
    func.call @outside(%x) : (!x) -> ()
  }
  return
}

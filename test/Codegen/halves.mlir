// RUN: qt-opt %s --qtensor-to-cpu=to-llvm=false | FileCheck %s --implicit-check-not=f16

// The ops that only choose among halves need no arithmetic in them.

!x = !qtensor.tensor<[4], f32>
!half = !qtensor.tensor<[4], f16>

// CHECK: arith.maximumf
// CHECK: qtexec.schedule
func.func @main(%x: !x, %y: !x) -> !x {
  %a = qtensor.convert %x : !x -> !half
  %b = qtensor.convert %y : !x -> !half
  %greater = qtensor.maximum %a, %b : !half
  %chosen = qtensor.select %a, %greater, %b : !half
  %wide = qtensor.convert %chosen : !half -> !x
  return %wide : !x
}

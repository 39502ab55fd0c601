// RUN: qt-opt %s | qt-opt | FileCheck %s
// RUN: qt-opt %s --emit-bytecode | qt-opt | FileCheck %s
// RUN: qt-opt %s --qtensor-to-linalg | FileCheck %s --check-prefix=LINALG --implicit-check-not=math.pow --implicit-check-not=math.exp --implicit-check-not=math.log --implicit-check-not=math.erf

!x = !qtensor.tensor<[4], f32>
!one = !qtensor.tensor<[1], f32>

// Each is lowered to plain arithmetic, which has the same bits on every target.
// LINALG-LABEL: @powers
// LINALG: linalg.generic
// CHECK-LABEL: @powers
func.func @powers(%x: !x, %exponent: !one) -> !x {
  // CHECK-NEXT: %0 = qtensor.pow %arg0, %arg1
  %0 = qtensor.pow %x, %exponent : (!x, !one) -> !x
  // CHECK-NEXT: %1 = qtensor.apply exp2 %0
  %1 = qtensor.apply exp2 %0 : (!x) -> !x
  // CHECK-NEXT: %2 = qtensor.apply log2 %1
  %2 = qtensor.apply log2 %1 : (!x) -> !x
  // CHECK-NEXT: %3 = qtensor.apply log10 %2
  %3 = qtensor.apply log10 %2 : (!x) -> !x
  // CHECK-NEXT: qtensor.apply erfc %3
  %4 = qtensor.apply erfc %3 : (!x) -> !x
  return %4 : !x
}

// RUN: qt-opt %s %print_values | FileCheck %s
// RUN: qt-opt %s %check_passes %integer_passes %print_values | FileCheck %s
// RUN: qt-opt %s --qtensor-print-rules -o /dev/null | FileCheck %s --check-prefix=RULE
// RUN: qt-opt %s --qtensor-propagate-eps | FileCheck %s --check-prefix=LAW
// RUN: qt-opt %s --qtensor-to-linalg | FileCheck %s --check-prefix=LINALG

!x = !qtensor.tensor<[6], f32>
!half = !qtensor.tensor<[6], f16>
!brain = !qtensor.tensor<[6], bf16>

// RULE: qtensor.convert ([i]) -> [i] {i = 6}
// LAW-COUNT-4: qtensor.convert {{.*}} -> !qtensor.tensor<[6], {{f16|bf16|f32}}, no_eps>
// LINALG: arith.truncf {{.*}} : f32 to f16
// LINALG: arith.extf {{.*}} : f16 to f32
// LINALG: arith.truncf {{.*}} : f32 to bf16
// LINALG: arith.extf {{.*}} : bf16 to f32

// An f16 has 11 bits and ends at 65504, and a bf16 has 8. Ties go to even.
// CHECK-LABEL: @there_and_back
// CHECK-NEXT: [257, 259, 2048, 2052, inf, -0]
// CHECK-NEXT: [256, 260, 2048, 2048, 65536, -0]
func.func @there_and_back(
    %x: !x {qtensor.value = dense<[257.0, 259.0, 2049.0, 2051.0, 65520.0, -0.0]> : tensor<6xf32>})
    -> (!x, !x) {
  %0 = qtensor.convert %x : !x -> !half
  %1 = qtensor.convert %0 : !half -> !x
  %2 = qtensor.convert %x : !x -> !brain
  %3 = qtensor.convert %2 : !brain -> !x
  return %1, %3 : !x, !x
}

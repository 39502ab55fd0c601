// RUN: qt-opt %s --qtensor-interpret -o /dev/null | FileCheck %s --check-prefix=VALUES
// RUN: qt-opt %s --convert-qtensor-to-linalg | FileCheck %s --check-prefix=LINALG
// RUN: qt-opt %s --qtensor-to-cpu="target=cpu:avx512vnni to-llvm=false" | FileCheck %s --check-prefixes=CHECK,VNNI
// RUN: qt-opt %s --qtensor-to-cpu="target=cpu:avx2 to-llvm=false" | FileCheck %s --check-prefixes=CHECK,AVX2

!x = !qtensor.tensor<[1, 2, 8], i8, eps 1.0>
!t = !qtensor.tensor<[1, 2, 1], f32, no_eps>
!w = !qtensor.tensor<[2, 2, 8], ui8, eps 1.0, range [0, 15]>
!z = !qtensor.tensor<[1, 1, 1], i8, eps 1.0, range [8, 8]>
!s = !qtensor.tensor<[2, 2, 1], f32, no_eps>
!y = !qtensor.tensor<[1, 2], f32, no_eps>

// The sums of the blocks are -56 and 16, and 56 and -128.
// VALUES{LITERAL}: [[-24, -40]]

// The sums of the blocks, those of the input, and the whole.
// LINALG: iterator_types = ["parallel", "parallel", "parallel", "reduction"]
// LINALG: iterator_types = ["parallel", "parallel", "reduction"]
// LINALG: iterator_types = ["parallel", "parallel", "reduction"]
// LINALG: math.fma

// One line has the nibbles of two dots.
// CHECK: memref.prefetch
// CHECK: %[[LOW:.*]] = arith.andi %[[LINE:[0-9]*]], %{{.*}} : vector<{{128|64}}xi8>
// VNNI: qtexec.dot %[[LOW]]
// AVX2: qtexec.pair_dot %[[LOW]]
// CHECK: %[[HIGH:.*]] = arith.shrui %[[LINE]]
// VNNI: qtexec.dot %[[HIGH]]
// AVX2: qtexec.pair_dot %[[HIGH]]
// CHECK: math.fma
// The steps take 16 bits each, and share a constant with the codes.
// VNNI: qtexec.constant {{.*}} tensor<1x384xi8>
// AVX2: qtexec.constant {{.*}} tensor<1x192xi8>
func.func @main(
    %x: !x {qtensor.value = dense<[[[1, 1, 1, 1, 1, 1, 1, 1], [2, 2, 2, 2, 2, 2, 2, 2]]]> : tensor<1x2x8xi8>},
    %t: !t {qtensor.value = dense<[[[1.0], [0.25]]]> : tensor<1x2x1xf32>}) -> !y {
  %w = qtensor.constant dense<[[[1, 1, 1, 1, 1, 1, 1, 1], [9, 9, 9, 9, 9, 9, 9, 9]],
                               [[15, 15, 15, 15, 15, 15, 15, 15], [0, 0, 0, 0, 0, 0, 0, 0]]]> : tensor<2x2x8xui8> -> !w
  %z = qtensor.constant dense<8> : tensor<1x1x1xi8> -> !z
  %s = qtensor.constant dense<[[[0.5], [1.0]], [[1.0], [3.0]]]> : tensor<2x2x1xf32> -> !s
  %y = qtensor.contract_blocks %x by %t, %w minus %z by %s : (!x, !t, !w, !z, !s) -> !y
  return %y : !y
}

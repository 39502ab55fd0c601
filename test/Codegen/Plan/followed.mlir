// Kernels follow the plan in the IR, and do not choose again.

// RUN: qt-opt %s --qtensor-to-linalg --qtensor-fuse-elementwise --qtensor-form-kernels=target=cpu:avx512vnni \
// RUN:   --qtensor-plan-contractions=target=cpu:avx512vnni -o %t
// DEFINE: %{generate} = qt-opt --qtensor-generate-cpu-kernels=target=cpu:avx512vnni

// RUN: sed -E 's/tile [0-9]+ by [0-9]+/tile 2 by 16/' %t | %{generate} | FileCheck %s
// CHECK: scf.for {{.*}} -> (vector<16xi32>, vector<16xi32>{{(, index)?}}) {

// RUN: sed 's/vpdpbusd/sdot/' %t | not %{generate} 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: has a wrong plan: cpu:avx512vnni has no instruction sdot

// RUN: sed 's/rows 24/rows 25/' %t | not %{generate} 2>&1 | FileCheck %s --check-prefix=SIZES
// SIZES: has a wrong plan: its sizes are not those of the loops

// RUN: sed 's/weights 1/weights 0/' %t | not %{generate} 2>&1 | FileCheck %s --check-prefix=SIDE
// SIDE: has a wrong plan: its instruction does not compute what is stored

// RUN: sed 's/run 32 by 4/run 32 by 8/' %t | not %{generate} 2>&1 | FileCheck %s --check-prefix=CODE
// RUN: sed -E 's/tile [0-9]+ by [0-9]+/tile 2 by 24/' %t | not %{generate} 2>&1 | FileCheck %s --check-prefix=CODE
// RUN: sed 's/vpdpbusd/tdpbusd/' %t | not qt-opt --qtensor-generate-cpu-kernels=target=cpu:amx 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CODE
// CODE: has no code for its unit, tile and options

// RUN: sed 's/run 32 by 4/run 32 by 0/' %t | not %{generate} 2>&1 | FileCheck %s --check-prefix=EMPTY
// EMPTY: a unit and a tile cannot be empty

!x = !qtensor.tensor<[24, 32], f32, eps 1.0, range [0, 255]>
!w = !qtensor.tensor<[64, 32], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[24, 64], f32>

func.func @main(%x: !x) -> !y {
  %w = qtensor.constant dense<3.0> : tensor<64x32xf32> -> !w
  %0 = qtensor.contract "ik,jk->ij" %x, %w : (!x, !w) -> !y
  return %0 : !y
}

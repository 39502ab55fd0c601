// Follows one residual block through the back end.

// RUN: qt-opt %s --qtensor-to-linalg --qtensor-fuse-elementwise --qtensor-form-kernels=target=cpu:avx2 \
// RUN:   --mlir-print-local-scope | FileCheck %s --check-prefix=KERNELS
// RUN: qt-opt %s --qtensor-to-cpu='target=cpu:avx512vnni to-llvm=false' | FileCheck %s --check-prefix=TILES
// RUN: qt-compile %s --target cpu:avx2 --emit-assembly -o - | FileCheck %s --check-prefix=AVX2 --implicit-check-not=call
// RUN: qt-compile %s --target cpu:avx512vnni --emit-assembly -o - | FileCheck %s --check-prefix=VNNI --implicit-check-not=call
// RUN: qt-compile %s --target cpu:neon --emit-assembly -o - | FileCheck %s --check-prefix=NEON
// RUN: qt-compile %s --target cpu:generic --emit-assembly -o - | FileCheck %s --check-prefix=GENERIC --implicit-check-not=ymm --implicit-check-not=call

// Linalg that was printed and read back compiles to the same code.
// RUN: qt-opt %s --qtensor-to-linalg | mlir-opt -o %t.mlir
// RUN: qt-compile %s --target cpu:avx2 -o %t.direct.qtm
// RUN: qt-compile %t.mlir --target cpu:avx2 -o %t.reparsed.qtm
// RUN: cmp %t.direct.qtm %t.reparsed.qtm

!x = !qtensor.tensor<[batch: ?n(4), 64, 10, 10], f32>
!k = !qtensor.tensor<[64, 64, 3, 3], f32>
#q = #qtensor.quantizer<round_then_shift, scale [0.5], zero_point [3], codes [0, 255]>
#r = #qtensor.quantizer<round_then_shift, scale [7.0], zero_point [3], codes [0, 255]>

func.func @main(%x: !x) -> !x {
  %real = qtensor.constant dense<0.25> : tensor<64x64x3x3xf32> -> !k
  %w = qtensor.quantize %real by <round_then_shift, scale [0.125], zero_point [0], codes [-128, 127]> : (!k) -> !k
  %0 = qtensor.quantize %x by #q : (!x) -> !x
  %1 = qtensor.conv %0, %w strides [1, 1] dilations [1, 1] pad [1, 1] [1, 1] : (!x, !k) -> !x
  %2 = qtensor.quantize %1 by #r : (!x) -> !x
  %3 = qtensor.conv %2, %w strides [1, 1] dilations [1, 1] pad [1, 1] [1, 1] : (!x, !k) -> !x
  %4 = qtensor.quantize %3 by #r : (!x) -> !x
  %5 = qtensor.add %4, %0 : (!x, !x) -> !x
  %6 = qtensor.quantize %5 by #q : (!x) -> !x
  return %6 : !x
}

// The quantizer writes channels-last bytes into the padded buffer, and fills
// the four sides of its border.
// KERNELS:         func.func @kernel_0
// KERNELS:           qtexec.store {{.*}} <i8, [?n(4), 64, 10, 10], strides [9216, 1, 768, 64], offset [832]>
// KERNELS-COUNT-4:   linalg.fill
// The second convolution reads its residual from that same buffer.
// KERNELS:         qtexec.schedule
// KERNELS:           %[[A:.*]] = qtexec.alloc <9216 * ?n(4)>
// KERNELS-NEXT:      qtexec.launch @kernel_0(%{{.*}}, %[[A]])
// KERNELS:           %[[B:.*]] = qtexec.alloc <9216 * ?n(4)>
// KERNELS-NEXT:      qtexec.launch @kernel_1(%[[A]], {{.*}}, %[[B]])
// KERNELS-NOT:       qtexec.alloc
// KERNELS:           qtexec.launch @kernel_2(%[[B]], {{.*}}, %[[A]], %{{.*}})
// KERNELS-NEXT:    }

// A row of three taps is one run of 48 steps, over a tile of 5 x 64 sums.
// TILES:       func.func @kernel_1
// TILES:         scf.for {{.*}} to %c3{{.*}} iter_args
// TILES:           scf.for {{.*}} to %c48{{.*}} -> (vector<64xi32>, vector<64xi32>, vector<64xi32>, vector<64xi32>, vector<64xi32>, index) {
// TILES:             qtexec.dot {{.*}} : vector<256xi8> into vector<64xi32>
// TILES:       qtexec.constant {{.*}} : tensor<1x1x144x64x4xi8>

// AVX2-LABEL: kernel_1:
// AVX2:       vpmaddwd {{.*}}%ymm

// NEON-LABEL: kernel_1:
// NEON:       sdot v{{[0-9]+}}.4s

// The activations are the unsigned operand, which is the second in this syntax.
// VNNI-LABEL: kernel_1:
// VNNI:       vpbroadcastd {{.*}}(%{{.*}}), %[[X:zmm[0-9]+]]
// VNNI:       vpdpbusd %zmm{{[0-9]+}}, %[[X]], %zmm

// GENERIC-LABEL: kernel_1:
// GENERIC:       pmaddwd

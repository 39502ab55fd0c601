// RUN: qt-compile %s -o %t.qtm
// RUN: %run %t.qtm 'float32:[2049, 2051, 259, 65520, -0.0, 8.940696716308594e-08, NaN]' | FileCheck %s --match-full-lines
// RUN: qt-compile %s --target=cuda -o %t.qtm

// Halves round to the nearest, with ties going to even. An f16 has 11 bits, and
// a bf16 has 8. 65520 overflows an f16, and 1.5 * 2^-24 is a tie of subnormals.
// CHECK:      float32:[2048.0, 2052.0, 259.0, inf, -0.0, 1.1920928955078125e-07, nan]
// CHECK-NEXT: float32:[2048.0, 2048.0, 260.0, 65536.0, -0.0, 8.940696716308594e-08, nan]
// CHECK-NEXT: int32:[-8, -1, 0, 1, 2, 3, 7]

!f = tensor<7xf32>

func.func @main(%x: !f) -> (!f, !f, tensor<7xi32>) {
  %floats = tensor.empty() : !f
  %halves = tensor.empty() : tensor<7xf16>
  %brains = tensor.empty() : tensor<7xbf16>
  %words = tensor.empty() : tensor<7xi32>
  %nibbles = arith.constant dense<[-8, -1, 0, 1, 2, 3, 7]> : tensor<7xi4>
  %0 = linalg.copy ins(%x : !f) outs(%halves : tensor<7xf16>) -> tensor<7xf16>
  %1 = linalg.copy ins(%0 : tensor<7xf16>) outs(%floats : !f) -> !f
  %2 = linalg.copy ins(%x : !f) outs(%brains : tensor<7xbf16>) -> tensor<7xbf16>
  %3 = linalg.copy ins(%2 : tensor<7xbf16>) outs(%floats : !f) -> !f
  %4 = linalg.copy ins(%nibbles : tensor<7xi4>) outs(%words : tensor<7xi32>) -> tensor<7xi32>
  return %1, %3, %4 : !f, !f, tensor<7xi32>
}

// RUN: not qt-opt %s --qtensor-to-c 2>&1 | FileCheck %s --check-prefix=FLOAT
// RUN: not qt-opt %s --qtensor-fuse-elementwise --qtensor-form-kernels=target=c --convert-qtexec-to-func 2>&1 | FileCheck %s --check-prefix=ORDER
// RUN: not qt-opt %s --qtensor-fuse-elementwise --qtensor-form-kernels --qtensor-plan-static-arena=target=cpu:avx2 2>&1 | FileCheck %s --check-prefix=TARGET
// RUN: not qt-compile %s --target=c -o %t 2>&1 | FileCheck %s --check-prefix=BUILTIN
// RUN: not qt-compile %s --target=c,cpu -o %t 2>&1 | FileCheck %s --check-prefix=MIXED

// FLOAT:   error: this needs float, which firmware lacks
// ORDER:   needs qtensor-plan-static-arena and qtensor-generate-micro-kernels first
// TARGET:  error: cpu:avx2 is no target for firmware
// BUILTIN: error: firmware takes qtensor tensors, and no builtin ones
// MIXED:   error: firmware is for one target, and cannot have others
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tensor.empty() : tensor<4xf32>
  %1 = linalg.add ins(%x, %x : tensor<4xf32>, tensor<4xf32>) outs(%0 : tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// RUN: not qt-opt %s --qtensor-integerize 2>&1 | FileCheck %s --check-prefix=INTEGERIZE
// RUN: not qt-opt %s --qtensor-propagate-eps --convert-qtensor-to-linalg 2>&1 | FileCheck %s --check-prefix=LINALG
// RUN: not qt-opt %s --qtensor-plan-arena 2>&1 | FileCheck %s --check-prefix=ARENA
// RUN: not qt-opt %s --qtensor-convert-cuda-kernels-to-nvvm 2>&1 | FileCheck %s --check-prefix=NVVM
// RUN: not qt-opt %s --qtensor-form-gpu-module 2>&1 | FileCheck %s --check-prefix=ARENA
// RUN: not qt-opt %s --qtensor-plan-contractions 2>&1 | FileCheck %s --check-prefix=ARENA

// INTEGERIZE: has not been inferred; run qtensor-propagate-eps
// LINALG: run qtensor-integerize first
// ARENA: run qtensor-form-kernels first
// NVVM: run qtensor-form-gpu-module first

!x = !qtensor.tensor<[2], f32>
func.func @main(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!x) -> !x
  return %0 : !x
}

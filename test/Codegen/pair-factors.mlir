// RUN: qt-opt %s --qtensor-to-linalg --qtensor-pair-factors | FileCheck %s
// RUN: qt-opt %s --qtensor-to-cpu="target=cpu:avx2 to-llvm=false" | FileCheck %s --check-prefix=DOT

// An odd number of terms is completed with each factor's own zero point.
// CHECK: arith.constant 3 : i8
// CHECK: tensor.pad {{.*}} low[0, 0] high[0, 1]
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<4x3x2xi16>)
// CHECK: tensor.pad {{.*}} low[0, 0] high[0, 1]
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<3x16x2xi16>)
// CHECK: iterator_types = ["parallel", "parallel", "reduction", "reduction"]
// DOT: qtexec.dot {{.*}}xi16> into
func.func @two_activations(%a: !qtensor.tensor<[4, 5], f32>, %b: !qtensor.tensor<[16, 5], f32>) -> !qtensor.tensor<[4, 16], f32> {
  %0 = qtensor.quantize %a by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]>
      : (!qtensor.tensor<[4, 5], f32>) -> !qtensor.tensor<[4, 5], f32>
  %1 = qtensor.quantize %b by <round_then_shift, scale [0.25], zero_point [0], codes [-128, 127]>
      : (!qtensor.tensor<[16, 5], f32>) -> !qtensor.tensor<[16, 5], f32>
  %2 = qtensor.contract "ik,jk->ij" %0, %1 : (!qtensor.tensor<[4, 5], f32>, !qtensor.tensor<[16, 5], f32>) -> !qtensor.tensor<[4, 16], f32>
  return %2 : !qtensor.tensor<[4, 16], f32>
}

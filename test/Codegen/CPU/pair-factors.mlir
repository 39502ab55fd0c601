// RUN: qt-opt %s --qtensor-to-linalg --qtensor-pair-factors | FileCheck %s
// RUN: qt-opt %s --qtensor-to-cpu="target=cpu:avx2 to-llvm=false" | FileCheck %s --check-prefix=DOT

// The sum starts from the last of an odd number of terms.
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<4x2x2xi16>)
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<2x16x2xi16>)
// CHECK: %[[ROWS:.*]] = tensor.extract_slice %{{.*}}[0, 4] [4, 1]
// CHECK: %[[COLUMNS:.*]] = tensor.extract_slice %{{.*}}[0, 4] [16, 1]
// CHECK: %[[LAST:.*]] = linalg.generic {{.*}} ["parallel", "parallel"]} ins(%[[ROWS]], %[[COLUMNS]] :
// CHECK: ["parallel", "parallel", "reduction", "reduction"]} {{.*}} outs(%[[LAST]] :
// DOT: qtexec.dot {{.*}}xi16> into
func.func @two_activations(%a: !qtensor.tensor<[4, 5], f32>, %b: !qtensor.tensor<[16, 5], f32>) -> !qtensor.tensor<[4, 16], f32> {
  %0 = qtensor.quantize %a by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]>
      : (!qtensor.tensor<[4, 5], f32>) -> !qtensor.tensor<[4, 5], f32>
  %1 = qtensor.quantize %b by <round_then_shift, scale [0.25], zero_point [0], codes [-128, 127]>
      : (!qtensor.tensor<[16, 5], f32>) -> !qtensor.tensor<[16, 5], f32>
  %2 = qtensor.contract "ik,jk->ij" %0, %1 : (!qtensor.tensor<[4, 5], f32>, !qtensor.tensor<[16, 5], f32>) -> !qtensor.tensor<[4, 16], f32>
  return %2 : !qtensor.tensor<[4, 16], f32>
}

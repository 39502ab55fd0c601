// RUN: qt-opt %s --qtensor-propagate-eps --qtensor-merge-siblings --qtensor-check-eps | FileCheck %s
// RUN: qt-opt %s --qtensor-propagate-eps --qtensor-merge-siblings=narrower-than=33 | FileCheck %s --check-prefix=WIDER

#input = #qtensor.quantizer<round_then_shift, scale [0.5], zero_point [3], codes [0, 255]>
#coarse = #qtensor.quantizer<round_then_shift, scale [1.0], zero_point [0], codes [-127, 127]>
#fine = #qtensor.quantizer<round_then_shift, scale [0.25], zero_point [0], codes [-127, 127]>

// CHECK-LABEL: func @steps_become_per_channel
// CHECK: qtensor.constant dense<{{\[}}[1, 2], [3, 4], [4, -8]]> {{.*}} eps #qtensor.eps<axis 0 [1.0, 1.0, 0.25]>
// CHECK: %[[ALL:.*]] = qtensor.contract {{.*}} -> !qtensor.tensor<[4, 3], f32, eps #qtensor.eps<axis 1 [0.5, 0.5, 0.125]>
// CHECK-NEXT: qtensor.slice %[[ALL]] axis 1 start 0 count 2 {{.*}} -> !qtensor.tensor<[4, 2], f32, eps 0.5,
// CHECK-NEXT: qtensor.slice %[[ALL]] axis 1 start 2 count 1 {{.*}} -> !qtensor.tensor<[4, 1], f32, eps 0.125,
// CHECK-NEXT: return
func.func @steps_become_per_channel(%x: !qtensor.tensor<[4, 2], f32>) -> (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[4, 1], f32>) {
  %w1 = qtensor.constant dense<[[1.1, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !qtensor.tensor<[2, 2], f32>
  %w2 = qtensor.constant dense<[[1.0, -2.1]]> : tensor<1x2xf32> -> !qtensor.tensor<[1, 2], f32>
  %0 = qtensor.quantize %x by #input : (!qtensor.tensor<[4, 2], f32>) -> !qtensor.tensor<[4, 2], f32>
  %1 = qtensor.quantize %w1 by #coarse : (!qtensor.tensor<[2, 2], f32>) -> !qtensor.tensor<[2, 2], f32>
  %2 = qtensor.quantize %w2 by #fine : (!qtensor.tensor<[1, 2], f32>) -> !qtensor.tensor<[1, 2], f32>
  %3 = qtensor.contract "ik,nk->in" %0, %1 : (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[2, 2], f32>) -> !qtensor.tensor<[4, 2], f32>
  %4 = qtensor.contract "ik,nk->in" %0, %2 : (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[1, 2], f32>) -> !qtensor.tensor<[4, 1], f32>
  return %3, %4 : !qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[4, 1], f32>
}

// CHECK-LABEL: func @floats
// CHECK: qtensor.contract {{.*}} -> !qtensor.tensor<[4, 2], f32, no_eps>
// CHECK-NOT: qtensor.contract
func.func @floats(%x: !qtensor.tensor<[4, 2], f32>) -> !qtensor.tensor<[4, 1], f32> {
  %w1 = qtensor.constant dense<[[1.5], [2.5]]> : tensor<2x1xf32> -> !qtensor.tensor<[2, 1], f32>
  %w2 = qtensor.constant dense<[[3.5], [4.5]]> : tensor<2x1xf32> -> !qtensor.tensor<[2, 1], f32>
  %0 = qtensor.contract "ik,kn->in" %x, %w1 : (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[2, 1], f32>) -> !qtensor.tensor<[4, 1], f32>
  %1 = qtensor.contract "ik,kn->in" %x, %w2 : (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[2, 1], f32>) -> !qtensor.tensor<[4, 1], f32>
  %2 = qtensor.mul %0, %1 : (!qtensor.tensor<[4, 1], f32>, !qtensor.tensor<[4, 1], f32>) -> !qtensor.tensor<[4, 1], f32>
  return %2 : !qtensor.tensor<[4, 1], f32>
}

// One has float weights, one has weights that are computed, and one another input.
// CHECK-LABEL: func @no_siblings
// CHECK-COUNT-4: qtensor.contract
func.func @no_siblings(%x: !qtensor.tensor<[4, 2], f32>, %y: !qtensor.tensor<[1, 2], f32>) -> (!qtensor.tensor<[4, 1], f32>, !qtensor.tensor<[4, 1], f32>, !qtensor.tensor<[4, 1], f32>, !qtensor.tensor<[4, 1], f32>) {
  %w = qtensor.constant dense<[[1.0, -2.1]]> : tensor<1x2xf32> -> !qtensor.tensor<[1, 2], f32>
  %0 = qtensor.quantize %x by #input : (!qtensor.tensor<[4, 2], f32>) -> !qtensor.tensor<[4, 2], f32>
  %1 = qtensor.quantize %w by #fine : (!qtensor.tensor<[1, 2], f32>) -> !qtensor.tensor<[1, 2], f32>
  %2 = qtensor.quantize %y by #fine : (!qtensor.tensor<[1, 2], f32>) -> !qtensor.tensor<[1, 2], f32>
  %3 = qtensor.contract "ik,nk->in" %0, %1 : (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[1, 2], f32>) -> !qtensor.tensor<[4, 1], f32>
  %4 = qtensor.contract "ik,nk->in" %0, %w : (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[1, 2], f32>) -> !qtensor.tensor<[4, 1], f32>
  %5 = qtensor.contract "ik,nk->in" %0, %2 : (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[1, 2], f32>) -> !qtensor.tensor<[4, 1], f32>
  %6 = qtensor.contract "ik,nk->in" %x, %w : (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[1, 2], f32>) -> !qtensor.tensor<[4, 1], f32>
  return %3, %4, %5, %6 : !qtensor.tensor<[4, 1], f32>, !qtensor.tensor<[4, 1], f32>, !qtensor.tensor<[4, 1], f32>, !qtensor.tensor<[4, 1], f32>
}

!row = !qtensor.tensor<[1, 2], f32>
!weights = !qtensor.tensor<[32, 2], f32>
!wide = !qtensor.tensor<[1, 32], f32>

// Each of these fills a register tile by itself.
// CHECK-LABEL: func @wide
// CHECK-COUNT-2: qtensor.contract {{.*}} -> !qtensor.tensor<[1, 32]
// WIDER-LABEL: func @wide
// WIDER: qtensor.contract {{.*}} -> !qtensor.tensor<[1, 64]
func.func @wide(%x: !row) -> (!wide, !wide) {
  %w1 = qtensor.constant dense<1.5> : tensor<32x2xf32>
  %w2 = qtensor.constant dense<2.5> : tensor<32x2xf32>
  %0 = qtensor.contract "ik,nk->in" %x, %w1 : (!row, !weights) -> !wide
  %1 = qtensor.contract "ik,nk->in" %x, %w2 : (!row, !weights) -> !wide
  return %0, %1 : !wide, !wide
}

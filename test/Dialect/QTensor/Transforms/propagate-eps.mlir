// RUN: qt-opt %s --split-input-file --qtensor-propagate-eps --mlir-print-local-scope | FileCheck %s

!x = !qtensor.tensor<[?n(8), 2, 4], f32>
!w = !qtensor.tensor<[2, 2, 3], f32>
!c = !qtensor.tensor<[1, 2, 1], f32>

// CHECK-LABEL: @layer(%arg0: !qtensor.tensor<[?n(8), 2, 4], f32, no_eps>
func.func @layer(%x: !x, %w: !w) -> !x {
  // CHECK: qtensor.quantize {{.*}} -> {{.*}} eps 0.5, zero_point 3, range [-3, 252]>
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]> : (!x) -> !x
  // Unequal zero points widen the range.
  // CHECK: qtensor.quantize {{.*}} -> {{.*}}<axis 0 [0.25, 0.125]>, range [-128, 255]>
  %1 = qtensor.quantize %w by <round_then_shift, axis 0, scale [0.25, 0.125], zero_point [0, -128], codes [-128, 127]> : (!w) -> !w
  // Six products of 252 with -128 or 255.
  // CHECK: qtensor.conv {{.*}} -> {{.*}}<axis 1 [0.125, 0.0625]>, range [-193536, 385560]>
  %2 = qtensor.conv %0, %1 strides [1] dilations [1] pad [1] [1] : (!x, !w) -> !x
  // CHECK: qtensor.mul {{.*}} -> {{.*}}<axis 1 [0.25, 0.5]>, range [-385560, 385560]>
  %gamma = qtensor.constant dense<[[[2.0], [-8.0]]]> : tensor<1x2x1xf32> -> !c
  %3 = qtensor.mul %2, %gamma : (!x, !c) -> !x
  // CHECK: qtensor.clamp {{.*}} -> {{.*}}<axis 1 [0.25, 0.5]>, range [0, 385560]>
  %4 = qtensor.clamp %3 min 0.0 : (!x) -> !x
  // CHECK: qtensor.add {{.*}} -> {{.*}}<axis 1 [0.25, 0.5]>, range [-2, 385564]>
  %on_grid = qtensor.constant dense<[[[1.0], [-1.0]]]> : tensor<1x2x1xf32> -> !c
  %5 = qtensor.add %4, %on_grid : (!x, !c) -> !x
  // CHECK: qtensor.add {{.*}} -> {{.*}} no_eps>
  %off_grid = qtensor.constant dense<0.1> : tensor<1x2x1xf32> -> !c
  %6 = qtensor.add %5, %off_grid : (!x, !c) -> !x
  return %6 : !x
}

// -----
!a = !qtensor.tensor<[4], f32, eps 0.5, zero_point 1, range [-1, 20]>
!ulp = !qtensor.tensor<[4], f32, eps 0.50000006, range [0, 30]>
!tiny = !qtensor.tensor<[4], f32, eps 1.0e-9, range [0, 3]>
!tiny5 = !qtensor.tensor<[4], f32, eps 5.0e-9, range [0, 3]>
!y = !qtensor.tensor<[4], f32>

// CHECK-LABEL: @agreement
func.func @agreement(%a: !a, %ulp: !ulp, %tiny: !tiny, %tiny5: !tiny5) {
  // CHECK: qtensor.add {{.*}} -> {{.*}} eps 0.5, zero_point 1, range [-1, 50]>
  %0 = qtensor.add %a, %ulp : (!a, !ulp) -> !y
  // CHECK: qtensor.add {{.*}} -> {{.*}} no_eps>
  %1 = qtensor.add %tiny, %tiny5 : (!tiny, !tiny5) -> !y
  // CHECK: qtensor.concat {{.*}} -> {{.*}} eps 0.5, range [-1, 30]>
  %2 = qtensor.concat %a, %ulp axis 0 : (!a, !ulp) -> !qtensor.tensor<[8], f32>
  // CHECK: qtensor.mul {{.*}} -> {{.*}} eps 0.25, range [-20, 400]>
  %3 = qtensor.mul %a, %a : (!a, !a) -> !y
  // CHECK: qtensor.div {{.*}} -> {{.*}} no_eps>
  %4 = qtensor.div %a, %a : (!a, !a) -> !y
  // A bound must be on the grid, unless no value can reach it.
  // CHECK: qtensor.clamp {{.*}} -> {{.*}} eps 0.5, zero_point 1, range [0, 12]>
  // CHECK: qtensor.clamp {{.*}} -> {{.*}} no_eps>
  // CHECK: qtensor.clamp {{.*}} -> {{.*}} eps 0.5, zero_point 1, range [-1, 20]>
  %5 = qtensor.clamp %a min 0.0 max 6.0 : (!a) -> !y
  %6 = qtensor.clamp %a max 6.1 : (!a) -> !y
  %7 = qtensor.clamp %a max 10.1 : (!a) -> !y
  return
}

// -----
!x = !qtensor.tensor<[2, 2], f32, eps #qtensor.eps<axis 0 [1.0, 2.0]>, range [1, 3]>
!y = !qtensor.tensor<[2, 2], f32>

// CHECK-LABEL: @eps_follows_its_axis
func.func @eps_follows_its_axis(%x: !x) {
  // CHECK: qtensor.transpose {{.*}} -> {{.*}}<axis 1 [1.0, 2.0]>, range [1, 3]>
  %0 = qtensor.transpose %x [1, 0] : (!x) -> !y
  // CHECK: qtensor.reshape {{.*}} -> {{.*}}<axis 0 [1.0, 1.0, 2.0, 2.0]>, range [1, 3]>
  %1 = qtensor.reshape %x : (!x) -> !qtensor.tensor<[4], f32>
  // CHECK: qtensor.slice {{.*}} -> {{.*}} eps 2.0, range [1, 3]>
  %2 = qtensor.slice %x axis 0 start 1 count 1 : (!x) -> !qtensor.tensor<[1, 2], f32>
  // CHECK: qtensor.concat {{.*}} -> {{.*}}<axis 0 [1.0, 2.0, 1.0, 2.0]>, range [1, 3]>
  %3 = qtensor.concat %x, %x axis 0 : (!x, !x) -> !qtensor.tensor<[4, 2], f32>
  // CHECK: qtensor.contract {{.*}} -> {{.*}}<axis 0 [1.0, 2.0] * axis 1 [1.0, 2.0]>, range [2, 18]>
  %4 = qtensor.contract "ik,jk->ij" %x, %x : (!x, !x) -> !y
  // Padding brings in zero.
  // CHECK: qtensor.pool {{.*}} -> {{.*}}<axis 0 [1.0, 2.0]>, range [0, 6]>
  %5 = qtensor.pool sum %x window [2] strides [1] dilations [1] pad [1] [0] : (!x) -> !y
  // Summing or pooling over the axis loses it.
  // CHECK: qtensor.contract {{.*}} -> {{.*}} no_eps>
  // CHECK: qtensor.pool {{.*}} -> {{.*}} no_eps>
  %6 = qtensor.contract "ki,kj->ij" %x, %x : (!x, !x) -> !y
  %7 = qtensor.pool max %x window [2, 1] strides [1, 1] dilations [1, 1] pad [1, 0] [0, 0] : (!x) -> !y
  return
}

// -----
!x = !qtensor.tensor<[1, 2, 4], f32, eps #qtensor.eps<axis 1 [1.0, 2.0]>, range [0, 3]>
!w = !qtensor.tensor<[2, 1, 1], f32, eps 0.5, range [-1, 1]>

// CHECK-LABEL: @depthwise_keeps_a_channel_eps
// CHECK: qtensor.conv {{.*}} -> {{.*}}<axis 1 [0.5, 1.0]>, range [-3, 3]>
func.func @depthwise_keeps_a_channel_eps(%x: !x, %w: !w) {
  %0 = qtensor.conv %x, %w strides [1] dilations [1] pad [0] [0] groups 2 : (!x, !w) -> !qtensor.tensor<[1, 2, 4], f32>
  return
}

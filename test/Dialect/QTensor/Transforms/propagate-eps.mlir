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
!tiny5 = !qtensor.tensor<[4], f32, eps 5.5e-9, range [0, 3]>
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
  // CHECK: qtensor.clamp {{.*}} eps 0.5, zero_point 1, range [-1, 20]>{{$}}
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

// -----
!a = !qtensor.tensor<[4], f32, eps 0.5, range [-1, 20]>
!b = !qtensor.tensor<[4], f32, eps 0.5, range [3, 7]>
!fine = !qtensor.tensor<[4], f32, eps 0.125, range [0, 3]>
!y = !qtensor.tensor<[4], f32>
!c = !qtensor.tensor<[1], f32>

// CHECK-LABEL: @choices
func.func @choices(%a: !a, %b: !b, %fine: !fine, %x: !y) {
  // A sum takes a whole multiple of a step, and a choice does not.
  // CHECK: qtensor.add {{.*}} -> {{.*}} eps 0.125, range [-4, 83]>
  %0 = qtensor.add %a, %fine : (!a, !fine) -> !y
  // CHECK: qtensor.maximum {{.*}} -> {{.*}} no_eps>
  %1 = qtensor.maximum %a, %fine : (!a, !fine) -> !y
  // CHECK: qtensor.maximum {{.*}} -> {{.*}} eps 0.5, range [3, 20]>
  %2 = qtensor.maximum %a, %b : (!a, !b) -> !y
  // CHECK: qtensor.minimum {{.*}} -> {{.*}} eps 0.5, range [-1, 7]>
  %3 = qtensor.minimum %a, %b : (!a, !b) -> !y
  // CHECK: qtensor.compare {{.*}} -> {{.*}} eps 1.0, range [0, 1]>
  %4 = qtensor.compare gt %x, %a : (!y, !a) -> !y
  // CHECK: qtensor.select {{.*}} -> {{.*}} eps 0.5, range [-6, 7]>
  %on_grid = qtensor.constant dense<-3.0> : tensor<1xf32> -> !c
  %5 = qtensor.select %4, %b, %on_grid : (!y, !b, !c) -> !y
  // CHECK: qtensor.select {{.*}} -> {{.*}} no_eps>
  %off_grid = qtensor.constant dense<0.3> : tensor<1xf32> -> !c
  %6 = qtensor.select %4, %b, %off_grid : (!y, !b, !c) -> !y
  // CHECK: qtensor.round {{.*}} -> {{.*}} eps 1.0, range [-1, 10]>
  %7 = qtensor.round floor %a : (!a) -> !y
  // CHECK: qtensor.apply {{.*}} -> {{.*}} no_eps>
  %8 = qtensor.apply exp %a : (!a) -> !y
  // CHECK: qtensor.drop_eps {{.*}} -> {{.*}} no_eps>
  %9 = qtensor.drop_eps %a : (!a) -> !y
  // CHECK: qtensor.pow {{.*}} -> {{.*}} no_eps>
  %10 = qtensor.pow %a, %b : (!a, !b) -> !y
  return
}

// -----
!channels = !qtensor.tensor<[1, 2, 3], f32, eps #qtensor.eps<axis 1 [0.5, 0.25]>, range [0, 9]>
!plain = !qtensor.tensor<[1, 2, 3], f32, eps 0.75, range [-2, 2]>
!y = !qtensor.tensor<[1, 2, 3], f32>
!four = !qtensor.tensor<[1, 4, 3], f32>
!indices = !qtensor.tensor<[1, 4, 1], i8, eps 1.0, range [0, 1]>
!codes = !qtensor.tensor<[2, 2, 1], i8, eps #qtensor.eps<axis 1 [1.0, 2.0]>, range [-3, 4]>
!w = !qtensor.tensor<[2, 2, 1], f32>

// CHECK-LABEL: @per_channel
func.func @per_channel(%channels: !channels, %plain: !plain) {
  // CHECK: qtensor.concat {{.*}} -> {{.*}}<axis 1 [0.5, 0.25, 0.75, 0.75]>, range [-2, 9]>
  %0 = qtensor.concat %channels, %plain axis 1 : (!channels, !plain) -> !four
  // CHECK: qtensor.gather {{.*}} -> {{.*}}<axis 1 [0.25, 0.25, 0.5, 0.5]>, range [0, 9]>
  %indices = qtensor.constant dense<[[[1], [1], [0], [0]]]> : tensor<1x4x1xi8> -> !indices
  %1 = qtensor.gather %channels[%indices] axis 1 : (!channels, !indices) -> !four
  // CHECK: qtensor.reshape {{.*}} -> {{.*}}<axis 0 [0.25, 0.5]>, range [0, 9]>
  %2 = qtensor.reshape %1 : (!four) -> !qtensor.tensor<[2, 2, 3], f32>
  // The steps multiply to 0.5 in both channels, and the weights bound each sum.
  // CHECK: qtensor.conv {{.*}} -> {{.*}} eps 0.5, range [-27, 45]>
  %codes = qtensor.constant dense<[[[1], [4]], [[-3], [2]]]> : tensor<2x2x1xi8> -> !codes
  %w = qtensor.dequantize %codes : (!codes) -> !w
  %3 = qtensor.conv %channels, %w strides [1] dilations [1] pad [0] [0] : (!channels, !w) -> !y
  return
}

// -----
!a = !qtensor.tensor<[4], f32, eps 0.5, range [0, 3]>
!y = !qtensor.tensor<[4], f32>
!flag = !qtensor.tensor<[], f32>

// A range that settles is kept, and one that grows in every round is lost.
// CHECK-LABEL: @loop
// CHECK-SAME: -> (!qtensor.tensor<[4], f32, eps 0.5, range [-8, 7]>, !qtensor.tensor<[4], f32, no_eps>)
func.func @loop(%go: !flag, %a: !a) -> (!y, !y) {
  %0:2 = qtensor.while %go, [%a, %a] : (!flag, !a, !a) -> (!y, !y) {
  ^bb0(%bounded: !y, %growing: !y):
    %1 = qtensor.quantize %growing by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : (!y) -> !y
    %2 = qtensor.add %growing, %bounded : (!y, !y) -> !y
    qtensor.yield %go, [%1, %2] : !flag, !y, !y
  }
  return %0#0, %0#1 : !y, !y
}

// -----
!twos = !qtensor.tensor<[4], f32, eps 2.0, range [0, 3]>
!threes = !qtensor.tensor<[4], f32, eps 3.0, range [-1, 1]>
!y = !qtensor.tensor<[8], f32>

// CHECK-LABEL: @join_of_whole_steps
// CHECK: qtensor.concat {{.*}} -> {{.*}} eps 1.0, range [-3, 6]>
func.func @join_of_whole_steps(%a: !twos, %b: !threes) -> !y {
  %0 = qtensor.concat %a, %b axis 0 : (!twos, !threes) -> !y
  return %0 : !y
}

// CHECK-LABEL: @widest_codes
// CHECK: qtensor.quantize {{.*}} codes [-6, 6]> {{.*}} -> {{.*}} eps 0.5, range [-6, 6]>
func.func @widest_codes(%b: !threes) -> !qtensor.tensor<[4], f32> {
  %0 = qtensor.quantize %b by <round_then_shift, scale [0.5], zero_point [0], codes [-4194304, 4194304]> : (!threes) -> !qtensor.tensor<[4], f32>
  return %0 : !qtensor.tensor<[4], f32>
}

// RUN: qt-opt %s --qtensor-propagate-eps | qt-opt --qtensor-move-scales --canonicalize | FileCheck %s

!counts = !qtensor.tensor<[?n(8), 4], f32, eps 1.0, range [-127, 127]>
!step = !qtensor.tensor<[?n(8), 1], f32>
!x = !qtensor.tensor<[?n(8), 4], f32>
!w = !qtensor.tensor<[4, 2], f32, eps 0.5, range [-8, 7]>
!y = !qtensor.tensor<[?n(8), 2], f32>

// A step for each token moves past a relu and a matmul, which then have grids.
// CHECK-LABEL: @per_token
// CHECK: %[[RELU:.*]] = qtensor.clamp %arg0 {{.*}} eps 1.0, range [0, 127]>
// CHECK: %[[SUMS:.*]] = qtensor.contract {{.*}} %[[RELU]], %arg2 {{.*}} eps 0.5, range [-4064, 3556]>
// CHECK: %[[Y:.*]] = qtensor.scale %[[SUMS]] by %arg1
// CHECK: return %[[Y]]
func.func @per_token(%n: !counts, %step: !step, %w: !w) -> !y {
  %0 = qtensor.scale %n by %step : (!counts, !step) -> !x
  %1 = qtensor.clamp %0 min 0.0 : (!x) -> !x
  %2 = qtensor.contract "mk,kn->mn" %1, %w : (!x, !w) -> !y
  return %2 : !y
}

// A relu needs a positive step.
// CHECK-LABEL: @any_sign
// CHECK: %[[X:.*]] = qtensor.scale %arg0
// CHECK: qtensor.clamp %[[X]] {{.*}} no_eps>
func.func @any_sign(%n: !counts, %step: !step) -> !x {
  %0 = qtensor.scale %n by %step any_sign : (!counts, !step) -> !x
  %1 = qtensor.clamp %0 min 0.0 : (!x) -> !x
  return %1 : !x
}

// Two steps agree only if they are one tensor.
// CHECK-LABEL: @sums
// CHECK-DAG: %[[COUNTS:.*]] = qtensor.add %arg0, %arg0 {{.*}} range [-254, 254]>
// CHECK-DAG: %[[SAME:.*]] = qtensor.scale %[[COUNTS]] by %arg1
// CHECK-DAG: %[[OTHER:.*]] = qtensor.add {{.*}} no_eps>{{$}}
// CHECK: return %[[SAME]], %[[OTHER]]
func.func @sums(%n: !counts, %step: !step, %other: !step) -> (!x, !x) {
  %0 = qtensor.scale %n by %step : (!counts, !step) -> !x
  %1 = qtensor.scale %n by %other : (!counts, !step) -> !x
  %2 = qtensor.add %0, %0 : (!x, !x) -> !x
  %3 = qtensor.add %0, %1 : (!x, !x) -> !x
  return %2, %3 : !x, !x
}

// A step that varies along a sum cannot leave it.
// CHECK-LABEL: @along_the_sum
// CHECK: %[[X:.*]] = qtensor.scale %arg0
// CHECK: qtensor.reduce sum %[[X]] {{.*}} no_eps>
func.func @along_the_sum(%n: !counts, %step: !step) -> !qtensor.tensor<[1, 4], f32> {
  %0 = qtensor.scale %n by %step : (!counts, !step) -> !x
  %1 = qtensor.reduce sum %0 axes [0] : (!x) -> !qtensor.tensor<[1, 4], f32>
  return %1 : !qtensor.tensor<[1, 4], f32>
}

!keys = !qtensor.tensor<[3, 4], f32, eps 1.0, range [-127, 127]>
!key_steps = !qtensor.tensor<[3, 1], f32>
!scaled = !qtensor.tensor<[3, 4], f32>
!scores = !qtensor.tensor<[?n(8), 3], f32>

// The step of each key leaves a float product, and goes to its scores.
// CHECK-LABEL: @to_the_result
// CHECK-DAG: %[[STEPS:.*]] = qtensor.{{reshape|transpose}} %arg2 {{.*}} -> !qtensor.tensor<[1, 3], f32
// CHECK-DAG: %[[SUMS:.*]] = qtensor.contract "mk,nk->mn" %arg0, %arg1
// CHECK: %[[Y:.*]] = qtensor.mul %[[SUMS]], %[[STEPS]]
// CHECK: return %[[Y]]
func.func @to_the_result(%queries: !x, %keys: !keys, %steps: !key_steps) -> !scores {
  %0 = qtensor.scale %keys by %steps : (!keys, !key_steps) -> !scaled
  %1 = qtensor.contract "mk,nk->mn" %queries, %0 : (!x, !scaled) -> !scores
  return %1 : !scores
}

// Steps that vary along the sum go to the other operand.
// CHECK-LABEL: @to_the_other_operand
// CHECK: %[[STEPS:.*]] = qtensor.{{reshape|transpose}} %arg2 {{.*}} -> !qtensor.tensor<[1, 3], f32
// CHECK: %[[WEIGHTED:.*]] = qtensor.mul %arg0, %[[STEPS]]
// CHECK: %[[Y:.*]] = qtensor.contract "mn,nk->mk" %[[WEIGHTED]], %arg1
// CHECK: return %[[Y]]
func.func @to_the_other_operand(%scores: !scores, %values: !keys, %steps: !key_steps) -> !x {
  %0 = qtensor.scale %values by %steps : (!keys, !key_steps) -> !scaled
  %1 = qtensor.contract "mn,nk->mk" %scores, %0 : (!scores, !scaled) -> !x
  return %1 : !x
}

// Those that also vary along an axis of their own have nowhere to go.
// CHECK-LABEL: @along_both
// CHECK: %[[VALUES:.*]] = qtensor.scale %arg1 by %arg2
// CHECK: %[[Y:.*]] = qtensor.contract "mn,nk->mk" %arg0, %[[VALUES]]
// CHECK: return %[[Y]]
func.func @along_both(%scores: !scores, %values: !keys, %steps: !scaled) -> !x {
  %0 = qtensor.scale %values by %steps : (!keys, !scaled) -> !scaled
  %1 = qtensor.contract "mn,nk->mk" %scores, %0 : (!scores, !scaled) -> !x
  return %1 : !x
}

// The product is the first op of its block.
// CHECK-LABEL: @in_a_region
// CHECK: scf.if
// CHECK: qtensor.contract "mk,nk->mn" %arg0, %arg1
// CHECK: qtensor.mul
func.func @in_a_region(%queries: !x, %keys: !keys, %steps: !key_steps, %flag: i1, %other: !scores) -> !scores {
  %0 = qtensor.scale %keys by %steps : (!keys, !key_steps) -> !scaled
  %1 = scf.if %flag -> !scores {
    %2 = qtensor.contract "mk,nk->mn" %queries, %0 : (!x, !scaled) -> !scores
    scf.yield %2 : !scores
  } else {
    scf.yield %other : !scores
  }
  return %1 : !scores
}

// RUN: qt-opt %s | qt-opt --qtensor-resolve-dims | FileCheck %s
// RUN: qt-opt %s --emit-bytecode | qt-opt --qtensor-resolve-dims --qtensor-propagate-eps \
// RUN:   --qtensor-check-eps --qtensor-integerize | FileCheck %s --check-prefix=INTEGER

// CHECK-LABEL: func @transpose
// CHECK-NEXT: %[[T:.*]] = qtensor.transpose %arg0 [1, 0, 2]
// CHECK-NEXT: return %[[T]]
func.func @transpose(%x: !qtensor.tensor<[2, 3, 4], f32>) -> !qtensor.tensor<[3, 2, 4], f32> {
  %i = qtensor.dim "i"
  %j = qtensor.dim "j"
  %0 = qtensor.bind %x[%i, %j, _] : (!qtensor.tensor<[2, 3, 4], f32>) -> !qtensor.tensor<[4], f32>
  %1 = qtensor.order %0[%j, %i] : (!qtensor.tensor<[4], f32>) -> !qtensor.tensor<[3, 2, 4], f32>
  return %1 : !qtensor.tensor<[3, 2, 4], f32>
}

// The size of %h comes from an op after the split.
// CHECK-LABEL: func @split_and_flatten
// CHECK: qtensor.reshape %arg0 {{.*}} -> !qtensor.tensor<[2, 3], f32>
// CHECK: qtensor.transpose {{.*}} [1, 0]
// CHECK: qtensor.reshape {{.*}} -> !qtensor.tensor<[6], f32>
func.func @split_and_flatten(%x: !qtensor.tensor<[6], f32>, %y: !qtensor.tensor<[2], f32>) -> !qtensor.tensor<[6], f32> {
  %h = qtensor.dim "h"
  %d = qtensor.dim "d"
  %0 = qtensor.bind %x[(%h, %d)] : (!qtensor.tensor<[6], f32>) -> !qtensor.tensor<[], f32>
  %1 = qtensor.bind %y[%h] : (!qtensor.tensor<[2], f32>) -> !qtensor.tensor<[], f32>
  %2 = qtensor.add %0, %1 : (!qtensor.tensor<[], f32>, !qtensor.tensor<[], f32>) -> !qtensor.tensor<[], f32>
  %3 = qtensor.order %2[(%d, %h)] : (!qtensor.tensor<[], f32>) -> !qtensor.tensor<[6], f32>
  return %3 : !qtensor.tensor<[6], f32>
}

// CHECK-LABEL: func @diagonal
// CHECK-NEXT: qtensor.reshape %arg0 {{.*}} -> !qtensor.tensor<[9], f32>
// CHECK-NEXT: qtensor.slice {{.*}} start 0 count 3 step 4
func.func @diagonal(%x: !qtensor.tensor<[3, 3], f32>) -> !qtensor.tensor<[3], f32> {
  %i = qtensor.dim "i"
  %0 = qtensor.bind %x[%i, %i] : (!qtensor.tensor<[3, 3], f32>) -> !qtensor.tensor<[], f32>
  %1 = qtensor.order %0[%i] : (!qtensor.tensor<[], f32>) -> !qtensor.tensor<[3], f32>
  return %1 : !qtensor.tensor<[3], f32>
}

// Two dims of one name are two dims.
// CHECK-LABEL: func @dims_as_tensors
// CHECK: qtensor.constant dense<[0, 1, 2]>
// CHECK: qtensor.compare ge {{.*}} -> !qtensor.tensor<[2, 3], f32>
func.func @dims_as_tensors(%unused: !qtensor.tensor<[], f32>) -> !qtensor.tensor<[2, 3], f32> {
  %i = qtensor.dim "i" size <2>
  %j = qtensor.dim "i" size <3>
  %0 = qtensor.index %i -> !qtensor.tensor<[], f32>
  %1 = qtensor.index %j -> !qtensor.tensor<[], f32>
  %2 = qtensor.compare ge %0, %1 : (!qtensor.tensor<[], f32>, !qtensor.tensor<[], f32>) -> !qtensor.tensor<[], f32>
  %3 = qtensor.order %2[%i, %j] : (!qtensor.tensor<[], f32>) -> !qtensor.tensor<[2, 3], f32>
  return %3 : !qtensor.tensor<[2, 3], f32>
}

// CHECK-LABEL: func @implicit_batching
// CHECK: qtensor.transpose %arg0 [0, 2, 1]
// CHECK: qtensor.slice {{.*}} axis 1 start 1 count 2
// CHECK: qtensor.broadcast {{.*}} -> !qtensor.tensor<[?n(8), 1, 3], f32>
// CHECK: qtensor.concat {{.*}} axis 1 {{.*}} -> !qtensor.tensor<[?n(8), 3, 3], f32>
// CHECK: qtensor.contract {{.*}} -> !qtensor.tensor<[?n(8), 3], f32>
func.func @implicit_batching(%x: !qtensor.tensor<[?n(8), 3, 4], f32>, %y: !qtensor.tensor<[1, 3], f32>, %v: !qtensor.tensor<[3], f32>) -> !qtensor.tensor<[?n(8), 3], f32> {
  %b = qtensor.dim "b"
  %0 = qtensor.bind %x[%b, _, _] : (!qtensor.tensor<[?n(8), 3, 4], f32>) -> !qtensor.tensor<[3, 4], f32>
  %1 = qtensor.transpose %0 [1, 0] : (!qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[4, 3], f32>
  %2 = qtensor.slice %1 axis 0 start 1 count 2 : (!qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  %3 = qtensor.concat %2, %y axis 0 : (!qtensor.tensor<[2, 3], f32>, !qtensor.tensor<[1, 3], f32>) -> !qtensor.tensor<[3, 3], f32>
  %4 = qtensor.contract "ij,j->i" %3, %v : (!qtensor.tensor<[3, 3], f32>, !qtensor.tensor<[3], f32>) -> !qtensor.tensor<[3], f32>
  %5 = qtensor.order %4[%b] : (!qtensor.tensor<[3], f32>) -> !qtensor.tensor<[?n(8), 3], f32>
  return %5 : !qtensor.tensor<[?n(8), 3], f32>
}

// CHECK-LABEL: func @dims_of_weights_are_groups
// CHECK: qtensor.conv {{.*}} groups 5 : (!qtensor.tensor<[1, 15, 8], f32>, !qtensor.tensor<[10, 3, 3], f32>)
func.func @dims_of_weights_are_groups(%x: !qtensor.tensor<[1, 3, 8], f32>, %w: !qtensor.tensor<[5, 2, 3, 3], f32>) -> !qtensor.tensor<[5, 1, 2, 6], f32> {
  %m = qtensor.dim "m"
  %0 = qtensor.bind %w[%m, _, _, _] : (!qtensor.tensor<[5, 2, 3, 3], f32>) -> !qtensor.tensor<[2, 3, 3], f32>
  %1 = qtensor.conv %x, %0 strides [1] dilations [1] pad [0] [0] : (!qtensor.tensor<[1, 3, 8], f32>, !qtensor.tensor<[2, 3, 3], f32>) -> !qtensor.tensor<[1, 2, 6], f32>
  %2 = qtensor.order %1[%m] : (!qtensor.tensor<[1, 2, 6], f32>) -> !qtensor.tensor<[5, 1, 2, 6], f32>
  return %2 : !qtensor.tensor<[5, 1, 2, 6], f32>
}

// This sums over a dim and a positional axis, and the scale comes after the sum.
// CHECK-LABEL: func @multiply_then_sum
// CHECK-NOT: qtensor.mul
// CHECK: %[[SUM:.*]] = qtensor.contract "{{.*}}" %arg0, %arg1 {{.*}} -> !qtensor.tensor<[2, 5], f32>
// CHECK: qtensor.mul %[[SUM]], {{.*}} -> !qtensor.tensor<[2, 5], f32>
// CHECK-NOT: qtensor.pool
func.func @multiply_then_sum(%a: !qtensor.tensor<[2, 3, 4], f32>, %b: !qtensor.tensor<[3, 5, 4], f32>, %scale: !qtensor.tensor<[1], f32>) -> !qtensor.tensor<[2, 5, 1, 1], f32> {
  %i = qtensor.dim "i"
  %j = qtensor.dim "j"
  %k = qtensor.dim "k"
  %0 = qtensor.bind %a[%i, %k, _] : (!qtensor.tensor<[2, 3, 4], f32>) -> !qtensor.tensor<[4], f32>
  %1 = qtensor.bind %b[%k, %j, _] : (!qtensor.tensor<[3, 5, 4], f32>) -> !qtensor.tensor<[4], f32>
  %2 = qtensor.mul %0, %1 : (!qtensor.tensor<[4], f32>, !qtensor.tensor<[4], f32>) -> !qtensor.tensor<[4], f32>
  %3 = qtensor.mul %2, %scale : (!qtensor.tensor<[4], f32>, !qtensor.tensor<[1], f32>) -> !qtensor.tensor<[4], f32>
  %4 = qtensor.order %3[%k] : (!qtensor.tensor<[4], f32>) -> !qtensor.tensor<[3, 4], f32>
  %5 = qtensor.pool sum %4 window [3, 4] strides [1, 1] dilations [1, 1] pad [0, 0] [0, 0]
      : (!qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[1, 1], f32>
  %6 = qtensor.order %5[%i, %j] : (!qtensor.tensor<[1, 1], f32>) -> !qtensor.tensor<[2, 5, 1, 1], f32>
  return %6 : !qtensor.tensor<[2, 5, 1, 1], f32>
}

// A per-channel eps follows its axis, even though that is split into two dims.
// INTEGER-LABEL: func @quantized
// INTEGER: qtensor.contract {{.*}} -> !qtensor.tensor<[5, 4], i32, eps #qtensor.eps<axis 1 [0.25, 0.125, 0.5, 1.0]>
func.func @quantized(%x: !qtensor.tensor<[5, 3], f32>, %w: !qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[5, 2, 2, 1], f32> {
  %xq = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]>
      : (!qtensor.tensor<[5, 3], f32>) -> !qtensor.tensor<[5, 3], f32>
  %wq = qtensor.quantize %w by <round_then_shift, axis 0, scale [0.5, 0.25, 1.0, 2.0],
                                zero_point [0, 0, 0, 0], codes [-127, 127]>
      : (!qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[4, 3], f32>
  %s = qtensor.dim "s"
  %h = qtensor.dim "h" size <2>
  %d = qtensor.dim "d"
  %k = qtensor.dim "k"
  %0 = qtensor.bind %xq[%s, %k] : (!qtensor.tensor<[5, 3], f32>) -> !qtensor.tensor<[], f32>
  %1 = qtensor.bind %wq[(%h, %d), %k] : (!qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[], f32>
  %2 = qtensor.mul %0, %1 : (!qtensor.tensor<[], f32>, !qtensor.tensor<[], f32>) -> !qtensor.tensor<[], f32>
  %3 = qtensor.order %2[%k] : (!qtensor.tensor<[], f32>) -> !qtensor.tensor<[3], f32>
  %4 = qtensor.pool sum %3 window [3] strides [3] dilations [1] pad [0] [0] : (!qtensor.tensor<[3], f32>) -> !qtensor.tensor<[1], f32>
  %5 = qtensor.order %4[%s, %h, %d] : (!qtensor.tensor<[1], f32>) -> !qtensor.tensor<[5, 2, 2, 1], f32>
  return %5 : !qtensor.tensor<[5, 2, 2, 1], f32>
}

// CHECK-LABEL: func @per_channel_quantizer
// CHECK: qtensor.quantize %arg0 by <round_then_shift, axis 1,
func.func @per_channel_quantizer(%x: !qtensor.tensor<[5, 2], f32>) -> !qtensor.tensor<[5, 2], f32> {
  %b = qtensor.dim "b"
  %0 = qtensor.bind %x[%b, _] : (!qtensor.tensor<[5, 2], f32>) -> !qtensor.tensor<[2], f32>
  %1 = qtensor.quantize %0 by <round_then_shift, axis 0, scale [0.5, 0.25], zero_point [0, 0], codes [-8, 7]>
      : (!qtensor.tensor<[2], f32>) -> !qtensor.tensor<[2], f32>
  %2 = qtensor.order %1[%b] : (!qtensor.tensor<[2], f32>) -> !qtensor.tensor<[5, 2], f32>
  return %2 : !qtensor.tensor<[5, 2], f32>
}

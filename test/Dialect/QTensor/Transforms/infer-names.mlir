// RUN: qt-opt %s --qtensor-infer-names | FileCheck %s
// RUN: qt-opt %s --qtensor-infer-names --qtensor-infer-names | FileCheck %s

// CHECK-LABEL: func @by_dimension_rule
// CHECK: qtensor.add {{.*}} -> !qtensor.tensor<[b: 2, i: 6], f32>
// CHECK: qtensor.contract {{.*}} -> !qtensor.tensor<[b: 2, o: 4], f32>
// CHECK: qtensor.transpose {{.*}} -> !qtensor.tensor<[o: 4, b: 2], f32>
// CHECK: qtensor.slice {{.*}} -> !qtensor.tensor<[o: 2, b: 2], f32>
// CHECK: qtensor.concat {{.*}} -> !qtensor.tensor<[o: 6, b: 2], f32>
// CHECK: qtensor.reshape {{.*}} -> !qtensor.tensor<[2, 3, b: 2], f32>
// CHECK: qtensor.pool {{.*}} -> !qtensor.tensor<[2, 3, 1], f32>
func.func @by_dimension_rule(%x: !qtensor.tensor<[b: 2, 6], f32>, %bias: !qtensor.tensor<[1, i: 6], f32>,
                             %w: !qtensor.tensor<[o: 4, i: 6], f32>) -> !qtensor.tensor<[2, 3, 1], f32> {
  %0 = qtensor.add %x, %bias : (!qtensor.tensor<[b: 2, 6], f32>, !qtensor.tensor<[1, i: 6], f32>) -> !qtensor.tensor<[2, 6], f32>
  %1 = qtensor.contract "bi,oi->bo" %0, %w : (!qtensor.tensor<[2, 6], f32>, !qtensor.tensor<[o: 4, i: 6], f32>) -> !qtensor.tensor<[2, 4], f32>
  %2 = qtensor.transpose %1 [1, 0] : (!qtensor.tensor<[2, 4], f32>) -> !qtensor.tensor<[4, 2], f32>
  %3 = qtensor.slice %2 axis 0 start 1 count 2 : (!qtensor.tensor<[4, 2], f32>) -> !qtensor.tensor<[2, 2], f32>
  %4 = qtensor.concat %2, %3 axis 0 : (!qtensor.tensor<[4, 2], f32>, !qtensor.tensor<[2, 2], f32>) -> !qtensor.tensor<[6, 2], f32>
  %5 = qtensor.reshape %4 : (!qtensor.tensor<[6, 2], f32>) -> !qtensor.tensor<[2, 3, 2], f32>
  %6 = qtensor.pool sum %5 window [2] strides [2] dilations [1] pad [0] [0]
      : (!qtensor.tensor<[2, 3, 2], f32>) -> !qtensor.tensor<[2, 3, 1], f32>
  return %6 : !qtensor.tensor<[2, 3, 1], f32>
}

// CHECK-LABEL: func @indexing
// CHECK: qtensor.gather {{.*}} -> !qtensor.tensor<[token: 3, feature: 4], f32>
func.func @indexing(%table: !qtensor.tensor<[word: 9, feature: 4], f32>, %ids: !qtensor.tensor<[token: 3, 1], f32>) -> !qtensor.tensor<[3, 4], f32> {
  %0 = qtensor.gather %table[%ids] axis 0 : (!qtensor.tensor<[word: 9, feature: 4], f32>, !qtensor.tensor<[token: 3, 1], f32>) -> !qtensor.tensor<[3, 4], f32>
  return %0 : !qtensor.tensor<[3, 4], f32>
}

// CHECK-LABEL: func @convolution
// CHECK: qtensor.conv {{.*}} -> !qtensor.tensor<[n: 2, out: 5, w: 6], f32>
func.func @convolution(%x: !qtensor.tensor<[n: 2, in: 3, w: 8], f32>, %w: !qtensor.tensor<[out: 5, in: 3, 3], f32>) -> !qtensor.tensor<[2, 5, 6], f32> {
  %0 = qtensor.conv %x, %w strides [1] dilations [1] pad [0] [0]
      : (!qtensor.tensor<[n: 2, in: 3, w: 8], f32>, !qtensor.tensor<[out: 5, in: 3, 3], f32>) -> !qtensor.tensor<[2, 5, 6], f32>
  return %0 : !qtensor.tensor<[2, 5, 6], f32>
}

// The second axis cannot have the name too, which self-attention relies on.
// CHECK-LABEL: func @first_axis_keeps_a_name
// CHECK: qtensor.contract {{.*}} -> !qtensor.tensor<[s: 3, 3], f32>
func.func @first_axis_keeps_a_name(%x: !qtensor.tensor<[s: 3, d: 4], f32>) -> !qtensor.tensor<[3, 3], f32> {
  %0 = qtensor.contract "id,jd->ij" %x, %x : (!qtensor.tensor<[s: 3, d: 4], f32>, !qtensor.tensor<[s: 3, d: 4], f32>) -> !qtensor.tensor<[3, 3], f32>
  return %0 : !qtensor.tensor<[3, 3], f32>
}

// CHECK-LABEL: func @broadcast_by_name
// CHECK-DAG: %[[WIDE:.*]] = qtensor.reshape %arg0 {{.*}} -> !qtensor.tensor<[a: 2, b: 3, 1], f32>
// CHECK-DAG: %[[TURNED:.*]] = qtensor.transpose %arg1 [1, 0]
// CHECK-DAG: %[[TALL:.*]] = qtensor.reshape %[[TURNED]] {{.*}} -> !qtensor.tensor<[1, b: 3, c: 4], f32>
// CHECK: qtensor.add %[[WIDE]], %[[TALL]] {{.*}} -> !qtensor.tensor<[a: 2, b: 3, c: 4], f32>
func.func @broadcast_by_name(%x: !qtensor.tensor<[a: 2, b: 3], f32>, %y: !qtensor.tensor<[c: 4, b: 3], f32>) -> !qtensor.tensor<[2, 3, 4], f32> {
  %0 = qtensor.align %x to ["a", "b", "c"] : (!qtensor.tensor<[a: 2, b: 3], f32>) -> !qtensor.tensor<[2, 3, 1], f32>
  %1 = qtensor.align %y to ["a", "b", "c"] : (!qtensor.tensor<[c: 4, b: 3], f32>) -> !qtensor.tensor<[1, 3, 4], f32>
  %2 = qtensor.add %0, %1 : (!qtensor.tensor<[2, 3, 1], f32>, !qtensor.tensor<[1, 3, 4], f32>) -> !qtensor.tensor<[2, 3, 4], f32>
  return %2 : !qtensor.tensor<[2, 3, 4], f32>
}

// CHECK-LABEL: func @dot
// CHECK: qtensor.contract "bca,abd->bcd" {{.*}} -> !qtensor.tensor<[h: 2, q: 3, k: 5], f32>
func.func @dot(%q: !qtensor.tensor<[h: 2, q: 3, d: 4], f32>, %k: !qtensor.tensor<[d: 4, h: 2, k: 5], f32>) -> !qtensor.tensor<[2, 3, 5], f32> {
  %0 = qtensor.dot %q, %k over ["d"] : (!qtensor.tensor<[h: 2, q: 3, d: 4], f32>, !qtensor.tensor<[d: 4, h: 2, k: 5], f32>) -> !qtensor.tensor<[2, 3, 5], f32>
  return %0 : !qtensor.tensor<[2, 3, 5], f32>
}

// CHECK-LABEL: func @dot_over_a_name_of_one_operand
// CHECK: qtensor.pool sum %arg0 window [1, 3]
// CHECK: qtensor.contract {{.*}} -> !qtensor.tensor<[], f32>
func.func @dot_over_a_name_of_one_operand(%x: !qtensor.tensor<[a: 2, b: 3], f32>, %y: !qtensor.tensor<[a: 2], f32>) -> !qtensor.tensor<[], f32> {
  %0 = qtensor.dot %x, %y over ["a", "b"] : (!qtensor.tensor<[a: 2, b: 3], f32>, !qtensor.tensor<[a: 2], f32>) -> !qtensor.tensor<[], f32>
  return %0 : !qtensor.tensor<[], f32>
}

// CHECK-LABEL: func @split_and_merge
// CHECK: qtensor.reshape {{.*}} -> !qtensor.tensor<[h: 2, d: 3, s: 5], f32>
// CHECK: qtensor.transpose {{.*}} [2, 0, 1]
// CHECK: qtensor.reshape {{.*}} -> !qtensor.tensor<[row: 10, d: 3], f32>
func.func @split_and_merge(%x: !qtensor.tensor<[f: 6, s: 5], f32>) -> !qtensor.tensor<[10, 3], f32> {
  %0 = qtensor.regroup %x ["f"] into ["h", "d"] : (!qtensor.tensor<[f: 6, s: 5], f32>) -> !qtensor.tensor<[2, 3, 5], f32>
  %1 = qtensor.regroup %0 ["s", "h"] into ["row"] : (!qtensor.tensor<[2, 3, 5], f32>) -> !qtensor.tensor<[10, 3], f32>
  return %1 : !qtensor.tensor<[10, 3], f32>
}

// CHECK-LABEL: func @renames_leave_no_op
// CHECK-NEXT: qtensor.add %arg0, %arg1 {{.*}} -> !qtensor.tensor<[b: 2], f32>
func.func @renames_leave_no_op(%x: !qtensor.tensor<[a: 2], f32>, %y: !qtensor.tensor<[2], f32>) -> !qtensor.tensor<[2], f32> {
  %0 = qtensor.regroup %x ["a"] into ["b"] : (!qtensor.tensor<[a: 2], f32>) -> !qtensor.tensor<[2], f32>
  %1 = qtensor.name %y : (!qtensor.tensor<[2], f32>) -> !qtensor.tensor<[b: 2], f32>
  %2 = qtensor.add %0, %1 : (!qtensor.tensor<[2], f32>, !qtensor.tensor<[b: 2], f32>) -> !qtensor.tensor<[2], f32>
  return %2 : !qtensor.tensor<[2], f32>
}

// RUN: qt-opt %s --split-input-file --qtensor-to-cpu="target=cpu:avx2 to-llvm=false" | FileCheck %s

// Three planes become pixels in registers, and are stored as one vector.
// CHECK-LABEL: func.func
// CHECK: vector.shuffle %{{.*}}, %{{.*}} [0, 8, 16, 1, 9, 17,
// CHECK: vector.store {{.*}} vector<24xf32>
// CHECK-NOT: {{memref|vector}}.store
func.func @planes_to_pixels(%x: !qtensor.tensor<[3, 8], f32>) -> !qtensor.tensor<[8, 3], f32> {
  %0 = qtensor.transpose %x [1, 0] : (!qtensor.tensor<[3, 8], f32>) -> !qtensor.tensor<[8, 3], f32>
  return %0 : !qtensor.tensor<[8, 3], f32>
}

// -----

// Rows of two elements are moved eight at a time.
// CHECK-LABEL: func.func
// CHECK-COUNT-8: vector.store {{.*}} vector<2xf32>
// CHECK-NOT: {{memref|vector}}.store
func.func @pairs(%x: !qtensor.tensor<[64, 5, 2], f32>) -> !qtensor.tensor<[5, 64, 2], f32> {
  %0 = qtensor.transpose %x [1, 0, 2] : (!qtensor.tensor<[64, 5, 2], f32>) -> !qtensor.tensor<[5, 64, 2], f32>
  return %0 : !qtensor.tensor<[5, 64, 2], f32>
}

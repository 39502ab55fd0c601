// RUN: qt-opt %s --split-input-file --qtensor-to-linalg --qtensor-fuse-elementwise --qtensor-form-kernels \
// RUN:   --mlir-print-local-scope | FileCheck %s

!x = !qtensor.tensor<[?n(4), 6], f32>
!half = !qtensor.tensor<[?n(4), 3], f32>

// Slices are read in place, and the parts of a concat are written in place,
// here straight into the reshaped output.
// CHECK:      qtexec.load {{.*}} <f32, [?n(4), 3], strides [6, 2], offset [1]>
// CHECK:      qtexec.store {{.*}} <f32, [?n(4), 3], strides [6, 1]>
// CHECK:      qtexec.store {{.*}} <f32, [?n(4), 3], strides [6, 1], offset [3]>
// CHECK:      qtexec.schedule
// CHECK-NEXT:   %[[X:.*]] = qtexec.input
// CHECK-NEXT:   %[[Y:.*]] = qtexec.output [6 * ?n(4)] of f32
// CHECK-NEXT:   qtexec.launch @kernel_0(%[[X]], %[[Y]])
// CHECK-NEXT:   qtexec.launch @kernel_1(%[[X]], %[[Y]])
// CHECK-NEXT: }
func.func @views(%x: !x) -> !qtensor.tensor<[6 * ?n(4)], f32> {
  %odd = qtensor.slice %x axis 1 start 1 count 3 step 2 : (!x) -> !half
  %0 = qtensor.clamp %odd min 0.0 : (!half) -> !half
  %1 = qtensor.clamp %odd max 0.0 : (!half) -> !half
  %2 = qtensor.concat %0, %1 axis 1 : (!half, !half) -> !x
  %3 = qtensor.reshape %2 : (!x) -> !qtensor.tensor<[6 * ?n(4)], f32>
  return %3 : !qtensor.tensor<[6 * ?n(4)], f32>
}

// -----
// Upstream's named ops are recognized by their maps like any other.
// CHECK:      arith.mulf
// CHECK:      qtexec.schedule
// CHECK:        qtexec.launch
// CHECK-NEXT: }
func.func @named(%a: tensor<4x8xf32>, %b: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<4x4xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<4x4xf32>) -> tensor<4x4xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<4x8xf32>, tensor<8x4xf32>) outs(%init : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----
!x = !qtensor.tensor<[2, 3, 2, 8], f32>
!moved = !qtensor.tensor<[8, 3, 2, 2], f32>
!image = !qtensor.tensor<[8, 6, 2], f32>
!joined = !qtensor.tensor<[16, 6, 2], f32>

// No strides say this reshape, so it is a copy, but straight into the concat.
// CHECK:      qtexec.schedule
// CHECK-NOT:    qtexec.alloc
// CHECK:      }
func.func @copied_reshape(%x: !x, %skip: !image) -> !joined {
  %0 = qtensor.transpose %x [3, 1, 0, 2] : (!x) -> !moved
  %1 = qtensor.reshape %0 : (!moved) -> !image
  %2 = qtensor.concat %skip, %1 axis 0 : (!image, !image) -> !joined
  return %2 : !joined
}

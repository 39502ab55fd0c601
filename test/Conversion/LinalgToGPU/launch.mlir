// RUN: qt-opt %s --split-input-file --qtensor-launch-on-gpu --lower-affine --verify-diagnostics | FileCheck %s

// 20 * 10 results take two blocks of 128 threads. Each thread sums in order.
// CHECK-LABEL: @matmul
// CHECK:         gpu.launch blocks({{.*}}) in (%{{.*}} = %c2{{(_[0-9]+)?}}, {{.*}}) threads({{.*}}) in (%{{.*}} = %c128,
// CHECK:           scf.for %[[ITEM:.*]] = %{{.*}} to %c200
// CHECK-NEXT:        %[[J:.*]] = arith.remui %[[ITEM]], %c10
// CHECK-NEXT:        %[[REST:.*]] = arith.divui %[[ITEM]], %c10
// CHECK-NEXT:        %[[I:.*]] = arith.remui %[[REST]], %c20
// CHECK:             scf.for %[[K:.*]] = %c0{{.*}} to %c7
// CHECK-NEXT:          memref.load %arg0[%[[I]], %[[K]]]
// CHECK-NEXT:          memref.load %arg1[%[[K]], %[[J]]]
// CHECK:               memref.store %{{.*}}, %arg2[%[[I]], %[[J]]]
func.func @matmul(%a: memref<20x7xf32>, %b: memref<7x10xf32>, %c: memref<20x10xf32>) {
  linalg.matmul ins(%a, %b : memref<20x7xf32>, memref<7x10xf32>) outs(%c : memref<20x10xf32>)
  return
}

// -----

// A grid must have a block, even for an empty buffer.
// CHECK-LABEL: @managed_memory
// CHECK:         %[[BUFFER:.*]] = gpu.alloc host_shared (%arg1) : memref<?xf32>
// CHECK:         arith.maxui %{{.*}}, %c1
// CHECK:         gpu.launch
// CHECK:           memref.store %{{.*}}, %[[BUFFER]]
// CHECK:         gpu.dealloc async [%{{.*}}] %[[BUFFER]]
func.func @managed_memory(%x: memref<?xf32>, %n: index) {
  %buffer = memref.alloc(%n) : memref<?xf32>
  memref.copy %x, %buffer : memref<?xf32> to memref<?xf32>
  memref.dealloc %buffer : memref<?xf32>
  return
}

// -----

memref.global "private" constant @weights : memref<2xf32> = dense<[1.0, 2.0]>

// CHECK-LABEL: @constants_are_copied
// CHECK-NEXT:    %[[HOST:.*]] = memref.get_global @weights
// CHECK-NEXT:    %[[COPY:.*]] = gpu.alloc host_shared
// CHECK-NEXT:    memref.copy %[[HOST]], %[[COPY]]
// CHECK:         gpu.launch
// CHECK:           memref.load %[[COPY]]
// CHECK:         gpu.dealloc async [%{{.*}}] %[[COPY]]
func.func @constants_are_copied(%y: memref<2xf32>) {
  %w = memref.get_global @weights : memref<2xf32>
  linalg.copy ins(%w : memref<2xf32>) outs(%y : memref<2xf32>)
  return
}

// -----

func.func @tensors(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{works on tensors; run one-shot-bufferize first}}
  %y = linalg.abs ins(%x : tensor<2xf32>) outs(%x : tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

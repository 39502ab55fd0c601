// RUN: qt-opt %s --split-input-file --qtensor-plan-static-arena | FileCheck %s

func.func @spread(%from: memref<?xi8>, %to: memref<?xi8>) {
  %0 = qtexec.load %from <i8, [8, 64], strides [64, 1]> -> tensor<8x64xi8>
  qtexec.store %0 : tensor<8x64xi8> to %to <i8, [8, 64], strides [96, 1]>
  return
}
func.func @close(%from: memref<?xi8>, %to: memref<?xi8>) {
  %0 = qtexec.load %from <i8, [8, 64], strides [96, 1]> -> tensor<8x64xi8>
  qtexec.store %0 : tensor<8x64xi8> to %to <i8, [8, 64], strides [64, 1]>
  return
}
func.func @fill(%to: memref<?xi8>) {
  %zero = arith.constant 0 : i8
  %0 = tensor.empty() : tensor<8x64xi8>
  %1 = linalg.fill ins(%zero : i8) outs(%0 : tensor<8x64xi8>) -> tensor<8x64xi8>
  qtexec.store %1 : tensor<8x64xi8> to %to <i8, [8, 64], strides [64, 1]>
  return
}

// Each row of the output is 32 bytes longer. So the input starts a row and seven
// times that above it, and the last layer runs from the end, back to there.
// CHECK:      qtexec.schedule attributes {arena_bytes = 800 : i64}
// CHECK-NEXT:   %[[A:.*]] = qtexec.alloc <512> at 288
// CHECK-NEXT:   %[[B:.*]] = qtexec.alloc <768> at 0
// CHECK-NEXT:   %[[C:.*]] = qtexec.alloc <512> at 288
// CHECK-NEXT:   qtexec.launch @fill(%[[A]]){{$}}
// CHECK-NEXT:   qtexec.launch @spread(%[[A]], %[[B]]){{$}}
// CHECK-NEXT:   qtexec.launch @close(%[[B]], %[[C]]) backward
qtexec.schedule {
  %a = qtexec.alloc <512>
  %b = qtexec.alloc <768>
  %c = qtexec.alloc <512>
  qtexec.launch @fill(%a)
  qtexec.launch @spread(%a, %b)
  qtexec.launch @close(%b, %c)
}

// -----

func.func @copy(%from: memref<?xi8>, %to: memref<?xi8>) {
  %0 = qtexec.load %from <i8, [8, 8], strides [8, 1]> -> tensor<8x8xi8>
  qtexec.store %0 : tensor<8x8xi8> to %to <i8, [8, 8], strides [8, 1]>
  return
}
func.func @transpose(%from: memref<?xi8>, %to: memref<?xi8>) {
  %0 = qtexec.load %from <i8, [8, 8], strides [1, 8]> -> tensor<8x8xi8>
  qtexec.store %0 : tensor<8x8xi8> to %to <i8, [8, 8], strides [8, 1]>
  return
}

// The state comes first. Each row of a transposition reads all over its input, so that stays.
// CHECK:      qtexec.schedule attributes {arena_bytes = 192 : i64}
// CHECK-NEXT:   qtexec.state "s" {{.*}} at 0
// CHECK-NEXT:   qtexec.alloc <64> at 64
// CHECK-NEXT:   qtexec.alloc <64> at 128
qtexec.schedule {
  %s = qtexec.state "s" [8, 8] of i8 strides [8, 1] current [8, 8]
  %a = qtexec.alloc <64>
  %b = qtexec.alloc <64>
  qtexec.launch @copy(%s, %a)
  qtexec.launch @transpose(%a, %b)
}

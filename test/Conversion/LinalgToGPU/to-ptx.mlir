// RUN: qt-opt %s --split-input-file --qtensor-to-gpu -o %t
// RUN: FileCheck %s --input-file=%t --implicit-check-not=linalg. --implicit-check-not=memref.alloc
// RUN: mlir-opt %t --split-input-file --gpu-lower-to-nvvm-pipeline=cubin-format=isa \
// RUN:   | FileCheck %s --check-prefix=PTX --implicit-check-not=unrealized

// Stock mlir-opt takes the result to PTX.

!x = !qtensor.tensor<[?n(8), 1, 6, 6], f32>
!codes = !qtensor.tensor<[2, 1, 1, 2], i8, eps 0.25>
!w = !qtensor.tensor<[2, 1, 1, 2], f32>
!y = !qtensor.tensor<[?n(8), 2, 6, 7], f32>
!pooled = !qtensor.tensor<[?n(8), 2, 3, 4], f32>

// CHECK-LABEL: func @conv_and_pool(%arg0: memref<?x1x6x6xf32>
// CHECK:         gpu.launch_func
// CHECK:       gpu.module
// CHECK:         arith.muli {{.*}} : i32
// CHECK:         arith.maxui {{.*}} : i8
// PTX-LABEL:   llvm.func @conv_and_pool
// PTX:         gpu.binary {{.*}}.entry conv_and_pool_kernel
func.func @conv_and_pool(%x: !x) -> !pooled {
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]> : !x
  %codes = qtensor.constant dense<[[[[1, -2]]], [[[3, 4]]]]> : tensor<2x1x1x2xi8> -> !codes
  %w = qtensor.dequantize %codes : !codes -> !w
  %y = qtensor.conv %q, %w strides [1, 1] dilations [1, 1] pad [0, 1] [0, 1] : (!x, !w) -> !y
  %z = qtensor.quantize %y by <round_then_shift, scale [0.7], zero_point [0], codes [0, 255]> : !y
  %p = qtensor.pool max %z window [2, 2] strides [2, 2] dilations [1, 1] pad [0, 0] [0, 1] : !y -> !pooled
  return %p : !pooled
}

// -----

!x = !qtensor.tensor<[?n(8), 4], f32>
!joined = !qtensor.tensor<[?n(8), 8], f32>
!indices = !qtensor.tensor<[1, 3], i32, eps 1.0, range [0, 7]>
!picked = !qtensor.tensor<[?n(8), 3], f32>
!t = !qtensor.tensor<[3, ?n(8)], f32>
!flat = !qtensor.tensor<[3 * ?n(8)], f32>

// CHECK-LABEL: func @moves
// CHECK:         gpu.launch_func
// PTX-LABEL:   llvm.func @moves
// PTX:         gpu.binary {{.*}}.entry moves_kernel
func.func @moves(%a: !x, %b: !x, %i: !indices) -> !flat {
  %0 = qtensor.concat %a, %b axis 1 : (!x, !x) -> !joined
  %1 = qtensor.gather %0[%i] axis 1 : (!joined, !indices) -> !picked
  %2 = qtensor.slice %0 axis 1 start 1 count 3 step 2 : !joined -> !picked
  %3 = qtensor.add %1, %2 : !picked
  %4 = qtensor.transpose %3 [1, 0] : !picked -> !t
  %5 = qtensor.reshape %4 : !t -> !flat
  return %5 : !flat
}

// -----

!x = !qtensor.tensor<[2, 40], f32>
!sums = !qtensor.tensor<[2, 1], f32>

// CHECK-LABEL: func @floats
// CHECK:         gpu.launch_func
// PTX-LABEL:   llvm.func @floats
// PTX:         gpu.binary {{.*}}.entry floats_kernel
func.func @floats(%x: !x) -> !x {
  %0 = qtensor.apply exp %x : !x
  %1 = qtensor.reduce sum %0 axes [1] : !x -> !sums
  %2 = qtensor.apply sqrt %1 : !sums
  %3 = qtensor.div %0, %2 : (!x, !sums) -> !x
  %4 = qtensor.round floor %3 : !x
  %5 = qtensor.pow %4, %x : !x
  return %5 : !x
}

// -----

!x = !qtensor.tensor<[?n(8)], f32>
!count = !qtensor.tensor<[], f32>

// The host runs the loop, and launches its body.
// CHECK-LABEL: func @loop
// CHECK:         scf.while
// CHECK:           gpu.launch_func
// PTX-LABEL:   llvm.func @loop
// PTX:         gpu.binary {{.*}}.entry loop_kernel
func.func @loop(%x: !x, %y: !x, %n: !count) -> !x {
  %step = qtensor.constant dense<-1.0> : tensor<f32>
  %r:3 = qtensor.while %n, [%x, %y, %n] : (!count, !x, !x, !count) -> (!x, !x, !count) {
  ^bb0(%a: !x, %b: !x, %i: !count):
    %sum = qtensor.add %a, %b : !x
    %left = qtensor.add %i, %step : !count
    qtensor.yield %left, [%b, %sum, %left] : !count, !x, !x, !count
  }
  return %r#0 : !x
}

// -----

!x = !qtensor.tensor<[4], f32>

func.func private @checked(%x: !x) -> !x {
  qtensor.fail_if %x, "not zero" : !x
  %y = qtensor.add %x, %x : !x
  return %y : !x
}

// CHECK-LABEL: func @branch
// CHECK:         scf.if
// PTX-LABEL:   llvm.func @branch
func.func @branch(%x: !x, %c: i1) -> !x {
  %y = scf.if %c -> !x {
    %called = func.call @checked(%x) : (!x) -> !x
    scf.yield %called : !x
  } else {
    %constant = qtensor.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
    scf.yield %constant : !x
  }
  return %y : !x
}

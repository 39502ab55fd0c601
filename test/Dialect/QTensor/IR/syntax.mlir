// RUN: qt-opt %s | qt-opt | FileCheck %s
// RUN: qt-opt %s --mlir-print-op-generic | qt-opt | FileCheck %s
// RUN: qt-opt %s --emit-bytecode | qt-opt | FileCheck %s

// Every op, in its shortest form.

!x = !qtensor.tensor<[4], f32>
!one = !qtensor.tensor<[1], f32>
!scalar = !qtensor.tensor<[], f32>
!m = !qtensor.tensor<[2, 2], f32>
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!image = !qtensor.tensor<[1, 1, 1], f32>
!named = !qtensor.tensor<[a: 4], f32>

// A type is written once for all that share it.
// CHECK-LABEL: @signatures
// CHECK-NEXT: qtensor.add %arg0, %arg0 : !qtensor.tensor<[4], f32>{{$}}
// CHECK-NEXT: qtensor.add %arg0, %arg0 : !qtensor.tensor<[4], f32>{{$}}
// CHECK-NEXT: qtensor.add %arg0, %arg0 : !qtensor.tensor<[4], f32> -> !qtensor.tensor<[4], f32, no_eps>{{$}}
// CHECK-NEXT: qtensor.add %arg0, %arg1 : (!qtensor.tensor<[4], f32>, !qtensor.tensor<[1], f32>) -> !qtensor.tensor<[4], f32>{{$}}
func.func @signatures(%x: !x, %one: !one) {
  %0 = qtensor.add %x, %x : !x
  %1 = qtensor.add %x, %x : (!x, !x) -> !x
  %2 = qtensor.add %x, %x : !x -> !qtensor.tensor<[4], f32, no_eps>
  %3 = qtensor.add %x, %one : (!x, !one) -> !x
  return
}

// CHECK-LABEL: @constants
// CHECK-NEXT: qtensor.constant dense<5.000000e-01> : tensor<4xf32>{{$}}
// CHECK-NEXT: qtensor.constant dense<5.000000e-01> : tensor<4xf32> -> !qtensor.tensor<[a: 4], f32>
// CHECK-NEXT: qtensor.constant dense<5.000000e-01> : tensor<4xbf16>{{$}}
// CHECK-NEXT: qtensor.constant dense<[-8, 7, 0]> : tensor<3xi4> -> !qtensor.tensor<[3], i4, eps 0.5, range [-8, 7]>
// CHECK-NEXT: qtensor.iota ?n(8) -> !qtensor.tensor<[4], i8,
func.func @constants() {
  %0 = qtensor.constant dense<0.5> : tensor<4xf32> -> !x
  %1 = qtensor.constant dense<0.5> : tensor<4xf32> -> !named
  %2 = qtensor.constant dense<0.5> : tensor<4xbf16>
  %3 = qtensor.constant dense<[-8, 7, 0]> : tensor<3xi4> -> !qtensor.tensor<[3], i4, eps 0.5>
  %4 = qtensor.iota ?n(8) -> !codes
  return
}

// CHECK-LABEL: @pointwise
func.func @pointwise(%x: !x, %y: !x) {
  // CHECK-NEXT: qtensor.mul %arg0, %arg1 :
  %0 = qtensor.mul %x, %y : !x
  // CHECK-NEXT: qtensor.div %arg0, %arg1 :
  %1 = qtensor.div %x, %y : !x
  // CHECK-NEXT: qtensor.maximum %arg0, %arg1 :
  %2 = qtensor.maximum %x, %y : !x
  // CHECK-NEXT: qtensor.minimum %arg0, %arg1 :
  %3 = qtensor.minimum %x, %y : !x
  // CHECK-NEXT: qtensor.clamp %arg0 min 0.1 :
  %4 = qtensor.clamp %x min 0.1 : !x
  // CHECK-NEXT: qtensor.clamp %arg0 max 1.0e-10 :
  %5 = qtensor.clamp %x max 1.0e-10 : !x
  // CHECK-NEXT: qtensor.clamp %arg0 min 0xFF800000 max -0.0 :
  %6 = qtensor.clamp %x min 0xFF800000 max -0.0 : !x
  // CHECK-NEXT: qtensor.compare ge %arg0, %arg1 :
  %7 = qtensor.compare ge %x, %y : !x
  // CHECK-NEXT: qtensor.select %arg0, %arg1, %arg0 :
  %8 = qtensor.select %x, %y, %x : !x
  // CHECK-NEXT: qtensor.round nearest_even %arg0 :
  %9 = qtensor.round nearest_even %x : !x
  // CHECK-NEXT: qtensor.apply log1p %arg0 :
  %10 = qtensor.apply log1p %x : !x
  // CHECK-NEXT: qtensor.pow %arg0, %arg1 :
  %11 = qtensor.pow %x, %y : !x
  return
}

// CHECK-LABEL: @quantizers
func.func @quantizers(%x: !x, %n: !codes) {
  // CHECK-NEXT: qtensor.quantize %arg0 by <shift_then_round, scale [0.1], zero_point [-3], codes [-8, 7], rounding trunc> :
  %0 = qtensor.quantize %x by <shift_then_round, scale [0.1], zero_point [-3], codes [-8, 7], rounding trunc> : !x
  // CHECK-NEXT: qtensor.dequantize %arg1 :
  %1 = qtensor.dequantize %n : !codes -> !x
  // CHECK-NEXT: qtensor.encode %arg0 :
  %2 = qtensor.encode %x : !x -> !codes
  // CHECK-NEXT: qtensor.reinterpret %arg1 :
  %3 = qtensor.reinterpret %n : !codes
  // CHECK-NEXT: qtensor.drop_eps %arg0 :
  %4 = qtensor.drop_eps %x : !x
  // CHECK-NEXT: qtensor.scale %arg0 by %arg0 :
  %5 = qtensor.scale %x by %x : !x
  // CHECK-NEXT: qtensor.scale %arg0 by %arg0 any_sign :
  %6 = qtensor.scale %x by %x any_sign : !x
  // CHECK-NEXT: qtensor.rescale [%arg1] * [%arg0] + %arg0 :
  %7 = qtensor.rescale [%n] * [%x] + %x : (!codes, !x, !x) -> !x
  // CHECK-NEXT: qtensor.rescale [%arg1, %arg1] * [%arg0, %arg0] + %arg0 shift -3 rounding ceil :
  %8 = qtensor.rescale [%n, %n] * [%x, %x] + %x shift -3 rounding ceil : (!codes, !codes, !x, !x, !x) -> !codes
  return
}

// CHECK-LABEL: @movement
func.func @movement(%x: !x, %one: !one, %m: !m, %n: !codes) {
  // CHECK-NEXT: qtensor.reshape %arg0 :
  %0 = qtensor.reshape %x : !x -> !m
  // CHECK-NEXT: qtensor.transpose %arg2 [1, 0] :
  %1 = qtensor.transpose %m [1, 0] : !m
  // CHECK-NEXT: qtensor.slice %arg0 axis 0 start 3 count 1 :
  %2 = qtensor.slice %x axis 0 start 3 count 1 : !x -> !one
  // CHECK-NEXT: qtensor.slice %arg0 axis 0 start ?n(3) count 1 step 2 :
  %3 = qtensor.slice %x axis 0 start ?n(3) count 1 step 2 : !x -> !one
  // CHECK-NEXT: qtensor.broadcast %arg1 :
  %4 = qtensor.broadcast %one : !one -> !x
  // CHECK-NEXT: qtensor.gather %arg0[%arg3] axis 0 :
  %5 = qtensor.gather %x[%n] axis 0 : (!x, !codes) -> !x
  // CHECK-NEXT: qtensor.concat %arg0 axis 0 :
  %6 = qtensor.concat %x axis 0 : (!x) -> !x
  return
}

// CHECK-LABEL: @reductions
func.func @reductions(%x: !x, %m: !m, %image: !image) {
  // CHECK-NEXT: qtensor.conv %arg2, %arg2 strides [2] dilations [3] pad [1] [0] :
  %0 = qtensor.conv %image, %image strides [2] dilations [3] pad [1] [0] : !image
  // CHECK-NEXT: qtensor.contract "ik,kj->ij" %arg1, %arg1 :
  %1 = qtensor.contract "ik,kj->ij" %m, %m : !m
  // CHECK-NEXT: qtensor.pool sum %arg0 window [2] strides [1] dilations [1] pad [0] [1] :
  %2 = qtensor.pool sum %x window [2] strides [1] dilations [1] pad [0] [1] : !x
  // CHECK-NEXT: qtensor.reduce max %arg0 axes [0] :
  %3 = qtensor.reduce max %x axes [0] : !x -> !one
  return
}

// CHECK-LABEL: @casts
func.func @casts(%x: !x, %t: tensor<4xi8>) {
  // CHECK-NEXT: qtensor.cast %arg0 :
  %0 = qtensor.cast %x : !x -> !named
  // CHECK-NEXT: qtensor.cast assume %arg0 :
  %1 = qtensor.cast assume %x : !x -> !qtensor.tensor<[4], f32, eps 0.5, range [0, 1]>
  // CHECK-NEXT: qtensor.from_builtin %arg1 :
  %2 = qtensor.from_builtin %t : tensor<4xi8> -> !codes
  // CHECK-NEXT: qtensor.to_builtin %arg0 :
  %3 = qtensor.to_builtin %x : !x -> tensor<4xf32>
  return
}

// CHECK-LABEL: @names
func.func @names(%x: !x, %a: !named) {
  // CHECK-NEXT: qtensor.name %arg0 :
  %0 = qtensor.name %x : !x -> !named
  // CHECK-NEXT: qtensor.align %arg1 to ["a"] :
  %1 = qtensor.align %a to ["a"] : !named
  // CHECK-NEXT: qtensor.regroup %arg1 ["a"] into ["b", "c"] :
  %2 = qtensor.regroup %a ["a"] into ["b", "c"] : !named -> !m
  // CHECK-NEXT: qtensor.dot %arg1, %arg1 over ["a"] :
  %3 = qtensor.dot %a, %a over ["a"] : !named -> !scalar
  return
}

// CHECK-LABEL: @dims
func.func @dims(%m: !m) {
  // CHECK-NEXT: %[[I:.*]] = qtensor.dim "i"{{$}}
  %i = qtensor.dim "i"
  // CHECK-NEXT: %[[J:.*]] = qtensor.dim "j" size <2>
  %j = qtensor.dim "j" size <2>
  // CHECK-NEXT: %[[ROW:.*]] = qtensor.bind %arg0 [(%[[I]], %[[J]]), _] : !qtensor.tensor<[2, 2], f32> -> !qtensor.tensor<[2], f32>
  %0 = qtensor.bind %m[(%i, %j), _] : !m -> !qtensor.tensor<[2], f32>
  // CHECK-NEXT: qtensor.order %[[ROW]] [%[[J]]] :
  %1 = qtensor.order %0[%j] : !qtensor.tensor<[2], f32> -> !m
  // CHECK-NEXT: qtensor.index %[[J]] -> !qtensor.tensor<[], f32>
  %2 = qtensor.index %j -> !scalar
  return
}

// CHECK-LABEL: @control
func.func @control(%go: !scalar, %x: !x) {
  // CHECK-NEXT: qtensor.while %arg0, [%arg1] :
  %0 = qtensor.while %go, [%x] : (!scalar, !x) -> !x {
  // CHECK-NEXT: ^bb0(%[[A:.*]]: !qtensor.tensor<[4], f32>):
  ^bb0(%a: !x):
    // CHECK-NEXT: qtensor.fail_if %[[A]], "set" : !qtensor.tensor<[4], f32>
    qtensor.fail_if %a, "set" : !x
    // CHECK-NEXT: qtensor.yield %arg0, [%[[A]]] :
    qtensor.yield %go, [%a] : !scalar, !x
  }
  return
}

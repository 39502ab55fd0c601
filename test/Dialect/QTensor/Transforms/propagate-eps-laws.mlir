// RUN: qt-opt %s --qtensor-propagate-eps --mlir-print-local-scope | FileCheck %s

// The clauses of the eps laws that propagate-eps.mlir does not reach.

!x = !qtensor.tensor<[2], f32>
!one = !qtensor.tensor<[1], f32>
!halves = !qtensor.tensor<[2], f32, eps 0.5, range [-3, 7]>
!twos = !qtensor.tensor<[2], f32, eps 2.0, range [0, 3]>
!threes = !qtensor.tensor<[2], f32, eps 3.0, range [-1, 1]>
!small = !qtensor.tensor<[2], f32, eps 1.0, range [0, 3]>
!large = !qtensor.tensor<[2], f32, eps 1.0, range [3, 9]>
!channels = !qtensor.tensor<[2], f32, eps #qtensor.eps<axis 0 [0.5, 0.25]>, range [1, 4]>
!codes = !qtensor.tensor<[2], ui8, eps 0.5, zero_point 3>
!indices = !qtensor.tensor<[2], i8, eps 1.0, range [0, 1]>
!dynamic = !qtensor.tensor<[?n(8)], f32, eps 0.5, range [1, 4]>
!image = !qtensor.tensor<[1, 1, 2], f32, eps 0.5, range [1, 4]>

// CHECK-LABEL: @arithmetic
func.func @arithmetic(%twos: !twos, %threes: !threes, %halves: !halves, %x: !x) {
  %minus_four = qtensor.constant dense<-4.0> : tensor<1xf32>
  %infinity = qtensor.constant dense<0x7F800000> : tensor<1xf32>
  // CHECK: qtensor.add {{.*}}eps 1.0, range [-3, 9]>{{$}}
  %0 = qtensor.add %twos, %threes : (!twos, !threes) -> !x
  // CHECK: qtensor.add {{.*}}no_eps>{{$}}
  %1 = qtensor.add %halves, %x : (!halves, !x) -> !x
  // CHECK: qtensor.mul {{.*}}eps 2.0, range [-7, 3]>{{$}}
  %2 = qtensor.mul %halves, %minus_four : (!halves, !one) -> !x
  // CHECK: qtensor.mul {{.*}}no_eps>{{$}}
  %3 = qtensor.mul %halves, %infinity : (!halves, !one) -> !x
  // CHECK: qtensor.div {{.*}}eps 0.125, range [-7, 3]>{{$}}
  %4 = qtensor.div %halves, %minus_four : (!halves, !one) -> !x
  // CHECK: qtensor.div {{.*}}no_eps>{{$}}
  %5 = qtensor.div %minus_four, %halves : (!one, !halves) -> !x
  return
}

// CHECK-LABEL: @choices
func.func @choices(%halves: !halves, %large: !large, %small: !small, %x: !x, %channels: !channels) {
  %two = qtensor.constant dense<2.0> : tensor<1xf32>
  %five = qtensor.constant dense<5.0> : tensor<1xf32>
  %quarter = qtensor.constant dense<0.25> : tensor<1xf32>
  // CHECK: qtensor.maximum {{.*}}eps 0.5, range [4, 7]>{{$}}
  %0 = qtensor.maximum %halves, %two : (!halves, !one) -> !x
  // CHECK: qtensor.minimum {{.*}}eps 0.5, range [-3, 4]>{{$}}
  %1 = qtensor.minimum %halves, %two : (!halves, !one) -> !x
  // CHECK: qtensor.compare {{.*}}eps 1.0, range [1, 1]>{{$}}
  %2 = qtensor.compare ge %large, %small : (!large, !small) -> !x
  // CHECK: qtensor.compare {{.*}}eps 1.0, range [0, 1]>{{$}}
  %3 = qtensor.compare gt %large, %small : (!large, !small) -> !x
  // CHECK: qtensor.compare {{.*}}eps 1.0, range [0, 0]>{{$}}
  %4 = qtensor.compare gt %small, %large : (!small, !large) -> !x
  // CHECK: qtensor.select {{.*}}eps 1.0, range [2, 5]>{{$}}
  %5 = qtensor.select %x, %two, %five : (!x, !one, !one) -> !x
  // CHECK: qtensor.select {{.*}}eps 0.25, range [1, 8]>{{$}}
  %6 = qtensor.select %x, %two, %quarter : (!x, !one, !one) -> !x
  // 0.5 is one step of the first channel, and two of the second.
  // CHECK: qtensor.clamp {{.*}}no_eps>{{$}}
  %7 = qtensor.clamp %channels max 0.5 : !channels -> !x
  return
}

// CHECK-LABEL: @round
func.func @round(%halves: !halves, %x: !x) {
  // The values go from -1.5 to 3.5.
  // CHECK: qtensor.round {{.*}}eps 1.0, range [-2, 4]>{{$}}
  %0 = qtensor.round nearest_even %halves : !halves -> !x
  // CHECK: qtensor.round {{.*}}eps 1.0, range [-1, 4]>{{$}}
  %1 = qtensor.round ceil %halves : !halves -> !x
  // CHECK: qtensor.round {{.*}}eps 1.0, range [-1, 3]>{{$}}
  %2 = qtensor.round trunc %halves : !halves -> !x
  // CHECK: qtensor.round {{.*}}no_eps>{{$}}
  %3 = qtensor.round floor %x : !x
  return
}

// CHECK-LABEL: @storage
func.func @storage(%codes: !codes, %x: !x, %small: !small, %halves: !halves, %builtin: tensor<2xf32>) {
  // CHECK: qtensor.dequantize {{.*}}f32, eps 0.5, zero_point 3, range [-3, 252]>{{$}}
  %0 = qtensor.dequantize %codes : !codes -> !x
  // CHECK: qtensor.encode {{.*}}eps 1.0, range [0, 1]>{{$}}
  %1 = qtensor.encode %x : !x -> !indices
  // CHECK: qtensor.reinterpret {{.*}}eps 2.0, range [0, 255]>{{$}}
  %2 = qtensor.reinterpret %codes : !codes -> !qtensor.tensor<[2], ui8, eps 2.0>
  // CHECK: qtensor.rescale {{.*}}no_eps>{{$}}
  %3 = qtensor.rescale [%codes] * [%x] + %x : (!codes, !x, !x) -> !x
  // CHECK: qtensor.scale {{.*}}no_eps>{{$}}
  %4 = qtensor.scale %small by %x : (!small, !x) -> !x
  // CHECK: qtensor.cast {{.*}}eps 2.0, range [0, 3]>{{$}}
  %6 = qtensor.cast assume %x : !x -> !twos
  // CHECK: qtensor.from_builtin {{.*}}no_eps>{{$}}
  %7 = qtensor.from_builtin %builtin : tensor<2xf32> -> !x
  // CHECK: qtensor.from_builtin {{.*}}eps 2.0, range [0, 3]>{{$}}
  %8 = qtensor.from_builtin %builtin : tensor<2xf32> -> !twos
  // Only a type can name the eps of a constant.
  // CHECK: qtensor.constant {{.*}}no_eps>{{$}}
  %9 = qtensor.constant dense<1.0> : tensor<2xf32>
  return
}

// CHECK-LABEL: @movement
func.func @movement(%k: !qtensor.tensor<[?k(1)], f32>, %n: !dynamic, %channels: !channels, %indices: !indices, %halves: !halves, %twos: !twos) {
  // CHECK: qtensor.reshape {{.*}}<axis 1 [0.5, 0.25]>, range [1, 4]>{{$}}
  %0 = qtensor.reshape %channels : !channels -> !qtensor.tensor<[1, 2], f32>
  // CHECK: qtensor.broadcast {{.*}}<axis 1 [0.5, 0.25]>, range [1, 4]>{{$}}
  %1 = qtensor.broadcast %0 : !qtensor.tensor<[1, 2], f32> -> !qtensor.tensor<[?n(8), 2], f32>
  // The steps would vary along a dynamic axis, or with run-time positions.
  // CHECK: qtensor.reshape {{.*}}no_eps>{{$}}
  %2 = qtensor.reshape %1 : !qtensor.tensor<[?n(8), 2], f32> -> !qtensor.tensor<[2 * ?n(8)], f32>
  // CHECK: qtensor.slice {{.*}}no_eps>{{$}}
  %3 = qtensor.slice %channels axis 0 start ?k(1) count 1 : !channels -> !one
  // CHECK: qtensor.gather {{.*}}no_eps>{{$}}
  %4 = qtensor.gather %channels[%indices] axis 0 : (!channels, !indices) -> !x
  // CHECK: qtensor.gather {{.*}}eps 0.5, range [-3, 7]>{{$}}
  %5 = qtensor.gather %halves[%indices] axis 0 : (!halves, !indices) -> !x
  // CHECK: qtensor.concat {{.*}}no_eps>{{$}}
  %6 = qtensor.concat %halves, %twos axis 0 : (!halves, !twos) -> !qtensor.tensor<[4], f32>
  return
}

// CHECK-LABEL: @reductions
func.func @reductions(%halves: !halves, %channels: !channels, %dynamic: !dynamic, %image: !image) {
  // CHECK: qtensor.reduce {{.*}}eps 0.5, range [-6, 14]>{{$}}
  %0 = qtensor.reduce sum %halves axes [0] : !halves -> !one
  // CHECK: qtensor.reduce {{.*}}eps 0.5, range [-3, 7]>{{$}}
  %1 = qtensor.reduce max %halves axes [0] : !halves -> !one
  // CHECK: qtensor.reduce {{.*}}no_eps>{{$}}
  %2 = qtensor.reduce sum %channels axes [0] : !channels -> !one
  // There are from 0 to 8 terms.
  // CHECK: qtensor.reduce {{.*}}eps 0.5, range [0, 32]>{{$}}
  %3 = qtensor.reduce sum %dynamic axes [0] : !dynamic -> !one
  // CHECK: qtensor.pool {{.*}}eps 0.5, range [-3, 7]>{{$}}
  %4 = qtensor.pool max %halves window [2] strides [1] dilations [1] pad [0] [0] : !halves -> !one
  // Padding leaves a sum with fewer terms.
  // CHECK: qtensor.conv {{.*}}eps 0.25, range [2, 32]>{{$}}
  %5 = qtensor.conv %image, %image strides [1] dilations [1] pad [0] [0] : !image -> !qtensor.tensor<[1, 1, 1], f32>
  // CHECK: qtensor.conv {{.*}}eps 0.25, range [0, 32]>{{$}}
  %6 = qtensor.conv %image, %image strides [1] dilations [1] pad [1] [0] : !image -> !qtensor.tensor<[1, 1, 2], f32>
  // Plain weights that are whole numbers have eps 1. Each of two terms is from -7 to 14.
  %w = qtensor.constant dense<[2.0, -1.0]> : tensor<2xf32>
  // CHECK: qtensor.contract {{.*}}eps 0.5, range [-14, 28]>{{$}}
  %7 = qtensor.contract "k,k->" %halves, %w : (!halves, !x) -> !qtensor.tensor<[], f32>
  return
}

// A cast to an open type takes the grid of its input, and then changes nothing.
// CHECK-LABEL: @cast
// CHECK-NEXT: qtensor.add %arg0, %arg0 {{.*}} eps 0.5, range [-6, 14]>
func.func @cast(%halves: !halves) -> !x {
  %0 = qtensor.cast %halves : !halves -> !x
  %1 = qtensor.add %0, %0 : !x
  return %1 : !x
}

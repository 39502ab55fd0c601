// RUN: qt-opt %s --canonicalize | FileCheck %s

#q = #qtensor.quantizer<round_then_shift, scale [0.1], zero_point [3], codes [0, 255]>
#floor = #qtensor.quantizer<round_then_shift, scale [0.1], zero_point [3], codes [0, 255], rounding floor>
!x = !qtensor.tensor<[4], f32>
!one = !qtensor.tensor<[1], f32>
!pair = !qtensor.tensor<[2], f32>
!scalar = !qtensor.tensor<[], f32>
!long = !qtensor.tensor<[9], f32>
!dynamic = !qtensor.tensor<[?n(9)], f32>
!plain = !qtensor.tensor<[4], f32, no_eps>
!halves = !qtensor.tensor<[4], f32, eps 0.5, range [0, 7]>
!zeros = !qtensor.tensor<[4], f32, eps 1.0, range [0, 0]>
!named = !qtensor.tensor<[a: 4], f32>
!codes = !qtensor.tensor<[4], i8, eps 0.5>
!positive = !qtensor.tensor<[4], i8, eps 0.5, range [0, 12]>
!shifted = !qtensor.tensor<[4], i8, eps 0.5, zero_point 1>
!wide = !qtensor.tensor<[4], i32, eps 0.5>
!corner = !qtensor.tensor<[1, 1], f32>
!row = !qtensor.tensor<[1, 4], f32>
!m = !qtensor.tensor<[2, 4], f32>
!cube = !qtensor.tensor<[2, 2, 2], f32>
!builtin = tensor<4xf32>

// CHECK-LABEL: @identities
// CHECK-NEXT:  return %arg0
func.func @identities(%x: !x) -> !x {
  %one = qtensor.constant dense<1.0> : tensor<1xf32>
  %minus_zero = qtensor.constant dense<-0.0> : tensor<1xf32>
  %0 = qtensor.mul %one, %x : (!one, !x) -> !x
  %1 = qtensor.div %0, %one : (!x, !one) -> !x
  %2 = qtensor.add %1, %minus_zero : (!x, !one) -> !x
  %3 = qtensor.maximum %2, %2 : !x
  %4 = qtensor.minimum %3, %3 : !x
  %5 = qtensor.select %4, %4, %4 : !x
  %6 = qtensor.broadcast %5 : !x
  %7 = qtensor.cast %6 : !x
  return %7 : !x
}

// Adding +0 changes -0, and 1 / x is not x.
// CHECK-LABEL: @not_identities
// CHECK:       qtensor.add %arg0
// CHECK-NEXT:  qtensor.div
func.func @not_identities(%x: !x) -> !x {
  %one = qtensor.constant dense<1.0> : tensor<1xf32>
  %zero = qtensor.constant dense<0.0> : tensor<1xf32>
  %0 = qtensor.add %x, %zero : (!x, !one) -> !x
  %1 = qtensor.div %one, %0 : (!one, !x) -> !x
  return %1 : !x
}

// CHECK-LABEL: @broadcast_is_implied
// CHECK-NEXT:  %[[SUM:.*]] = qtensor.add %arg1, %arg0
// CHECK-NEXT:  qtensor.mul %arg0, %[[SUM]]
func.func @broadcast_is_implied(%one: !one, %x: !x) -> !x {
  %0 = qtensor.broadcast %one : !one -> !x
  %1 = qtensor.add %x, %0 : !x
  %2 = qtensor.mul %0, %1 : !x
  return %2 : !x
}

// One side must keep the shape.
// CHECK-LABEL: @both_sides_broadcast
// CHECK-NEXT:  %[[WIDE:.*]] = qtensor.broadcast
// CHECK-NEXT:  qtensor.add {{.*}}%[[WIDE]]
func.func @both_sides_broadcast(%one: !one) -> !x {
  %0 = qtensor.broadcast %one : !one -> !x
  %1 = qtensor.add %0, %0 : !x
  return %1 : !x
}

// CHECK-LABEL: @broadcasts_merge
// CHECK-NEXT:  qtensor.broadcast %arg0 {{.*}}[2, 4]
// CHECK-NEXT:  return
func.func @broadcasts_merge(%corner: !corner) -> !m {
  %0 = qtensor.broadcast %corner : !corner -> !row
  %1 = qtensor.broadcast %0 : !row -> !m
  return %1 : !m
}

// CHECK-LABEL: @clamps_merge
// CHECK-NEXT:  qtensor.clamp %arg0 min 0.0 max 6.0
func.func @clamps_merge(%x: !x) -> !x {
  %0 = qtensor.clamp %x min 0.0 max 9.0 : !x
  %1 = qtensor.clamp %0 min -1.0 max 6.0 : !x
  return %1 : !x
}

// CHECK-LABEL: @disjoint_clamps
// CHECK-NEXT:  qtensor.clamp %arg0 min 2.0 max 2.0
func.func @disjoint_clamps(%x: !x) -> !x {
  %0 = qtensor.clamp %x max 1.0 : !x
  %1 = qtensor.clamp %0 min 2.0 : !x
  return %1 : !x
}

// The code 1 stands for zero.
// CHECK-LABEL: @decided_select
// CHECK-NEXT:  return %arg1
func.func @decided_select(%plain: !plain, %x: !x) -> !x {
  %no = qtensor.constant dense<1> : tensor<4xi8> -> !shifted
  %0 = qtensor.select %no, %plain, %x : (!shifted, !plain, !x) -> !x
  return %0 : !x
}

// CHECK-LABEL: @rounded_twice
// CHECK-NEXT:  qtensor.round floor %arg0
// CHECK-NEXT:  return
func.func @rounded_twice(%x: !x) -> !x {
  %0 = qtensor.round floor %x : !x
  %1 = qtensor.round ceil %0 : !x
  return %1 : !x
}

// CHECK-LABEL: @conversion_stays
// CHECK:       qtensor.round trunc
func.func @conversion_stays(%x: !x) -> !x {
  %0 = qtensor.round floor %x : !x
  %1 = qtensor.round trunc %0 {qtensor.cast = i32} : !x
  return %1 : !x
}

// CHECK-LABEL: @quantized_twice
// CHECK-NEXT:  qtensor.quantize %arg0
// CHECK-NEXT:  return
func.func @quantized_twice(%x: !x) -> !x {
  %0 = qtensor.quantize %x by #q : !x
  %1 = qtensor.quantize %0 by #q : !x
  return %1 : !x
}

// The f32 of a point of the grid may lie just below it.
// CHECK-LABEL: @floored_twice
// CHECK-NEXT:  qtensor.quantize
// CHECK-NEXT:  qtensor.quantize
func.func @floored_twice(%x: !x) -> !x {
  %0 = qtensor.quantize %x by #floor : !x
  %1 = qtensor.quantize %0 by #floor : !x
  return %1 : !x
}

// CHECK-LABEL: @encode_undoes_dequantize
// CHECK-NEXT:  return %arg0
func.func @encode_undoes_dequantize(%codes: !codes) -> !codes {
  %0 = qtensor.dequantize %codes : !codes -> !x
  %1 = qtensor.encode %0 : !x -> !codes
  %2 = qtensor.reinterpret %1 : !codes
  return %2 : !codes
}

// An f32 does not hold every i32.
// CHECK-LABEL: @wide_codes_are_rounded
// CHECK:       qtensor.encode
func.func @wide_codes_are_rounded(%wide: !wide) -> !wide {
  %0 = qtensor.dequantize %wide : !wide -> !x
  %1 = qtensor.encode %0 : !x -> !wide
  return %1 : !wide
}

// CHECK-LABEL: @reinterpreted_constant
// CHECK-NEXT:  qtensor.constant dense<5> {{.*}} zero_point 1,
// CHECK-NEXT:  return
func.func @reinterpreted_constant() -> !shifted {
  %w = qtensor.constant dense<5> : tensor<4xi8> -> !codes
  %0 = qtensor.reinterpret %w : !codes -> !shifted
  return %0 : !shifted
}

// CHECK-LABEL: @eps_is_dropped_once
// CHECK-NEXT:  qtensor.drop_eps %arg0
// CHECK-NEXT:  return
func.func @eps_is_dropped_once(%halves: !halves) -> !plain {
  %0 = qtensor.drop_eps %halves : !halves -> !plain
  %1 = qtensor.drop_eps %0 : !plain
  return %1 : !plain
}

// CHECK-LABEL: @rescale_that_only_clamps
// CHECK-NEXT:  qtensor.rescale [%arg0] {{.*}} range [0, 12]>
// CHECK-NEXT:  return
func.func @rescale_that_only_clamps(%wide: !wide, %x: !x) -> !positive {
  %one = qtensor.constant dense<1.0> : tensor<1xf32>
  %zero = qtensor.constant dense<0.0> : tensor<1xf32>
  %0 = qtensor.rescale [%wide] * [%x] + %x : (!wide, !x, !x) -> !codes
  %1 = qtensor.rescale [%0] * [%one] + %zero : (!codes, !one, !one) -> !positive
  return %1 : !positive
}

// Positions 1, 3, 5 and 7, and of those the second and the fourth.
// CHECK-LABEL: @slices_merge
// CHECK-NEXT:  qtensor.slice %arg0 axis 0 start 3 count 2 step 4
func.func @slices_merge(%long: !long) -> !pair {
  %0 = qtensor.slice %long axis 0 start 1 count 4 step 2 : !long -> !x
  %1 = qtensor.slice %0 axis 0 start 1 count 2 step 2 : !x -> !pair
  return %1 : !pair
}

// The first slice is what refuses sizes below 4.
// CHECK-LABEL: @dynamic_slice_stays
// CHECK-NEXT:  qtensor.slice %arg0 axis 0 start 0 count 4
func.func @dynamic_slice_stays(%dynamic: !dynamic) -> !pair {
  %0 = qtensor.slice %dynamic axis 0 start 0 count 4 : !dynamic -> !x
  %1 = qtensor.slice %0 axis 0 start 0 count 2 : !x -> !pair
  return %1 : !pair
}

// CHECK-LABEL: @transposes_compose
// CHECK-NEXT:  qtensor.transpose %arg0 [1, 2, 0]
func.func @transposes_compose(%cube: !cube) -> !cube {
  %0 = qtensor.transpose %cube [1, 0, 2] : !cube
  %1 = qtensor.transpose %0 [0, 2, 1] : !cube
  return %1 : !cube
}

// CHECK-LABEL: @moves_of_constants
// CHECK-NEXT:  qtensor.constant dense<[2.000000e+00, 1.000000e+00]>
// CHECK-NEXT:  return
func.func @moves_of_constants() -> !pair {
  %values = qtensor.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %picks = qtensor.constant dense<[3, 0]> : tensor<2xi8> -> !qtensor.tensor<[2], i8, eps 1.0, range [0, 3]>
  %0 = qtensor.concat %values, %values axis 0 : (!pair, !pair) -> !x
  %1 = qtensor.gather %0[%picks] axis 0 : (!x, !qtensor.tensor<[2], i8, eps 1.0, range [0, 3]>) -> !pair
  return %1 : !pair
}

// CHECK-LABEL: @arithmetic_of_constants
// CHECK-NEXT:  qtensor.constant dense<1.200000e+01>
// CHECK-NEXT:  return
func.func @arithmetic_of_constants() -> !one {
  %three = qtensor.constant dense<3.0> : tensor<1xf32>
  %0 = qtensor.mul %three, %three : !one
  %1 = qtensor.add %0, %three : !one
  return %1 : !one
}

// The result's eps is yet to be inferred from the operand's.
// CHECK-LABEL: @constant_with_a_grid
// CHECK:       qtensor.add
func.func @constant_with_a_grid() -> !x {
  %half = qtensor.constant dense<0.5> : tensor<4xf32> -> !halves
  %0 = qtensor.add %half, %half : !halves -> !x
  return %0 : !x
}

// CHECK-LABEL: @to_builtin_and_back
// CHECK-NEXT:  return %arg0
func.func @to_builtin_and_back(%codes: !codes) -> !codes {
  %0 = qtensor.to_builtin %codes : !codes -> tensor<4xi8>
  %1 = qtensor.from_builtin %0 : tensor<4xi8> -> !codes
  return %1 : !codes
}

// CHECK-LABEL: @from_builtin_and_back
// CHECK-NEXT:  return %arg0
func.func @from_builtin_and_back(%builtin: !builtin) -> !builtin {
  %0 = qtensor.from_builtin %builtin : !builtin -> !x
  %1 = qtensor.to_builtin %0 : !x -> !builtin
  return %1 : !builtin
}

// The trip forgets a grid that may yet be inferred.
// CHECK-LABEL: @open_type_and_back
// CHECK:       qtensor.from_builtin
func.func @open_type_and_back(%x: !x) -> !x {
  %0 = qtensor.to_builtin %x : !x -> !builtin
  %1 = qtensor.from_builtin %0 : !builtin -> !x
  return %1 : !x
}

// CHECK-LABEL: @same_names
// CHECK-NEXT:  return %arg0
func.func @same_names(%named: !named) -> !named {
  %0 = qtensor.name %named : !named
  return %0 : !named
}

// This removes a name that the input may yet get.
// CHECK-LABEL: @no_names
// CHECK-NEXT:  qtensor.name
func.func @no_names(%x: !x) -> !x {
  %0 = qtensor.name %x : !x
  return %0 : !x
}

// CHECK-LABEL: @order_undoes_bind
// CHECK-NEXT:  return %arg0
func.func @order_undoes_bind(%x: !x) -> !x {
  %i = qtensor.dim "i"
  %0 = qtensor.bind %x[%i] : !x -> !scalar
  %1 = qtensor.order %0[%i] : !scalar -> !x
  return %1 : !x
}

// The clash of sizes is for qtensor-resolve-dims to report.
// CHECK-LABEL: @order_with_a_wrong_size
// CHECK:       qtensor.order
func.func @order_with_a_wrong_size(%x: !x) -> !x {
  %i = qtensor.dim "i" size <3>
  %0 = qtensor.bind %x[%i] : !x -> !scalar
  %1 = qtensor.order %0[%i] : !scalar -> !x
  return %1 : !x
}

// CHECK-LABEL: @checks
// CHECK-NEXT:  qtensor.fail_if %arg1
// CHECK-NEXT:  return
func.func @checks(%zeros: !zeros, %x: !x) {
  qtensor.fail_if %zeros, "cannot fail" : !zeros
  qtensor.fail_if %x, "may fail" : !x
  return
}

// RUN: qt-opt %s --split-input-file --qtensor-propagate-eps | FileCheck %s
// RUN: qt-opt %s --split-input-file %print_values | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --split-input-file %check_passes %print_values | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --split-input-file %check_passes %integer_passes %print_values | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --split-input-file --inline %check_passes %integer_passes %print_values | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --split-input-file --qtensor-to-linalg | FileCheck %s --check-prefix=LINALG --implicit-check-not="!qtensor" --implicit-check-not=unrealized

// LINALG: linalg.generic

!x = !qtensor.tensor<[2], f32>

// A callee gets one copy for each list of grids, and the original goes.
// CHECK:      func private @twice(%arg0: {{.*}} eps 0.5, range [-8, 7]>) -> {{.*}} eps 0.5, range [-16, 14]>
// CHECK:      func private @[[FINE:twice_[0-9]+]](%arg0: {{.*}} eps 0.25, range [0, 15]>) -> {{.*}} eps 0.25, range [0, 30]>
// CHECK-NOT:  func private
// CHECK:      call @twice(
// CHECK-NEXT: call @twice(
// CHECK-NEXT: call @[[FINE]](
// VALUE-LABEL: @specialized
// VALUE-NEXT:  [3, -2]
// VALUE-NEXT:  [3, -2]
// VALUE-NEXT:  [2.5, 0]
func.func private @twice(%x: !x) -> !x {
  %0 = qtensor.add %x, %x : !x
  return %0 : !x
}
func.func @specialized(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> (!x, !x, !x) {
  %coarse = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %fine = qtensor.quantize %x by <round_then_shift, scale [0.25], zero_point [0], codes [0, 15]> : !x
  %0 = call @twice(%coarse) : (!x) -> !x
  %1 = call @twice(%coarse) : (!x) -> !x
  %2 = call @twice(%fine) : (!x) -> !x
  return %0, %1, %2 : !x, !x, !x
}

// -----
!x = !qtensor.tensor<[1, 2], f32>
!w = !qtensor.tensor<[2, 2], f32>

// Grids pass through two levels of calls, to callees that come later.
// CHECK-LABEL: func @chain
// CHECK-SAME:  -> !qtensor.tensor<[1, 2], f32, eps 0.125, range [0, 1024]>
// VALUE-LABEL: @chain
// VALUE-NEXT:  {{\[}}[3.5, 0]]
func.func @chain(%x: !x {qtensor.value = dense<[[1.3, -0.9]]> : tensor<1x2xf32>}) -> !x {
  %w = qtensor.constant dense<[[1.0, -2.0], [0.25, 0.5]]> : tensor<2x2xf32>
  %0 = qtensor.quantize %w by <round_then_shift, scale [0.25], zero_point [0], codes [-8, 7]> : !w
  %1 = call @layer(%x, %0) : (!x, !w) -> !x
  return %1 : !x
}
func.func private @layer(%x: !x, %w: !w) -> !x {
  %0 = call @quantizer(%x) : (!x) -> !x
  %1 = qtensor.contract "ik,jk->ij" %0, %w : (!x, !w) -> !x
  %2 = qtensor.clamp %1 min 0.0 : !x
  return %2 : !x
}
func.func private @quantizer(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-64, 63]> : !x
  return %0 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// A public callee keeps its signature, for callers that cannot be seen.
// CHECK-LABEL: func private @identity_{{.*}} eps 0.5, range [-8, 7]>
// CHECK:       func @identity(%arg0: !qtensor.tensor<[2], f32>) -> !qtensor.tensor<[2], f32>
// CHECK:       func @main({{.*}}) -> !qtensor.tensor<[2], f32, eps 0.5, range [-8, 7]>
// VALUE-LABEL: @main
// VALUE-NEXT:  [1.5, -1]
func.func @identity(%x: !x) -> !x {
  return %x : !x
}
func.func @main(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = call @identity(%0) : (!x) -> !x
  return %1 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>
!halves = !qtensor.tensor<[2], f32, eps 0.5, range [-8, 7]>
!codes = !qtensor.tensor<[2], ui8, eps 0.25, zero_point 100>

// A callee that declares its grids is not copied. It may take floats or codes.
// CHECK-LABEL: func private @square(
// CHECK-NOT:   func private
// CHECK:       call @square(
// VALUE-LABEL: @declared
// VALUE-NEXT:  [2.25, 1]
func.func private @square(%x: !halves) -> !codes {
  %0 = qtensor.mul %x, %x : !halves -> !x
  %1 = qtensor.quantize %0 by <round_then_shift, scale [0.25], zero_point [100], codes [0, 255]> : !x -> !codes
  return %1 : !codes
}
func.func @declared(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x -> !halves
  %1 = call @square(%0) : (!halves) -> !codes
  %2 = qtensor.dequantize %1 : !codes -> !x
  return %2 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// Each module has a @step of its own.
// CHECK-LABEL: module @outer
// CHECK:       func @nested({{.*}}) -> {{.*}} eps 0.5, range [-8, 7]>
// VALUE-LABEL: @nested
// VALUE-NEXT:  [1.5, -1]
module @outer {
  func.func private @step(%x: !x) -> !x {
    %0 = qtensor.quantize %x by <round_then_shift, scale [2.0], zero_point [0], codes [0, 1]> : !x
    return %0 : !x
  }
  module @inner {
    func.func private @step(%x: !x) -> !x {
      %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
      return %0 : !x
    }
    func.func @nested(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> !x {
      %0 = call @step(%x) : (!x) -> !x
      return %0 : !x
    }
  }
}

// -----
!x = !qtensor.tensor<[?n(8)], f32>
!y = !qtensor.tensor<[1], f32>

// The bound of a run-time size reaches the callee's law.
// CHECK-LABEL: func @dynamic({{.*}}) -> {{.*}} eps 1.0, range [0, 24]>
// VALUE-LABEL: @dynamic
// VALUE-NEXT:  [6]
func.func private @total(%x: !x) -> !y {
  %0 = qtensor.reduce sum %x axes [0] : !x -> !y
  return %0 : !y
}
func.func @dynamic(%x: !x {qtensor.value = dense<[1.2, 9.0, 2.0]> : tensor<3xf32>}) -> !y {
  %0 = qtensor.quantize %x by <round_then_shift, scale [1.0], zero_point [0], codes [0, 3]> : !x
  %1 = call @total(%0) : (!x) -> !y
  return %1 : !y
}

// -----
!x = !qtensor.tensor<[], f32>

// A call in a loop ends up with the copy for the grid that the loop settles on.
// CHECK-LABEL: func private @below_nine(%arg0: !qtensor.tensor<[], f32, eps 1.0, range [0, 15]>)
// CHECK-NOT:   func private
// CHECK:       func @in_a_while({{.*}}) -> {{.*}} eps 1.0, range [0, 15]>
// VALUE-LABEL: @in_a_while
// VALUE-NEXT:  12
func.func private @below_nine(%x: !x) -> (!x, !x) {
  %nine = qtensor.constant dense<9.0> : tensor<f32>
  %0 = qtensor.add %x, %x : !x
  %1 = qtensor.quantize %0 by <round_then_shift, scale [1.0], zero_point [0], codes [0, 15]> : !x
  %2 = qtensor.compare gt %nine, %1 : !x
  return %2, %1 : !x, !x
}
func.func @in_a_while(%x: !x {qtensor.value = dense<3.0> : tensor<f32>}) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [1.0], zero_point [0], codes [0, 3]> : !x
  %1 = qtensor.while %0, [%0] : (!x, !x) -> !x {
  ^bb0(%a: !x):
    %go, %b = func.call @below_nine(%a) : (!x) -> (!x, !x)
    qtensor.yield %go, [%b] : !x, !x
  }
  return %1 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// A result that is returned has its grid for other users too.
// CHECK-LABEL: func @returned_and_used({{.*}}) -> ({{.*}} range [-8, 7]>, {{.*}} range [-16, 14]>)
// VALUE-LABEL: @returned_and_used
// VALUE-NEXT:  [1.5, -1]
// VALUE-NEXT:  [3, -2]
func.func private @quantizer(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  return %0 : !x
}
func.func @returned_and_used(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> (!x, !x) {
  %0 = call @quantizer(%x) : (!x) -> !x
  %1 = qtensor.add %0, %0 : !x
  return %0, %1 : !x, !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// A callee's argument starts a loop, whose grid is wider.
// CHECK-LABEL: func @loop_in_callee({{.*}}) -> {{.*}} eps 0.5, range [-16, 15]>
// VALUE-LABEL: @loop_in_callee
// VALUE-NEXT:  [6, -4]
func.func private @double_twice(%x: !x) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x) -> !x {
    %1 = qtensor.add %a, %a : !x
    %2 = qtensor.quantize %1 by <round_then_shift, scale [0.5], zero_point [0], codes [-16, 15]> : !x
    scf.yield %2 : !x
  }
  return %0 : !x
}
func.func @loop_in_callee(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-4, 3]> : !x
  %1 = call @double_twice(%0) : (!x) -> !x
  return %1 : !x
}

// RUN: qt-opt %s --split-input-file --qtensor-propagate-eps | FileCheck %s
// RUN: qt-opt %s --split-input-file %print_values | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --split-input-file %check_passes %print_values | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --split-input-file %check_passes %integer_passes %print_values | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --split-input-file --inline %check_passes %integer_passes %print_values | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --split-input-file --qtensor-to-linalg | FileCheck %s --check-prefix=LINALG --implicit-check-not="!qtensor" --implicit-check-not=unrealized

// LINALG: linalg.generic

!x = !qtensor.tensor<[2], f32>

// The branches agree on the first step, and not on the second.
// CHECK-LABEL: func @branches
// CHECK-SAME:  -> (!qtensor.tensor<[2], f32, eps 0.5, range [-8, 15]>, !qtensor.tensor<[2], f32, no_eps>)
// VALUE-LABEL: @branches
// VALUE-NEXT:  [1.5, 0]
// VALUE-NEXT:  [1.5, -0.75]
func.func @branches(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> (!x, !x) {
  %false = arith.constant false
  %signed = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %0:2 = scf.if %false -> (!x, !x) {
    scf.yield %signed, %signed : !x, !x
  } else {
    %1 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 15]> : !x
    %2 = qtensor.quantize %x by <round_then_shift, scale [0.75], zero_point [0], codes [-8, 7]> : !x
    scf.yield %1, %2 : !x, !x
  }
  return %0#0, %0#1 : !x, !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// Zeros lie on every grid.
// CHECK-LABEL: func @zeros_or_codes({{.*}}) -> {{.*}} eps 0.5, range [0, 7]>
// VALUE-LABEL: @zeros_or_codes
// VALUE-NEXT:  [0, 0]
func.func @zeros_or_codes(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> !x {
  %true = arith.constant true
  %0 = scf.if %true -> !x {
    %zeros = qtensor.constant dense<0.0> : tensor<2xf32>
    scf.yield %zeros : !x
  } else {
    %1 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [2, 7]> : !x
    scf.yield %1 : !x
  }
  return %0 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// The first tensor is quantized in each round. The second sums, and so grows.
// CHECK-LABEL: func @settles_and_grows
// CHECK-SAME:  -> (!qtensor.tensor<[2], f32, eps 0.5, range [-16, 15]>, !qtensor.tensor<[2], f32, no_eps>)
// VALUE-LABEL: @settles_and_grows
// VALUE-NEXT:  [7.5, -8]
// VALUE-NEXT:  [12, -8]
func.func @settles_and_grows(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> (!x, !x) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-4, 3]> : !x
  %0:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %q, %sum = %q) -> (!x, !x) {
    %1 = qtensor.add %a, %a : !x
    %2 = qtensor.quantize %1 by <round_then_shift, scale [0.5], zero_point [0], codes [-16, 15]> : !x
    %3 = qtensor.add %sum, %a : !x
    scf.yield %2, %3 : !x, !x
  }
  return %0#0, %0#1 : !x, !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// A state that starts as zeros takes the grid of the first round, even if no round runs.
// CHECK-LABEL: func @from_zeros({{.*}}) -> {{.*}} eps 0.5, range [0, 7]>
// VALUE-LABEL: @from_zeros
// VALUE-NEXT:  [0, 0]
func.func @from_zeros(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = qtensor.constant dense<0.0> : tensor<2xf32>
  %0 = scf.for %i = %c0 to %c0 step %c1 iter_args(%state = %zeros) -> !x {
    %1 = qtensor.add %state, %x : !x
    %2 = qtensor.quantize %1 by <round_then_shift, scale [0.5], zero_point [0], codes [2, 7]> : !x
    scf.yield %2 : !x
  }
  return %0 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// Two tensors that trade places need one range.
// CHECK-LABEL: func @swap
// CHECK-SAME:  -> ({{.*}} range [-4, 200]>, {{.*}} range [-4, 200]>)
// VALUE-LABEL: @swap
// VALUE-NEXT:  [150, 0]
// VALUE-NEXT:  [3, -3]
func.func @swap(%x: !x {qtensor.value = dense<[150.0, -3.0]> : tensor<2xf32>}) -> (!x, !x) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %p = qtensor.quantize %x by <round_then_shift, scale [1.0], zero_point [4], codes [0, 7]> : !x
  %q = qtensor.quantize %x by <round_then_shift, scale [1.0], zero_point [0], codes [0, 200]> : !x
  %0:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %p, %b = %q) -> (!x, !x) {
    scf.yield %b, %a : !x, !x
  }
  return %0#0, %0#1 : !x, !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// Round 0 doubles, and rounds 1 and 2 square: 1.5, 3, 9, and then the top code.
// CHECK-LABEL: func @nest({{.*}}) -> {{.*}} eps 0.5, range [-128, 127]>
// VALUE-LABEL: @nest
// VALUE-NEXT:  [63.5, 16]
func.func private @square(%x: !x) -> !x {
  %0 = qtensor.mul %x, %x : !x
  return %0 : !x
}
func.func @nest(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-4, 3]> : !x
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %q) -> !x {
    %first = arith.cmpi eq, %i, %c0 : index
    %1 = scf.if %first -> !x {
      %2 = scf.for %j = %c0 to %c1 step %c1 iter_args(%b = %a) -> !x {
        %3 = qtensor.add %b, %a : !x
        scf.yield %3 : !x
      }
      scf.yield %2 : !x
    } else {
      %4 = func.call @square(%a) : (!x) -> !x
      scf.yield %4 : !x
    }
    %5 = qtensor.quantize %1 by <round_then_shift, scale [0.5], zero_point [0], codes [-128, 127]> : !x
    scf.yield %5 : !x
  }
  return %0 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>
!codes = !qtensor.tensor<[2], i8, eps 0.5>

// CHECK-LABEL: func @carries_codes
// CHECK:       scf.for {{.*}} i8, eps 0.5, range [-128, 127]>) {
// VALUE-LABEL: @carries_codes
// VALUE-NEXT:  [127, -12]
func.func @carries_codes(%x: !codes {qtensor.value = dense<[40, -3]> : tensor<2xi8>}) -> !codes {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x) -> !codes {
    %1 = qtensor.dequantize %a : !codes -> !x
    %2 = qtensor.add %1, %1 : !x
    %3 = qtensor.quantize %2 by <round_then_shift, scale [0.5], zero_point [0], codes [-128, 127]> : !x -> !codes
    scf.yield %3 : !codes
  }
  return %0 : !codes
}

// -----
!x = !qtensor.tensor<[2], f32>

// The steps differ by channel, and one constant serves the loop and what follows it.
// CHECK-LABEL: func @per_channel({{.*}}) -> {{.*}}<axis 0 [1.0, 0.5]>, range [-8, 7]>
// VALUE-LABEL: @per_channel
// VALUE-NEXT:  [7, -4]
func.func @per_channel(%x: !x {qtensor.value = dense<[1.3, -0.9]> : tensor<2xf32>}) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %two = qtensor.constant dense<2.0> : tensor<2xf32>
  %q = qtensor.quantize %x by <round_then_shift, axis 0, scale [0.5, 0.25], zero_point [0, 0], codes [-8, 7]> : !x
  %0 = scf.for %i = %c0 to %c1 step %c1 iter_args(%a = %q) -> !x {
    %1 = qtensor.mul %a, %two : !x
    %2 = qtensor.add %1, %a : !x
    %3 = qtensor.quantize %2 by <round_then_shift, axis 0, scale [0.5, 0.25], zero_point [0, 0], codes [-8, 7]> : !x
    scf.yield %3 : !x
  }
  %4 = qtensor.mul %0, %two : !x
  return %4 : !x
}

// RUN: qt-opt %s %check_passes | FileCheck %s
// RUN: qt-opt %s %check_passes %integer_passes | FileCheck %s --check-prefix=INTEGER

!x = !qtensor.tensor<[?n(8)], f32>
!bytes = !qtensor.tensor<[?n(8)], ui8, eps 0.25, zero_point 128>

// A grid ends at a builtin tensor, whose element type stays.
// CHECK-LABEL: func @floats(%arg0: tensor<?xf32>) -> tensor<?xf32>
// CHECK:       qtensor.to_builtin {{.*}} eps 0.5, range [-8, 7]> -> tensor<?xf32>
// CHECK-NEXT:  math.absf
// CHECK-NEXT:  qtensor.from_builtin {{.*}} no_eps>
// INTEGER-LABEL: func @floats(%arg0: tensor<?xf32>) -> tensor<?xf32>
// INTEGER:       qtensor.quantize {{.*}}i8
// INTEGER:       math.absf {{.*}} : tensor<?xf32>
func.func @floats(%t: tensor<?xf32>) -> tensor<?xf32> {
  %0 = qtensor.from_builtin %t : tensor<?xf32> -> !x
  %1 = qtensor.quantize %0 by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %2 = qtensor.to_builtin %1 : !x -> tensor<?xf32>
  %3 = math.absf %2 : tensor<?xf32>
  %4 = qtensor.from_builtin %3 : tensor<?xf32> -> !x
  %5 = qtensor.add %4, %1 : !x
  %6 = qtensor.to_builtin %5 : !x -> tensor<?xf32>
  return %6 : tensor<?xf32>
}

// The codes that leave have the zero point that was written.
// CHECK-LABEL: func @codes
// CHECK:       qtensor.add {{.*}} eps 0.25, {{.*}}range [-256, 254]>
// INTEGER-LABEL: func @codes(%arg0: tensor<?xi8>) -> tensor<?xi8>
// INTEGER-NOT:   qtensor.add
// INTEGER:       qtensor.to_builtin {{.*}} ui8, eps 0.25, zero_point 128, range [-128, 127]> -> tensor<?xi8>
func.func @codes(%t: tensor<?xi8>) -> tensor<?xi8> {
  %0 = qtensor.from_builtin %t : tensor<?xi8> -> !bytes
  %1 = qtensor.dequantize %0 : !bytes -> !x
  %2 = qtensor.add %1, %1 : !x
  %3 = qtensor.quantize %2 by <round_then_shift, scale [0.25], zero_point [128], codes [0, 255]> : !x -> !bytes
  %4 = qtensor.to_builtin %3 : !bytes -> tensor<?xi8>
  return %4 : tensor<?xi8>
}

// CHECK-LABEL: func @upstream_alone
// CHECK-NEXT:  arith.addf
// INTEGER-LABEL: func @upstream_alone
// INTEGER-NEXT:  arith.addf
func.func @upstream_alone(%t: tensor<2xf32>) -> tensor<2xf32> {
  %unused = arith.addf %t, %t : tensor<2xf32>
  return %t : tensor<2xf32>
}

// A cast that is returned has a grid for its other users.
// CHECK-LABEL: func @returned_cast
// CHECK:       qtensor.add {{.*}} range [0, 6]>
// INTEGER-LABEL: func @returned_cast
func.func @returned_cast(%t: tensor<?xf32>) -> (!x, !x) {
  %0 = qtensor.from_builtin %t : tensor<?xf32> -> !qtensor.tensor<[?n(8)], f32, eps 0.5, range [0, 3]>
  %1 = qtensor.cast %0 : !qtensor.tensor<[?n(8)], f32, eps 0.5, range [0, 3]> -> !x
  %2 = qtensor.add %1, %1 : !x
  return %1, %2 : !x, !x
}

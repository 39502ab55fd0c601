// RUN: qt-opt %s --qtensor-split-zero-points | FileCheck %s
// RUN: qt-opt %s --qtensor-interpret -o /dev/null | FileCheck %s --check-prefix=VALUE
// RUN: qt-opt %s --qtensor-split-zero-points --qtensor-interpret -o /dev/null | FileCheck %s --check-prefix=VALUE

!codes = !qtensor.tensor<[2, 2], f32, eps 1.0, range [0, 255]>
!rows = !qtensor.tensor<[2, 1], f32, eps 1.0, range [-255, 0]>
!columns = !qtensor.tensor<[1, 2], f32, eps 1.0, range [-255, 0]>
!counts = !qtensor.tensor<[2, 2], f32, eps 1.0, range [-255, 255]>
!stored = !qtensor.tensor<[1, 2], i8, eps 0.5, range [2, 4]>
!w = !qtensor.tensor<[1, 2], f32, eps 0.5, range [2, 4]>
!y = !qtensor.tensor<[2, 1], f32, eps 0.5, range [-1530, 1530]>

// CHECK-LABEL: @per_token
// CHECK-DAG: %[[SUMS:.*]] = qtensor.contract "ik,jk->ij" %arg0, {{.*}} range [0, 1530]>
// CHECK-DAG: %[[CORRECTION:.*]] = qtensor.mul %arg1,
// CHECK:     %[[Y:.*]] = qtensor.add %[[SUMS]], %[[CORRECTION]]
// CHECK:     return %[[Y]]
// VALUE-LABEL: @per_token
// VALUE-NEXT{LITERAL}: [[-25], [-49]]
func.func @per_token(%q: !codes {qtensor.value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>},
                     %c: !rows {qtensor.value = dense<[[-10.0], [-20.0]]> : tensor<2x1xf32>}) -> !y {
  %stored = qtensor.constant dense<[[2, 4]]> : tensor<1x2xi8> -> !stored
  %w = qtensor.dequantize %stored : !stored -> !w
  %0 = qtensor.add %q, %c : (!codes, !rows) -> !counts
  %1 = qtensor.contract "ik,jk->ij" %0, %w : (!counts, !w) -> !y
  return %1 : !y
}

// A zero point that varies along the sum cannot leave it.
// CHECK-LABEL: @along_the_sum
// CHECK:      %[[COUNTS:.*]] = qtensor.add %arg0, %arg1
// CHECK-NEXT: qtensor.contract "ik,jk->ij" %[[COUNTS]],
// CHECK-NEXT: return
// VALUE-LABEL: @along_the_sum
// VALUE-NEXT{LITERAL}: [[-45], [-39]]
func.func @along_the_sum(%q: !codes {qtensor.value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>},
                         %c: !columns {qtensor.value = dense<[[-10.0, -20.0]]> : tensor<1x2xf32>}) -> !y {
  %stored = qtensor.constant dense<[[2, 4]]> : tensor<1x2xi8> -> !stored
  %w = qtensor.dequantize %stored : !stored -> !w
  %0 = qtensor.add %q, %c : (!codes, !columns) -> !counts
  %1 = qtensor.contract "ik,jk->ij" %0, %w : (!counts, !w) -> !y
  return %1 : !y
}

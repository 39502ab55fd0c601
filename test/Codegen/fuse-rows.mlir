// RUN: qt-opt %s --split-input-file --qtensor-to-linalg --qtensor-fuse-elementwise \
// RUN:   --qtensor-form-kernels=target=cpu:avx2 --qtensor-fuse-rows=target=cpu:avx2 \
// RUN:   | FileCheck %s

!q = !qtensor.tensor<[3, ?n(64), 16], f32>
!k = !qtensor.tensor<[3, 16, ?n(64)], f32>
!scores = !qtensor.tensor<[3, ?n(64), ?n(64)], f32>
!rows = !qtensor.tensor<[3, ?n(64), 1], f32>

// Attention is one kernel, for a head and a block of queries at a time. The
// scores never reach the arena.
// CHECK: qtexec.scratch
// CHECK: qtexec.store {{.*}} row_axes [0, 1]
// CHECK-LABEL: qtexec.schedule
// CHECK-NOT: qtexec.alloc
// CHECK: qtexec.launch {{.*}} block_rows
// CHECK-NOT: qtexec.{{alloc|launch}}
func.func @attention(%q: !q, %k: !k, %v: !q) -> !q {
  %0 = qtensor.contract "hqd,hdk->hqk" %q, %k : (!q, !k) -> !scores
  %1 = qtensor.apply exp %0 : (!scores) -> !scores
  %2 = qtensor.reduce sum %1 axes [2] : (!scores) -> !rows
  %3 = qtensor.contract "hqk,hkd->hqd" %1, %v : (!scores, !q) -> !q
  %4 = qtensor.div %3, %2 : (!q, !rows) -> !q
  return %4 : !q
}

// -----
!x = !qtensor.tensor<[?n(64), 40], f32>
!rows = !qtensor.tensor<[?n(64), 1], f32>
!codes = !qtensor.tensor<[?n(64), 40], ui8, eps 0.5, range [0, 255]>

// So are a residual add, a norm and the next quantizer.
// CHECK-LABEL: qtexec.schedule
// CHECK-NOT: qtexec.alloc
// CHECK: qtexec.launch {{.*}} block_rows
// CHECK-NOT: qtexec.{{alloc|launch}}
func.func @norm(%x: !x, %residual: !x) -> !codes {
  %0 = qtensor.add %x, %residual : (!x, !x) -> !x
  %1 = qtensor.mul %0, %0 : (!x, !x) -> !x
  %2 = qtensor.reduce sum %1 axes [1] : (!x) -> !rows
  %3 = qtensor.apply sqrt %2 : (!rows) -> !rows
  %4 = qtensor.div %0, %3 : (!x, !rows) -> !x
  %5 = qtensor.quantize %4 by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!x) -> !codes
  return %5 : !codes
}

// -----
!x = !qtensor.tensor<[40, 40], f32>
!rows = !qtensor.tensor<[40, 1], f32>
!columns = !qtensor.tensor<[1, 40], f32>

// A kernel that reads the sums of other rows has to wait for all of them.
// CHECK-LABEL: qtexec.schedule
// CHECK-COUNT-2: qtexec.launch
// CHECK-NOT: qtexec.launch
func.func @across_rows(%x: !x) -> !x {
  %0 = qtensor.reduce sum %x axes [1] : (!x) -> !rows
  %1 = qtensor.transpose %0 [1, 0] : (!rows) -> !columns
  %2 = qtensor.mul %x, %0 : (!x, !rows) -> !x
  %3 = qtensor.add %2, %1 : (!x, !columns) -> !x
  return %3 : !x
}

// -----
!x = !qtensor.tensor<[40, 9], f32>
!rows = !qtensor.tensor<[40, 1], f32>
!rest = !qtensor.tensor<[40, 8], f32>

// A step may read any part of the rows.
// CHECK-LABEL: qtexec.schedule
// CHECK-NOT: qtexec.alloc
// CHECK: qtexec.launch {{.*}} block_rows
// CHECK-NOT: qtexec.{{alloc|launch}}
func.func @part_of_a_row(%x: !x) -> !rest {
  %0 = qtensor.apply exp %x : (!x) -> !x
  %1 = qtensor.reduce sum %0 axes [1] : (!x) -> !rows
  %2 = qtensor.slice %0 axis 1 start 1 count 8 : (!x) -> !rest
  %3 = qtensor.div %2, %1 : (!rest, !rows) -> !rest
  return %3 : !rest
}

// RUN: qt-opt %s --split-input-file --qtensor-to-linalg | FileCheck %s --check-prefix=LINALG
// RUN: qt-opt %s --split-input-file --qtensor-to-cpu='target=cpu:generic to-llvm=false' | FileCheck %s
// RUN: qt-opt %s --split-input-file --qtensor-to-linalg --canonicalize \
// RUN:   | qt-opt --split-input-file --qtensor-to-cuda -o /dev/null

// Scans, scatters and sorts are loops over single elements.

!x = !qtensor.tensor<[?n(9), 100], f32>

// LINALG: scf.for %[[ROW:arg[0-9]+]] = {{.*}} -> (tensor<?x100xf32>)
// LINALG: scf.for %[[COLUMN:arg[0-9]+]] = {{.*}} -> (tensor<?x100xf32>, f32)
// LINALG: tensor.extract %arg0[%[[ROW]], %[[COLUMN]]]
// LINALG: tensor.insert {{.*}}[%[[ROW]], %[[COLUMN]]]

// The threads share the rows.
// CHECK: func.func @kernel_0(%{{.*}}, %{{.*}}, %[[N:.*]]: index, %[[THREAD:.*]]: index, %{{.*}}: index)
// CHECK: arith.muli %[[N]], %[[THREAD]]
// CHECK: scf.for
// CHECK: scf.for {{.*}} -> (f32)
// CHECK: memref.load
// CHECK: memref.store
func.func @main(%x: !x) -> !x {
  %0 = qtensor.scan max %x axis 1 : !x
  return %0 : !x
}

// -----

!x = !qtensor.tensor<[8, 4], f32>
!row = !qtensor.tensor<[1, 4], f32>
!id = !qtensor.tensor<[1, 1], ui8, eps 1.0, range [0, 7]>

// A tensor that only the scatter reads is computed in the place of its result.
// CHECK-LABEL: qtexec.schedule
// CHECK-LABEL: qtexec.schedule
// CHECK: %[[OUTPUT:.*]] = qtexec.output
// CHECK-NEXT: qtexec.launch @{{.*}}(%[[OUTPUT]],
// CHECK-NEXT: qtexec.launch @{{.*}}(%[[OUTPUT]],
// CHECK-NEXT: }
func.func @main(%x: !x, %row: !row, %id: !id) -> !x {
  %0 = qtensor.mul %x, %x : !x
  %1 = qtensor.scatter replace at %id into %0 from %row axis 0 : (!id, !x, !row) -> !x
  return %1 : !x
}

// -----

!history = !qtensor.tensor<[8, 4], f32>
!row = !qtensor.tensor<[1, 4], f32>
!id = !qtensor.tensor<[1, 1], ui8, eps 1.0, range [0, 7]>
!flag = !qtensor.tensor<[], f32>

// A round of a loop updates one row of what it carries, and copies no other.
// CHECK-LABEL: qtexec.schedule
// CHECK: qtexec.loop
// CHECK-NEXT: qtexec.launch @{{.*}}(%[[HISTORY:[0-9]+]],
// CHECK-NOT: %[[HISTORY]]
// CHECK: }
func.func @main(%first: !history, %row: !row, %id: !id, %go: !flag) -> !history {
  %0 = qtensor.while %go, [%first] : (!flag, !history) -> !history {
  ^bb0(%history: !history):
    %next = qtensor.scatter sum at %id into %history from %row axis 0 : (!id, !history, !row) -> !history
    %stop = qtensor.constant dense<0.0> : tensor<f32>
    qtensor.yield %stop, [%next] : !flag, !history
  }
  return %0 : !history
}

// -----

!x = !qtensor.tensor<[3, 1000], f32>
!top = !qtensor.tensor<[3, 5], i32, eps 1.0, range [0, 999]>

// The heap is the result, so there is no other buffer.
// CHECK-LABEL: qtexec.schedule
// CHECK-NOT: qtexec.alloc
func.func @main(%x: !x) -> !top {
  %0 = qtensor.argsort %x axis 1 count 5 descending : !x -> !top
  return %0 : !top
}

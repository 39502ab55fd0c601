// RUN: qt-compile %s -o %t.qtm
// RUN: qt-resources-test %t.qtm | FileCheck %s

// The program replaces malloc, as a sanitizer does.
// UNSUPPORTED: sanitizers

!x = !qtensor.tensor<[?batch(64), 256], f32>
!rows = !qtensor.tensor<[?batch(64), 1], f32>
!columns = !qtensor.tensor<[1, 256], f32>

// The arena holds something of each row, so it grows with the batch.
func.func @main(%x: !x) -> !x {
  %rows = qtensor.reduce sum %x axes [1] : (!x) -> !rows
  %shifted = qtensor.add %x, %rows : (!x, !rows) -> !x
  %columns = qtensor.reduce sum %shifted axes [0] : (!x) -> !columns
  %y = qtensor.add %shifted, %columns : (!x, !columns) -> !x
  return %y : !x
}

// CHECK:      batch 32: allocates{{$}}
// CHECK-NEXT: batch 32: allocates nothing
// CHECK-NEXT: batch 1: allocates nothing
// CHECK-NEXT: batch 64: allocates{{$}}
// CHECK-NEXT: batch 64: allocates nothing
// CHECK-NEXT: 2 workers sleep

// RUN: qt-opt %s --split-input-file --qtensor-to-cpu="target=cpu:avx2 to-llvm=false" | FileCheck %s

!frame = !qtensor.tensor<[8, 3], ui8, eps 1.0, range [0, 255]>
!planes = !qtensor.tensor<[3, 8], ui8, eps 1.0, range [0, 255]>
!table = !qtensor.tensor<[3, 256], ui8, eps 1.0, range [0, 255]>

// One kernel takes the caller's frame through a transpose and a table.
// CHECK: qtexec.schedule
// CHECK-NOT: qtexec.alloc
// CHECK: qtexec.launch
// CHECK-NOT: qtexec.launch
func.func @main(%frame: !frame, %table: !table) -> !planes {
  %0 = qtensor.transpose %frame [1, 0] : (!frame) -> !planes
  %1 = qtensor.gather %table[%0] axis 1 : (!table, !planes) -> !planes
  return %1 : !planes
}

// -----
!x = !qtensor.tensor<[3, 8], f32>
!rows = !qtensor.tensor<[3, 1], i8, eps 1.0, range [0, 2]>

// All lanes share their index, so a row is one load.
// CHECK: func.func @kernel_0
// CHECK: vector.load {{.*}} vector<8xf32>
// CHECK-NOT: vector.from_elements
func.func @main(%x: !x) -> !x {
  %rows = qtensor.constant dense<[[2], [1], [0]]> : tensor<3x1xi8> -> !rows
  %0 = qtensor.gather %x[%rows] axis 0 : (!x, !rows) -> !x
  return %0 : !x
}

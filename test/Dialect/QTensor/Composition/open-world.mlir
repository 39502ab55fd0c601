// RUN: qt-opt %s --split-input-file --allow-unregistered-dialect %check_passes | FileCheck %s
// RUN: qt-opt %s --split-input-file --allow-unregistered-dialect %check_passes | qt-opt --split-input-file --allow-unregistered-dialect %check_passes | FileCheck %s
// RUN: qt-opt %s --split-input-file --allow-unregistered-dialect %check_passes %integer_passes | FileCheck %s --check-prefix=INTEGER

// What no pass can look into keeps its types.

!x = !qtensor.tensor<[2], f32>
func.func private @outside(!x) -> !x

// CHECK-LABEL: func private @outside(!qtensor.tensor<[2], f32>) -> !qtensor.tensor<[2], f32>
// CHECK:       %[[OPEN:.*]] = qtensor.cast {{.*}} range [-8, 7]> -> !qtensor.tensor<[2], f32>
// CHECK-NEXT:  call @outside(%[[OPEN]])
// CHECK:       qtensor.add {{.*}} no_eps>{{$}}
// INTEGER-LABEL: @external
// INTEGER:       call @outside({{.*}}) : (!qtensor.tensor<[2], f32>) -> !qtensor.tensor<[2], f32>
func.func @external(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = call @outside(%0) : (!x) -> !x
  %2 = qtensor.add %1, %0 : !x
  return %2 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// The range doubles with each level, so copying must stop.
// CHECK-LABEL: func @recursion({{.*}}) -> !qtensor.tensor<[2], f32, no_eps>
// INTEGER-LABEL: func @recursion({{.*}}) -> !qtensor.tensor<[2], f32, no_eps>
func.func @recursion(%x: !x, %go: i1) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = call @ping(%0, %go) : (!x, i1) -> !x
  return %1 : !x
}
func.func private @ping(%x: !x, %go: i1) -> !x {
  %0 = scf.if %go -> !x {
    %1 = func.call @pong(%x, %go) : (!x, i1) -> !x
    scf.yield %1 : !x
  } else {
    scf.yield %x : !x
  }
  return %0 : !x
}
func.func private @pong(%x: !x, %go: i1) -> !x {
  %0 = qtensor.add %x, %x : !x
  %1 = call @ping(%0, %go) : (!x, i1) -> !x
  return %1 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// CHECK-LABEL: func private @taken(%arg0: !qtensor.tensor<[2], f32>) -> !qtensor.tensor<[2], f32>
// INTEGER-LABEL: func private @taken(%arg0: !qtensor.tensor<[2], f32>) -> !qtensor.tensor<[2], f32>
func.func private @taken(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  return %0 : !x
}
func.func @indirect(%x: !x) -> !x {
  %f = func.constant @taken : (!x) -> !x
  %0 = func.call_indirect %f(%x) : (!x) -> !x
  return %0 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>
!halves = !qtensor.tensor<[2], f32, eps 0.5, range [0, 3]>

// A grid that a foreign op declares is taken on trust.
// CHECK-LABEL: func @unregistered
// CHECK-SAME:  %arg1: !other.handle, %arg2: memref<4xf32>) -> (!qtensor.tensor<[2], f32, eps 0.5, range [-8, 10]>, !other.handle)
// CHECK:       "other.op"({{.*}}) : (!qtensor.tensor<[2], f32>, !other.handle, memref<4xf32>)
// INTEGER-LABEL: func @unregistered
// INTEGER:       qtensor.quantize {{.*}}i8
// INTEGER:       "other.op"({{.*}}) : (!qtensor.tensor<[2], f32>, !other.handle, memref<4xf32>) -> !qtensor.tensor<[2], f32, eps 0.5, range [0, 3]>
func.func @unregistered(%x: !x, %handle: !other.handle, %buffer: memref<4xf32>) -> (!x, !other.handle) {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = "other.op"(%0, %handle, %buffer) : (!x, !other.handle, memref<4xf32>) -> !halves
  %2 = qtensor.add %0, %1 : (!x, !halves) -> !x
  return %2, %handle : !x, !other.handle
}

// CHECK-LABEL: func @foreign_region
// CHECK:       ^bb0(%{{.*}}: !qtensor.tensor<[2], f32>):
// CHECK:       qtensor.add {{.*}} eps 0.5, range [-16, 14]>
// CHECK:       "other.yield"({{.*}}) : (!qtensor.tensor<[2], f32>)
// INTEGER-LABEL: func @foreign_region
// INTEGER:       qtensor.rescale
// INTEGER:       "other.yield"({{.*}}) : (!qtensor.tensor<[2], f32>)
func.func @foreign_region(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = "other.map"(%x) ({
  ^bb0(%a: !x):
    %2 = qtensor.quantize %a by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
    %3 = qtensor.add %2, %0 : !x
    "other.yield"(%3) : (!x) -> ()
  }) : (!x) -> !x
  return %1 : !x
}

// CHECK-LABEL: func @selected
// CHECK:       arith.select {{.*}} : !qtensor.tensor<[2], f32>
// INTEGER-LABEL: func @selected
// INTEGER:       arith.select {{.*}} : !qtensor.tensor<[2], f32>
func.func @selected(%x: !x, %which: i1) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = arith.select %which, %0, %x : !x
  return %1 : !x
}

// CHECK-LABEL: func @inside_a_type(%arg0: tuple<!qtensor.tensor<[2], f32>>)
// INTEGER-LABEL: func @inside_a_type(%arg0: tuple<!qtensor.tensor<[2], f32>>)
func.func @inside_a_type(%pair: tuple<!x>) {
  return
}

// -----
!x = !qtensor.tensor<[2], f32>
func.func private @outside(!x)

// CHECK-LABEL: func private @forward(%arg0: !qtensor.tensor<[2], f32, no_eps>)
// CHECK:       call @outside({{.*}}) : (!qtensor.tensor<[2], f32>)
// INTEGER-LABEL: func private @forward
func.func private @forward(%x: !x) {
  call @outside(%x) : (!x) -> ()
  return
}
func.func @forwards(%x: !x) {
  call @forward(%x) : (!x) -> ()
  return
}

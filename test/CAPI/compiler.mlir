// RUN: qt-compiler-test %s | FileCheck %s

// CHECK:      !qtensor.tensor<[batch: ?batch(64), 2], i8, eps #qtensor.eps<axis 1 [0.5, 0.25]>, zero_point 1, range [-8, 7]>
// CHECK-NEXT:   of i8, 'batch' up to 64, '' 2, axis 1 ends in step 0.25, n from -8 to 7 plus 1
// CHECK-NEXT: !qtensor.tensor<[], f32>
// CHECK-NEXT:   of f32{{$}}
// CHECK-NEXT: error: eps has 2 steps along axis 1
// CHECK-NEXT: no tensor
// CHECK-NEXT: error: eps must be positive
// CHECK-NEXT: no eps

// CHECK-NEXT: cpu:generic gives 1 2
// CHECK-NEXT: error: {{.*}}cpu:abacus
// CHECK-NEXT: no file

// CHECK:      linalg.generic

!x = !qtensor.tensor<[2], f32>

func.func @main(%x: !x) -> !x {
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]> : (!x) -> !x
  %y = qtensor.add %q, %q : (!x, !x) -> !x
  return %y : !x
}

// RUN: qt-opt %s --qtensor-to-linalg \
// RUN:   | mlir-opt --one-shot-bufferize=bufferize-function-boundaries --convert-linalg-to-loops \
// RUN:       --expand-strided-metadata --lower-affine --convert-scf-to-cf --convert-to-llvm --reconcile-unrealized-casts \
// RUN:   | mlir-runner --entry-point-result=void --shared-libs=%llvm_library_dir/libmlir_c_runner_utils.so.21.1 \
// RUN:   | FileCheck %s --match-full-lines
// RUN: qt-opt %s --qtensor-to-gpu | mlir-opt -o /dev/null

// Loops bufferize under stock passes, and then still give the right values.

!pair = !qtensor.tensor<[2], f32>
!some = !qtensor.tensor<[?n(8)], f32>
!square = !qtensor.tensor<[2, 2], f32>
!count = !qtensor.tensor<[], f32>

// (a, b) becomes (b, a + b), so the sum must not overwrite b before it moves.
func.func private @fibonacci(%x: !pair, %y: !pair, %n: !count) -> !pair {
  %step = qtensor.constant dense<-1.0> : tensor<f32>
  %r:3 = qtensor.while %n, [%x, %y, %n] : (!count, !pair, !pair, !count) -> (!pair, !pair, !count) {
  ^bb0(%a: !pair, %b: !pair, %i: !count):
    %sum = qtensor.add %a, %b : !pair
    %left = qtensor.add %i, %step : !count
    qtensor.yield %left, [%b, %sum, %left] : !count, !pair, !pair, !count
  }
  return %r#0 : !pair
}

func.func private @swap(%x: !some, %y: !some, %n: index) -> (!some, !some) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %r:2 = scf.for %i = %zero to %n step %one iter_args(%a = %x, %b = %y) -> (!some, !some) {
    scf.yield %b, %a : !some, !some
  }
  return %r#0, %r#1 : !some, !some
}

// Doubles n + (n - 1) + ... + 1 times.
func.func private @nested(%x: !some, %n: !count) -> !some {
  %step = qtensor.constant dense<-1.0> : tensor<f32>
  %r:2 = qtensor.while %n, [%x, %n] : (!count, !some, !count) -> (!some, !count) {
  ^bb0(%a: !some, %i: !count):
    %s:2 = qtensor.while %i, [%a, %i] : (!count, !some, !count) -> (!some, !count) {
    ^bb0(%b: !some, %j: !count):
      %twice = qtensor.add %b, %b : !some
      %inner = qtensor.add %j, %step : !count
      qtensor.yield %inner, [%twice, %inner] : !count, !some, !count
    }
    %outer = qtensor.add %i, %step : !count
    qtensor.yield %outer, [%s#0, %outer] : !count, !some, !count
  }
  return %r#0 : !some
}

// A transpose cannot be done in place.
func.func private @transposes(%x: !square, %n: index) -> !square {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %r = scf.for %i = %zero to %n step %one iter_args(%a = %x) -> !square {
    %t = qtensor.transpose %a [1, 0] : !square
    scf.yield %t : !square
  }
  return %r : !square
}

func.func private @print(%x: tensor<?xf32>) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %n = tensor.dim %x, %zero : tensor<?xf32>
  scf.for %i = %zero to %n step %one {
    %element = tensor.extract %x[%i] : tensor<?xf32>
    vector.print %element : f32 punctuation <comma>
  }
  vector.print punctuation <newline>
  return
}

func.func @main() {
  %x = qtensor.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = qtensor.constant dense<[10.0, 20.0]> : tensor<2xf32>
  %n = qtensor.constant dense<3.0> : tensor<f32>
  %three = arith.constant 3 : index

  // CHECK: 21, 42,
  %0 = call @fibonacci(%x, %y, %n) : (!pair, !pair, !count) -> !pair
  %1 = qtensor.to_builtin %0 : !pair -> tensor<2xf32>
  %2 = tensor.cast %1 : tensor<2xf32> to tensor<?xf32>
  call @print(%2) : (tensor<?xf32>) -> ()

  // CHECK-NEXT: 5, 6,
  // CHECK-NEXT: 21, 42,
  %3 = arith.constant dense<[5.0, 6.0]> : tensor<2xf32>
  %4 = tensor.cast %3 : tensor<2xf32> to tensor<?xf32>
  %a = qtensor.from_builtin %2 : tensor<?xf32> -> !some
  %b = qtensor.from_builtin %4 : tensor<?xf32> -> !some
  %5:2 = call @swap(%a, %b, %three) : (!some, !some, index) -> (!some, !some)
  %6 = qtensor.to_builtin %5#0 : !some -> tensor<?xf32>
  %7 = qtensor.to_builtin %5#1 : !some -> tensor<?xf32>
  call @print(%6) : (tensor<?xf32>) -> ()
  call @print(%7) : (tensor<?xf32>) -> ()

  // CHECK-NEXT: 320, 384,
  %8 = call @nested(%b, %n) : (!some, !count) -> !some
  %9 = qtensor.to_builtin %8 : !some -> tensor<?xf32>
  call @print(%9) : (tensor<?xf32>) -> ()

  // CHECK-NEXT: 1, 3, 2, 4,
  %m = qtensor.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %10 = call @transposes(%m, %three) : (!square, index) -> !square
  %11 = qtensor.reshape %10 : !square -> !qtensor.tensor<[4], f32>
  %12 = qtensor.to_builtin %11 : !qtensor.tensor<[4], f32> -> tensor<4xf32>
  %13 = tensor.cast %12 : tensor<4xf32> to tensor<?xf32>
  call @print(%13) : (tensor<?xf32>) -> ()
  return
}

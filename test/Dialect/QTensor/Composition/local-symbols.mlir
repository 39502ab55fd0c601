// RUN: qt-opt %s --split-input-file --qtensor-to-cpu=to-llvm=false --verify-diagnostics -o /dev/null
// RUN: qt-opt %s --split-input-file --inline | FileCheck %s

// A `from_builtin` may give a symbol its value, which holds for one call.

!k = !qtensor.tensor<[?k(8)], f32>

func.func private @twice(%t: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{it gives ?k(8) a second value}}
  %x = qtensor.from_builtin %t : tensor<?xf32> -> !k
  %sum = qtensor.add %x, %x : !k
  %y = qtensor.to_builtin %sum : !k -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: func @two_sizes
// CHECK-COUNT-2: call @twice
func.func @two_sizes(%a: tensor<?xf32>, %b: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %0 = call @twice(%a) : (tensor<?xf32>) -> tensor<?xf32>
  %1 = call @twice(%b) : (tensor<?xf32>) -> tensor<?xf32>
  return %0, %1 : tensor<?xf32>, tensor<?xf32>
}

// -----
!n = !qtensor.tensor<[?n(8)], f32>
!k = !qtensor.tensor<[?k(8)], f32>
!head = !qtensor.tensor<[4], f32>

// expected-error @+1 {{the size ?k has a least value, which a call cannot check}}
func.func @renamed(%x: !n) -> !head {
  %0 = qtensor.to_builtin %x : !n -> tensor<?xf32>
  %1 = qtensor.from_builtin %0 : tensor<?xf32> -> !k
  %2 = qtensor.slice %1 axis 0 start 0 count 4 : !k -> !head
  return %2 : !head
}

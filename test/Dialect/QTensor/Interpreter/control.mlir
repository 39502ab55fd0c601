// RUN: qt-opt %s --split-input-file --verify-diagnostics --qtensor-interpret -o /dev/null | FileCheck %s --match-full-lines

!x = !qtensor.tensor<[], f32>

// The first loop squares 2 until it passes 100. The second never starts.
// CHECK-LABEL: @loops
// CHECK-NEXT: 256
// CHECK-NEXT: 2
func.func @loops(%x: !x {qtensor.value = dense<2.0> : tensor<f32>}) -> (!x, !x) {
  %limit = qtensor.constant dense<100.0> : tensor<f32>
  %no = qtensor.constant dense<-0.0> : tensor<f32>
  qtensor.fail_if %no, "not set" : !x
  %0 = qtensor.while %x, [%x] : (!x, !x) -> !x {
  ^bb0(%a: !x):
    %b = qtensor.mul %a, %a : !x
    %again = qtensor.compare gt %limit, %b : !x
    qtensor.yield %again, [%b] : !x, !x
  }
  %1 = qtensor.while %no, [%x] : (!x, !x) -> !x {
  ^bb0(%a: !x):
    qtensor.yield %no, [%limit] : !x, !x
  }
  return %0, %1 : !x, !x
}

// -----
!x = !qtensor.tensor<[2], f32>
// expected-error @+1 {{a flag is set}}
func.func @fails(%x: !x {qtensor.value = dense<[0.0, 1.0]> : tensor<2xf32>}) {
  qtensor.fail_if %x, "a flag is set" : !x
  return
}

// -----
// expected-error @+1 {{argument 0 must be a qtensor tensor, with a 'qtensor.value' of its element type}}
func.func @no_value(%x: !qtensor.tensor<[2], f32>) {
  return
}

// -----
// expected-error @+1 {{input 0 has shape [3], but the model was compiled for [?n(2)]}}
func.func @past_the_bound(%x: !qtensor.tensor<[?n(2)], f32> {qtensor.value = dense<0.0> : tensor<3xf32>}) {
  return
}

// -----
!x = !qtensor.tensor<[?n(8)], f32>
// expected-error @+1 {{input 0 has shape [2]}}
func.func @too_short_to_slice(%x: !x {qtensor.value = dense<0.0> : tensor<2xf32>}) -> !qtensor.tensor<[3], f32> {
  %0 = qtensor.slice %x axis 0 start 0 count 3 : !x -> !qtensor.tensor<[3], f32>
  return %0 : !qtensor.tensor<[3], f32>
}

// -----
!x = !qtensor.tensor<[2], f32>
func.func private @outside(!x)
// expected-error @+1 {{the interpreter cannot run func.call}}
func.func @foreign(%x: !x {qtensor.value = dense<0.0> : tensor<2xf32>}) {
  call @outside(%x) : (!x) -> ()
  return
}

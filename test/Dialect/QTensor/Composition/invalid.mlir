// RUN: qt-opt %s --split-input-file --allow-unregistered-dialect --qtensor-to-linalg --verify-diagnostics

// expected-error @+1 {{must be in a func.func}}
%outside = qtensor.constant dense<1.0> : tensor<f32>

// -----
!x = !qtensor.tensor<[2], f32>
func.func @graph_region(%x: !x) {
  "other.graph"() ({
    // expected-error @+1 {{uses a qtensor tensor before its definition}}
    %0 = qtensor.add %1, %x : !x
    %1 = qtensor.add %0, %x : !x
  }) : () -> ()
  return
}

// -----
func.func @dim_as_argument(%i: !qtensor.dim) {
  // expected-error @+1 {{needs dims that come straight from a qtensor.dim}}
  %0 = qtensor.index %i -> !qtensor.tensor<[], f32>
  return
}

// -----
!x = !qtensor.tensor<[2], f32>
!scalar = !qtensor.tensor<[], f32>
func.func private @outside(!scalar)
func.func @bound_tensor_escapes(%x: !x) {
  %i = qtensor.dim "i"
  %0 = qtensor.bind %x[%i] : !x -> !scalar
  // expected-error @+1 {{must be ordered before another dialect takes it}}
  call @outside(%0) : (!scalar) -> ()
  return
}

// -----
!x = !qtensor.tensor<[2], f32>
!halves = !qtensor.tensor<[2], f32, eps 0.5, range [0, 3]>
func.func @cast_is_no_proof(%x: !x) -> !halves {
  // expected-error @+1 {{declared with eps 0.5, but cast gives none}}
  %0 = qtensor.cast %x : !x -> !halves
  return %0 : !halves
}

// -----
!x = !qtensor.tensor<[2], f32>
!halves = !qtensor.tensor<[2], f32, eps 0.5, range [0, 3]>
func.func private @outside(!halves)
func.func @nor_in_front_of_a_call(%x: !x) {
  // expected-error @+1 {{declared with eps 0.5, but cast gives none}}
  %0 = qtensor.cast %x : !x -> !halves
  call @outside(%0) : (!halves) -> ()
  return
}

// -----
!halves = !qtensor.tensor<[2], f32, eps 0.5, range [0, 3]>
func.func @declared_range_grows(%x: !halves, %n: index) -> !halves {
  %0 = scf.for %i = %n to %n step %n iter_args(%a = %x) -> !halves {
    // expected-error @+1 {{[0, 6]}}
    %1 = qtensor.add %a, %a : !halves
    scf.yield %1 : !halves
  }
  return %0 : !halves
}

// -----
!x = !qtensor.tensor<[?n(8)], f32>
!one = !qtensor.tensor<[1], f32>
func.func @size_of_the_caller(%x: !one) -> !x {
  // expected-error @+1 {{uses the size ?n(8), which no argument has}}
  %0 = qtensor.broadcast %x : !one -> !x
  return %0 : !x
}

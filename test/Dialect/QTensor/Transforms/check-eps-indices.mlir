// RUN: qt-opt %s --qtensor-check-eps --verify-diagnostics

!x = !qtensor.tensor<[4], f32, no_eps>
!within = !qtensor.tensor<[4], i8, eps 1.0, range [0, 3]>
!above = !qtensor.tensor<[4], i8, eps 1.0, range [0, 4]>
!below = !qtensor.tensor<[4], i8, eps 1.0, range [-1, 3]>
!halves = !qtensor.tensor<[4], i8, eps 0.5, range [0, 3]>

// gather_c4
func.func @within(%x: !x, %indices: !within) {
  %0 = qtensor.gather %x[%indices] axis 0 : (!x, !within) -> !x
  return
}

// expected-note @+1 {{they come from here}}
func.func @above(%x: !x, %indices: !above) {
  // expected-error @+1 {{these indices must be whole numbers from 0 to 3, but may be from 0 to 4}}
  %0 = qtensor.gather %x[%indices] axis 0 : (!x, !above) -> !x
  return
}

// expected-note @+1 {{they come from here}}
func.func @below(%x: !x, %indices: !below) {
  // expected-error @+1 {{these indices must be whole numbers from 0 to 3, but may be from -1 to 3}}
  %0 = qtensor.gather %x[%indices] axis 0 : (!x, !below) -> !x
  return
}

// expected-note @+1 {{they come from here}}
func.func @halves(%x: !x, %indices: !halves) {
  // expected-error @+1 {{these indices must be whole numbers from 0 to 3; clamp}}
  %0 = qtensor.gather %x[%indices] axis 0 : (!x, !halves) -> !x
  return
}

// expected-note @+1 {{they come from here}}
func.func @no_grid(%x: !x, %indices: !x) {
  // expected-error @+1 {{these indices must be whole numbers from 0 to 3; clamp}}
  %0 = qtensor.gather %x[%indices] axis 0 : (!x, !x) -> !x
  return
}

// scatter_c5
// expected-note @+1 {{they come from here}}
func.func @scatter(%x: !x, %indices: !above) {
  // expected-error @+1 {{these indices must be whole numbers from 0 to 3, but may be from 0 to 4}}
  %0 = qtensor.scatter replace at %indices into %x from %x axis 0 : (!above, !x, !x) -> !x
  return
}

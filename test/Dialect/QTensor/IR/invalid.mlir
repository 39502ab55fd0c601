// RUN: qt-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{two axes are named "c"}}
func.func private @f(!qtensor.tensor<[c: 2, c: 3], f32>)

// -----
// expected-error @+1 {{every size must be positive}}
func.func private @f(!qtensor.tensor<[0], f32>)

// -----
// expected-error @+1 {{a tensor may have at most 1099511627776 elements}}
func.func private @f(!qtensor.tensor<[4294967296, 4294967296, ?n(4)], f32>)

// -----
// expected-error @+1 {{the bound of "n" must be from 1}}
func.func private @f(!qtensor.tensor<[?n(0)], f32>)

// -----
// expected-error @+1 {{an integer tensor needs an eps, as in i8, eps 1.0}}
func.func private @f(!qtensor.tensor<[2], i8>)

// -----
// expected-error @+1 {{codes from 1 to 256 do not fit in 'ui8'}}
func.func private @f(!qtensor.tensor<[2], ui8, eps 1.0, zero_point 1, range [0, 255]>)

// -----
// expected-error @+1 {{eps must be a positive, finite float}}
func.func private @f(!qtensor.tensor<[2], f32, eps 0.0, range [0, 1]>)

// -----
// expected-error @+1 {{eps has 2 steps along axis 0, but the shape is [3]}}
func.func private @f(!qtensor.tensor<[3], f32, eps #qtensor.eps<axis 0 [1.0, 2.0]>, range [0, 1]>)

// -----
!x = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{a quantizer's scale must be positive}}
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.0], zero_point [0], codes [0, 255]> : (!x) -> !x
  return
}

// -----
!x = !qtensor.tensor<[3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{has 2 scales along axis 0, but the shape is [3]}}
  %0 = qtensor.quantize %x by <round_then_shift, axis 0, scale [1.0, 2.0], zero_point [0, 0], codes [0, 255]> : (!x) -> !x
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{needs 8 bytes, but resource 'elided' holds 0}}
  %0 = qtensor.constant dense_resource<elided> : tensor<2xf32> -> !qtensor.tensor<[2], f32>
  return
}

// -----
!a = !qtensor.tensor<[batch: ?n(4), 3], f32>
!b = !qtensor.tensor<[4, 3], f32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{cannot broadcast shape [batch: ?n(4), 3] with [4, 3]}}
  %0 = qtensor.add %a, %b : (!a, !b) -> !a
  return
}

// -----
!x = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%x: !x, %w: !w) {
  // expected-error @+1 {{needs a stride from 1 to 1073741824, but got 0}}
  %0 = qtensor.conv %x, %w strides [0] dilations [1] pad [1] [1] : (!x, !w) -> !x
  return
}

// -----
!x = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%x: !x, %w: !w) {
  // expected-error @+1 {{expects 8 input channels, but the input's shape is [1, 4, 8]}}
  %0 = qtensor.conv %x, %w strides [1] dilations [1] pad [1] [1] groups 2 : (!x, !w) -> !x
  return
}

// -----
!x = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%x: !x, %w: !w) {
  // expected-error @+1 {{gives shape [1, 4, 6], but its result has [1, 4, 8]}}
  %0 = qtensor.conv %x, %w strides [1] dilations [1] pad [0] [0] : (!x, !w) -> !x
  return
}

// -----
!x = !qtensor.tensor<[?n(8)], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [?((?n(8) + 1) floordiv 2)], but its result has [?n(8)]}}
  %0 = qtensor.pool sum %x window [2] strides [2] dilations [1] pad [0] [1] : (!x) -> !x
  return
}

// -----
!x = !qtensor.tensor<[2, 3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs equal sizes for 'k' in "ik,kj->ij", but the shapes are [2, 3] and [2, 3]}}
  %0 = qtensor.contract "ik,kj->ij" %x, %x : (!x, !x) -> !x
  return
}

// -----
!x = !qtensor.tensor<[2, 2], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{has a malformed equation "ik,lj->ij"}}
  %0 = qtensor.contract "ik,lj->ij" %x, %x : (!x, !x) -> !x
  return
}

// -----
!x = !qtensor.tensor<[2, 2], f32>
!q = !qtensor.tensor<[2, 2], i8, eps 1.0, range [0, 1]>
func.func @f(%x: !x, %q: !q) {
  // expected-error @+1 {{all f32 or all codes}}
  %0 = qtensor.contract "ik,kj->ij" %x, %q : (!x, !q) -> !x
  return
}

// -----
!a = !qtensor.tensor<[2], ui8, eps 1.0, zero_point 1, range [0, 1]>
!b = !qtensor.tensor<[2], ui8, eps 1.0, range [0, 1]>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{for codes, one zero point}}
  %0 = qtensor.concat %a, %b axis 0 : (!a, !b) -> !qtensor.tensor<[4], ui8, eps 1.0, range [0, 1]>
  return
}

// -----
!x = !qtensor.tensor<[?n(4), 6], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{cannot turn shape [?n(4), 6] into [4, 6]}}
  %0 = qtensor.reshape %x : (!x) -> !qtensor.tensor<[4, 6], f32>
  return
}

// -----
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{reads past the end of an axis of size 4}}
  %0 = qtensor.slice %x axis 0 start 2 count 2 step 2 : (!x) -> !qtensor.tensor<[2], f32>
  return
}

// -----
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{op attribute 'step' failed to satisfy constraint}}
  %0 = qtensor.slice %x axis 0 start 0 count 2 step 0 : (!x) -> !qtensor.tensor<[2], f32>
  return
}

// -----
!x = !qtensor.tensor<[2, 2], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs a permutation of 2 axes}}
  %0 = qtensor.transpose %x [0, 0] : (!x) -> !x
  return
}

// -----
!from = !qtensor.tensor<[4], ui8, eps 0.5, range [0, 255]>
!to = !qtensor.tensor<[4], ui8, eps 1.0, range [0, 100]>
func.func @reinterpret_narrows(%codes: !from) {
  // expected-error @+1 {{needs a result that holds the codes of its input}}
  %0 = qtensor.reinterpret %codes : (!from) -> !to
  return
}

// -----
!codes = !qtensor.tensor<[4], ui8, eps 0.5, range [0, 255]>
!tenths = !qtensor.tensor<[1], i32, eps 0.1, range [0, 9]>
func.func @fixed_point_in_tenths(%codes: !codes, %tenths: !tenths) {
  // expected-error @+1 {{needs integer multipliers of one eps, from 2^-62 to 1 and a power of two}}
  %0 = qtensor.rescale [%codes] * [%tenths] + %tenths : (!codes, !tenths, !tenths) -> !codes
  return
}

// -----
!x = !qtensor.tensor<[4], f32>
!flag = !qtensor.tensor<[], f32>
func.func @loop_changes_shape(%go: !flag, %x: !x) {
  // expected-error @+1 {{must carry each tensor with one shape}}
  %0 = qtensor.while %go, [%x] : (!flag, !x) -> !x {
  ^bb0(%carried: !x):
    qtensor.yield %go, [%go] : !flag, !flag
  }
  return
}

// -----
!x = !qtensor.tensor<[4], f32>
func.func @broadcast_shrinks(%x: !x) {
  // expected-error @+1 {{gives shape [4], but its result has [1]}}
  %0 = qtensor.broadcast %x : (!x) -> !qtensor.tensor<[1], f32>
  return
}

// -----
// expected-error @+1 {{a size must not fall as a symbol rises}}
func.func private @f(!qtensor.tensor<[?(9 - ?n(8))], f32>)

// -----
// The quotient would take the 2 in as twice its divisor.
// expected-error @+1 {{needs numbers within the limit of a tensor}}
func.func private @f(!qtensor.tensor<[?(?((?n(8)) floordiv 1099511627776) + 2)], f32>)

// -----
// expected-error @+1 {{needs numbers within the limit of a tensor}}
func.func private @f(!qtensor.tensor<[?((?n(8) + 1) floordiv 9223372036854775807)], f32>)

// -----
!x = !qtensor.tensor<[2, 3], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs ascending axes of the shape [2, 3]}}
  %0 = qtensor.reduce sum %x axes [1, 0] : (!x) -> !qtensor.tensor<[1, 1], f32>
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{and a range that holds them}}
  %0 = qtensor.iota 0 -> !qtensor.tensor<[?n(8)], i32, eps 1.0, range [0, 6]>
  return
}

// -----
!x = !qtensor.tensor<[?n(8)], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{may read past the end of an axis of size ?n(8)}}
  %0 = qtensor.slice %x axis 0 start 1 count ?n(8) : (!x) -> !x
  return
}

// RUN: qt-opt %s --split-input-file --verify-diagnostics

// A case for each numbered constraint of the contractions and pools.

// conv_c1
!image = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%image: !image, %w: !w) {
  // expected-error @+1 {{needs a stride from 1 to 1073741824, but got 0}}
  %0 = qtensor.conv %image, %w strides [0] dilations [1] pad [1] [1] : (!image, !w) -> !image
  return
}

// -----
// conv_c1
!image = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%image: !image, %w: !w) {
  // expected-error @+1 {{from 0 to 1073741824, but got -1}}
  %0 = qtensor.conv %image, %w strides [1] dilations [1] pad [-1] [3] : (!image, !w) -> !image
  return
}

// -----
// conv_c1
!image = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%image: !image, %w: !w) {
  // expected-error @+1 {{needs one stride for each of 1 axes}}
  %0 = qtensor.conv %image, %w strides [1, 1] dilations [1] pad [1] [1] : (!image, !w) -> !image
  return
}

// -----
// conv_c2
!image = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%image: !image, %w: !w) {
  // expected-error @+1 {{positions, padding included}}
  %0 = qtensor.conv %image, %w strides [1] dilations [5] pad [1] [1] : (!image, !w) -> !image
  return
}

// -----
// conv_c3
!image = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%image: !image, %w: !w) {
  // expected-error @+1 {{gives shape [1, 4, 6], but its result has [1, 4, 8]}}
  %0 = qtensor.conv %image, %w strides [1] dilations [1] pad [0] [0] : (!image, !w) -> !image
  return
}

// -----
// conv_c4
!image = !qtensor.tensor<[1, 4, 8], f32>
!m = !qtensor.tensor<[2, 3], f32>
func.func @f(%image: !image, %m: !m) {
  // expected-error @+1 {{needs an input and a static weight of one rank}}
  %0 = qtensor.conv %image, %m strides [1] dilations [1] pad [1] [1] : (!image, !m) -> !image
  return
}

// -----
// conv_c5
!image = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%image: !image, %w: !w) {
  // expected-error @+1 {{cannot split 4 outputs into 3 groups}}
  %0 = qtensor.conv %image, %w strides [1] dilations [1] pad [1] [1] groups 3 : (!image, !w) -> !image
  return
}

// -----
// conv_c5
!image = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%image: !image, %w: !w) {
  // expected-error @+1 {{cannot split 4 outputs into 0 groups}}
  %0 = qtensor.conv %image, %w strides [1] dilations [1] pad [1] [1] groups 0 : (!image, !w) -> !image
  return
}

// -----
// conv_c6
!image = !qtensor.tensor<[1, 4, 8], f32>
!w = !qtensor.tensor<[4, 4, 3], f32>
func.func @f(%image: !image, %w: !w) {
  // expected-error @+1 {{expects 8 input channels, but the input's shape is [1, 4, 8]}}
  %0 = qtensor.conv %image, %w strides [1] dilations [1] pad [1] [1] groups 2 : (!image, !w) -> !image
  return
}

// -----
// conv_c7
!image = !qtensor.tensor<[1, 4, 8], f32>
!wcodes = !qtensor.tensor<[4, 4, 3], i8, eps 1.0>
func.func @f(%image: !image, %wcodes: !wcodes) {
  // expected-error @+1 {{all f32 or all codes}}
  %0 = qtensor.conv %image, %wcodes strides [1] dilations [1] pad [1] [1] : (!image, !wcodes) -> !image
  return
}

// -----
// contract_c1
!square = !qtensor.tensor<[2, 2], f32>
func.func @f(%square: !square) {
  // expected-error @+1 {{has a malformed equation "ik,lj->ij"}}
  %0 = qtensor.contract "ik,lj->ij" %square, %square : !square
  return
}

// -----
// contract_c1
!square = !qtensor.tensor<[2, 2], f32>
func.func @f(%square: !square) {
  // expected-error @+1 {{has a malformed equation}}
  %0 = qtensor.contract "ii,ij->ij" %square, %square : !square
  return
}

// -----
// contract_c1
!square = !qtensor.tensor<[2, 2], f32>
func.func @f(%square: !square) {
  // expected-error @+1 {{has a malformed equation}}
  %0 = qtensor.contract "ik,ik->ij" %square, %square : !square
  return
}

// -----
// contract_c1
!square = !qtensor.tensor<[2, 2], f32>
func.func @f(%square: !square) {
  // expected-error @+1 {{has a malformed equation}}
  %0 = qtensor.contract "ik,kj" %square, %square : !square
  return
}

// -----
// contract_c2
!x = !qtensor.tensor<[4], f32>
!m = !qtensor.tensor<[2, 3], f32>
func.func @f(%x: !x, %m: !m) {
  // expected-error @+1 {{for an operand of shape [4]}}
  %0 = qtensor.contract "ik,kj->ij" %x, %m : (!x, !m) -> !m
  return
}

// -----
// contract_c3
!m = !qtensor.tensor<[2, 3], f32>
func.func @f(%m: !m) {
  // expected-error @+1 {{needs equal sizes for 'k' in "ik,kj->ij", but the shapes are [2, 3] and [2, 3]}}
  %0 = qtensor.contract "ik,kj->ij" %m, %m : !m
  return
}

// -----
// contract_c4
!m = !qtensor.tensor<[2, 3], f32>
!tcodes = !qtensor.tensor<[3, 2], i8, eps 1.0>
!square = !qtensor.tensor<[2, 2], f32>
func.func @f(%m: !m, %tcodes: !tcodes) {
  // expected-error @+1 {{all f32 or all codes}}
  %0 = qtensor.contract "ik,kj->ij" %m, %tcodes : (!m, !tcodes) -> !square
  return
}

// -----
// pool_c1
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{from 1 to 1073741824, but got 0}}
  %0 = qtensor.pool max %x window [0] strides [1] dilations [1] pad [1] [1] : !x
  return
}

// -----
// pool_c1
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs a dilation from 1 to 1073741824}}
  %0 = qtensor.pool max %x window [3] strides [1] dilations [1073741825] pad [1] [1] : !x
  return
}

// -----
// pool_c2
!x = !qtensor.tensor<[4], f32>
!one = !qtensor.tensor<[1], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{positions, padding included}}
  %0 = qtensor.pool max %x window [7] strides [1] dilations [1] pad [1] [1] : !x -> !one
  return
}

// -----
// pool_c3
!dynamic = !qtensor.tensor<[?n(8)], f32>
func.func @f(%dynamic: !dynamic) {
  // expected-error @+1 {{gives shape [?((?n(8) + 1) floordiv 2)], but its result has [?n(8)]}}
  %0 = qtensor.pool sum %dynamic window [2] strides [2] dilations [1] pad [0] [1] : !dynamic
  return
}

// -----
// pool_c4
!scalar = !qtensor.tensor<[], f32>
func.func @f(%scalar: !scalar) {
  // expected-error @+1 {{has a window of 1 axes, but the shape is []}}
  %0 = qtensor.pool max %scalar window [3] strides [1] dilations [1] pad [1] [1] : !scalar
  return
}

// -----
// pool_c5
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!x = !qtensor.tensor<[4], f32>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{all f32 or all codes}}
  %0 = qtensor.pool sum %codes window [3] strides [1] dilations [1] pad [1] [1] : !codes -> !x
  return
}

// -----
// pool_c6
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!wide = !qtensor.tensor<[4], i32, eps 1.0>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.pool max %codes window [3] strides [1] dilations [1] pad [1] [1] : !codes -> !wide
  return
}

// -----
// reduce_c1
!m = !qtensor.tensor<[2, 3], f32>
func.func @f(%m: !m) {
  // expected-error @+1 {{needs ascending axes of the shape [2, 3]}}
  %0 = qtensor.reduce sum %m axes [1, 0] : !m -> !qtensor.tensor<[1, 1], f32>
  return
}

// -----
// reduce_c1
!x = !qtensor.tensor<[4], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{needs ascending axes of the shape [4]}}
  %0 = qtensor.reduce sum %x axes [1] : !x
  return
}

// -----
// reduce_c2
!x = !qtensor.tensor<[4], f32>
!scalar = !qtensor.tensor<[], f32>
func.func @f(%x: !x) {
  // expected-error @+1 {{gives shape [1], but its result has []}}
  %0 = qtensor.reduce sum %x axes [0] : !x -> !scalar
  return
}

// -----
// reduce_c3
!codes = !qtensor.tensor<[4], i8, eps 1.0>
!one = !qtensor.tensor<[1], f32>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{all f32 or all codes}}
  %0 = qtensor.reduce sum %codes axes [0] : !codes -> !one
  return
}

// -----
// reduce_c4
!shifted = !qtensor.tensor<[4], i8, eps 1.0, zero_point 1>
func.func @f(%shifted: !shifted) {
  // expected-error @+1 {{of one element type and, for codes, one zero point}}
  %0 = qtensor.reduce max %shifted axes [0] : !shifted -> !qtensor.tensor<[1], i8, eps 1.0>
  return
}

// -----

// contract_blocks_c1
!x = !qtensor.tensor<[4, 4, 4], i8, eps 1.0>
!t = !qtensor.tensor<[1, 1, 1], f32>
!w = !qtensor.tensor<[3, 2, 8], ui8, eps 1.0>
!z = !qtensor.tensor<[1, 1, 1], i8, eps 1.0>
!s = !qtensor.tensor<[3, 2, 1], f32>
func.func @f(%x: !x, %t: !t, %w: !w, %z: !z, %s: !s) {
  // expected-error @+1 {{end in the same blocks and terms, but their shapes are [4, 4, 4] and [3, 2, 8]}}
  %0 = qtensor.contract_blocks %x by %t, %w minus %z by %s : (!x, !t, !w, !z, !s) -> !qtensor.tensor<[4, 3], f32>
  return
}

// -----

// contract_blocks_c2
!x = !qtensor.tensor<[4, 2, 8], i8, eps 1.0>
!t = !qtensor.tensor<[1, 1, 1], f32>
!w = !qtensor.tensor<[3, 2, 8], ui8, eps 1.0>
!z = !qtensor.tensor<[1, 1, 1], i8, eps 1.0>
!s = !qtensor.tensor<[3, 2, 8], f32>
func.func @f(%x: !x, %t: !t, %w: !w, %z: !z, %s: !s) {
  // expected-error @+1 {{cannot take shape [3, 2, 8] for the blocks of [3, 2, 8]}}
  %0 = qtensor.contract_blocks %x by %t, %w minus %z by %s : (!x, !t, !w, !z, !s) -> !qtensor.tensor<[4, 3], f32>
  return
}

// -----

// contract_blocks_c3
!x = !qtensor.tensor<[4, 2, 8], i8, eps 0.5>
!t = !qtensor.tensor<[1, 1, 1], f32>
!w = !qtensor.tensor<[3, 2, 8], ui8, eps 1.0>
!z = !qtensor.tensor<[1, 1, 1], i8, eps 1.0>
!s = !qtensor.tensor<[3, 2, 1], f32>
func.func @f(%x: !x, %t: !t, %w: !w, %z: !z, %s: !s) {
  // expected-error @+1 {{takes f32, or codes of eps 1 with no zero point}}
  %0 = qtensor.contract_blocks %x by %t, %w minus %z by %s : (!x, !t, !w, !z, !s) -> !qtensor.tensor<[4, 3], f32>
  return
}

// -----

// contract_blocks_c4
!x = !qtensor.tensor<[4, 2, 8], i32, eps 1.0>
!t = !qtensor.tensor<[1, 1, 1], f32>
!w = !qtensor.tensor<[3, 2, 8], ui8, eps 1.0>
!z = !qtensor.tensor<[1, 1, 1], i8, eps 1.0>
!s = !qtensor.tensor<[3, 2, 1], f32>
func.func @f(%x: !x, %t: !t, %w: !w, %z: !z, %s: !s) {
  // expected-error @+1 {{has blocks whose sums may not fit in 32 bits}}
  %0 = qtensor.contract_blocks %x by %t, %w minus %z by %s : (!x, !t, !w, !z, !s) -> !qtensor.tensor<[4, 3], f32>
  return
}

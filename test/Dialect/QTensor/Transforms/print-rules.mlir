// RUN: qt-opt %s --qtensor-print-rules -o /dev/null | FileCheck %s --match-full-lines

!m = !qtensor.tensor<[2, 3], f32>
!row = !qtensor.tensor<[1, 3], f32>
!codes = !qtensor.tensor<[2, 3], i8, eps 1.0>
!cube = !qtensor.tensor<[2, 3, 4], f32>
!wide = !qtensor.tensor<[6, 4], f32>
!tokens = !qtensor.tensor<[?n(8), 6], f32>
!image = !qtensor.tensor<[2, 6, 8], f32>
!w = !qtensor.tensor<[4, 6, 3], f32>
!grouped = !qtensor.tensor<[4, 3, 3], f32>
!table = !qtensor.tensor<[1, 256], f32>

func.func @pointwise(%m: !m, %row: !row) {
  // CHECK: qtensor.add ([i, j], [1, j]) -> [i, j] {i = 2, j = 3} pointwise, monotonic, homogeneous in 0 1
  %0 = qtensor.add %m, %row : (!m, !row) -> !m
  // CHECK: qtensor.mul ([i, j], [1, j]) -> [i, j] {i = 2, j = 3} pointwise, monotonic under a positive constant, homogeneous in each of 0 1
  %1 = qtensor.mul %m, %row : (!m, !row) -> !m
  // CHECK: qtensor.div ([i, j], [1, j]) -> [i, j] {i = 2, j = 3} pointwise, monotonic under a positive constant, homogeneous in 0
  %2 = qtensor.div %m, %row : (!m, !row) -> !m
  // CHECK: qtensor.maximum ([i, j], [1, j]) -> [i, j] {i = 2, j = 3} pointwise, copies 0 1, monotonic, positively homogeneous in 0 1
  %3 = qtensor.maximum %m, %row : (!m, !row) -> !m
  // CHECK: qtensor.minimum ([i, j], [1, j]) -> [i, j] {i = 2, j = 3} pointwise, copies 0 1, monotonic, positively homogeneous in 0 1
  %4 = qtensor.minimum %m, %row : (!m, !row) -> !m
  // Only a bound of zero scales to itself.
  // CHECK: qtensor.clamp ([i, j]) -> [i, j] {i = 2, j = 3} pointwise, monotonic, positively homogeneous in 0
  %5 = qtensor.clamp %m min 0.0 : !m
  // CHECK: qtensor.clamp ([i, j]) -> [i, j] {i = 2, j = 3} pointwise, monotonic
  %6 = qtensor.clamp %m min 0.0 max 6.0 : !m
  // CHECK: qtensor.compare ([i, j], [1, j]) -> [i, j] {i = 2, j = 3} pointwise
  %7 = qtensor.compare gt %m, %row : (!m, !row) -> !m
  // CHECK: qtensor.select ([1, j], [i, j], [i, j]) -> [i, j] {i = 2, j = 3} pointwise, copies 1 2, homogeneous in 1 2
  %8 = qtensor.select %row, %m, %m : (!row, !m, !m) -> !m
  // CHECK: qtensor.round ([i, j]) -> [i, j] {i = 2, j = 3} pointwise, monotonic
  %9 = qtensor.round floor %m : !m
  // CHECK: qtensor.apply ([i, j]) -> [i, j] {i = 2, j = 3} pointwise
  %10 = qtensor.apply sin %m : !m
  // CHECK: qtensor.pow ([i, j], [1, j]) -> [i, j] {i = 2, j = 3} pointwise
  %11 = qtensor.pow %m, %row : (!m, !row) -> !m
  return
}

func.func @quantizers(%m: !m, %codes: !codes, %row: !row) {
  // CHECK: qtensor.quantize ([i, j]) -> [i, j] {i = 2, j = 3}
  %0 = qtensor.quantize %m by <round_then_shift, scale [1.0], zero_point [0], codes [0, 7]> : !m
  // CHECK: qtensor.dequantize ([i, j]) -> [i, j] {i = 2, j = 3}
  %1 = qtensor.dequantize %codes : !codes -> !m
  // CHECK: qtensor.encode ([i, j]) -> [i, j] {i = 2, j = 3}
  %2 = qtensor.encode %m : !m -> !codes
  // CHECK: qtensor.reinterpret ([i, j]) -> [i, j] {i = 2, j = 3}
  %3 = qtensor.reinterpret %codes : !codes
  // CHECK: qtensor.drop_eps ([i, j]) -> [i, j] {i = 2, j = 3} pointwise, monotonic
  %4 = qtensor.drop_eps %m : !m
  // CHECK: qtensor.scale ([i, j], [1, j]) -> [i, j] {i = 2, j = 3}
  %5 = qtensor.scale %m by %row : (!m, !row) -> !m
  // CHECK: qtensor.rescale ([i, j], [1, j], [i, j]) -> [i, j] {i = 2, j = 3}
  %6 = qtensor.rescale [%codes] * [%row] + %m : (!codes, !row, !m) -> !m
  // CHECK: qtensor.cast ([i, j]) -> [i, j] {i = 2, j = 3}
  %7 = qtensor.cast %m : !m
  return
}

func.func @reshapes(%cube: !cube, %wide: !wide, %m: !m, %tokens: !tokens) {
  // CHECK: qtensor.reshape ([i, j, k]) -> [i j, k] {i = 2, j = 3, k = 4} copies 0, view, homogeneous in 0
  %0 = qtensor.reshape %cube : !cube -> !wide
  // CHECK: qtensor.reshape ([i j, k]) -> [i, j k] {i = 2, j = 3, k = 4} copies 0, view, homogeneous in 0
  %1 = qtensor.reshape %wide : !wide -> !qtensor.tensor<[2, 12], f32>
  // Only the outermost and the innermost 2 are common to both shapes.
  // CHECK: qtensor.reshape ([i k, l j]) -> [i m, n j] {i = 2, j = 2, opaque k = 3, opaque l = 2, opaque m = 2, opaque n = 3} copies 0, view, homogeneous in 0
  %2 = qtensor.reshape %wide : !wide -> !qtensor.tensor<[4, 6], f32>
  // CHECK: qtensor.reshape ([i, j]) -> [i, 1, j] {i = 2, j = 3} copies 0, view, homogeneous in 0
  %3 = qtensor.reshape %m : !m -> !qtensor.tensor<[2, 1, 3], f32>
  // CHECK: qtensor.reshape ([i, j k]) -> [i j, k] {i = ?n(8), j = 2, k = 3} copies 0, view, homogeneous in 0
  %4 = qtensor.reshape %tokens : !tokens -> !qtensor.tensor<[2 * ?n(8), 3], f32>
  return
}

func.func @movement(%cube: !cube, %m: !m, %row: !row, %table: !table, %codes: !codes) {
  // CHECK: qtensor.transpose ([i, j, k]) -> [k, i, j] {i = 2, j = 3, k = 4} copies 0, view, homogeneous in 0
  %0 = qtensor.transpose %cube [2, 0, 1] : !cube -> !qtensor.tensor<[4, 2, 3], f32>
  // CHECK: qtensor.slice ([i, j']) -> [i, j] {i = 2, j = 2} copies 0, view, homogeneous in 0
  %1 = qtensor.slice %m axis 1 start 1 count 2 : !m -> !qtensor.tensor<[2, 2], f32>
  // CHECK: qtensor.broadcast ([1, j]) -> [i, j] {i = 2, j = 3} copies 0, homogeneous in 0
  %2 = qtensor.broadcast %row : !row -> !m
  // CHECK: qtensor.concat ([i', j], [i', j]) -> [i, j] {i = 3, j = 3} copies 0 1, homogeneous in 0 1
  %3 = qtensor.concat %m, %row axis 0 : (!m, !row) -> !qtensor.tensor<[3, 3], f32>
  // The axis of a table is not that of its result, unless the indices are constant.
  // CHECK: qtensor.gather ([1, k], [i, j]) -> [i, j] {i = 2, j = 3, opaque k = 256} copies 0, homogeneous in 0
  %4 = qtensor.gather %table[%codes] axis 1 : (!table, !codes) -> !m
  // CHECK: qtensor.constant () -> [i, j] {i = 2, j = 3}
  %5 = qtensor.constant dense<0> : tensor<2x3xi8> -> !codes
  // CHECK: qtensor.gather ([1, j'], [i, j]) -> [i, j] {i = 2, j = 3} copies 0, homogeneous in 0
  %6 = qtensor.gather %table[%5] axis 1 : (!table, !codes) -> !m
  // CHECK: qtensor.iota () -> [i] {i = ?n(8)}
  %7 = qtensor.iota 0 -> !qtensor.tensor<[?n(8)], i8, eps 1.0>
  return
}

func.func @reductions(%m: !m, %cube: !cube, %image: !image, %w: !w, %grouped: !grouped, %wide: !wide) {
  // CHECK: qtensor.contract ([j, l], [k, l, i]) -> [i, j, k] {i = 4, j = 2, k = 2, reduction l = 3} homogeneous in each of 0 1
  %0 = qtensor.contract "ab,cbd->dac" %m, %cube : (!m, !cube) -> !qtensor.tensor<[4, 2, 2], f32>
  // CHECK: qtensor.conv ([i, m, k'], [j, m, l]) -> [i, j, k] {i = 2, j = 4, k = 6, reduction l = 3, reduction m = 6} homogeneous in each of 0 1
  %1 = qtensor.conv %image, %w strides [1] dilations [1] pad [0] [0] : (!image, !w) -> !qtensor.tensor<[2, 4, 6], f32>
  // The group is a factor of the channels and of the outputs.
  // CHECK: qtensor.conv ([i, j n, l'], [j k, n, m]) -> [i, j k, l] {i = 2, j = 2, k = 2, l = 6, reduction m = 3, reduction n = 3} homogeneous in each of 0 1
  %2 = qtensor.conv %image, %grouped strides [1] dilations [1] pad [0] [0] groups 2 : (!image, !grouped) -> !qtensor.tensor<[2, 4, 6], f32>
  // CHECK: qtensor.pool ([i, j']) -> [i, j] {i = 6, j = 2, reduction k = 3} copies 0, positively homogeneous in 0
  %3 = qtensor.pool max %wide window [3] strides [1] dilations [1] pad [0] [0] : !wide -> !qtensor.tensor<[6, 2], f32>
  // CHECK: qtensor.pool ([i, j']) -> [i, j] {i = 6, j = 2, reduction k = 3} homogeneous in 0
  %4 = qtensor.pool sum %wide window [3] strides [1] dilations [1] pad [0] [0] : !wide -> !qtensor.tensor<[6, 2], f32>
  // CHECK: qtensor.reduce ([i, j]) -> [1, j] {reduction i = 2, j = 3} copies 0, positively homogeneous in 0
  %5 = qtensor.reduce max %m axes [0] : !m -> !row
  // CHECK: qtensor.reduce ([i, j]) -> [1, j] {reduction i = 2, j = 3} homogeneous in 0
  %6 = qtensor.reduce sum %m axes [0] : !m -> !row
  return
}

!x = !qtensor.tensor<[2, 4], f32>
!row = !qtensor.tensor<[1, 4], f32>
!flag = !qtensor.tensor<[], f32>
!codes = !qtensor.tensor<[2, 4], ui8, eps 0.5, zero_point 3, range [-3, 0]>
!indices = !qtensor.tensor<[2, 4], ui8, eps 1.0, range [0, 3]>
!fixed = !qtensor.tensor<[1, 1], i32, eps 0.25, range [0, 9]>

func.func @ops(%x: !x, %row: !row, %go: !flag, %fixed: !fixed) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 3], rounding ceil> : (!x) -> !codes
  %1 = qtensor.rescale [%0] * [%fixed] + %fixed shift 2 rounding floor : (!codes, !fixed, !fixed) -> !codes
  %2 = qtensor.encode %x : (!x) -> !codes
  %3 = qtensor.reinterpret %2 : (!codes) -> !indices
  %4 = qtensor.gather %row[%3] axis 1 : (!row, !indices) -> !x
  %5 = qtensor.broadcast %row : (!row) -> !x
  %6 = qtensor.drop_eps %5 : (!x) -> !x
  %7 = qtensor.apply log1p %6 : (!x) -> !x
  %8 = qtensor.round trunc %7 : (!x) -> !x
  %9 = qtensor.compare ge %8, %row : (!x, !row) -> !x
  %10 = qtensor.select %9, %4, %row : (!x, !x, !row) -> !x
  %11 = qtensor.while %go, [%10] : (!flag, !x) -> !x {
  ^bb0(%carried: !x):
    %12 = qtensor.maximum %carried, %row : (!x, !row) -> !x
    %13 = qtensor.minimum %12, %x : (!x, !x) -> !x
    qtensor.yield %go, [%13] : !flag, !x
  }
  return %11 : !x
}

!x = !qtensor.tensor<[2, ?n(9)], f32>
!row = !qtensor.tensor<[2, 1], f32>
!positions = !qtensor.tensor<[?n(9)], i32, eps 1.0, range [0, 8]>
!size = !qtensor.tensor<[1], i32, eps 1.0, range [0, 9]>

func.func @ops(%x: !x) -> !x attributes {qtensor.least_sizes = {n = 3}} {
  %0 = qtensor.iota 0 -> !positions
  %1 = qtensor.iota ?n(9) -> !size
  %2 = qtensor.reduce max %x axes [1] : (!x) -> !row
  qtensor.fail_if %2, "a \"quoted\" name" : !row
  %3 = qtensor.slice %x axis 1 start ?(?n(9) - 1) count 1 : (!x) -> !row
  %4 = qtensor.scale %x by %3 any_sign : (!x, !row) -> !x
  return %4 : !x
}

func.func @derived(
    %halved_twice: !qtensor.tensor<[?((?((?n(9) + 1) floordiv 2) + 1) floordiv 2)], f32>,
    %common_factor: !qtensor.tensor<[?(2 * ?n(9) + 2 * ?m(4))], f32>,
    %cancelled: !qtensor.tensor<[?((2 * ?n(9) + 1) floordiv 2)], f32>) {
  return
}

// RUN: qt-opt %s | FileCheck %s

// A sum of sizes has one formula, in whatever order it was added up. Otherwise
// merging two concats would change the type of their result.

// CHECK-LABEL: @factor
// CHECK-SAME: tensor<[2 * ?((?n(8) + 8) floordiv 3)], f32>,
// CHECK-SAME: tensor<[2 * ?((?n(8) + 8) floordiv 3)], f32>)
func.func private @factor(
    !qtensor.tensor<[2 * ?(?((?n(8) + 2) floordiv 3) + 2)], f32>,
    !qtensor.tensor<[?(2 * ?((?n(8) + 2) floordiv 3) + 4)], f32>)

// CHECK-LABEL: @constant
// CHECK-SAME: tensor<[[SIZE:.*]], f32>, !qtensor.tensor<[[SIZE]], f32>)
func.func private @constant(
    !qtensor.tensor<[?(2 * ?((?n(8) + 8) floordiv 3) + 1)], f32>,
    !qtensor.tensor<[?(2 * ?((?n(8) + 2) floordiv 3) + 5)], f32>)

// CHECK-LABEL: @two_quotients
// CHECK-SAME: tensor<[[SIZE:.*]], f32>, !qtensor.tensor<[[SIZE]], f32>)
func.func private @two_quotients(
    !qtensor.tensor<[?(?(?((?n(8)) floordiv 3) + ?n(8)) + ?((?m(8)) floordiv 2))], f32>,
    !qtensor.tensor<[?(?((?n(8)) floordiv 3) + ?(?n(8) + ?((?m(8)) floordiv 2)))], f32>)

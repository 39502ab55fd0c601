// RUN: qt-opt %s --qtensor-fold-stack | FileCheck %s

// CHECK-LABEL: func @whole
// CHECK-NEXT: return %arg0
func.func @whole(%x: !qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[4, 3], f32> {
  %s0 = qtensor.slice %x axis 1 start 0 count 1 : (!qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[4, 1], f32>
  %s1 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[4, 1], f32>
  %s2 = qtensor.slice %x axis 1 start 2 count 1 : (!qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[4, 1], f32>
  %r = qtensor.concat %s0, %s1, %s2 axis 1
      : (!qtensor.tensor<[4, 1], f32>, !qtensor.tensor<[4, 1], f32>, !qtensor.tensor<[4, 1], f32>) -> !qtensor.tensor<[4, 3], f32>
  return %r : !qtensor.tensor<[4, 3], f32>
}

// CHECK-LABEL: func @other_axis
// CHECK-NEXT: %[[VIEW:.*]] = qtensor.transpose %arg0 [0, 2, 1]
// CHECK-NEXT: return %[[VIEW]]
func.func @other_axis(%x: !qtensor.tensor<[4, 2, 5], f32>) -> !qtensor.tensor<[4, 5, 2], f32> {
  %s0 = qtensor.slice %x axis 1 start 0 count 1 : (!qtensor.tensor<[4, 2, 5], f32>) -> !qtensor.tensor<[4, 1, 5], f32>
  %p0 = qtensor.reshape %s0 : (!qtensor.tensor<[4, 1, 5], f32>) -> !qtensor.tensor<[4, 5, 1], f32>
  %s1 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[4, 2, 5], f32>) -> !qtensor.tensor<[4, 1, 5], f32>
  %p1 = qtensor.reshape %s1 : (!qtensor.tensor<[4, 1, 5], f32>) -> !qtensor.tensor<[4, 5, 1], f32>
  %r = qtensor.concat %p0, %p1 axis 2
      : (!qtensor.tensor<[4, 5, 1], f32>, !qtensor.tensor<[4, 5, 1], f32>) -> !qtensor.tensor<[4, 5, 2], f32>
  return %r : !qtensor.tensor<[4, 5, 2], f32>
}

// CHECK-LABEL: func @first_two
// CHECK-NEXT: %[[VIEW:.*]] = qtensor.slice %arg0 axis 1 start 0 count 2 :
// CHECK-NEXT: return %[[VIEW]]
func.func @first_two(%x: !qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[3, 2], f32> {
  %s0 = qtensor.slice %x axis 1 start 0 count 1 : (!qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[3, 1], f32>
  %s1 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[3, 4], f32>) -> !qtensor.tensor<[3, 1], f32>
  %r = qtensor.concat %s0, %s1 axis 1
      : (!qtensor.tensor<[3, 1], f32>, !qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[3, 2], f32>
  return %r : !qtensor.tensor<[3, 2], f32>
}

// CHECK-LABEL: func @evenly_spaced
// CHECK-NEXT: qtensor.slice %arg0 axis 1 start 1 count 3 step 3
// CHECK-NEXT: qtensor.transpose {{.*}} [1, 0]
// CHECK-NEXT: return
func.func @evenly_spaced(%x: !qtensor.tensor<[3, 8], f32>) -> !qtensor.tensor<[3, 3], f32> {
  %s0 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[3, 8], f32>) -> !qtensor.tensor<[3, 1], f32>
  %p0 = qtensor.reshape %s0 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %s1 = qtensor.slice %x axis 1 start 4 count 1 : (!qtensor.tensor<[3, 8], f32>) -> !qtensor.tensor<[3, 1], f32>
  %p1 = qtensor.reshape %s1 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %s2 = qtensor.slice %x axis 1 start 7 count 1 : (!qtensor.tensor<[3, 8], f32>) -> !qtensor.tensor<[3, 1], f32>
  %p2 = qtensor.reshape %s2 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %r = qtensor.concat %p0, %p1, %p2 axis 0
      : (!qtensor.tensor<[1, 3], f32>, !qtensor.tensor<[1, 3], f32>, !qtensor.tensor<[1, 3], f32>) -> !qtensor.tensor<[3, 3], f32>
  return %r : !qtensor.tensor<[3, 3], f32>
}

// CHECK-LABEL: func @cat_of_split
// CHECK-NEXT: return %arg0
func.func @cat_of_split(%x: !qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[6, 3], f32> {
  %s0 = qtensor.slice %x axis 0 start 0 count 4 : (!qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[4, 3], f32>
  %s1 = qtensor.slice %x axis 0 start 4 count 2 : (!qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  %r = qtensor.concat %s0, %s1 axis 0
      : (!qtensor.tensor<[4, 3], f32>, !qtensor.tensor<[2, 3], f32>) -> !qtensor.tensor<[6, 3], f32>
  return %r : !qtensor.tensor<[6, 3], f32>
}

// CHECK-LABEL: func @cat_along_another_axis
// CHECK-NEXT: qtensor.slice %arg0 axis 1 start 1 count 6
// CHECK-NEXT: qtensor.reshape {{.*}} -> !qtensor.tensor<[3, 2, 3], f32>
// CHECK-NEXT: qtensor.slice {{.*}} axis 2 start 0 count 2
// CHECK-NEXT: qtensor.transpose {{.*}} [1, 0, 2]
// CHECK-NEXT: qtensor.reshape
// CHECK-NEXT: return
func.func @cat_along_another_axis(%x: !qtensor.tensor<[3, 7], f32>) -> !qtensor.tensor<[6, 2], f32> {
  %s0 = qtensor.slice %x axis 1 start 1 count 2 : (!qtensor.tensor<[3, 7], f32>) -> !qtensor.tensor<[3, 2], f32>
  %s1 = qtensor.slice %x axis 1 start 4 count 2 : (!qtensor.tensor<[3, 7], f32>) -> !qtensor.tensor<[3, 2], f32>
  %r = qtensor.concat %s0, %s1 axis 0
      : (!qtensor.tensor<[3, 2], f32>, !qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[6, 2], f32>
  return %r : !qtensor.tensor<[6, 2], f32>
}

// None of the rest is a view.

// CHECK-LABEL: func @reversed
// CHECK: qtensor.concat
func.func @reversed(%x: !qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 2], f32> {
  %s0 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 1], f32>
  %s1 = qtensor.slice %x axis 1 start 0 count 1 : (!qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 1], f32>
  %r = qtensor.concat %s0, %s1 axis 1
      : (!qtensor.tensor<[3, 1], f32>, !qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[3, 2], f32>
  return %r : !qtensor.tensor<[3, 2], f32>
}

// CHECK-LABEL: func @repeated
// CHECK: qtensor.concat
func.func @repeated(%x: !qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[2, 3], f32> {
  %s0 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 1], f32>
  %p0 = qtensor.reshape %s0 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %s1 = qtensor.slice %x axis 1 start 1 count 1 : (!qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 1], f32>
  %p1 = qtensor.reshape %s1 : (!qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[1, 3], f32>
  %r = qtensor.concat %p0, %p1 axis 0
      : (!qtensor.tensor<[1, 3], f32>, !qtensor.tensor<[1, 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  return %r : !qtensor.tensor<[2, 3], f32>
}

// CHECK-LABEL: func @uneven
// CHECK: qtensor.concat
func.func @uneven(%x: !qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[3, 3], f32> {
  %s0 = qtensor.slice %x axis 0 start 0 count 1 : (!qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[1, 3], f32>
  %s1 = qtensor.slice %x axis 0 start 1 count 1 : (!qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[1, 3], f32>
  %s2 = qtensor.slice %x axis 0 start 3 count 1 : (!qtensor.tensor<[4, 3], f32>) -> !qtensor.tensor<[1, 3], f32>
  %r = qtensor.concat %s0, %s1, %s2 axis 0
      : (!qtensor.tensor<[1, 3], f32>, !qtensor.tensor<[1, 3], f32>, !qtensor.tensor<[1, 3], f32>) -> !qtensor.tensor<[3, 3], f32>
  return %r : !qtensor.tensor<[3, 3], f32>
}

// CHECK-LABEL: func @mixed_sources
// CHECK: qtensor.concat
func.func @mixed_sources(%x: !qtensor.tensor<[3, 2], f32>, %y: !qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 2], f32> {
  %s0 = qtensor.slice %x axis 1 start 0 count 1 : (!qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 1], f32>
  %s1 = qtensor.slice %y axis 1 start 1 count 1 : (!qtensor.tensor<[3, 2], f32>) -> !qtensor.tensor<[3, 1], f32>
  %r = qtensor.concat %s0, %s1 axis 1
      : (!qtensor.tensor<[3, 1], f32>, !qtensor.tensor<[3, 1], f32>) -> !qtensor.tensor<[3, 2], f32>
  return %r : !qtensor.tensor<[3, 2], f32>
}

// CHECK-LABEL: func @overlapping
// CHECK: qtensor.concat
func.func @overlapping(%x: !qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[6, 3], f32> {
  %s0 = qtensor.slice %x axis 0 start 0 count 3 : (!qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[3, 3], f32>
  %s1 = qtensor.slice %x axis 0 start 2 count 3 : (!qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[3, 3], f32>
  %r = qtensor.concat %s0, %s1 axis 0
      : (!qtensor.tensor<[3, 3], f32>, !qtensor.tensor<[3, 3], f32>) -> !qtensor.tensor<[6, 3], f32>
  return %r : !qtensor.tensor<[6, 3], f32>
}

// CHECK-LABEL: func @gap
// CHECK: qtensor.concat
func.func @gap(%x: !qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[5, 3], f32> {
  %s0 = qtensor.slice %x axis 0 start 0 count 3 : (!qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[3, 3], f32>
  %s1 = qtensor.slice %x axis 0 start 4 count 2 : (!qtensor.tensor<[6, 3], f32>) -> !qtensor.tensor<[2, 3], f32>
  %r = qtensor.concat %s0, %s1 axis 0
      : (!qtensor.tensor<[3, 3], f32>, !qtensor.tensor<[2, 3], f32>) -> !qtensor.tensor<[5, 3], f32>
  return %r : !qtensor.tensor<[5, 3], f32>
}

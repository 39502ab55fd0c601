// RUN: qt-opt %s --convert-qtensor-to-linalg --mlir-print-local-scope | FileCheck %s
// RUN: qt-opt %s --convert-qtensor-to-linalg | mlir-opt -o /dev/null

!f = !qtensor.tensor<[2, 6], f32>

// CHECK-LABEL: @constants
// CHECK-NEXT:    arith.constant dense<[5.000000e-01, 1.250000e+00]> : tensor<2xf32>
// CHECK-NEXT:    arith.constant dense<[1, -56]> : tensor<2xi8>
// CHECK-NEXT:    arith.constant dense<[-8, 7]> : tensor<2xi4>
// CHECK-NEXT:    arith.constant dense<[1.000000e+00, 2.000000e+00]> : tensor<2xbf16>
func.func @constants() {
  %0 = qtensor.constant dense<[0.5, 1.25]> : tensor<2xf32>
  %1 = qtensor.constant dense<[1, 200]> : tensor<2xui8> -> !qtensor.tensor<[2], ui8, eps 0.5>
  %2 = qtensor.constant dense<[-8, 7]> : tensor<2xi4> -> !qtensor.tensor<[2], i4, eps 0.5>
  %3 = qtensor.constant dense<[1.0, 2.0]> : tensor<2xbf16>
  return
}

// A run-time size comes from the argument that has it.
// CHECK-LABEL: @iota
// CHECK:         %[[N:.*]] = tensor.dim %arg0
// CHECK:         tensor.empty(%[[N]]) : tensor<?xi32>
// CHECK:         %[[INDEX:.*]] = linalg.index 0
// CHECK-NEXT:    %[[I:.*]] = arith.index_cast %[[INDEX]]
// CHECK:         arith.addi %[[I]], %c5_i32
func.func @iota(%x: !qtensor.tensor<[?n(8)], f32>) {
  %0 = qtensor.iota 5 -> !qtensor.tensor<[?n(8)], i32, eps 1.0, range [5, 12]>
  return
}

// Axes are merged only where they must be, since that copies a strided tensor.
// CHECK-LABEL: @reshape
// CHECK-NEXT:    tensor.expand_shape %arg0 {{\[}}[0], [1, 2]] output_shape [2, 2, 3]
// CHECK-NEXT:    %[[FLAT:.*]] = tensor.collapse_shape %arg0 {{\[}}[0, 1]]
// CHECK-NEXT:    tensor.expand_shape %[[FLAT]] {{\[}}[0, 1]] output_shape [3, 4]
// CHECK-NEXT:    tensor.collapse_shape %arg1 [] : tensor<1x1xf32> into tensor<f32>
func.func @reshape(%x: !f, %one: !qtensor.tensor<[1, 1], f32>) {
  %0 = qtensor.reshape %x : !f -> !qtensor.tensor<[2, 2, 3], f32>
  %1 = qtensor.reshape %x : !f -> !qtensor.tensor<[3, 4], f32>
  %2 = qtensor.reshape %one : !qtensor.tensor<[1, 1], f32> -> !qtensor.tensor<[], f32>
  return
}

// CHECK-LABEL: @transpose
// CHECK:         [affine_map<(d0, d1, d2) -> (d2, d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>]
// CHECK:           linalg.yield %in
// CHECK-NEXT:    -> tensor<3x4x2xf32>
func.func @transpose(%x: !qtensor.tensor<[2, 3, 4], f32>) {
  %0 = qtensor.transpose %x [1, 2, 0] : !qtensor.tensor<[2, 3, 4], f32> -> !qtensor.tensor<[3, 4, 2], f32>
  return
}

// CHECK-LABEL: @broadcast
// CHECK:         [affine_map<(d0, d1) -> (d0, 0)>, affine_map<(d0, d1) -> (d0, d1)>]
// CHECK:           linalg.yield %in
func.func @broadcast(%x: !qtensor.tensor<[2, 1], f32>) -> !f {
  %0 = qtensor.broadcast %x : !qtensor.tensor<[2, 1], f32> -> !f
  return %0 : !f
}

// CHECK-LABEL: @slice
// CHECK:         %[[N:.*]] = tensor.dim %arg0
// CHECK:         tensor.extract_slice %arg0[0, 1] [%[[N]], 3] [1, 2]
func.func @slice(%x: !qtensor.tensor<[?n(8), 6], f32>) {
  %0 = qtensor.slice %x axis 1 start 1 count 3 step 2
      : !qtensor.tensor<[?n(8), 6], f32> -> !qtensor.tensor<[?n(8), 3], f32>
  return
}

// CHECK-LABEL: @concat
// CHECK-NEXT:    tensor.concat dim(1) %arg1, %arg0 : {{.*}} -> tensor<2x12xf32>
func.func @concat(%a: !f, %b: !f) {
  %0 = qtensor.concat %b, %a axis 1 : (!f, !f) -> !qtensor.tensor<[2, 12], f32>
  return
}

!indices = !qtensor.tensor<[2, 3], i32, eps 1.0, range [0, 5]>

// A caller may break the declared range, and the read must still be safe.
// CHECK-LABEL: @gather
// CHECK:         %[[ROW:.*]] = linalg.index 0
// CHECK:         %[[LOW:.*]] = arith.maxsi %in, %c0_i32
// CHECK-NEXT:    %[[BOTH:.*]] = arith.minsi %[[LOW]], %c5_i32
// CHECK-NEXT:    %[[COLUMN:.*]] = arith.index_cast %[[BOTH]]
// CHECK-NEXT:    tensor.extract %arg0[%[[ROW]], %[[COLUMN]]]
func.func @gather(%x: !f, %i: !indices) {
  %0 = qtensor.gather %x[%i] axis 1 : (!f, !indices) -> !qtensor.tensor<[2, 3], f32>
  return
}

!table = !qtensor.tensor<[256], f32>
!bytes = !qtensor.tensor<[4], ui8, eps 1.0>

// No byte is outside this table.
// CHECK-LABEL: @table
// CHECK:         %[[WIDE:.*]] = arith.extui %in
// CHECK-NEXT:    %[[INDEX:.*]] = arith.index_cast %[[WIDE]]
// CHECK-NEXT:    tensor.extract %arg0[%[[INDEX]]]
func.func @table(%table: !table, %i: !bytes) {
  %0 = qtensor.gather %table[%i] axis 0 : (!table, !bytes) -> !qtensor.tensor<[4], f32>
  return
}

!halves = !qtensor.tensor<[4], ui8, eps 0.5>
!grid = !qtensor.tensor<[4], f32, eps 0.5, range [0, 7]>
!wider = !qtensor.tensor<[4], f32, eps 0.5, range [0, 9]>
!plain = !qtensor.tensor<[4], f32, no_eps>

// These change the type alone.
// CHECK-LABEL: @retyping
// CHECK-NEXT:    return %arg0, %arg1 : tensor<4xi8>, tensor<4xf32>
func.func @retyping(%stored: tensor<4xi8>, %x: !grid) -> (tensor<4xi8>, !plain) {
  %0 = qtensor.from_builtin %stored : tensor<4xi8> -> !bytes
  %1 = qtensor.reinterpret %0 : !bytes -> !halves
  %2 = qtensor.to_builtin %1 : !halves -> tensor<4xi8>
  %3 = qtensor.cast %x : !grid -> !wider
  %4 = qtensor.drop_eps %3 : !wider -> !plain
  return %2, %4 : tensor<4xi8>, !plain
}

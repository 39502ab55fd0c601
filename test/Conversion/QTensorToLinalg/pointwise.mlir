// RUN: qt-opt %s --convert-qtensor-to-linalg --mlir-print-local-scope | FileCheck %s
// RUN: qt-opt %s --convert-qtensor-to-linalg | mlir-opt -o /dev/null

!f = !qtensor.tensor<[2, 4], f32>
!row = !qtensor.tensor<[1, 4], f32>
!signed = !qtensor.tensor<[2, 4], i8, eps 0.5>
!unsigned = !qtensor.tensor<[2, 4], ui8, eps 0.5, zero_point 3>
!product = !qtensor.tensor<[2, 4], i32, eps 0.25, range [-32256, 32004]>

// An axis of size 1 is read at index 0.
// CHECK-LABEL: @add
// CHECK:         indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (0, d1)>, affine_map<(d0, d1) -> (d0, d1)>]
// CHECK-NEXT:    ^bb0(%[[A:.*]]: f32, %[[B:.*]]: f32, %{{.*}}: f32):
// CHECK-NEXT:      %[[SUM:.*]] = arith.addf %[[A]], %[[B]] : f32
// CHECK-NEXT:      linalg.yield %[[SUM]]
func.func @add(%a: !f, %b: !row) -> !f {
  %0 = qtensor.add %a, %b : (!f, !row) -> !f
  return %0 : !f
}

// No fast-math flag may let a later pass change the bits.
// CHECK-LABEL: @float_arithmetic
// CHECK:         arith.mulf %in, %in_{{[0-9]+}} : f32
// CHECK:         arith.divf %in, %in_{{[0-9]+}} : f32
// CHECK:         arith.mulf %in, %in_{{[0-9]+}} : f32
func.func @float_arithmetic(%a: !f, %b: !f) -> !f {
  %0 = qtensor.mul %a, %b : !f
  %1 = qtensor.div %0, %b : !f
  %2 = qtensor.scale %1 by %b : !f
  return %2 : !f
}

// CHECK-LABEL: @mul_of_codes
// CHECK:         %[[A:.*]] = arith.extsi
// CHECK:         %[[CODE:.*]] = arith.extui
// CHECK:         %[[B:.*]] = arith.subi %[[CODE]], %c3_i32
// CHECK:         arith.muli %[[A]], %[[B]]
func.func @mul_of_codes(%a: !signed, %b: !unsigned) -> !product {
  %0 = qtensor.mul %a, %b : (!signed, !unsigned) -> !product
  return %0 : !product
}

// Builtin integers have no sign, so the op must have it.
// CHECK-LABEL: @extrema
// CHECK:         arith.maximumf
// CHECK:         arith.minimumf
// CHECK:         arith.maxsi
// CHECK:         arith.minsi
// CHECK:         arith.maxui
// CHECK:         arith.minui
func.func @extrema(%a: !f, %b: !f, %c: !signed, %d: !signed, %e: !unsigned, %f: !unsigned) {
  %0 = qtensor.maximum %a, %b : !f
  %1 = qtensor.minimum %a, %b : !f
  %2 = qtensor.maximum %c, %d : !signed
  %3 = qtensor.minimum %c, %d : !signed
  %4 = qtensor.maximum %e, %f : !unsigned
  %5 = qtensor.minimum %e, %f : !unsigned
  return
}

// The tests are unordered, so NaN stays.
// CHECK-LABEL: @clamp
// CHECK:         %[[MIN:.*]] = arith.constant 0.0
// CHECK-NEXT:    %[[ABOVE:.*]] = arith.cmpf uge, %in, %[[MIN]]
// CHECK-NEXT:    %[[RAISED:.*]] = arith.select %[[ABOVE]], %in, %[[MIN]]
// CHECK-NEXT:    %[[MAX:.*]] = arith.constant 6.0
// CHECK-NEXT:    %[[BELOW:.*]] = arith.cmpf ule, %[[RAISED]], %[[MAX]]
// CHECK-NEXT:    arith.select %[[BELOW]], %[[RAISED]], %[[MAX]]
func.func @clamp(%x: !f) -> !f {
  %0 = qtensor.clamp %x min 0.0 max 6.0 : !f
  return %0 : !f
}

// Only `ne` holds for NaN.
// CHECK-LABEL: @compare
// CHECK:         arith.cmpf oeq
// CHECK-NEXT:    arith.uitofp
// CHECK:         arith.cmpf une
// CHECK:         arith.cmpf ogt
// CHECK:         arith.cmpf oge
func.func @compare(%a: !f, %b: !f) {
  %0 = qtensor.compare eq %a, %b : !f
  %1 = qtensor.compare ne %a, %b : !f
  %2 = qtensor.compare gt %a, %b : !f
  %3 = qtensor.compare ge %a, %b : !f
  return
}

// A code stands for zero if it equals its zero point.
// CHECK-LABEL: @select
// CHECK:         %[[FLOAT:.*]] = arith.cmpf une, %in
// CHECK-NEXT:    arith.select %[[FLOAT]]
// CHECK:         %[[CODE:.*]] = arith.cmpi ne, %in, %c3_i8
// CHECK-NEXT:    arith.select %[[CODE]]
func.func @select(%floats: !f, %codes: !unsigned, %a: !f, %b: !f) {
  %0 = qtensor.select %floats, %a, %b : !f
  %1 = qtensor.select %codes, %a, %b : (!unsigned, !f, !f) -> !f
  return
}

// The other roundings correct the nearest number, so a back end needs only that.
// CHECK-LABEL: @round
// CHECK:         %[[EVEN:.*]] = math.roundeven %in
// CHECK-NEXT:    linalg.yield %[[EVEN]]
// CHECK:         %[[NEAREST:.*]] = math.roundeven %in
// CHECK:         arith.subf %[[NEAREST]]
// CHECK:         arith.select
func.func @round(%x: !f) {
  %0 = qtensor.round nearest_even %x : !f
  %1 = qtensor.round floor %x : !f
  return
}

// A library's functions have other bits on each target, so these are polynomials.
// CHECK-LABEL: @apply
// CHECK:         math.sqrt
// CHECK-NOT:     math.exp
// CHECK:         math.fma
// CHECK-NOT:     math.exp
func.func @apply(%x: !f) -> !f {
  %0 = qtensor.apply sqrt %x : !f
  %1 = qtensor.apply exp %0 : !f
  return %1 : !f
}

// CHECK-LABEL: @pow
// CHECK-NOT:     math.{{pow|exp|log}}
// CHECK:         linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK-NOT:     math.{{pow|exp|log}}
func.func @pow(%x: !f, %y: !row) -> !f {
  %0 = qtensor.pow %x, %y : (!f, !row) -> !f
  return %0 : !f
}

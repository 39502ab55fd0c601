// RUN: qt-opt %s --split-input-file --qtensor-legalize-storage --verify-diagnostics | FileCheck %s

// 1.0 is 0x3C00 as an f16, and 0x3F80 as a bf16.
// CHECK-LABEL: @constants
// CHECK-NEXT:    arith.constant dense<[15360, -16384]> : tensor<2xi16>
// CHECK-NEXT:    arith.constant 16256 : i16
// CHECK-NEXT:    arith.constant dense<[-8, 7]> : tensor<2xi8>
// CHECK-NEXT:    arith.constant -1 : i8
func.func @constants() {
  %0 = arith.constant dense<[1.0, -2.0]> : tensor<2xf16>
  %1 = arith.constant 1.0 : bf16
  %2 = arith.constant dense<[-8, 7]> : tensor<2xi4>
  %3 = arith.constant -1 : i4
  return
}

// CHECK-LABEL: @widen_bf16
// CHECK:         %[[WORD:.*]] = arith.extui %{{.*}} : i16 to i32
// CHECK:         %[[BITS:.*]] = arith.shli %[[WORD]], %c16_i32
// CHECK-NEXT:    %[[VALUE:.*]] = arith.bitcast %[[BITS]] : i32 to f32
// CHECK-NEXT:    return %[[VALUE]]
func.func @widen_bf16() -> f32 {
  %0 = arith.constant 1.0 : bf16
  %1 = arith.extf %0 : bf16 to f32
  return %1 : f32
}

// CHECK-LABEL: @nibbles
// CHECK-NEXT:    %[[MAX:.*]] = arith.maxsi %arg0, %arg0 : i8
// CHECK-NEXT:    arith.extsi %[[MAX]] : i8 to i32
func.func @nibbles(%x: i8) -> i32 {
  %0 = arith.trunci %x overflow<nsw> : i8 to i4
  %1 = arith.maxsi %0, %0 : i4
  %2 = arith.extsi %1 : i4 to i32
  return %2 : i32
}

// -----

func.func @arithmetic() {
  %0 = arith.constant 1.0 : f16
  // expected-error @+1 {{cannot compute in f16, bf16 or i4}}
  %1 = arith.addf %0, %0 : f16
  return
}

// -----

// A byte would not wrap as a nibble does.
func.func @wrapping(%x: i8) {
  // expected-error @+1 {{cannot compute in f16, bf16 or i4}}
  %0 = arith.trunci %x : i8 to i4
  return
}

// -----

// expected-error @+1 {{inputs and results cannot be of f16, bf16 or i4, but one is 'tensor<2xbf16>'}}
func.func @signature(%x: tensor<2xbf16>) {
  return
}

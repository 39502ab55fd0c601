// RUN: qt-opt %s --convert-quant-to-qtensor | FileCheck %s

// CHECK-LABEL: @storage_widens
// CHECK-SAME:    !qtensor.tensor<[2], ui8, eps 0.5, zero_point 8, range [-8, 7]>
// CHECK-SAME:    !qtensor.tensor<[2], i32, eps 2.0, range [0, 65535]>
// CHECK-SAME:    !qtensor.tensor<[2], i8, eps 2.0, range [-127, 127]>
// CHECK-SAME:    !qtensor.tensor<[2], i16, eps 2.0, zero_point 300, range [-300, -45]>
func.func @storage_widens(%a: tensor<2x!quant.uniform<u4:f32, 0.5:8>>,
                          %b: tensor<2x!quant.uniform<u16:f32, 2.0>>,
                          %c: tensor<2x!quant.uniform<i8<-127:127>:f32, 2.0>>,
                          %d: tensor<2x!quant.uniform<u8:f32, 2.0:300>>) {
  return
}

!q = !quant.uniform<i8:f32, 0.5>

// CHECK-LABEL: @among_other_ops
// CHECK:         %[[SUM:.*]] = arith.addf
// CHECK-NEXT:    %[[CAST:.*]] = builtin.unrealized_conversion_cast %[[SUM]]
// CHECK-NEXT:    qtensor.quantize %[[CAST]] by <shift_then_round, scale [0.5], zero_point [0], codes [-128, 127]>
func.func @among_other_ops(%x: tensor<2xf32>) -> tensor<2x!q> {
  %sum = arith.addf %x, %x : tensor<2xf32>
  %y = quant.qcast %sum : tensor<2xf32> to tensor<2x!q>
  return %y : tensor<2x!q>
}

!half = !quant.uniform<i8:f16, 0.5>
!shifted = !quant.uniform<i8:f32:0, {0.5:1, 0.5:2}>
!blocks = !quant.uniform<i8:f32:{0:2}, {0.5, 0.25}>

// CHECK-LABEL: @cannot_be_said
// CHECK-NOT:     qtensor.dequantize
// CHECK-COUNT-5: quant.dcast
func.func @cannot_be_said(%unbounded: tensor<?x!q>, %scalar: !q, %half: tensor<2x!half>,
                          %shifted: tensor<2x!shifted>, %blocks: tensor<4x!blocks>)
    -> (tensor<?xf32>, f32, tensor<2xf16>, tensor<2xf32>, tensor<4xf32>) {
  %0 = quant.dcast %unbounded : tensor<?x!q> to tensor<?xf32>
  %1 = quant.dcast %scalar : !q to f32
  %2 = quant.dcast %half : tensor<2x!half> to tensor<2xf16>
  %3 = quant.dcast %shifted : tensor<2x!shifted> to tensor<2xf32>
  %4 = quant.dcast %blocks : tensor<4x!blocks> to tensor<4xf32>
  return %0, %1, %2, %3, %4 : tensor<?xf32>, f32, tensor<2xf16>, tensor<2xf32>, tensor<4xf32>
}

!bias = !quant.uniform<i32:f32, 0.1>

// CHECK-LABEL: @past_the_limits
// CHECK-SAME:    tensor<0xf32>
// CHECK:         quant.qcast
func.func @past_the_limits(%x: tensor<2xf32>, %empty: tensor<0xf32>) -> tensor<2x!bias> {
  %y = quant.qcast %x : tensor<2xf32> to tensor<2x!bias>
  return %y : tensor<2x!bias>
}

!nibble = !quant.uniform<u4:f32, 0.5>

// CHECK-LABEL: @called() -> tensor<2xf32>
// CHECK:         qtensor.constant dense<[1, 15]> : tensor<2xui8>
func.func @called() -> tensor<2xf32> {
  %stored = arith.constant dense<[1, 15]> : tensor<2xi4>
  %codes = quant.scast %stored : tensor<2xi4> to tensor<2x!nibble>
  %y = quant.dcast %codes : tensor<2x!nibble> to tensor<2xf32>
  return %y : tensor<2xf32>
}

func.func @caller() -> tensor<2xf32> {
  %y = call @called() : () -> tensor<2xf32>
  return %y : tensor<2xf32>
}

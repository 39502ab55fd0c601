// RUN: qt-opt %s --convert-quant-to-qtensor | FileCheck %s --implicit-check-not=quant.
// RUN: qt-opt %s --convert-quant-to-qtensor --qtensor-interpret -o /dev/null | FileCheck %s --check-prefix=VALUES
// RUN: qt-opt %s --convert-quant-to-qtensor --convert-qtensor-to-quant | FileCheck %s --check-prefix=BACK
// RUN: qt-opt %s --convert-quant-to-qtensor --convert-qtensor-to-quant --convert-quant-to-qtensor --qtensor-interpret -o /dev/null | FileCheck %s --check-prefix=VALUES

!blocks = !quant.uniform<u4:f32:{0:1, 1:2}, {{0.5:1, 2.0:12}, {1.0:8, 0.25:0}}>

// CHECK: %[[CODES:.*]] = qtensor.constant {{.*}} : tensor<2x2x2xi8>
// CHECK: %[[COUNTS:.*]] = qtensor.dequantize %[[CODES]]
// CHECK: %[[STEPS:.*]] = qtensor.constant {{.*}} : tensor<2x2x1xf32>
// CHECK: %[[PRODUCT:.*]] = qtensor.mul %[[COUNTS]], %[[STEPS]]
// CHECK: qtensor.reshape %[[PRODUCT]]
// VALUES{LITERAL}: [[-0.5, 1, 6, -10], [0, -7, 0.5, 3.75]]
// BACK{LITERAL}: !quant.uniform<i8<-7:15>:f32:{0:1, 1:2}, {{5.000000e-01, 2.000000e+00}, {1.000000e+00, 2.500000e-01}}>
func.func @main() -> tensor<2x4xf32> {
  %stored = arith.constant dense<[[0, 3, 15, 7], [8, 1, 2, 15]]> : tensor<2x4xi4>
  %codes = quant.scast %stored : tensor<2x4xi4> to tensor<2x4x!blocks>
  %values = quant.dcast %codes : tensor<2x4x!blocks> to tensor<2x4xf32>
  return %values : tensor<2x4xf32>
}

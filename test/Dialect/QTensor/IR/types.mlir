// RUN: qt-opt %s | qt-opt | FileCheck %s
// RUN: qt-opt %s --emit-bytecode | qt-opt | FileCheck %s

// A range that is left out is all that the type can store.

// CHECK: @i8(!qtensor.tensor<[4], i8, eps 0.5, range [-128, 127]>)
func.func private @i8(!qtensor.tensor<[4], i8, eps 0.5>)

// CHECK: @ui8(!qtensor.tensor<[4], ui8, eps 0.5, zero_point 3, range [-3, 252]>)
func.func private @ui8(!qtensor.tensor<[4], ui8, eps 0.5, zero_point 3>)

// CHECK: @i4(!qtensor.tensor<[4], i4, eps 0.5, zero_point -1, range [-7, 8]>)
func.func private @i4(!qtensor.tensor<[4], i4, eps 0.5, zero_point -1>)

// CHECK: @i16(!qtensor.tensor<[4], i16, eps 0.5, range [-32768, 32767]>)
func.func private @i16(!qtensor.tensor<[4], i16, eps 0.5>)

// CHECK: @i32(!qtensor.tensor<[4], i32, eps 0.5, range [-2147483648, 2147483647]>)
func.func private @i32(!qtensor.tensor<[4], i32, eps 0.5>)

// A step has its fewest digits, as a double or as an f32.

// CHECK: @double(!qtensor.tensor<[4], f32, eps 0.1, range [0, 1]>)
func.func private @double(!qtensor.tensor<[4], f32, eps 0.1, range [0, 1]>)

// CHECK: @single(!qtensor.tensor<[4], f32, eps 0.1 : f32, range [0, 1]>)
func.func private @single(!qtensor.tensor<[4], f32, eps 0.1 : f32, range [0, 1]>)

// CHECK: @single_in_full(!qtensor.tensor<[4], f32, eps 0.1 : f32, range [0, 1]>)
func.func private @single_in_full(!qtensor.tensor<[4], f32, eps 0.10000000149011612, range [0, 1]>)

// CHECK: @both(!qtensor.tensor<[4], f32, eps 0.5, range [0, 1]>)
func.func private @both(!qtensor.tensor<[4], f32, eps 0.5 : f32, range [0, 1]>)

// CHECK: @tiny(!qtensor.tensor<[4], f32, eps 1.0e-300, range [0, 1]>)
func.func private @tiny(!qtensor.tensor<[4], f32, eps 1.0e-300, range [0, 1]>)

// CHECK: @channels(!qtensor.tensor<[2], f32, eps #qtensor.eps<axis 0 [0.1, 0.3] : f32>, range [0, 1]>)
func.func private @channels(!qtensor.tensor<[2], f32, eps #qtensor.eps<axis 0 [0.1, 0.3] : f32>, range [0, 1]>)

// CHECK: @attribute(!qtensor.tensor<[2], f32, eps 0.25, range [0, 1]>)
func.func private @attribute(!qtensor.tensor<[2], f32, eps #qtensor.eps<0.25>, range [0, 1]>)

// Floats that are only stored.

// CHECK: @f16(!qtensor.tensor<[4], f16>)
func.func private @f16(!qtensor.tensor<[4], f16>)

// CHECK: @bf16(!qtensor.tensor<[4], bf16, no_eps>)
func.func private @bf16(!qtensor.tensor<[4], bf16, no_eps>)

// CHECK: @f64(!qtensor.tensor<[], f64>)
func.func private @f64(!qtensor.tensor<[], f64>)

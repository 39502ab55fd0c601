// RUN: qt-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{two axes are named "c"}}
func.func private @f(!qtensor.tensor<[c: 2, c: 3], f32>)

// -----
// expected-error @+1 {{every size must be positive}}
func.func private @f(!qtensor.tensor<[0], f32>)

// -----
// expected-error @+1 {{a tensor may have at most 1099511627776 elements}}
func.func private @f(!qtensor.tensor<[4294967296, 4294967296, ?n(4)], f32>)

// -----
// expected-error @+1 {{the bound of "n" must be from 1}}
func.func private @f(!qtensor.tensor<[?n(0)], f32>)

// -----
// expected-error @+1 {{an integer tensor needs an eps, as in i8, eps 1.0}}
func.func private @f(!qtensor.tensor<[2], i8>)

// -----
// expected-error @+1 {{codes from 1 to 256 do not fit in 'ui8'}}
func.func private @f(!qtensor.tensor<[2], ui8, eps 1.0, zero_point 1, range [0, 255]>)

// -----
// expected-error @+1 {{eps must be a positive, finite float}}
func.func private @f(!qtensor.tensor<[2], f32, eps 0.0, range [0, 1]>)

// -----
// expected-error @+1 {{eps has 2 steps along axis 0, but the shape is [3]}}
func.func private @f(!qtensor.tensor<[3], f32, eps #qtensor.eps<axis 0 [1.0, 2.0]>, range [0, 1]>)

// -----
// expected-error @+1 {{a size must not fall as a symbol rises}}
func.func private @f(!qtensor.tensor<[?(9 - ?n(8))], f32>)

// -----
// The quotient would take the 2 in as twice its divisor.
// expected-error @+1 {{needs numbers within the limit of a tensor}}
func.func private @f(!qtensor.tensor<[?(?((?n(8)) floordiv 1099511627776) + 2)], f32>)

// -----
// expected-error @+1 {{needs numbers within the limit of a tensor}}
func.func private @f(!qtensor.tensor<[?((?n(8) + 1) floordiv 9223372036854775807)], f32>)

// -----
// expected-error @+1 {{a shape is a list in brackets, so 4x8xf32 is written [4, 8], f32}}
func.func private @f(!qtensor.tensor<4x8xf32>)

// -----
// expected-error @+1 {{a dynamic size needs a name and a bound, as in ?batch(64)}}
func.func private @f(!qtensor.tensor<[?], f32>)

// -----
// expected-error @+1 {{a named axis needs a size}}
func.func private @f(!qtensor.tensor<[batch], f32>)

// -----
// expected-error @+1 {{a size cannot be negative}}
func.func private @f(!qtensor.tensor<[-1], f32>)

// -----
// expected-error @+1 {{the element type must be f32, f64, f16, bf16, i4, ui8, i8, i16, i32 or i64, but is 'i1'}}
func.func private @f(!qtensor.tensor<[2], i1, eps 1.0>)

// -----
// expected-error @+1 {{the element type must be}}
func.func private @f(!qtensor.tensor<[2], index>)

// -----
// expected-error @+1 {{'f16' is only storage, and has no eps}}
func.func private @f(!qtensor.tensor<[2], f16, eps 0.5, range [0, 1]>)

// -----
// expected-error @+1 {{'bf16' is only storage, and has no eps}}
func.func private @f(!qtensor.tensor<[2], bf16, eps 0.5, range [0, 1]>)

// -----
// expected-error @+1 {{an integer tensor needs an eps}}
func.func private @f(!qtensor.tensor<[2], i8, no_eps>)

// -----
// expected-error @+1 {{codes from 0 to 8 do not fit in 'i4'}}
func.func private @f(!qtensor.tensor<[2], i4, eps 1.0, range [0, 8]>)

// -----
// expected-error @+1 {{do not fit in 'ui8'}}
func.func private @f(!qtensor.tensor<[2], ui8, eps 1.0, zero_point 256>)

// -----
// expected-error @+1 {{the eps of a float tensor needs a range}}
func.func private @f(!qtensor.tensor<[2], f32, eps 0.5>)

// -----
// expected-error @+1 {{eps must be a positive, finite float, such as 1.0}}
func.func private @f(!qtensor.tensor<[2], i8, eps 1>)

// -----
// expected-error @+1 {{eps must be a positive, finite float}}
func.func private @f(!qtensor.tensor<[2], i8, eps -0.5>)

// -----
// expected-error @+1 {{expected 'eps' or 'no_eps' after the element type}}
func.func private @f(!qtensor.tensor<[2], i8, scale 0.5>)

// -----
// expected-error @+1 {{expected '>'}}
func.func private @f(!qtensor.tensor<[2], i8, eps 0.5, range [0, 1], zero_point 1>)

// -----
// expected-error @+1 {{expected 'range', as in eps 0.5, zero_point 3, range [-3, 252]}}
func.func private @f(!qtensor.tensor<[2], i8, eps 0.5, codes [0, 1]>)

// -----
// expected-error @+1 {{the range must not be empty}}
func.func private @f(!qtensor.tensor<[2], f32, eps 0.5, range [1, 0]>)

// -----
// expected-error @+1 {{must lie within}}
func.func private @f(!qtensor.tensor<[2], i64, eps 0.5, range [0, 9223372036854775807]>)

// -----
// expected-error @+1 {{must lie within}}
func.func private @f(!qtensor.tensor<[2], i64, eps 0.5, zero_point -9223372036854775808>)

// -----
// expected-error @+1 {{eps has 2 steps along axis 1, but the shape is [2]}}
func.func private @f(!qtensor.tensor<[2], i8, eps #qtensor.eps<axis 1 [1.0, 2.0]>>)

// -----
// expected-error @+1 {{eps must be positive and finite}}
func.func private @f(!qtensor.tensor<[2], i8, eps #qtensor.eps<axis 0 [1.0, 0.0]>>)

// -----
// expected-error @+1 {{eps must be positive and finite}}
func.func private @f(!qtensor.tensor<[2], i8, eps #qtensor.eps<axis 0 [1.0, 1.0e-60] : f32>>)

// -----
// expected-error @+1 {{the factors of an eps must have rising axes}}
func.func private @f(!qtensor.tensor<[2, 2], i8, eps #qtensor.eps<axis 1 [1.0, 2.0] * axis 0 [1.0, 2.0]>>)

// -----
// expected-error @+1 {{a quantizer's scale must be positive}}
#q = #qtensor.quantizer<round_then_shift, scale [0.0], zero_point [0], codes [0, 7]>

// -----
// expected-error @+1 {{have a finite reciprocal}}
#q = #qtensor.quantizer<round_then_shift, scale [1.0e-40], zero_point [0], codes [0, 7]>

// -----
// expected-error @+1 {{needs one scale and one zero point}}
#q = #qtensor.quantizer<round_then_shift, scale [1.0, 2.0], zero_point [0, 0], codes [0, 7]>

// -----
// expected-error @+1 {{one of each for every index along its axis}}
#q = #qtensor.quantizer<round_then_shift, axis 0, scale [1.0, 2.0], zero_point [0], codes [0, 7]>

// -----
// expected-error @+1 {{codes must be a range of at most 23 bits}}
#q = #qtensor.quantizer<round_then_shift, scale [1.0], zero_point [0], codes [7, 0]>

// -----
// expected-error @+1 {{codes must be a range of at most 23 bits}}
#q = #qtensor.quantizer<round_then_shift, scale [1.0], zero_point [0], codes [0, 4194305]>

// -----
// expected-error @+1 {{zero point 4194305 is out of range}}
#q = #qtensor.quantizer<round_then_shift, scale [1.0], zero_point [4194305], codes [0, 7]>

//===- ElementTypes.h - The table of element types --------------*- C++ -*-===//
//
// The runtime reads this table too, and so the header needs no LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_SUPPORT_ELEMENTTYPES_H
#define QTENSOR_SUPPORT_ELEMENTTYPES_H

#include <array>
#include <span>
#include <string_view>

namespace qtelements {

enum class Kind : unsigned char { Float, Signed, Unsigned, Boolean };

struct ElementType {
  /// As MLIR spells it.
  std::string_view spelling;
  /// As NumPy and PyTorch name it.
  std::string_view dtype;
  Kind kind;
  unsigned bits;

  /// Returns the room of one element that is not packed with others.
  constexpr unsigned getBytes() const { return (bits + 7) / 8; }
};

inline constexpr auto kAll = std::to_array<ElementType>({
    {"f32", "float32", Kind::Float, 32},
    {"ui8", "uint8", Kind::Unsigned, 8},
    {"i8", "int8", Kind::Signed, 8},
    {"i16", "int16", Kind::Signed, 16},
    {"i32", "int32", Kind::Signed, 32},
    {"i64", "int64", Kind::Signed, 64},
    {"i1", "bool", Kind::Boolean, 1},
    {"f64", "float64", Kind::Float, 64},
    {"f16", "float16", Kind::Float, 16},
    {"bf16", "bfloat16", Kind::Float, 16},
    {"i4", "int4", Kind::Signed, 4},
});

/// Those that a compiled model can take and give. Files and the C API number
/// them in this order.
inline constexpr auto kDtypes = std::span(kAll).first<7>();

} // namespace qtelements

#endif // QTENSOR_SUPPORT_ELEMENTTYPES_H

//===- CSyntax.cpp - Types and arrays, as C spells them -------------------===//

#include "qtensor/Support/CSyntax.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qtensor;

std::string qtensor::getCTypeName(Type type) {
  bool isUnsigned = type.isUnsignedInteger() || type.isInteger(1);
  return llvm::formatv("{0}int{1}_t", isUnsigned ? "u" : "",
                       8 * getByteWidth(type));
}

/// C has no literal for the least 64-bit integer.
static std::string spellInteger(int64_t value) {
  return value == INT64_MIN ? "INT64_MIN" : std::to_string(value);
}

std::string qtensor::defineCArray(const Twine &name, const TypedArray &values) {
  constexpr size_t kColumns = 80;
  // C has no empty array.
  std::string text = llvm::formatv("static const {0} {1}[{2}] = {{",
                                   getCTypeName(values.getElementType()), name,
                                   std::max<int64_t>(values.size(), 1));
  size_t column = kColumns;
  for (int64_t index : llvm::seq(values.size())) {
    std::string element = spellInteger(std::llrint(values[index])) + ",";
    if (column + element.size() > kColumns) {
      text += "\n  ";
      column = 2;
    }
    text += element;
    column += element.size();
  }
  return text + (values.size() == 0 ? "0};" : "\n};");
}

std::string qtensor::escapeForCComment(StringRef text) {
  // Without these there is no comment mark, trigraph or joined line.
  auto isSafe = [](char c) {
    return llvm::isPrint(c) && !StringRef("*?\\").contains(c);
  };
  std::string escaped;
  for (char c : text)
    escaped +=
        isSafe(c) ? std::string(1, c) : "%" + llvm::toHex(StringRef(&c, 1));
  return escaped;
}

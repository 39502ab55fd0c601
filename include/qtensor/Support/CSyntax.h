//===- CSyntax.h - Types and arrays, as C spells them -----------*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_CSYNTAX_H
#define QTENSOR_SUPPORT_CSYNTAX_H

#include "qtensor/Support/TypedArray.h"

namespace mlir::qtensor {

/// Returns the name that <stdint.h> has for an integer type. Signless means
/// signed, and a boolean is an unsigned byte.
std::string getCTypeName(Type type);

/// Returns the definition of a static array with these integers.
std::string defineCArray(const Twine &name, const TypedArray &values);

/// Returns `text` in a form that cannot end a comment, or change what follows.
std::string escapeForCComment(StringRef text);

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_CSYNTAX_H

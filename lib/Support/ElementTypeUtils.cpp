//===- ElementTypeUtils.cpp - Element types as MLIR types -----------------===//

#include "qtensor/Support/ElementTypeUtils.h"

using namespace mlir;
using namespace mlir::qtensor;

using qtelements::ElementType;
using qtelements::Kind;

static bool describes(const ElementType &row, Type type) {
  switch (row.kind) {
  case Kind::Float:
    return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) &&
           type.getIntOrFloatBitWidth() == row.bits &&
           type.isBF16() == (row.spelling == "bf16");
  case Kind::Unsigned:
    return type.isUnsignedInteger(row.bits);
  case Kind::Signed:
  case Kind::Boolean:
    return type.isSignlessInteger(row.bits);
  }
  llvm_unreachable("unknown kind of element");
}

const ElementType *
qtensor::findElementType(Type type, std::span<const ElementType> table) {
  auto found = llvm::find_if(
      table, [&](const ElementType &row) { return describes(row, type); });
  return found == table.end() ? nullptr : &*found;
}

Type qtensor::getElementType(MLIRContext *context, const ElementType &row) {
  if (row.kind != Kind::Float)
    return IntegerType::get(context, row.bits,
                            row.kind == Kind::Unsigned ? IntegerType::Unsigned
                                                       : IntegerType::Signless);
  std::array<Type, 4> floats{
      Float16Type::get(context), BFloat16Type::get(context),
      Float32Type::get(context), Float64Type::get(context)};
  return *llvm::find_if(floats,
                        [&](Type type) { return describes(row, type); });
}

//===- QTensorDialect.cpp - The qtensor dialect ---------------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace mlir::qtensor;

#include "qtensor/Dialect/QTensor/IR/QTensorDialect.cpp.inc"

namespace {

/// Moves long per-channel vectors out of the ops and types that use them.
struct QTensorAsmInterface final : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attr, raw_ostream &os) const override {
    constexpr int64_t kMaxInlineSteps = 4;
    auto isLong = [](const EpsFactor &factor) {
      return factor.steps.size() > kMaxInlineSteps;
    };
    if (auto eps = dyn_cast<EpsAttr>(attr);
        eps && llvm::any_of(eps.getFactors(), isLong))
      os << "eps";
    else if (auto quantizer = dyn_cast<QuantizerAttr>(attr);
             quantizer && quantizer.getScales().size() > kMaxInlineSteps)
      os << "quantizer";
    else
      return AliasResult::NoAlias;
    return AliasResult::FinalAlias;
  }
};

struct Version final : DialectVersion {
  explicit Version(uint64_t number) : number(number) {}
  uint64_t number;
};

/// Stamps bytecode with the dialect's version. Types and attributes are stored
/// in their textual form, so text and bytecode have one grammar to keep stable.
struct QTensorBytecodeInterface final : BytecodeDialectInterface {
  explicit QTensorBytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(QTensorDialect::kBytecodeVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const override {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version > QTensorDialect::kBytecodeVersion) {
      reader.emitError() << "this file has version " << version
                         << " of the qtensor dialect, which is newer than "
                         << QTensorDialect::kBytecodeVersion
                         << "; upgrade qtensor to read it";
      return nullptr;
    }
    return std::make_unique<Version>(version);
  }
};

} // namespace

void RescaleOp::writeProperties(DialectBytecodeWriter &writer) {
  writer.writeOptionalAttribute(getProperties().shift);
  writer.writeOptionalAttribute(getProperties().rounding);
}

LogicalResult RescaleOp::readProperties(DialectBytecodeReader &reader,
                                        OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  FailureOr<const DialectVersion *> version =
      reader.getDialectVersion<QTensorDialect>();
  if (failed(reader.readOptionalAttribute(properties.shift)))
    return failure();
  // Version 1 has no `rounding`.
  if (succeeded(version) && static_cast<const Version *>(*version)->number == 1)
    return success();
  return reader.readOptionalAttribute(properties.rounding);
}

void QTensorDialect::initialize() {
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "qtensor/Dialect/QTensor/IR/QTensorOps.cpp.inc"
      >();
  addInterfaces<QTensorAsmInterface, QTensorBytecodeInterface>();
}

Operation *QTensorDialect::materializeConstant(OpBuilder &builder,
                                               Attribute value, Type type,
                                               Location loc) {
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements || !isa<QTensorType>(type))
    return nullptr;
  return ConstantOp::create(builder, loc, type, elements);
}

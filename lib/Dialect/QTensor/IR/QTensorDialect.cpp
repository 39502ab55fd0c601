//===- QTensorDialect.cpp - The qtensor dialect ---------------------------===//

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"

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

/// Every op means the same wherever it stands.
struct QTensorInlinerInterface final : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *op, Region *, bool,
                       IRMapping &) const override {
    // Each call gives its symbols other values, and the caller may have them
    // too.
    auto conversion = dyn_cast<FromBuiltinOp>(op);
    return !conversion || conversion.getInput().getType().hasStaticShape();
  }
  bool isLegalToInline(Region *, Region *source, bool,
                       IRMapping &) const override {
    // The body of a `while` is one block.
    return source->hasOneBlock();
  }
};

/// Stamps bytecode with the dialect's version. Types and most attributes are
/// stored as text, so that there is one grammar to keep stable. Quantizers are
/// not: MLIR reads textual attributes in time that is quadratic in their
/// number.
struct QTensorBytecodeInterface final : BytecodeDialectInterface {
  static constexpr uint64_t kQuantizerCode = 0;
  static constexpr int64_t kNoAxis = INT64_MIN;

  explicit QTensorBytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  LogicalResult writeAttribute(Attribute attr,
                               DialectBytecodeWriter &writer) const override {
    auto quantizer = dyn_cast<QuantizerAttr>(attr);
    if (!quantizer)
      return failure();
    writer.writeVarInt(kQuantizerCode);
    writer.writeSignedVarInts({llvm::to_underlying(quantizer.getFormula()),
                               quantizer.getAxis().value_or(kNoAxis),
                               quantizer.getMinCode(), quantizer.getMaxCode(),
                               llvm::to_underlying(quantizer.getRounding())});
    writer.writeAttribute(quantizer.getScales());
    writer.writeAttribute(quantizer.getZeroPoints());
    return success();
  }

  Attribute readAttribute(DialectBytecodeReader &reader) const override {
    uint64_t code = 0;
    SmallVector<int64_t> fields;
    DenseF32ArrayAttr scales;
    DenseI64ArrayAttr zeroPoints;
    if (failed(reader.readVarInt(code)) ||
        failed(reader.readSignedVarInts(fields)) ||
        failed(reader.readAttribute(scales)) ||
        failed(reader.readAttribute(zeroPoints)))
      return {};
    if (code != kQuantizerCode || fields.size() != 5 ||
        !symbolizeFormula(fields[0]) || !symbolizeRounding(fields[4])) {
      reader.emitError("malformed qtensor attribute");
      return {};
    }
    return QuantizerAttr::getChecked(
        [&] { return reader.emitError(); }, getContext(),
        *symbolizeFormula(fields[0]),
        fields[1] == kNoAxis ? std::nullopt : std::optional(fields[1]), scales,
        zeroPoints, fields[2], fields[3], *symbolizeRounding(fields[4]));
  }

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
    if (version < QTensorDialect::kBytecodeVersion) {
      reader.emitError() << "this file has version " << version
                         << " of the qtensor dialect, which is older than "
                         << QTensorDialect::kBytecodeVersion
                         << "; import the model again";
      return nullptr;
    }
    return std::make_unique<DialectVersion>();
  }
};

} // namespace

/// Stored files have these in this order, which is not the one that ODS picks.
void RescaleOp::writeProperties(DialectBytecodeWriter &writer) {
  writer.writeOptionalAttribute(getProperties().shift);
  writer.writeOptionalAttribute(getProperties().rounding);
}

LogicalResult RescaleOp::readProperties(DialectBytecodeReader &reader,
                                        OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  if (failed(reader.readOptionalAttribute(properties.shift)))
    return failure();
  return reader.readOptionalAttribute(properties.rounding);
}

void QTensorDialect::initialize() {
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "qtensor/Dialect/QTensor/IR/QTensorOps.cpp.inc"
      >();
  addInterfaces<QTensorAsmInterface, QTensorBytecodeInterface,
                QTensorInlinerInterface>();
}

Operation *QTensorDialect::materializeConstant(OpBuilder &builder,
                                               Attribute value, Type type,
                                               Location loc) {
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements || !isa<QTensorType>(type))
    return nullptr;
  return ConstantOp::create(builder, loc, type, elements);
}

void QTensorDialect::getCanonicalizationPatterns(
    RewritePatternSet &patterns) const {
  populateFoldPointwisePatterns(patterns);
}

//===- Importer.cpp - Build qtensor IR from ATen nodes --------------------===//

#include "qtensor/Import/Importer.h"

#include "Converter.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// Calls `fn` on `argument` or, if it is a sequence, on all that it holds.
static void forEachLeaf(const Argument &argument,
                        function_ref<void(const Argument &)> fn) {
  const auto *sequence = argument.getIf<Sequence>();
  if (!sequence)
    return fn(argument);
  for (const Argument &element : sequence->elements)
    forEachLeaf(element, fn);
}

static std::string describe(const Argument &argument) {
  if (const auto *integer = argument.getIf<int64_t>())
    return std::to_string(*integer);
  if (const auto *real = argument.getIf<double>())
    return llvm::formatv("{0}", *real);
  if (const auto *text = argument.getIf<std::string>())
    return "'" + *text + "'";
  if (const auto *opaque = argument.getIf<Opaque>())
    return opaque->description;
  if (const auto *constant = argument.getIf<Constant>())
    return constant->isFloat32 ? "a constant tensor"
                               : "a constant tensor that is not float32";
  if (const auto *tensor = argument.getIf<TensorRef>())
    return (*tensor)->quantizer ? "a quantized tensor" : "a tensor";
  if (const auto *sequence = argument.getIf<Sequence>())
    return "[" +
           llvm::join(llvm::map_range(sequence->elements, describe), ", ") +
           "]";
  return argument.getIf<Size>() ? "a run-time size" : "None";
}

Importer::Importer(Location loc, ArrayRef<Type> inputTypes)
    : module(ModuleOp::create(loc)) {
  MLIRContext *context = loc.getContext();
  context->loadDialect<QTensorDialect, func::FuncDialect>();
  function = func::FuncOp::create(loc, "main",
                                  FunctionType::get(context, inputTypes, {}));
  module->push_back(function);
  for (Value argument : function.addEntryBlock()->getArguments())
    inputs.push_back(pack(argument));
}

InFlightDiagnostic Importer::emitError(Location loc) {
  ++numErrors;
  return mlir::emitError(loc);
}

/// Fails if `argument` holds poison, or a view that a write has left behind.
LogicalResult Importer::verifyUpToDate(const Argument &argument, Location loc) {
  bool isUsable = true;
  forEachLeaf(argument, [&](const Argument &leaf) {
    const auto *tensor = leaf.getIf<TensorRef>();
    if (isUsable && tensor &&
        (*tensor)->numWritesSeen != (*tensor)->writes->size()) {
      (emitError((*(*tensor)->writes)[(*tensor)->numWritesSeen])
       << "this in-place op writes to memory that is read later through "
          "another view, which is not supported; use the out-of-place op")
              .attachNote(loc)
          << "the other view is read here";
      isUsable = false;
    }
    isUsable &= !leaf.getIf<Poison>();
  });
  return success(isUsable);
}

/// Gives the tensors in `result` the dtype and memory that `kind` implies.
static void relateToSource(Emitter &emitter, ResultKind kind,
                           const Argument &first, const Argument &result) {
  TensorRef source;
  forEachLeaf(first, [&](const Argument &leaf) {
    if (const auto *tensor = leaf.getIf<TensorRef>(); tensor && !source)
      source = *tensor;
  });
  if (!source || kind == ResultKind::Independent)
    return;
  forEachLeaf(result, [&](const Argument &leaf) {
    if (!leaf.getIf<TensorRef>())
      return;
    Tensor &tensor = **leaf.getIf<TensorRef>();
    tensor.quantizer = source->quantizer;
    if (kind == ResultKind::Rounded && source->quantizer)
      tensor.value =
          requantizeLike(emitter, tensor.value, source->quantizer).value;
    if (kind == ResultKind::View) {
      tensor.writes = source->writes;
      tensor.numWritesSeen = source->numWritesSeen;
    }
  });
}

/// Stores the result of an in-place op in its first argument.
static Argument writeBack(ResultKind kind, const Argument &first,
                          const Argument &result, Location loc) {
  const auto *target = first.getIf<TensorRef>();
  const auto *computed = result.getIf<TensorRef>();
  if (!target || !computed || *target == *computed)
    return result;
  (*target)->value = (*computed)->value;
  // An op such as `squeeze_` changes the view, and leaves the memory alone.
  if (kind != ResultKind::View) {
    (*target)->writes->push_back(loc);
    ++(*target)->numWritesSeen;
  }
  return *target;
}

Argument Importer::convert(const Node &node) {
  StringRef name = node.name;
  bool isInPlace = !name.ends_with("__") && name.consume_back("_");
  ArrayRef<Converter> converters = ConverterTable::get().lookup(name);
  if (converters.empty()) {
    emitError(node.loc) << "unsupported op '" << node.name << "'";
    return Poison();
  }
  for (const Argument &argument : node.arguments)
    if (failed(verifyUpToDate(argument, node.loc)))
      return Poison();

  Emitter emitter(node.loc, &function.front());
  for (const Converter &converter : converters) {
    std::optional<Argument> result = converter.run(emitter, node.arguments);
    if (!result)
      continue;
    if (result->getIf<Poison>())
      ++numErrors;
    const Argument &first = node.arguments.front();
    relateToSource(emitter, converter.resultKind, first, *result);
    return isInPlace ? writeBack(converter.resultKind, first, *result, node.loc)
                     : *result;
  }
  emitError(node.loc) << "unsupported op '" << node.name
                      << "' with the arguments ("
                      << llvm::join(llvm::map_range(node.arguments, describe),
                                    ", ")
                      << ")";
  return Poison();
}

Argument Importer::addQuantizedConstant(Location loc, const NDArray &codes,
                                        const NDArray &scales,
                                        const NDArray &zeroPoints,
                                        std::optional<int64_t> axis,
                                        int64_t dtype) {
  Emitter emitter(loc, &function.front());
  QuantizerAttr quantizer = getDtypeQuantizer(emitter, Formula::RoundThenShift,
                                              scales, zeroPoints, axis, dtype);
  Value value;
  if (quantizer)
    value = emitter.quantizedConstant(
        NDArray::zip(codes, quantizer.getZeroPoints(codes.getRank()),
                     std::minus<>()),
        quantizer.getGrid().eps);
  numErrors += !value;
  return pack(Quantized{value, quantizer});
}

/// Returns how the leaves of `result` nest, and numbers them from `next` on.
static llvm::json::Value getResultTree(const Argument &result, int64_t &next) {
  const auto *sequence = result.getIf<Sequence>();
  if (!sequence)
    return next++;
  llvm::json::Array children;
  for (auto [index, element] : llvm::enumerate(sequence->elements)) {
    llvm::json::Value child = getResultTree(element, next);
    // A dict is a list of pairs, which keeps its order.
    if (sequence->kind == Sequence::Kind::Dict)
      child = llvm::json::Array{sequence->keys[index], std::move(child)};
    children.push_back(std::move(child));
  }
  constexpr std::array kNames{"list", "tuple", "dict"};
  return llvm::json::Object{
      {kNames[llvm::to_underlying(sequence->kind)], std::move(children)}};
}

OwningOpRef<ModuleOp> Importer::finish(const Argument &result) {
  Location loc = function.getLoc();
  if (hasFailed() || failed(verifyUpToDate(result, loc)))
    return nullptr;

  Emitter emitter(loc, &function.front());
  SmallVector<Value> results;
  forEachLeaf(result, [&](const Argument &leaf) {
    const auto *constant = leaf.getIf<Constant>();
    bool isTensor =
        constant ? constant->isFloat32 : leaf.getIf<TensorRef>() != nullptr;
    if (!isTensor || !unpack(emitter, leaf, results.emplace_back()))
      emitError(loc) << "the model must return float32 tensors, but returns "
                     << describe(leaf);
  });
  if (hasFailed())
    return nullptr;

  auto builder = OpBuilder::atBlockEnd(&function.front());
  func::ReturnOp::create(builder, loc, results);
  refreshSignature(function);
  int64_t numLeaves = 0;
  if (result.getIf<Sequence>())
    function->setDiscardableAttr(QTensorDialect::kResultTreeAttrName,
                                 builder.getStringAttr(llvm::formatv(
                                     "{0}", getResultTree(result, numLeaves))));
  // With no patterns, this folds moves of constants and drops what is unused.
  (void)applyPatternsGreedily(function, RewritePatternSet(loc.getContext()));
  return std::move(module);
}

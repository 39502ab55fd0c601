//===- Importer.cpp - Build qtensor IR from ATen nodes --------------------===//

#include "qtensor/Import/Importer.h"

#include "Aliases.h"
#include "Converter.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"
#include "qtensor/Dialect/QTensor/IR/LeastSizes.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

/// Returns the tensor that the model sees for `argument`.
static Typed readInput(Emitter &e, Value argument) {
  QTensorType type = getTensorType(argument);
  if (!type.hasCodes())
    return {argument};
  Real x{&e, e.dequantize(argument)};
  bool areFlags = type.getGrid().range == getRange(Dtype::Bool);
  Dtype dtype = areFlags ? Dtype::Bool : getDtypeOf(type.getElementType());
  if (dtype != Dtype::Int64)
    return {x.value, dtype};
  // With 32 bits, there is room in a grid for sums such as a mask's.
  e.failIf((x < INT32_MIN).max(x > INT32_MAX).value,
           describeInputs(argument) + " has a value that is out of range: an "
                                      "int64 input must fit in 32 bits");
  return {x.clamp(INT32_MIN, INT32_MAX).value, dtype};
}

Importer::Importer(Location loc, ArrayRef<Type> inputTypes,
                   ArrayRef<std::string> labels, bool strict)
    : module(ModuleOp::create(loc)), aliases(std::make_unique<Aliases>()),
      strict(strict) {
  MLIRContext *context = loc.getContext();
  context->loadDialect<QTensorDialect, func::FuncDialect>();
  function = func::FuncOp::create(loc, "main",
                                  FunctionType::get(context, inputTypes, {}));
  module->push_back(function);
  for (auto [index, argument] :
       llvm::enumerate(function.addEntryBlock()->getArguments())) {
    if (index < labels.size() && !labels[index].empty())
      function.setArgAttr(index, QTensorDialect::kNameAttrName,
                          StringAttr::get(context, labels[index]));
    Emitter emitter = getEmitter(loc);
    Typed input = readInput(emitter, argument);
    if (input.dtype == Dtype::Bool)
      function.setArgAttr(index, kDtypeAttrName,
                          TypeAttr::get(IntegerType::get(context, 1)));
    inputs.push_back(record(pack(input)));
    inputs.back().forEachTensor(
        [](const TensorRef &tensor) { tensor->memory->isInput = true; });
  }
}

Importer::~Importer() = default;

InFlightDiagnostic Importer::emitError(Location loc) {
  ++numErrors;
  return mlir::emitError(loc);
}

Emitter Importer::getEmitter(Location loc) {
  Operation *parent = loops.empty() ? function : loops.back().op;
  Block *block = &parent->getRegion(0).front();
  Emitter emitter(loc, block, block->end());
  emitter.hugeIntegers = hugeIntegers;
  emitter.sizeEquations = &sizeEquations;
  emitter.conditions = aliases->getConditions();
  return emitter;
}

/// Fails if `argument` holds poison, or a tensor whose value is in doubt.
LogicalResult Importer::prepareToRead(const Argument &argument, Location loc) {
  bool isUsable = true;
  argument.forEachLeaf([&](const Argument &leaf) {
    const auto *tensor = leaf.getIf<TensorRef>();
    if (isUsable && tensor && failed(aliases->read(**tensor, loc))) {
      ++numErrors;
      isUsable = false;
    }
    isUsable &= !leaf.getIf<Poison>();
  });
  return success(isUsable);
}

/// Counts a failure, and gives memory to the new tensors in `result`.
Argument Importer::record(const Argument &result) {
  bool isWhole = !result.getIf<Poison>();
  result.forEachTensor([&](const TensorRef &tensor) {
    isWhole &= static_cast<bool>(tensor->value);
    if (!tensor->memory)
      aliases->giveOwnMemory(*tensor, /*isRowMajor=*/true);
  });
  numErrors += !isWhole;
  return isWhole ? result : Poison();
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// Whether a result keeps the quantized dtype of the first argument, and if so,
/// whether it has to be rounded to that grid.
static std::optional<bool> needsRequantizing(ResultKind kind) {
  using enum ResultKind;
  if (llvm::is_contained(
          {Independent, Contracted, Arithmetic, Divided, Compared, Promoted},
          kind))
    return std::nullopt;
  return llvm::is_contained({Rounded, Averaged, Interpolated, Filled}, kind);
}

/// Returns the leading arguments that are promoted to one dtype.
static ArrayRef<Argument> getPromoted(ResultKind kind,
                                      ArrayRef<Argument> arguments) {
  switch (kind) {
  case ResultKind::Arithmetic:
  case ResultKind::Divided:
  case ResultKind::Compared:
    return arguments.take_front(2);
  case ResultKind::Promoted:
    return arguments;
  case ResultKind::Rounded:
    return arguments.front().getIf<Sequence>() ? arguments.take_front()
                                               : arguments;
  default:
    return {};
  }
}

/// Returns the dtype that an op computes in, if its first argument is not
/// quantized.
static Dtype getWorkingDtype(ResultKind kind, ArrayRef<Argument> arguments) {
  using enum ResultKind;
  if (llvm::is_contained({Independent, Contracted, Averaged, Reordered}, kind))
    return Dtype::Float32;
  ArrayRef<Argument> promoted = getPromoted(kind, arguments);
  Dtype dtype = promote(promoted.empty() ? arguments.take_front() : promoted);
  bool isFloat =
      dtype == Dtype::Complex64 || (kind == Divided && isIntegral(dtype));
  return isFloat ? Dtype::Float32 : dtype;
}

/// Whether f32 gives what an op of `kind` computes in `dtype`. It holds every
/// half, but rounds in its own way.
static bool canComputeIn(Dtype dtype, ResultKind kind,
                         ArrayRef<Argument> arguments) {
  bool onlyMoves =
      kind >= ResultKind::Selected ||
      (kind == ResultKind::Rounded && arguments.front().getIf<Sequence>());
  return dtype == Dtype::Float32 || isIntegral(dtype) ||
         (isHalf(dtype) && onlyMoves);
}

/// Returns `arguments`, with the operands among them in `dtype`.
static std::vector<Argument> castOperands(Emitter &e, ResultKind kind,
                                          ArrayRef<Argument> arguments,
                                          Dtype dtype) {
  std::vector<Argument> cast = arguments;
  for (auto [index, argument] : llvm::enumerate(cast))
    if (index < getPromoted(kind, arguments).size() ||
        (kind == ResultKind::Filled && !argument.getIf<Sequence>()))
      argument = castOperand(e, argument, dtype);
  return cast;
}

/// Gives a new tensor the dtype that `kind` implies.
static void inferDtype(Emitter &e, ResultKind kind,
                       ArrayRef<Argument> arguments, Tensor &result) {
  TensorRef source;
  arguments.front().forEachTensor(
      [&](const TensorRef &tensor) { source = source ? source : tensor; });
  if (std::optional<bool> rounds = needsRequantizing(kind);
      rounds && source && isQuantized(source->dtype)) {
    result.dtype = source->dtype;
    result.quantizer = source->quantizer;
    if (*rounds)
      result.value = requantizeLike(e, result.value, source->quantizer);
    return;
  }
  result.dtype = getWorkingDtype(kind, arguments);
  if (result.dtype == Dtype::Float32)
    return;
  if (kind == ResultKind::Arithmetic)
    result.value = wrapAround(e, result.value, result.dtype);
  else if (kind == ResultKind::Interpolated)
    result.value = e.fail("this op is not supported on integers; convert them "
                          "with float() first");
}

/// Gives a new tensor the memory that `kind` implies.
static void inferMemory(Aliases &aliases, ResultKind kind,
                        ArrayRef<Argument> arguments, Tensor &result) {
  const auto *source = arguments.front().getIf<TensorRef>();
  // Codes are read through ops that no write could undo.
  bool mayView = source && (!(*source)->quantizer || result.quantizer);
  std::optional<bool> isView = mayView && kind == ResultKind::View;
  if (mayView && kind == ResultKind::Reshaped)
    isView = Aliases::canView(**source, result);
  if (mayView && kind == ResultKind::Contiguous)
    isView = Aliases::isContiguous(**source);
  if ((mayView || arguments.front().getIf<Sequence>()) &&
      kind == ResultKind::Reordered)
    isView = std::nullopt;
  if (isView == true)
    return Aliases::share(**source, result);

  // PyTorch lays a result out like its operands.
  bool isRowMajor =
      kind != ResultKind::Reordered && kind != ResultKind::Contracted;
  for (const Argument &argument : arguments)
    argument.forEachTensor([&](const TensorRef &operand) {
      isRowMajor &= Aliases::isContiguous(*operand) == true;
    });
  aliases.giveOwnMemory(result, isRowMajor || kind == ResultKind::Contiguous ||
                                    (kind == ResultKind::Reshaped && isView));
  if (!isView)
    arguments.front().forEachTensor(
        [&](const TensorRef &other) { Aliases::mayShare(*other, result); });
  const auto *operands =
      kind == ResultKind::Contracted ? arguments[1].getIf<Sequence>() : nullptr;
  if (operands && operands->elements.size() == 1)
    arguments[1].forEachTensor(
        [&](const TensorRef &only) { Aliases::mayShare(*only, result); });
  result.memory->isConstant =
      (kind == ResultKind::View || kind == ResultKind::Reshaped) &&
      arguments.front().getIf<Constant>();
}

static bool isInPlace(StringRef name) {
  return name.ends_with("_") && !name.ends_with("__");
}

static bool hasDataDependentSize(StringRef name) {
  return name.contains("unique") || name.starts_with("aten::nonzero") ||
         name == "aten::argwhere" || name == "aten::masked_select" ||
         name == "aten::bincount" || name.ends_with("::nms");
}

/// Returns the converters of the op `name`, or of its out-of-place form.
static ArrayRef<Converter> findConverters(StringRef name) {
  return ConverterTable::get().lookup(name.drop_back(isInPlace(name)));
}

Argument Importer::refuse(const Node &node, StringRef needed,
                          StringRef reason) {
  InFlightDiagnostic error = emitError(node.loc);
  if (needed.empty() && !declined.empty()) {
    error << declined;
    return Poison();
  }
  error << "unsupported op '" << node.name << "'";
  auto described =
      llvm::map_range(node.arguments, std::mem_fn(&Argument::describe));
  if (hasDataDependentSize(node.name) || hasDataDependentSize(needed))
    error << ": the size of its result depends on the data";
  else if (!reason.empty() || !declined.empty())
    error << ": " << (declined.empty() ? reason : declined);
  else if (!findConverters(node.name).empty() && !node.arguments.empty())
    error << " with the arguments (" << llvm::join(described, ", ") << ")";
  else if (!needed.empty())
    error << ", which needs '" << needed << "'";
  return Poison();
}

Argument Importer::convert(const Node &node) {
  std::optional<Argument> result = tryConvert(node);
  return result ? *result : refuse(node);
}

std::optional<Argument> Importer::tryConvert(const Node &node) {
  if (++numNodes == qtlimits::kMaxOps + 1)
    emitError(node.loc) << "a model may have at most " << qtlimits::kMaxOps
                        << " ops, with its loops unrolled";
  if (numNodes > qtlimits::kMaxOps)
    return Poison();
  declined.clear();
  ArrayRef<Converter> converters = findConverters(node.name);
  if (converters.empty() || node.arguments.empty())
    return std::nullopt;
  for (const Argument &argument : node.arguments)
    if (failed(prepareToRead(argument, node.loc)))
      return Poison();

  bool hasComplex = false;
  for (const Argument &argument : node.arguments)
    argument.forEachTensor([&](const TensorRef &tensor) {
      hasComplex |= tensor->dtype == Dtype::Complex64;
    });
  Emitter emitter = getEmitter(node.loc);
  for (const Converter &converter : converters) {
    if (converter.takesComplex != hasComplex)
      continue;
    ResultKind kind = converter.resultKind;
    Dtype dtype = getWorkingDtype(kind, node.arguments);
    bool canCompute = canComputeIn(dtype, kind, node.arguments);
    std::optional<Argument> result = converter.run(
        emitter, canCompute ? castOperands(emitter, kind, node.arguments, dtype)
                            : node.arguments);
    declined = emitter.declined;
    if (!declined.empty())
      return std::nullopt;
    if (!result)
      continue;
    if (!canCompute)
      return record(pack(emitter.fail(
          "'" + node.name + "' would compute in " + getName(dtype) +
          ", which is not supported; convert its operands with float()")));
    result->forEachTensor([&](const TensorRef &tensor) {
      if (tensor->memory)
        return;
      // A converter may set a dtype itself, as for the indices of a maximum.
      if (tensor->dtype == Dtype::Float32)
        inferDtype(emitter, kind, node.arguments, *tensor);
      if (tensor->value)
        inferMemory(*aliases, kind, node.arguments, *tensor);
    });
    result = record(*result);

    const auto *target = node.arguments.front().getIf<TensorRef>();
    const auto *update = result->getIf<TensorRef>();
    if (!isInPlace(node.name) || !target || !update || *target == *update)
      return *result;
    // An op such as `squeeze_` changes the view, and leaves the memory alone.
    if (kind == ResultKind::View) {
      if (aliases->isFromOutside(**target))
        return record(pack(emitter.fail(
            "this changes the shape of a tensor in a branch or a "
            "loop on a tensor's values; use the out-of-place op")));
      auto isTarget = [&](const Argument &input) {
        return input.getIf<TensorRef>() && *input.getIf<TensorRef>() == *target;
      };
      if ((*update)->value != (*target)->value &&
          llvm::any_of(inputs, isTarget))
        return record(pack(emitter.fail(kWritesInputMessage)));
      **target = **update;
      return *target;
    }
    Typed stored{(*update)->value, (*update)->dtype};
    stored = convertDtype(emitter, stored, (*target)->dtype);
    if (SmallVector<Size> sizes = (*target)->getSizes();
        sizes.size() == (*update)->getSizes().size())
      for (int64_t axis : llvm::seq(std::ssize(sizes)))
        stored.value = emitter.matchSize(stored.value, axis, sizes[axis]);
    (*target)->quantizer = (*update)->quantizer;
    if (!stored.value ||
        failed(aliases->write(emitter, **target, stored.value)))
      return record(Poison());
    return *target;
  }
  return std::nullopt;
}

std::optional<std::string> aten::findMismatch(StringRef name,
                                              const Argument &result,
                                              Dtype dtype,
                                              ArrayRef<int64_t> shape) {
  const auto *tensor = result.getIf<TensorRef>();
  if (!tensor)
    return std::nullopt;
  if ((*tensor)->dtype != dtype)
    return llvm::formatv(
        "'{0}' gives {1} in PyTorch, but qtensor can only compute it in {2}",
        name, getName(dtype), getName((*tensor)->dtype));
  auto own = llvm::map_to_vector((*tensor)->getSizes(),
                                 std::mem_fn(&Size::getStaticOrDynamic));
  if (succeeded(verifyCompatibleShape(own, shape)))
    return std::nullopt;
  auto describe = [](ArrayRef<int64_t> sizes) {
    auto toText = [](int64_t size) {
      return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
    };
    return llvm::join(llvm::map_range(sizes, toText), ", ");
  };
  return llvm::formatv(
      "'{0}' gives the shape [{1}] in PyTorch, but qtensor can only give [{2}]",
      name, describe(shape), describe(own));
}

Argument Importer::addQuantizedConstant(Location loc, const TypedArray &codes,
                                        const NDArray &scales,
                                        const NDArray &zeroPoints,
                                        std::optional<int64_t> axis,
                                        Dtype dtype) {
  Emitter emitter = getEmitter(loc);
  QuantizerAttr quantizer = getDtypeQuantizer(emitter, Formula::RoundThenShift,
                                              scales, zeroPoints, axis, dtype);
  return record(pack(
      Quantized{emitDequantized(emitter, codes, quantizer), quantizer, dtype}));
}

Argument Importer::addVariable(Location loc, const Constant &constant,
                               bool isLocal) {
  Emitter emitter(loc, &function.front(), function.front().begin());
  emitter.hugeIntegers = hugeIntegers;
  if (!getElementType(loc.getContext(), constant.dtype))
    return record(
        pack(emitter.fail("cannot write to " + Argument(constant).describe())));
  Weights contents;
  if (!unpack(emitter, constant, contents))
    return record(Poison());
  Argument variable = record(pack(Typed{contents.value, constant.dtype}));
  if (const auto *tensor = variable.getIf<TensorRef>(); tensor && !isLocal)
    (*tensor)->memory->createdAt = 0;
  return variable;
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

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

/// Reports eps problems in what was imported, so that one run shows them all.
void Importer::checkPartialFunction() {
  // A layer whose result went to a failed op must stay, to be checked.
  Operation *terminator = function.front().getTerminator();
  for (Operation &op : function.front())
    if (isa<ConvOp, ContractOp>(op))
      terminator->insertOperands(0, op.getResults());
  function.removeResAttrsAttr();
  refreshSignature(function);

  // Those results could have dims, which would be an error of our making.
  if (hasLabelOps(function))
    return;
  PassManager passes(function.getContext(), func::FuncOp::getOperationName());
  passes.addPass(createRecognizeQuantizersPass());
  passes.addPass(createPropagateEpsPass());
  passes.addPass(createMoveScalesPass());
  passes.addPass(createCheckEpsPass({/*strict=*/true}));
  (void)passes.run(function);
}

OwningOpRef<ModuleOp> Importer::finish(const Argument &result) {
  Location loc = function.getLoc();
  Emitter emitter = getEmitter(loc);
  sizeEquations.describeAll();
  Builder builder(loc.getContext());
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> resultAttrs;
  result.forEachLeaf([&](const Argument &leaf) {
    if (failed(prepareToRead(leaf, loc)))
      return;
    Typed tensor;
    bool isTensor = leaf.getIf<Constant>() || leaf.getIf<TensorRef>();
    Type element = isTensor && unpack(emitter, leaf, tensor)
                       ? getElementType(loc.getContext(), tensor.dtype)
                       : Type();
    if (!element) {
      emitError(tensor.value ? tensor.value.getLoc() : loc)
          << "the model must return tensors of float32, bool or an integer "
             "dtype, but returns "
          << leaf.describe();
      return;
    }
    results.push_back(
        element.isF32()
            ? tensor.value
            : emitter.encode(tensor.value, element, *getRange(tensor.dtype)));
    if (element.getIntOrFloatBitWidth() >= 32 && !element.isF32()) {
      Operation *encode = results.back().getDefiningOp();
      encode->setLoc(tensor.value.getLoc());
      encode->setDiscardableAttr(QTensorDialect::kExactAttrName,
                                 builder.getUnitAttr());
    }
    NamedAttrList attrs;
    if (tensor.dtype == Dtype::Bool)
      attrs.set(kDtypeAttrName, TypeAttr::get(builder.getI1Type()));
    resultAttrs.push_back(attrs.getDictionary(loc.getContext()));
  });

  auto atEnd = OpBuilder::atBlockEnd(&function.front());
  func::ReturnOp::create(atEnd, loc, results);
  refreshSignature(function);
  function.setAllResultAttrs(resultAttrs);
  int64_t numLeaves = 0;
  if (result.getIf<Sequence>())
    function->setDiscardableAttr(kResultTreeAttrName,
                                 builder.getStringAttr(llvm::formatv(
                                     "{0}", getResultTree(result, numLeaves))));
  if (hasFailed()) {
    if (strict)
      checkPartialFunction();
    return nullptr;
  }
  // A slice may matter only for its size.
  declareLeastSizes(function, getLeastSizes(function));
  // An unused op may still have names or dims that must be checked.
  if (!hasLabelOps(function))
    eraseDeadOps(function);
  return std::move(module);
}

//===- Reader.cpp - Read TorchScript by partial evaluation ----------------===//
//
// The reader runs a module's graph on stand-ins for its inputs. What depends on
// constants alone, LibTorch computes, so weights get the very bits that PyTorch
// gives them, and branches and loops over shapes and flags vanish. Quantizers,
// and whatever depends on an input, go to the importer.
//
//===----------------------------------------------------------------------===//

#include "Reader.h"

#include "SourceLines.h"
#include "Values.h"
#include "qtensor/Support/Cancellation.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Regex.h"

#include <ATen/ScalarOps.h>
#include <torch/csrc/jit/api/function_impl.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace jit = torch::jit;
namespace prim = c10::prim;
using c10::IValue;
using jit::Stack;

/// Whether `node` only moves the elements of a container, or tests for `None`.
/// PyTorch can run such an op whatever the elements are.
static bool isContainerOp(jit::Node *node) {
  static const llvm::StringSet<> names{
      "aten::__contains__", "aten::get",       "aten::__getitem__",
      "aten::_set_item",    "aten::add",       "aten::append",
      "aten::extend",       "aten::insert",    "aten::items",
      "aten::keys",         "aten::len",       "aten::list",
      "aten::mul",          "aten::pop",       "aten::slice",
      "aten::values",       "prim::TupleIndex"};
  // A list is searched by its elements' values.
  if (node->kind() == c10::aten::__contains__ &&
      node->input(0)->type()->kind() != c10::TypeKind::DictType)
    return false;
  if (node->kind() == c10::aten::__is__ || node->kind() == c10::aten::__isnot__)
    return true;
  return names.contains(node->kind().toQualString()) &&
         llvm::is_contained({c10::TypeKind::ListType, c10::TypeKind::TupleType,
                             c10::TypeKind::DictType},
                            node->input(0)->type()->kind());
}

static bool endsInRaise(jit::Block *block) {
  return block->return_node()->prev()->kind() == prim::RaiseException;
}

static IValue buildList(const c10::ListType &type, const Stack &elements) {
  c10::impl::GenericList list(type.getElementType());
  for (const IValue &element : elements)
    list.push_back(element);
  return list;
}

static IValue buildDict(const c10::DictType &type, const Stack &keysAndValues) {
  c10::impl::GenericDict dict(type.getKeyType(), type.getValueType());
  for (size_t index = 0; index < keysAndValues.size(); index += 2)
    dict.insert_or_assign(keysAndValues[index], keysAndValues[index + 1]);
  return dict;
}

std::string aten::getMessage(const std::exception &exception) {
  const auto *error = dynamic_cast<const c10::Error *>(&exception);
  return StringRef(error ? error->what_without_backtrace() : exception.what())
      .trim()
      .str();
}

/// Returns the address of what an in-place op on `value` would change, or null.
static const void *getIdentity(const IValue &value) {
  if (value.isList() || value.isGenericDict())
    return value.internalToPointer();
  return getMemory(value);
}

//===----------------------------------------------------------------------===//
// Locations
//===----------------------------------------------------------------------===//

/// Returns the line of the user's that `node` came from, or null.
static FileLineColLoc findUserLine(MLIRContext *context, jit::Node *node) {
  // A node's own range points into the archive's generated code.
  std::optional<jit::SourceRange> range =
      node->sourceRange().findSourceRangeThatGenerated();
  if (!range || !range->source())
    return {};
  auto position = range->file_line_col();
  // The range of a traced node is all of a text that holds the Python stack.
  if (!position || range->start() == 0)
    return findUserFrame(context, range->source()->text_str().str());
  const auto &[file, line, column] = *position;
  return isUserFile(file) ? FileLineColLoc::get(context, file, line, column + 1)
                          : FileLineColLoc();
}

Location Reader::getLocation() const {
  if (frames.empty())
    return fileLoc;
  MLIRContext *context = fileLoc.getContext();
  Location loc = fileLoc;
  for (const Frame &frame : llvm::reverse(frames)) {
    if (FileLineColLoc line = findUserLine(context, frame.node)) {
      loc = line;
      break;
    }
  }
  StringRef path = frames.back().modulePath;
  return path.empty() ? loc : NameLoc::get(StringAttr::get(context, path), loc);
}

Stack Reader::fail(jit::Node *node, const Twine &message) {
  importer.emitError(getLocation()) << message;
  return getPoison(node->outputs().size());
}

//===----------------------------------------------------------------------===//
// Calls and blocks
//===----------------------------------------------------------------------===//

Stack Reader::call(jit::Function &function, Stack arguments) {
  if (!function.isGraphFunction()) {
    function.run(arguments);
    return arguments;
  }
  StringRef path = frames.empty() ? "" : frames.back().modulePath;
  if (!arguments.empty() && arguments.front().isObject())
    if (auto found = modulePaths.find(&arguments.front().toObjectRef());
        found != modulePaths.end())
      path = found->second;
  frames.emplace_back().modulePath = path;
  Stack results =
      run(jit::toGraphFunction(function).graph()->block(), arguments);
  frames.pop_back();
  return results;
}

Stack Reader::run(jit::Block *block, const Stack &arguments) {
  auto bind = [&](auto names, const Stack &values) {
    for (auto [name, value] : llvm::zip(names, values))
      frames.back().values[name] = value;
  };
  auto lookUp = [&](auto names) {
    Stack values;
    for (const jit::Value *name : names)
      values.push_back(frames.back().values.lookup(name));
    return values;
  };
  bind(block->inputs(), arguments);
  for (jit::Node *node : block->nodes()) {
    if (isCancelled(fileLoc.getContext()))
      throw Cancelled();
    ++numExecutedNodes;
    frames.back().node = node;
    Stack results;
    try {
      results = run(node, lookUp(node->inputs()));
    } catch (const std::exception &exception) {
      results = fail(node, "PyTorch cannot run '" +
                               Twine(node->kind().toQualString()) +
                               "': " + getMessage(exception));
    }
    for (const IValue &result : results)
      if (ownObjects && getIdentity(result) && result.use_count() == 1 &&
          (!result.isTensor() || result.toTensor().storage().unique()))
        ownObjects->try_emplace(getIdentity(result), result);
    bind(node->outputs(), results);
  }
  return lookUp(block->outputs());
}

Stack Reader::runCall(jit::Node *node, Stack inputs) {
  if (node->kind() == prim::CallFunction) {
    inputs.erase(inputs.begin());
    auto &callee = node->input(0)->type()->expectRef<c10::FunctionType>();
    return call(*callee.function(), std::move(inputs));
  }
  c10::ClassTypePtr type = inputs.front().toObjectRef().type();
  StringRef name = type->name() ? type->name()->qualifiedName() : StringRef();
  if (name.contains(".torch.ao.quantization.observer.")) {
    // There is one for every layer, and they all have the same cure.
    if (!std::exchange(hasReportedObserver, true))
      return fail(node, kObserverIsOnMessage);
    return getPoison(node->outputs().size());
  }
  return call(type->getMethod(node->s(c10::attr::name)), std::move(inputs));
}

Stack Reader::run(jit::Node *node, Stack inputs) {
  size_t numResults = node->outputs().size();
  switch (node->kind()) {
  case prim::Constant: {
    IValue constant = jit::toIValue(node->output()).value_or(IValue());
    if (constant.isTensor())
      addState(constant);
    constants.recordNumber(constant);
    return {constant};
  }
  case prim::Uninitialized:
    return {getUnset()};
  case prim::unchecked_cast:
    return inputs;
  case prim::device:
    return {c10::Device(c10::kCPU)};
  case prim::is_cuda:
  case prim::requires_grad:
    return {false};
  case c10::aten::__and__:
    if (inputs[0].isBool() && isImported(inputs[1]))
      return {inputs[0].toBool() ? inputs[1] : inputs[0]};
    break;
  case c10::aten::type_as:
    // A constant stays one, whatever tensor it takes its dtype from.
    if (inputs[0].isTensor() && isImported(inputs[1]) &&
        !constants.isVariable(inputs[0])) {
      Argument dtype = importer.convert(
          {"prim::dtype", {toArgument(inputs[1])}, getLocation()});
      if (const auto *number = dtype.getIf<int64_t>())
        return {inputs[0].toTensor().to(static_cast<c10::ScalarType>(*number))};
    }
    break;
  case prim::If:
    return runIf(node, inputs.front());
  case prim::Loop:
    return runLoop(node, std::move(inputs));
  case prim::CallFunction:
    return runCall(node, std::move(inputs));
  case prim::ListConstruct:
    return {
        buildList(node->output()->type()->expectRef<c10::ListType>(), inputs)};
  case prim::TupleConstruct:
    return {c10::ivalue::Tuple::create(std::move(inputs))};
  case prim::DictConstruct:
    return {
        buildDict(node->output()->type()->expectRef<c10::DictType>(), inputs)};
  case c10::aten::warn:
  case prim::Print:
    return {};
  case prim::RaiseException:
    // After an error, the reader also visits branches that would not be taken.
    if (importer.hasFailed())
      return {};
    if (!ownObjects)
      return fail(node, "the model rejects inputs of this shape: " +
                            inputs.front().toStringRef());
    // The run fails if it takes the branches that lead here.
    importer.convert(
        {"qtensor::check",
         {int64_t{0}, "the model raises: " + inputs.front().toStringRef()},
         getLocation()});
    return {};
  case c10::aten::format:
    // The message of a check is fixed, so it leaves out run-time values.
    if (llvm::any_of(inputs, isImported) && endsInRaise(node->owningBlock()))
      return {inputs.front()};
    break;
  default:
    break;
  }

  if (static const auto isNested = c10::Symbol::prim("is_nested");
      node->kind() == isNested)
    return {false};
  // The rest look into their first input.
  if (node->kind().is_prim() && !inputs.empty() && isPoison(inputs.front()))
    return getPoison(numResults);
  switch (node->kind()) {
  case prim::GetAttr:
    return {inputs.front().toObjectRef().getAttr(node->s(c10::attr::name))};
  case prim::SetAttr:
    return fail(node, kChangesStateMessage);
  case prim::CallMethod:
    return runCall(node, std::move(inputs));
  case prim::ListUnpack:
  case prim::TupleUnpack:
    if (Stack elements = getElements(inputs[0]); elements.size() == numResults)
      return elements;
    return fail(node, "this list does not have " + Twine(numResults) +
                          " elements to unpack");
  default:
    return runOp(node, std::move(inputs));
  }
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// Whether `node` adds to a batch norm's count of batches, as a graph that PT2E
/// has prepared does even in eval mode. No result depends on that count.
static bool countsBatches(jit::Node *node, const Stack &inputs) {
  if (node->kind() != c10::aten::add_ || !inputs.front().isTensor())
    return false;
  jit::Node *source = node->input(0)->node();
  return source->kind() == prim::GetAttr &&
         StringRef(source->s(c10::attr::name))
             .ends_with("num_batches_tracked") &&
         !node->output()->hasUses() && node->input(0)->uses().size() == 1;
}

/// Whether `node` is how a trace records what Python does with numbers.
static bool givesNumber(jit::Node *node) {
  static const llvm::StringSet<> names{
      "prim::NumToTensor", "aten::add", "aten::sub",          "aten::rsub",
      "aten::mul",         "aten::div", "aten::floor_divide", "aten::remainder",
      "aten::pow",         "aten::neg", "aten::reciprocal"};
  return names.contains(node->kind().toQualString());
}

/// Whether `node` is a scripted `x.view(dtype)`. TorchScript takes the dtype
/// for its number, and that for a size, so only the source tells.
static bool viewsAsDtype(jit::Node *node) {
  if (node->kind() != c10::aten::view)
    return false;
  jit::Node *sizes = node->input(1)->node();
  if (sizes->kind() != prim::ListConstruct || sizes->inputs().size() != 1)
    return false;
  if (sizes->input()->node()->kind() == prim::dtype)
    return true;
  std::optional<jit::SourceRange> callee =
      node->sourceRange().findSourceRangeThatGenerated();
  if (!callee || !callee->source())
    return false;
  static const llvm::Regex dtype(
      R"(^\([[:space:]]*torch\.[a-z0-9_]+[[:space:]]*\))");
  std::string text = callee->source()->text_str().str();
  return dtype.match(StringRef(text).substr(callee->end()));
}

void Reader::addState(const IValue &value) {
  if (const void *identity = getIdentity(value))
    moduleState.insert(identity);
  for (const IValue &element : getElements(value))
    addState(element);
}

/// Runs an in-place op on state. That is harmless if it changes nothing, as
/// when a model clips weights that it has clipped before.
Stack Reader::runWriteToState(jit::Node *node, Stack inputs) {
  at::Tensor target = inputs.front().toTensor(), before = target.clone();
  node->getOperation()(inputs);
  if (target.equal(before) || importer.hasFailed())
    return inputs;
  return fail(node, kChangesStateMessage);
}

/// Hands a constant tensor over to the importer, if that is to write to it.
LogicalResult Reader::prepareToWrite(const IValue &target, bool isKnown) {
  if (moduleState.contains(getIdentity(target)) && !importer.hasFailed())
    return importer.emitError(getLocation()) << kChangesStateMessage;
  bool isCertain = !ownObjects || ownObjects->contains(getIdentity(target));
  if (!isCertain && (target.isList() || target.isGenericDict()))
    return importer.emitError(getLocation())
           << "this changes a list or a dict in a branch or a loop on a "
              "tensor's "
              "values, so its length would depend on them";
  if (target.isTensor() && (!isCertain || !isKnown))
    constants.makeVariable(target.toTensor(), isCertain, getLocation());
  return success();
}

Stack Reader::runOp(jit::Node *node, Stack inputs) {
  const c10::FunctionSchema *schema = node->maybeSchema();
  StringRef name = node->kind().toQualString();
  auto isKnown = [&] {
    if (isContainerOp(node))
      return llvm::none_of(inputs, isPoison) ||
             node->kind() == c10::aten::append;
    return schema && !node->isNondeterministic() && !mustBeImported(name) &&
           llvm::none_of(inputs, [&](const IValue &input) {
             return isImported(input) || constants.isVariable(input);
           });
  };
  if (countsBatches(node, inputs))
    return {inputs.front()};
  bool isWrite = schema && !inputs.empty() &&
                 schema->is_mutable({c10::SchemaArgType::input, 0});
  if (isWrite && moduleState.contains(getMemory(inputs.front())) && isKnown())
    return runWriteToState(node, std::move(inputs));
  if (isWrite && failed(prepareToWrite(inputs.front(), isKnown())))
    return getPoison(node->outputs().size());
  if (!isKnown() && schema &&
      llvm::any_of(schema->arguments(), std::mem_fn(&c10::Argument::is_out)))
    return fail(node, "unsupported op '" + name + "' with out=");
  if (isLabelledView(name) && inputs.front().isTensor() &&
      !moduleState.contains(getMemory(inputs.front())) &&
      constants.isPlain(inputs.front().toTensor()))
    constants.makeVariable(
        inputs.front().toTensor(),
        !ownObjects || ownObjects->contains(getIdentity(inputs.front())),
        getLocation());
  if (!isKnown())
    return import(node, std::move(inputs));
  // Outside of Python, this op has no kernel.
  if (name == "qtensor::set_names")
    return {inputs.front()};

  std::vector<double> steps = constants.predictSteps(name, inputs);
  // Among themselves, numbers keep the width that Python gives them.
  bool hasOnlyNumbers = llvm::all_of(inputs, [&](const IValue &input) {
    return !input.isTensor() || constants.isNumber(input);
  });
  if (!hasOnlyNumbers)
    for (IValue &input : llvm::drop_begin(inputs, isWrite))
      input = constants.wrapIfNumber(input);
  if (schema->is_vararg())
    inputs.emplace_back(std::ssize(inputs));
  node->getOperation()(inputs);
  if (inputs.size() != 1)
    return inputs;
  constants.recordSteps(inputs.front(), std::move(steps));
  if (hasOnlyNumbers && givesNumber(node))
    constants.recordNumber(inputs.front());
  return inputs;
}

Stack Reader::import(jit::Node *node, Stack inputs) {
  size_t numResults = node->outputs().size();
  // Arithmetic on the sizes of a tensor that failed is no problem of its own.
  bool givesTensors = llvm::any_of(node->outputs(), [](jit::Value *output) {
    return StringRef(output->type()->str()).contains("Tensor");
  });
  if (llvm::any_of(inputs, isPoison) && (!givesTensors || isContainerOp(node)))
    return getPoison(numResults);

  if (node->kind() == c10::aten::fused_moving_avg_obs_fake_quant) {
    if (inputs[1].isTensor() && inputs[1].toTensor().is_nonzero() &&
        std::exchange(hasReportedObserver, true))
      return getPoison(numResults);
    refreshFusedQuantizer(inputs);
  }
  Node call{node->kind().toQualString(), {}, getLocation()};
  for (const IValue &input : inputs)
    call.arguments.push_back(constants.toArgument(input, call.loc));
  if (viewsAsDtype(node))
    return fail(node, "the bits of a tensor cannot be viewed as another dtype");
  std::optional<Stack> decomposed;
  auto convert = [&]() -> Argument {
    if (std::optional<Argument> result = importer.tryConvert(call))
      return *result;
    decomposed = decompose(node, inputs, call);
    if (llvm::any_of(*decomposed, isPoison))
      return Poison();
    return toArgument(numResults == 1
                          ? decomposed->front()
                          : c10::ivalue::Tuple::create(*decomposed));
  };
  IValue result =
      toIValue(rehearsal.convertAndVerify(node, inputs, call, convert));
  if (isPoison(result))
    return getPoison(numResults);
  if (decomposed)
    return *decomposed;
  if (numResults != 1)
    return getElements(result);
  // A quotient of run-time sizes may be a number, where a trace has a tensor.
  if ((result.isInt() || result.isBool()) &&
      node->output()->type()->kind() == c10::TypeKind::TensorType) {
    result = c10::scalar_to_tensor(result.toScalar());
    constants.recordNumber(result);
  }
  return {result};
}

Argument aten::readForward(const jit::Module &module, Stack arguments,
                           Importer &importer, Decomposer decomposer,
                           Location fileLoc) {
  c10::NoGradGuard noGrad;
  Reader reader(module, importer, decomposer, fileLoc);
  return reader.toArgument(
      reader.call(module.type()->getMethod("forward"), std::move(arguments))
          .front());
}

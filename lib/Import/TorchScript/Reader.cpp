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

#include "llvm/ADT/StringSet.h"

#include <torch/csrc/jit/api/function_impl.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace jit = torch::jit;
namespace prim = c10::prim;
using c10::IValue;
using jit::Stack;

/// Loops are unrolled, so this bounds the time that a runaway one can take.
constexpr int64_t kMaxExecutedNodes = 2'000'000;

constexpr llvm::StringLiteral kChangesStateMessage =
    "the model changes its own state when it runs, so it has no fixed result; "
    "if it is in training mode, call eval() on it";

/// Whether `node` only moves the elements of a container, or tests for `None`.
/// PyTorch can run such an op whatever the elements are.
static bool isContainerOp(jit::Node *node) {
  static const llvm::StringSet<> names{
      "aten::__getitem__", "aten::_set_item", "aten::add",       "aten::append",
      "aten::extend",      "aten::insert",    "aten::items",     "aten::keys",
      "aten::len",         "aten::list",      "aten::mul",       "aten::pop",
      "aten::slice",       "aten::values",    "prim::TupleIndex"};
  if (node->kind() == c10::aten::__is__ || node->kind() == c10::aten::__isnot__)
    return true;
  return names.contains(node->kind().toQualString()) &&
         llvm::is_contained({c10::TypeKind::ListType, c10::TypeKind::TupleType,
                             c10::TypeKind::DictType},
                            node->input(0)->type()->kind());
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

namespace {

class Reader {
public:
  Reader(const jit::Module &module, Importer &importer, Location fileLoc)
      : importer(importer), fileLoc(fileLoc) {
    for (const auto &[path, child] : module.named_modules())
      modulePaths[child._ivalue().get()] = path;
    for (const IValue &attribute : module.attributes())
      if (const c10::StorageImpl *memory = getMemory(attribute))
        moduleState.insert(memory);
  }

  /// Runs `function`. If it is a method, the first argument is its object.
  Stack call(jit::Function &function, Stack arguments);

private:
  struct Frame {
    StringRef modulePath;
    /// The node that is running, which for outer frames is a call.
    jit::Node *node;
    DenseMap<const jit::Value *, IValue> values;
  };

  static const c10::StorageImpl *getMemory(const IValue &value) {
    return value.isTensor() && value.toTensor().has_storage()
               ? value.toTensor().storage().unsafeGetStorageImpl()
               : nullptr;
  }

  Stack run(jit::Block *block, const Stack &arguments);
  Stack run(jit::Node *node, Stack inputs);
  Stack runCall(jit::Node *node, Stack inputs);
  Stack runIf(jit::Node *node, const IValue &condition);
  Stack runLoop(jit::Node *node, Stack inputs);
  Stack runOp(jit::Node *node, Stack inputs);
  Stack import(jit::Node *node, Stack inputs);

  Location getLocation() const;
  /// Reports `message`, and returns poison for each result of `node`.
  Stack fail(jit::Node *node, const Twine &message);

  Importer &importer;
  Location fileLoc;
  std::vector<Frame> frames;
  DenseMap<const c10::ivalue::Object *, std::string> modulePaths;
  /// The memory of parameters and buffers.
  DenseSet<const c10::StorageImpl *> moduleState;
  /// Constants that an imported op has overwritten, kept alive by their memory.
  DenseMap<const c10::StorageImpl *, IValue> overwritten;
  int64_t numExecutedNodes = 0;
  bool hasReportedObserver = false;
};

} // namespace

static Stack getPoison(size_t count) {
  return Stack(count, toIValue(Poison()));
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
// Control flow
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

Stack Reader::runIf(jit::Node *node, const IValue &condition) {
  if (!isPoison(condition))
    return run(node->blocks()[condition.toBool() ? 0 : 1], {});
  // The import has failed already, but either branch may hold more to report.
  for (jit::Block *block : node->blocks())
    run(block, {});
  return getPoison(node->outputs().size());
}

/// The inputs are the trip count, the condition and the carried values. The
/// body has the iteration in place of the first two, and gives the condition.
Stack Reader::runLoop(jit::Node *node, Stack inputs) {
  jit::Block *body = node->blocks().front();
  IValue tripCount = inputs.front();
  Stack state(inputs.begin() + 1, inputs.end());
  for (int64_t iteration = 0;; ++iteration) {
    frames.back().node = node;
    if (isPoison(tripCount) || isPoison(state.front())) {
      run(body, getPoison(state.size()));
      return getPoison(node->outputs().size());
    }
    if (isImported(tripCount))
      return fail(node,
                  "this loop runs over a size that is chosen at run time");
    if (iteration >= tripCount.toInt() || !state.front().toBool())
      return {state.begin() + 1, state.end()};
    if (++numExecutedNodes > kMaxExecutedNodes)
      return fail(node, "unrolling this loop takes more than " +
                            Twine(kMaxExecutedNodes) + " steps");
    state.front() = iteration;
    state = run(body, state);
  }
}

Stack Reader::run(jit::Node *node, Stack inputs) {
  size_t numResults = node->outputs().size();
  switch (node->kind()) {
  case prim::Constant:
    return {jit::toIValue(node->output()).value_or(IValue())};
  case prim::Uninitialized:
    return {IValue()};
  case prim::unchecked_cast:
    return inputs;
  case prim::device:
    return {c10::Device(c10::kCPU)};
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
    return fail(node, "the model rejects inputs of this shape: " +
                          inputs.front().toStringRef());
  default:
    break;
  }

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

Stack Reader::runOp(jit::Node *node, Stack inputs) {
  const c10::FunctionSchema *schema = node->maybeSchema();
  for (const IValue &input : inputs)
    if (overwritten.contains(getMemory(input)))
      return fail(node, "this reads a constant tensor after an in-place write "
                        "to it, which is not supported; use the out-of-place "
                        "op");
  const c10::StorageImpl *target =
      schema && !inputs.empty() &&
              schema->is_mutable({c10::SchemaArgType::input, 0})
          ? getMemory(inputs.front())
          : nullptr;
  if (moduleState.contains(target) && !importer.hasFailed())
    return fail(node, kChangesStateMessage);

  bool isKnown = isContainerOp(node) ? llvm::none_of(inputs, isPoison) ||
                                           node->kind() == c10::aten::append
                                     : llvm::none_of(inputs, isImported);
  if (!isKnown || !schema || node->isNondeterministic() ||
      isQuantizer(node->kind().toQualString())) {
    if (target)
      overwritten[target] = inputs.front();
    return import(node, std::move(inputs));
  }
  if (schema->is_vararg())
    inputs.emplace_back(std::ssize(inputs));
  node->getOperation()(inputs);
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
    call.arguments.push_back(toArgument(input, importer, call.loc));
  IValue result = toIValue(importer.convert(call));
  if (isPoison(result))
    return getPoison(numResults);
  return numResults == 1 ? Stack{result} : result.toListRef().vec();
}

Argument aten::readForward(const jit::Module &module, Stack arguments,
                           Importer &importer, Location fileLoc) {
  c10::NoGradGuard noGrad;
  Stack results =
      Reader(module, importer, fileLoc)
          .call(module.type()->getMethod("forward"), std::move(arguments));
  return toArgument(results.front(), importer, fileLoc);
}

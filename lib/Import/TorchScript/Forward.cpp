//===- Forward.cpp - Import the forward method of a module ----------------===//

#include "Archive.h"
#include "Reader.h"
#include "Values.h"
#include "qtensor/Import/TorchScript.h"
#include "qtensor/Support/FloatEnvironment.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace jit = torch::jit;
using jit::Stack;

/// Returns `leaves` nested as `tree` says, or poison if that is malformed.
static Argument nest(const llvm::json::Value &tree, ArrayRef<Argument> leaves) {
  if (std::optional<uint64_t> index = tree.getAsUINT64())
    return *index < leaves.size() ? leaves[*index] : Poison();
  const llvm::json::Object *node = tree.getAsObject();
  if (!node || node->size() != 1 || !node->begin()->second.getAsArray())
    return Poison();
  const auto &[kind, children] = *node->begin();
  // The names or the eps that follow the leaf are no part of the argument.
  if ((kind == "named" || kind == "eps") && !children.getAsArray()->empty())
    return nest(children.getAsArray()->front(), leaves);
  Sequence sequence{
      kind == "tuple" ? Sequence::Kind::Tuple : Sequence::Kind::List, {}};
  if (kind == "dict")
    sequence.kind = Sequence::Kind::Dict;
  for (const llvm::json::Value &child : *children.getAsArray()) {
    const llvm::json::Array *pair =
        kind == "dict" ? child.getAsArray() : nullptr;
    if (kind == "dict" &&
        (!pair || pair->size() != 2 || !pair->front().getAsString()))
      return Poison();
    if (pair)
      sequence.keys.push_back(pair->front().getAsString()->str());
    sequence.elements.push_back(nest(pair ? pair->back() : child, leaves));
  }
  return sequence;
}

/// Whether a parameter of `type` takes `argument`.
static bool accepts(const c10::TypePtr &type, const Argument &argument) {
  const auto *sequence = argument.getIf<Sequence>();
  if (!sequence)
    return argument.getIf<TensorRef>() &&
           c10::TensorType::get()->isSubtypeOf(*type);
  if (auto optional = type->cast<c10::OptionalType>())
    return accepts(optional->getElementType(), argument);
  constexpr std::array kKinds{c10::TypeKind::ListType, c10::TypeKind::TupleType,
                              c10::TypeKind::DictType};
  if (type->kind() != kKinds[llvm::to_underlying(sequence->kind)])
    return false;
  if (sequence->kind == Sequence::Kind::Tuple)
    return llvm::equal(type->containedTypes(), sequence->elements, accepts);
  return llvm::all_of(sequence->elements, [&](const Argument &element) {
    return accepts(type->containedTypes().back(), element);
  });
}

/// Returns the arguments of `forward`: the module, `inputs`, and defaults.
static std::optional<Stack> bindArguments(const jit::Module &module,
                                          const jit::Function &forward,
                                          ArrayRef<Argument> inputs,
                                          StringRef tree, Location loc) {
  Argument nested;
  if (std::optional<llvm::json::Value> parsed =
          llvm::expectedToOptional(llvm::json::parse(tree)))
    nested = nest(*parsed, inputs);
  if (const auto *tuple = nested.getIf<Sequence>())
    inputs = tuple->elements;

  Stack arguments{module._ivalue()};
  llvm::append_range(arguments, llvm::map_range(inputs, aten::toIValue));
  ArrayRef<c10::Argument> parameters = forward.getSchema().arguments();
  for (auto [index, parameter] :
       llvm::drop_begin(llvm::enumerate(parameters))) {
    if (index == arguments.size() && parameter.default_value()) {
      arguments.push_back(*parameter.default_value());
    } else if (index <= inputs.size() &&
               !accepts(parameter.type(), inputs[index - 1])) {
      emitError(loc)
          << "inputs must be tensors, nested as the model takes them, but '"
          << parameter.name() << "' is a " << parameter.type()->str()
          << ", and got " << inputs[index - 1].describe();
      return std::nullopt;
    }
  }
  if (arguments.size() == parameters.size())
    return arguments;
  emitError(loc) << "the model takes " << parameters.size() - 1
                 << " inputs, but " << inputs.size() << " were given";
  return std::nullopt;
}

OwningOpRef<ModuleOp> qtensor::importTorchScript(llvm::MemoryBufferRef archive,
                                                 const Signature &signature,
                                                 MLIRContext &context,
                                                 bool strict,
                                                 Decomposer decomposer) {
  Location loc =
      FileLineColLoc::get(&context, archive.getBufferIdentifier(), 0, 0);
  FailureOr<SmallVector<Type>> inputTypes = signature.getTypes(loc);
  // LibTorch warns that the quantized dtypes, which it unpacks, are deprecated.
  struct : c10::WarningHandler {
    void process(const c10::Warning &) override {}
  } ignoreWarnings;
  c10::WarningUtils::WarningHandlerGuard warningGuard(&ignoreWarnings);
  std::optional<jit::Module> module = loadModule(archive, loc);
  if (failed(inputTypes) || !module)
    return nullptr;
  jit::Function *forward = module->type()->findMethod("forward");
  if (!forward) {
    emitError(loc) << "the model has no forward method";
    return nullptr;
  }

  if (!module->type()->getForwardPreHooks().empty() ||
      !module->type()->getForwardHooks().empty()) {
    emitError(loc) << "the hooks of a TorchScript model itself cannot be "
                      "compiled; script a module that calls it";
    return nullptr;
  }

  DefaultFloatEnvironment environment;
  Importer importer(loc, *inputTypes, signature.labels, strict);
  std::optional<Stack> arguments = bindArguments(
      *module, *forward, importer.getInputs(), signature.tree, loc);
  if (!arguments)
    return nullptr;
  try {
    return importer.finish(
        readForward(*module, *arguments, importer, decomposer, loc));
  } catch (const Cancelled &) {
    return nullptr;
  } catch (const std::exception &exception) {
    // LibTorch reads some records, such as source lines, only on demand.
    emitError(loc) << "this file is damaged: " << getMessage(exception);
    return nullptr;
  }
}

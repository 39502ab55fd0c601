//===- Rehearsal.cpp - Hold imported ops to PyTorch's own rules -----------===//

#include "Rehearsal.h"

#include "Reader.h"
#include "Values.h"
#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/empty.h>

#include <sstream>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace jit = torch::jit;
using c10::IValue;
using jit::Stack;

/// An op on larger tensors is not run, which bounds the time that this takes.
constexpr int64_t kMaxRehearsedElements = 1 << 21;

/// Returns the value of `size` in a rehearsal.
static int64_t getSample(Size size) {
  constexpr int64_t kSample = 8;
  return size.evaluate(
      [&](Symbol symbol) { return std::min(symbol.getBound(), kSample); });
}

static SmallVector<int64_t> getSampleShape(const Tensor &tensor) {
  return llvm::map_to_vector(tensor.getSizes(), [](Size size) {
    return std::max<int64_t>(getSample(size), 1);
  });
}

static bool isTooLarge(const Tensor &tensor) {
  // No converter computes in halves, so this is what refuses them.
  return tensor.dtype != Dtype::Float16 && tensor.dtype != Dtype::BFloat16 &&
         ShapedType::getNumElements(getSampleShape(tensor)) >
             kMaxRehearsedElements;
}

namespace {
/// The arguments of one op, with stand-ins for what only a run knows.
class StandIns {
public:
  StandIns(const Constants &constants, jit::Node *node,
           ArrayRef<IValue> inputs);

  /// Runs the op with `fill` in every tensor that stands in.
  Stack run(jit::Node *node, int64_t fill);

  bool canRun = true;
  /// Whether a run-time size or number had to be chosen. An error or a size may
  /// then be due to that choice.
  bool hasGuesses = false;
  /// What tells this call from others.
  std::ostringstream key;

private:
  IValue replace(const IValue &value, c10::TypePtr type);
  IValue replaceImported(const Argument &argument, bool wantsTensor);
  at::Tensor addTensor(ArrayRef<int64_t> shape, c10::ScalarType dtype);

  const Constants &constants;
  Stack arguments;
  std::vector<at::Tensor> tensors;
};
} // namespace

StandIns::StandIns(const Constants &constants, jit::Node *node,
                   ArrayRef<IValue> inputs)
    : constants(constants) {
  key << node->maybeSchema() << std::hexfloat;
  for (auto [value, input] : llvm::zip_equal(inputs, node->inputs()))
    arguments.push_back(replace(value, input->type()));
}

at::Tensor StandIns::addTensor(ArrayRef<int64_t> shape, c10::ScalarType dtype) {
  return tensors.emplace_back(
      at::empty(c10::IntArrayRef(shape.data(), shape.size()), dtype));
}

IValue StandIns::replaceImported(const Argument &argument, bool wantsTensor) {
  if (const auto *size = argument.getIf<Size>()) {
    hasGuesses = true;
    int64_t sample = getSample(*size);
    return wantsTensor ? IValue(at::native::wrapped_scalar_tensor(sample))
                       : IValue(sample);
  }
  const auto *tensor = argument.getIf<TensorRef>();
  auto dtype =
      static_cast<c10::ScalarType>(tensor ? (*tensor)->dtype : Dtype());
  if (!tensor || c10::isQIntType(dtype) || isTooLarge(**tensor)) {
    canRun = false;
    return {};
  }
  hasGuesses |= !wantsTensor ||
                !getTensorType((*tensor)->value).getNumElements().isStatic();
  if (wantsTensor)
    return addTensor(getSampleShape(**tensor), dtype);
  if (c10::isFloatingType(dtype))
    return 1.0;
  return dtype == at::kBool ? IValue(true) : IValue(1);
}

IValue StandIns::replace(const IValue &value, c10::TypePtr type) {
  if (auto optional = type->cast<c10::OptionalType>())
    type = optional->getElementType();
  if (auto list = type->cast<c10::ListType>(); list && value.isList()) {
    c10::impl::GenericList elements(list->getElementType());
    for (const IValue &element : value.toListRef())
      elements.push_back(replace(element, list->getElementType()));
    key << "] ";
    return elements;
  }
  IValue result = constants.wrapIfNumber(value);
  if (value.isCapsule())
    result = replaceImported(openCapsule(value),
                             type->kind() == c10::TypeKind::TensorType);
  else if (value.isDevice())
    result = c10::Device(c10::kCPU);
  else if (value.isTensor() && constants.isVariable(value))
    result = addTensor(
        {value.toTensor().sizes().data(), value.toTensor().sizes().size()},
        value.toTensor().scalar_type());

  if (!result.isTensor()) {
    key << result << ' ';
  } else if (const at::Tensor &tensor = result.toTensor(); tensor.defined()) {
    canRun &= !tensor.is_quantized();
    key << tensor.scalar_type() << tensor.sizes()
        << tensor.unsafeGetTensorImpl()->is_wrapped_number() << ' ';
  }
  return result;
}

Stack StandIns::run(jit::Node *node, int64_t fill) {
  c10::impl::ExcludeDispatchKeyGuard noAutocast(c10::autocast_dispatch_keyset);
  for (at::Tensor &tensor : tensors)
    tensor.fill_(fill);
  Stack stack = arguments;
  node->getOperation()(stack);
  return stack;
}

/// Compares the leaves of `result` with those of PyTorch's `expected`.
static LogicalResult compareLeaves(Importer &importer, const Node &call,
                                   const Argument &result,
                                   const IValue &expected, bool comparesSizes) {
  if (const auto *sequence = result.getIf<Sequence>()) {
    std::vector<IValue> elements = getElements(expected);
    if (comparesSizes && elements.size() != sequence->elements.size())
      return importer.emitError(call.loc)
             << "'" << call.name << "' gives " << elements.size()
             << " results in PyTorch, but qtensor can only give "
             << sequence->elements.size();
    for (auto [ours, theirs] : llvm::zip(sequence->elements, elements))
      if (failed(compareLeaves(importer, call, ours, theirs, comparesSizes)))
        return failure();
    return success();
  }
  if (!expected.isTensor() || !expected.toTensor().defined())
    return success();
  const at::Tensor &tensor = expected.toTensor();
  SmallVector<int64_t> shape(tensor.sizes().begin(), tensor.sizes().end());
  if (!comparesSizes)
    llvm::fill(shape, ShapedType::kDynamic);
  if (auto mismatch = findMismatch(
          call.name, result, static_cast<Dtype>(tensor.scalar_type()), shape))
    return importer.emitError(call.loc) << *mismatch;
  return success();
}

Argument Rehearsal::convertAndVerify(jit::Node *node, ArrayRef<IValue> inputs,
                                     const Node &call,
                                     function_ref<Argument()> convert) {
  // A quantizer's result has the dtype that its arguments name.
  if (!node->kind().is_aten() || !node->maybeSchema() ||
      mustBeImported(call.name))
    return convert();
  // An in-place op may change the shape of its argument.
  StandIns standIns(constants, node, inputs);
  Argument result = convert();
  bool givesTensors = false;
  result.forEachTensor([&](const TensorRef &tensor) {
    givesTensors = true;
    standIns.canRun &= !isTooLarge(*tensor);
  });
  if (!givesTensors || !standIns.canRun ||
      verified.contains(standIns.key.str()))
    return result;

  // Zeros are good indices, and ones are good divisors.
  std::string error;
  for (int64_t fill : {0, 1}) {
    Stack expected;
    try {
      expected = standIns.run(node, fill);
    } catch (const c10::LinAlgError &) {
      // The stand-ins are singular, which says nothing about the model.
      return result;
    } catch (const std::exception &exception) {
      error = getMessage(exception);
      continue;
    }
    IValue all = expected.size() == 1
                     ? expected.front()
                     : c10::ivalue::Tuple::create(std::move(expected));
    if (failed(
            compareLeaves(importer, call, result, all, !standIns.hasGuesses)))
      return Poison();
    verified.insert(standIns.key.str());
    return result;
  }
  if (standIns.hasGuesses)
    return result;
  importer.emitError(call.loc)
      << "PyTorch cannot run '" << call.name << "': " << error;
  return Poison();
}

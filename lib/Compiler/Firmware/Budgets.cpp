//===- Budgets.cpp - What firmware takes, and who takes it ----------------===//

#include "Budgets.h"

#include "qtensor/Dialect/Exec/ExecOps.h"

using namespace mlir;
using namespace mlir::qtensor;

LayerCosts::LayerCosts(ModuleOp module) : loc(module.getLoc()) {
  // Equal constants are stored once.
  DenseSet<std::pair<Type, StringRef>> stored;
  SmallVector<TypedArray, 0> keptAlive;
  auto addConstant = [&](ElementsAttr value) -> int64_t {
    TypedArray &values = keptAlive.emplace_back(TypedArray::fromAttr(value));
    StringRef bytes(values.getBytes().data(), values.getBytes().size());
    return stored.insert({value.getElementType(), bytes}).second
               ? std::ssize(bytes)
               : 0;
  };
  module.walk([&](exec::LaunchOp launch) {
    auto path = launch.getLoc()->findInstanceOf<NameLoc>();
    Layer &layer = layers
                       .insert({path ? path.getName().getValue() : "",
                                Layer{launch.getLoc()}})
                       .first->second;
    int64_t buffers = 0, begin = INT32_MAX, end = 0;
    for (Value buffer : launch.getBuffers()) {
      if (auto constant = buffer.getDefiningOp<exec::ConstantOp>()) {
        int64_t bytes = addConstant(constant.getValue());
        layer.weights += bytes;
        footprint.weights += bytes;
      } else if (auto alloc = buffer.getDefiningOp<exec::AllocOp>()) {
        int64_t bytes = alloc.getBytes().getValue().getStatic();
        buffers += bytes;
        begin = std::min(begin, *alloc.getOffset());
        end = std::max(end, *alloc.getOffset() + bytes);
      }
    }
    // An output may overlap an input, and a layer's buffers may leave gaps.
    layer.buffers = std::max(layer.buffers, std::min(buffers, end - begin));
  });
  module.walk([&](exec::StateOp state) {
    footprint.state = std::max(
        footprint.state,
        *state.getOffset() + state.getSpan() * getByteWidth(state.getDtype()));
    // A first value that is the same all over takes no flash.
    if (ElementsAttr initial = state.getInitialAttr())
      if (auto [least, greatest] = TypedArray::fromAttr(initial).getBounds();
          least != greatest)
        footprint.weights += addConstant(initial);
  });
  footprint.arena = *exec::getSchedules(module).front().getArenaBytes();
}

LogicalResult LayerCosts::check(const FirmwareInterface &interface,
                                const FirmwareOptions &options) const {
  // The error is on the line of the layer that costs most.
  auto blame = [&](int64_t Layer::*cost, StringRef what) {
    constexpr size_t kMostLayers = 5;
    SmallVector<Layer> worst(llvm::make_second_range(layers));
    std::ranges::stable_sort(worst, std::greater<>(), cost);
    InFlightDiagnostic error = emitError(worst.empty() ? loc : worst[0].loc);
    for (const Layer &layer : ArrayRef(worst).take_front(kMostLayers))
      if (layer.*cost != 0)
        error.attachNote(layer.loc) << layer.*cost << " bytes of " << what;
    return error;
  };
  const Footprint &total = interface.footprint;
  int64_t tensors = 0;
  for (const EntryCodings &entry : interface.entries) {
    int64_t own = 0;
    for (const Coding &coding :
         llvm::concat<const Coding>(entry.inputs, entry.outputs))
      own += getCodingBytes(coding);
    tensors = std::max(tensors, own);
  }

  int64_t flash = total.weights + total.code;
  int64_t ram = total.arena + total.stack + tensors;
  bool fitsFlash = flash <= options.flash.value_or(flash);
  bool fitsRam = ram <= options.ram.value_or(ram);
  if (!fitsFlash)
    blame(&Layer::weights, "weights")
        << "the model needs " << flash << " bytes of flash, but may have "
        << *options.flash << ": " << total.weights << " for weights, and "
        << total.code << " for code";
  if (!fitsRam)
    blame(&Layer::buffers, "activations")
        << "the model needs " << ram << " bytes of RAM, but may have "
        << *options.ram << ": " << total.arena << " for the arena, "
        << total.stack << " for the stack, and " << tensors
        << " for inputs and results";
  return success(fitsFlash && fitsRam);
}

//===- Recurrent.cpp - Converters of recurrent layers and cells -----------===//

#include "Converter.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

using Tensors = SmallVector<Value>;
using Layers = SmallVector<Recurrence, 0>;

namespace mlir::qtensor::aten {
namespace {
/// The packed parameters of a linear layer in a dynamically quantized cell.
struct PackedGates {
  Value weight;
  std::optional<Value> bias;
  bool canReduceRange = true;

  CellLinear get(bool reducesRange) const {
    auto quantize = [reduces = reducesRange && canReduceRange](Emitter &e,
                                                               Value x) {
      return emitDynamicallyQuantized(e, x, Dtype::QUInt8, reduces);
    };
    return {weight, bias, quantize};
  }
};

struct PackedCell {
  PackedGates fromInput, fromState;
  bool reducesRange = false;
};

bool unpack(Emitter &e, const Argument &argument, PackedGates &packed) {
  const auto *list = argument.getIf<Sequence>();
  return list && unpackAll(e, list->elements, packed.weight, packed.bias,
                           packed.canReduceRange);
}

bool unpack(Emitter &e, const Argument &argument, PackedCell &packed) {
  const auto *list = argument.getIf<Sequence>();
  return list && unpackAll(e, list->elements, packed.fromInput,
                           packed.fromState, packed.reducesRange);
}
} // namespace
} // namespace mlir::qtensor::aten

static size_t getNumStates(Cell cell) { return cell == Cell::LSTM ? 2 : 1; }

static Argument packResults(ArrayRef<Value> results) {
  std::vector<Argument> packed;
  for (Value result : results)
    packed.push_back(pack(result));
  return packed.size() == 1 ? packed.front() : packTuple(std::move(packed));
}

//===----------------------------------------------------------------------===//
// Stacks of layers
//===----------------------------------------------------------------------===//

namespace {
struct StackOptions {
  int64_t numLayers;
  bool isBidirectional;
  bool isBatchFirst;
  /// Whether values are dropped between the layers.
  bool hasDropout = false;

  int64_t getNumDirections() const { return isBidirectional ? 2 : 1; }
};
} // namespace

/// Returns the last layer's outputs, and then each kind of final state.
/// `layers` and axis 0 of `states` go by layer, and within that by direction.
static Tensors emitStack(Emitter &e, Value input, const Tensors &states,
                         const Layers &layers, StackOptions options) {
  if (options.hasDropout && options.numLayers > 1)
    return {e.fail("this recurrent layer drops values at random; call eval() "
                   "on the model")};
  auto hasThreeAxes = [](Value x) { return getTensorType(x).getRank() == 3; };
  if (layers.empty() ||
      std::ssize(layers) != options.numLayers * options.getNumDirections() ||
      states.size() != getNumStates(layers.front().cell) ||
      !hasThreeAxes(input) || !llvm::all_of(states, hasThreeAxes))
    return {e.fail("the input, the states and the weights of this recurrent "
                   "layer do not fit together")};
  Ints order = options.isBatchFirst ? Ints{1, 0, 2} : Ints{0, 1, 2};
  input = e.transpose(input, order);
  SmallVector<Tensors> finals(states.size());
  Tensors outputs;
  for (auto [index, layer] : llvm::enumerate(layers)) {
    auto state = llvm::map_to_vector<6>(states, [&](Value all) {
      return emitSelect(e, all, 0, static_cast<int64_t>(index));
    });
    outputs.push_back(
        layer.emitLoop(e, input, state, /*isReversed=*/!outputs.empty()));
    if (!outputs.back())
      return {Value()};
    for (auto [own, last] : llvm::zip_equal(finals, state))
      own.push_back(e.unsqueeze(last, 0));
    if (std::ssize(outputs) == options.getNumDirections())
      input = e.concat(std::exchange(outputs, {}), 2);
  }
  Tensors results{e.transpose(input, order)};
  for (const Tensors &own : finals)
    results.push_back(e.concat(own, 0));
  return results;
}

/// Each layer has two weights, then perhaps two biases, and then perhaps a
/// projection.
static Layers splitParameters(Cell cell, ArrayRef<Weights> parameters,
                              bool hasBiases, StackOptions options) {
  int64_t count = options.numLayers * options.getNumDirections();
  size_t least = hasBiases ? 4 : 2,
         each = count > 0 ? parameters.size() / count : 0;
  Layers layers;
  for (; each >= least && parameters.size() >= each;
       parameters = parameters.drop_front(each)) {
    layers.push_back({cell, {parameters[0].value}, {parameters[1].value}});
    if (hasBiases) {
      layers.back().fromInput.bias = parameters[2].value;
      layers.back().fromState.bias = parameters[3].value;
    }
    if (each > least)
      layers.back().projection = CellLinear{parameters[least].value};
  }
  return layers;
}

template <Cell C>
static Argument floatStack(Emitter &e, Value input, const Tensors &states,
                           const SmallVector<Weights> &parameters,
                           bool hasBiases, int64_t numLayers, double dropout,
                           bool isTraining, bool isBidirectional,
                           bool isBatchFirst) {
  StackOptions options{numLayers, isBidirectional, isBatchFirst,
                       isTraining && dropout != 0};
  return packResults(
      emitStack(e, input, states,
                splitParameters(C, parameters, hasBiases, options), options));
}

template <Cell C>
static Argument packedStack(Emitter &e, Value input, const Tensors &states,
                            const SmallVector<PackedCell> &cells,
                            Ignored /*hasBiases*/, int64_t numLayers,
                            double dropout, bool isTraining,
                            bool isBidirectional, bool isBatchFirst) {
  Layers layers;
  for (const PackedCell &cell : cells)
    layers.push_back({C, cell.fromInput.get(cell.reducesRange),
                      cell.fromState.get(cell.reducesRange)});
  return packResults(emitStack(
      e, input, states, layers,
      {numLayers, isBidirectional, isBatchFirst, isTraining && dropout != 0}));
}

/// What `qt.quantize` makes of a stack: each matmul quantizes its input by
/// rows.
static Tensors stackOfQuantizedRows(Emitter &e, StringRef name, Value input,
                                    const Tensors &states,
                                    const SmallVector<Weights> &parameters,
                                    bool hasBiases, int64_t numLayers,
                                    bool isBidirectional, bool isBatchFirst) {
  auto cell = llvm::StringSwitch<std::optional<Cell>>(name)
                  .Case("lstm", Cell::LSTM)
                  .Case("gru", Cell::GRU)
                  .Case("rnn_tanh", Cell::Tanh)
                  .Case("rnn_relu", Cell::ReLU)
                  .Default(std::nullopt);
  if (!cell)
    return {e.fail("unknown recurrent cell '" + name + "'")};
  StackOptions options{numLayers, isBidirectional, isBatchFirst};
  Layers layers = splitParameters(*cell, parameters, hasBiases, options);
  for (Recurrence &layer : layers) {
    layer.fromInput.quantize = layer.fromState.quantize = emitQuantizedRows;
    if (layer.projection)
      layer.projection->quantize = emitQuantizedRows;
  }
  return emitStack(e, input, states, layers, options);
}

//===----------------------------------------------------------------------===//
// Single steps
//===----------------------------------------------------------------------===//

static Argument emitCell(Emitter &e, const Recurrence &layer, Value input,
                         const Tensors &state) {
  if (state.size() != getNumStates(layer.cell))
    return pack(e.fail("this cell has another number of states"));
  return packResults(layer.emitStep(e, input, state));
}

template <Cell C>
static Argument floatCell(Emitter &e, Value input, const Tensors &state,
                          Weights fromInput, Weights fromState,
                          std::optional<Value> inputBias,
                          std::optional<Value> stateBias) {
  return emitCell(
      e, {C, {fromInput.value, inputBias}, {fromState.value, stateBias}}, input,
      state);
}

template <Cell C>
static Argument packedCell(Emitter &e, Value input, const Tensors &state,
                           const PackedGates &fromInput,
                           const PackedGates &fromState) {
  return emitCell(e,
                  {C, fromInput.get(/*reducesRange=*/true),
                   fromState.get(/*reducesRange=*/true)},
                  input, state);
}

template <Cell C>
static void addCell(ConverterTable &table, StringRef name) {
  table.add({("aten::" + name).str()}, floatStack<C>, ResultKind::Reordered);
  table.add({("aten::" + name + "_cell").str()}, floatCell<C>);
  table.add({("quantized::quantized_" + name + "_cell_dynamic").str()},
            packedCell<C>);
}

void aten::addRecurrentConverters(ConverterTable &table) {
  table.startGroup("Recurrent layers");
  addCell<Cell::LSTM>(table, "lstm");
  addCell<Cell::GRU>(table, "gru");
  addCell<Cell::Tanh>(table, "rnn_tanh");
  addCell<Cell::ReLU>(table, "rnn_relu");
  table.add({"aten::quantized_lstm"}, packedStack<Cell::LSTM>,
            ResultKind::Reordered);
  table.add({"aten::quantized_gru"}, packedStack<Cell::GRU>,
            ResultKind::Reordered);
  table.add({"qtensor::recurrent"}, stackOfQuantizedRows,
            ResultKind::Reordered);
}

//===- Recurrences.cpp - LSTMs, GRUs and plain recurrent layers -----------===//

#include "qtensor/Import/Builder/Layers.h"

using namespace mlir;
using namespace mlir::qtensor;

Value CellLinear::emit(Emitter &e, Value input) const {
  if (input && quantize)
    input = quantize(e, input);
  return input ? e.dropEps(emitLinear(e, input, weight, bias)) : Value();
}

/// Returns gate `index` of the `count` that lie along the last axis.
static Real getGate(Real gates, int64_t index, int64_t count) {
  if (!gates.value)
    return gates;
  QTensorType type = getTensorType(gates.value);
  int64_t axis = type.getRank() - 1;
  Size width = type.getSize(axis).floorDiv(count);
  return gates.with(
      gates.emitter->slice(gates.value, axis, width * index, width));
}

/// Returns the next state, from the input's share `x` of the gates.
static SmallVector<Value> advance(const Recurrence &layer, Real x,
                                  ValueRange state) {
  Emitter &e = *x.emitter;
  Real h = x.with(layer.fromState.emit(e, state.front()));
  auto sigmoid = [](Real y) { return y.apply(Function::Sigmoid); };
  auto tanh = [](Real y) { return y.apply(Function::Tanh); };
  switch (layer.cell) {
  case Cell::Tanh:
    return {tanh(x + h).value};
  case Cell::ReLU:
    return {e.relu((x + h).value)};
  case Cell::GRU: {
    Real reset = sigmoid(getGate(x, 0, 3) + getGate(h, 0, 3));
    Real update = sigmoid(getGate(x, 1, 3) + getGate(h, 1, 3));
    Real fresh = tanh(getGate(x, 2, 3) + reset * getGate(h, 2, 3));
    return {
        ((x.with(e.dropEps(state.front())) - fresh) * update + fresh).value};
  }
  case Cell::LSTM: {
    Real gates = x + h;
    Real kept = sigmoid(getGate(gates, 1, 4)) * x.with(e.dropEps(state.back()));
    Real cell =
        kept + sigmoid(getGate(gates, 0, 4)) * tanh(getGate(gates, 2, 4));
    Value output = (sigmoid(getGate(gates, 3, 4)) * tanh(cell)).value;
    return {layer.projection ? layer.projection->emit(e, output) : output,
            cell.value};
  }
  }
  llvm_unreachable("unknown cell");
}

SmallVector<Value> Recurrence::emitStep(Emitter &e, Value input,
                                        ValueRange state) const {
  return advance(*this, {&e, fromInput.emit(e, input)}, state);
}

Value Recurrence::emitLoop(Emitter &e, Value inputs,
                           SmallVectorImpl<Value> &state,
                           bool isReversed) const {
  // f32 counts the rounds.
  constexpr int64_t kMaxLength = 1 << 24;
  // The inputs' share of the gates takes one matmul for the whole sequence.
  Value shares = fromInput.emit(e, inputs);
  if (!shares || llvm::is_contained(state, Value()))
    return {};
  SmallVector<Size> sizes = getTensorType(state.front()).getSizes();
  Size length = getTensorType(shares).getSize(0);
  if (length.getUpperBound() > kMaxLength)
    return e.fail("a recurrent layer may take at most " + Twine(kMaxLength) +
                  " steps");
  sizes.insert(sizes.begin(), length);
  Value outputs = e.broadcastTo(e.scalar(0), sizes);
  Real end{&e, e.dropEps(e.number(length))};
  if (!outputs)
    return {};

  SmallVector<Value> initial{e.scalar(0), outputs};
  for (Value own : state)
    initial.push_back(e.dropEps(own));
  WhileOp loop = e.startLoop((end > 0).value, initial);
  Emitter body = e.forBlock(loop.getBody());
  ValueRange carried = loop.getBody()->getArguments();
  Real done{&body, carried[0]};
  end.emitter = &body;
  Value time = body.unsqueeze(
      (isReversed ? end - 1 - done : done)
          .round(Rounding::NearestEven)
          .clamp(0, static_cast<double>(length.getUpperBound() - 1))
          .value,
      0, std::ssize(sizes));
  SmallVector<Value> next =
      advance(*this, {&body, body.squeeze(body.gather(shares, time, 0), 0)},
              carried.drop_front(2));
  Value written = body.scatter(Update::Replace, carried[1], time,
                               body.unsqueeze(next.front(), 0), 0);
  next.insert(next.begin(), {(done + 1).value, written});
  if (llvm::is_contained(next, Value())) {
    loop.erase();
    return {};
  }
  body.endLoop((end > done.with(next.front())).value, next);
  llvm::copy(loop.getResults().drop_front(2), state.begin());
  return loop.getResult(1);
}

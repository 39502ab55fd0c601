//===- States.cpp - What a model keeps between calls ----------------------===//

#include "qtensor/Support/States.h"

#include "qtensor/Support/TypedArray.h"

using namespace mlir;
using namespace mlir::qtensor;

SmallVector<int64_t> StateDeclaration::getBounds() const {
  return llvm::map_to_vector(
      axes, [](Axis axis) { return axis.size.getUpperBound(); });
}

namespace {
/// An argument or a result that is a state.
struct Mention {
  func::FuncOp entry;
  bool isRead;
  StateDeclaration own;

  InFlightDiagnostic refuse(StringAttr name) {
    return emitError(entry.getLoc()) << "entry '" << entry.getName() << "' "
                                     << (isRead ? "reads" : "writes")
                                     << " state '" << name.getValue() << "' ";
  }
};
} // namespace

/// Gives each dynamic axis one symbol, and the name of that.
static StateDeclaration declareAs(Mention &mention) {
  StateDeclaration state{mention.own.axes, mention.own.dtype};
  for (Axis &axis : state.axes) {
    if (axis.size.isStatic())
      continue;
    Symbol symbol = axis.size.asSymbol();
    if (!symbol || symbol.isDerived())
      symbol = Symbol::getChecked(
          [&] { return emitError(mention.entry.getLoc()); },
          axis.name
              ? axis.name
              : StringAttr::get(mention.entry.getContext(), axis.size.str()),
          axis.size.getUpperBound());
    axis = {Size(symbol), symbol.getName()};
  }
  return state;
}

static LogicalResult verifyAgrees(StringAttr name, Mention &mention,
                                  const StateDeclaration &state) {
  if (!mention.own.dtype || !state.dtype)
    return mention.refuse(name) << "with elements that no caller can have";
  if (mention.own.dtype != state.dtype)
    return mention.refuse(name)
           << "as " << mention.own.dtype << ", but it holds " << state.dtype;
  auto fits = [&](Axis own, Axis declared) {
    if (mention.isRead || declared.size.isStatic())
      return own.size == declared.size;
    return !own.size.isStatic() ||
           own.size.getStatic() <= declared.size.getUpperBound();
  };
  if (!llvm::equal(mention.own.axes, state.axes, fits))
    return mention.refuse(name)
           << "with the shape " << ArrayRef(mention.own.axes) << ", but it has "
           << ArrayRef(state.axes);
  return success();
}

static LogicalResult takeInitialValue(StringAttr name, Mention &mention,
                                      StateDeclaration &state) {
  ElementsAttr value = mention.own.initial;
  if (!value)
    return success();
  if (failed(TypedArray::verifyAttr(value, [&] {
        return mention.refuse(name) << "with an initial value that ";
      })))
    return failure();
  Type element = value.getElementType();
  if (!llvm::equal(state.axes, value.getShapedType().getShape(),
                   [](Axis axis, int64_t size) { return axis.size == size; }) ||
      element.isInteger() != state.dtype.isInteger() ||
      getByteWidth(element) != getByteWidth(state.dtype))
    return mention.refuse(name)
           << "with an initial value of " << value.getType()
           << ", which must have its static shape and its element type";
  if (state.initial && TypedArray::fromAttr(state.initial).getBytes() !=
                           TypedArray::fromAttr(value).getBytes())
    return mention.refuse(name) << "with a second initial value";
  state.initial = value;
  return success();
}

FailureOr<StateDeclarations>
qtensor::declareStates(ArrayRef<func::FuncOp> entries,
                       TensorDescriber describe) {
  llvm::MapVector<StringAttr, SmallVector<Mention, 0>> mentions;
  for (func::FuncOp entry : entries) {
    auto add = [&](StringAttr name, bool isRead, Value tensor,
                   DictionaryAttr attrs) {
      StateDeclaration own = describe(entry, tensor, attrs);
      own.initial = attrs.getAs<ElementsAttr>(kInitialValueAttrName);
      mentions[name].push_back({entry, isRead, std::move(own)});
    };
    for (auto [index, argument] : llvm::enumerate(entry.getArguments()))
      if (StringAttr name = getStateRead(entry, index))
        add(name, /*isRead=*/true, argument, entry.getArgAttrDict(index));
    for (auto [index, result] :
         llvm::enumerate(entry.front().getTerminator()->getOperands()))
      if (StringAttr name = getStateWritten(entry, index))
        add(name, /*isRead=*/false, result, entry.getResultAttrDict(index));
  }

  StateDeclarations states;
  for (auto &[name, all] : mentions) {
    Mention *reader = llvm::find_if(all, std::mem_fn(&Mention::isRead));
    StateDeclaration &state = states[name] =
        declareAs(reader == all.end() ? all.front() : *reader);
    for (Mention &mention : all)
      if (failed(verifyAgrees(name, mention, state)) ||
          failed(takeInitialValue(name, mention, state)))
        return failure();
  }
  return states;
}

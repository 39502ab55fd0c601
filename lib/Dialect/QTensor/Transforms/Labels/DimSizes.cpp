//===- DimSizes.cpp - Unify the sizes of dims -----------------------------===//

#include "DimSizes.h"

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

std::string qtensor::describeDims(ValueRange dims) {
  auto names = llvm::map_range(dims, [](Value dim) {
    return "'" + dim.getDefiningOp<DimOp>().getName().str() + "'";
  });
  std::string list = llvm::join(names, ", ");
  return dims.size() == 1 ? list : "(" + list + ")";
}

namespace {

/// The sizes of `dims` multiply to that of an axis of `tensor`.
struct Equation {
  Operation *op;
  ValueRange dims;
  Value tensor;
  size_t axis;
};

class Unifier {
public:
  FailureOr<DimSizes> run(func::FuncOp function);

private:
  /// Returns whether the equation is settled, which includes being reported.
  bool solve(const Equation &equation);

  DimSizes sizes;
  DenseMap<Value, Operation *> origins;
  bool hasFailed = false;
};

} // namespace

bool Unifier::solve(const Equation &equation) {
  SmallVector<Value> open;
  Size known;
  for (Value dim : equation.dims) {
    if (sizes.contains(dim))
      known = known * sizes.at(dim);
    else
      open.push_back(dim);
  }
  if (open.size() > 1)
    return false;
  ArrayRef<Axis> axes = getTensorType(equation.tensor).getAxes();
  Size whole = axes[equation.axis].size;
  std::optional<Size> rest = whole.divide(known);
  if (rest && !open.empty()) {
    sizes[open.front()] = *rest;
    origins[open.front()] = equation.op;
  }
  if (open.empty() ? whole == known : rest.has_value())
    return true;

  hasFailed = true;
  InFlightDiagnostic error = equation.op->emitError();
  error << (equation.dims.size() == 1 ? "the dim " : "the dims ")
        << describeDims(equation.dims) << " cannot stand for axis "
        << equation.axis << " of " << axes << ", whose size is not "
        << (open.empty() ? "" : "a multiple of ") << known;
  for (Value dim : equation.dims)
    if (sizes.contains(dim))
      error.attachNote(origins.at(dim)->getLoc())
          << describeDims(dim) << " has the size " << sizes.at(dim)
          << " from here";
  return true;
}

FailureOr<DimSizes> Unifier::run(func::FuncOp function) {
  SmallVector<Equation> equations;
  auto addEquations = [&](auto op, Value tensor) {
    for (auto [axis, dims] : llvm::enumerate(op.getGroupedDims()))
      if (!dims.empty())
        equations.push_back({op, dims, tensor, axis});
  };
  function.walk([&](Operation *op) {
    if (auto dim = dyn_cast<DimOp>(op); dim && dim.getSizeAttr()) {
      sizes[dim] = dim.getSizeAttr().getValue();
      origins[dim] = op;
    } else if (auto bind = dyn_cast<BindOp>(op)) {
      addEquations(bind, bind.getInput());
    } else if (auto order = dyn_cast<OrderOp>(op)) {
      addEquations(order, order.getResult());
    }
  });

  // A split may have to wait for a later op to give the size of a part.
  for (size_t before = 0; before != equations.size();) {
    before = equations.size();
    SmallVector<Equation> open;
    llvm::copy_if(equations, std::back_inserter(open),
                  [&](const Equation &equation) { return !solve(equation); });
    equations = std::move(open);
  }
  if (hasFailed)
    return failure();
  for (const Equation &equation : equations)
    equation.op->emitError()
        << "cannot infer more than one size in " << describeDims(equation.dims);
  if (!equations.empty())
    return failure();
  return std::move(sizes);
}

FailureOr<DimSizes> qtensor::unifyDimSizes(func::FuncOp function) {
  return Unifier().run(function);
}

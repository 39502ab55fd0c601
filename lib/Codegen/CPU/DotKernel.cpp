//===- DotKernel.cpp - A contraction with its sums in vectors -------------===//

#include "DotKernel.h"

#include "ChooseTiling.h"
#include "Instructions.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

Value qtensor::emitRepeatedLane(IndexBuilder &b, Value memory, Value address,
                                int64_t lanes) {
  Type element = getElementTypeOrSelf(memory), i32 = b.getI32Type();
  int64_t depth = 32 / element.getIntOrFloatBitWidth();
  Value adjacent = vector::LoadOp::create(b, VectorType::get({depth}, element),
                                          memory, address);
  Value lane =
      vector::BitCastOp::create(b, VectorType::get({1}, i32), adjacent);
  return vector::BitCastOp::create(
      b, VectorType::get({lanes * depth}, element),
      vector::BroadcastOp::create(b, VectorType::get({lanes}, i32),
                                  vector::ExtractOp::create(b, lane, 0)));
}

DotKernel::DotKernel(const NestSite &site, const ContractionPlan &plan)
    : site(site), plan(plan), b(site.kernel.getBuilder()),
      tiling(getTiling(site.nest, plan, site.core)) {}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

/// Returns 128 times the weights of each lane of each panel, wrapped as sums
/// are.
static TypedArray sumShortfall(const TypedArray &packed, Type type) {
  ArrayRef<int64_t> shape = packed.getShape();
  NDArray sums({shape[0], shape[1], 1, shape[3], 1});
  int64_t position = 0;
  forEachIndex(
      shape, [&](ArrayRef<int64_t> at) { sums.at(at) += packed[position++]; });
  return sums
      .map([](double sum) {
        return static_cast<int32_t>(static_cast<int64_t>(sum) * 128);
      })
      .narrow(type);
}

Operand DotKernel::passWeights(PackedConstant &packed) {
  Operand weights = site.passAsPacked(plan, packed);
  if (flipsSign()) {
    PackedConstant sums = packed.forPanels(
        site.nest, sumShortfall(packed.values, b.getI32Type()));
    sums.strides[plan.columnLoop] = 1;
    shortfall = site.kernel.pass(sums);
  }
  return weights;
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

Value DotKernel::loadWeights(const Unit &unit, int64_t step) {
  int64_t width = tiling.paddedLanes * plan.instruction->depth;
  auto type =
      VectorType::get({width}, b.getIntegerType(plan.instruction->factorBits));
  // Weights stay narrow in memory, since each is loaded once for many rows.
  Value weights = vector::LoadOp::create(
      b, type.clone(getElementTypeOrSelf(unit.weights)), unit.weights,
      b.add(unit.weightsAddress, b.size(step * width)));
  return weights.getType() == type ? weights
                                   : arith::ExtSIOp::create(b, type, weights);
}

Value DotKernel::loadActivations(TileMemory &memory, const Unit &unit,
                                 size_t row, int64_t step) {
  const Operand &activation = operands.accesses[plan.activation];
  Value address = memory.getAddress(
      activation, row, {unit.activationOffset, step * plan.instruction->depth});
  return emitRepeatedLane(b, activation.memory, address, tiling.paddedLanes);
}

RowVectors DotKernel::emitUnit(TileMemory &memory, const Unit &unit,
                               const RowVectors &sums) {
  assert(plan.instruction->depth * plan.instruction->factorBits == 32 &&
         !plan.hasUnsignedWeights && "this instruction needs steps of its own");
  bool isSigned = plan.instruction->factorBits == 8 &&
                  (flipsSign() || !plan.hasUnsignedActivation);
  RowVectors next;
  for (auto [row, sum] : llvm::enumerate(sums)) {
    Value rhs = loadWeights(unit, /*step=*/0);
    Value lhs = loadActivations(memory, unit, row, /*step=*/0);
    if (flipsSign())
      lhs = arith::XOrIOp::create(
          b, lhs,
          createScalarOrSplatConstant(b, b.getLoc(), lhs.getType(), INT8_MIN));
    next.push_back(exec::DotOp::create(b, lhs, rhs, sum, isSigned));
  }
  return next;
}

RowVectors DotKernel::emitSums(TileMemory &memory, const RowVectors &sums) {
  const Operand &weights = operands.accesses[plan.weights];
  int64_t width = tiling.paddedLanes * plan.unit;
  return emitUnits(
      b, memory, site.nest, plan, weights, part, sums,
      [&](Value unit, ValueRange carried) {
        Value address = memory.getAddress(weights, 0, {unit}, width);
        Value offset = b.mul(unit, b.size(plan.unit));
        return emitUnit(memory, {weights.memory, address, offset}, carried);
      });
}

/// An odd last term is paired with zeros, which cancel whatever follows the
/// activations.
RowVectors DotKernel::emitInterleavedSums(TileMemory &memory,
                                          const RowVectors &sums) {
  const Operand &weights = operands.accesses[plan.weights];
  unsigned loop = plan.runLoops.front();
  auto type = VectorType::get({tiling.paddedLanes}, b.getI16Type());
  auto loadTerm = [&](Index term) -> Value {
    Value row = vector::LoadOp::create(
        b, type.clone(weights.elementType), weights.memory,
        memory.getAddress(weights, 0, term, weights.strides[loop]));
    return row.getType() == type ? row : arith::ExtSIOp::create(b, type, row);
  };
  SmallVector<int64_t> alternating;
  for (int64_t lane : llvm::seq(tiling.paddedLanes))
    alternating.append({lane, tiling.paddedLanes + lane});
  auto emitPairs = [&](Size begin, Size end, ValueRange first, bool areWhole) {
    return b.loop(
        b.size(begin), b.size(end), first, [&](Value pair, ValueRange carried) {
          Value term = b.mul(pair, b.size(2)), even = loadTerm({term});
          Value odd = areWhole
                          ? loadTerm({term, 1})
                          : createScalarOrSplatConstant(b, b.getLoc(), type, 0);
          Value rhs = vector::ShuffleOp::create(b, even, odd, alternating);
          RowVectors next;
          for (auto [row, sum] : llvm::enumerate(carried)) {
            Value lhs =
                loadActivations(memory, {{}, {}, term}, row, /*step=*/0);
            next.push_back(exec::DotOp::create(b, lhs, rhs, sum));
          }
          return next;
        });
  };
  Size length = site.nest.sizes[loop];
  RowVectors next = emitPairs(0, length.floorDiv(2), sums, /*areWhole=*/true);
  return length.divide(2)
             ? next
             : emitPairs(length.floorDiv(2), length.ceilDiv(2), next,
                         /*areWhole=*/false);
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

RowVectors DotKernel::emitReduction(TileMemory &memory, RowVectors sums) {
  auto resize = [&](const RowVectors &rows, int64_t lanes) {
    return llvm::map_to_vector(
        rows, [&](Value row) { return takeLanes(b, row, 0, lanes); });
  };
  if (shortfall)
    for (auto [row, sum] : llvm::enumerate(sums))
      sum = arith::AddIOp::create(b, sum, memory.load(*shortfall, row));
  sums = resize(sums, tiling.paddedLanes);
  return resize(plan.interleavesWeights ? emitInterleavedSums(memory, sums)
                                        : emitSums(memory, sums),
                tiling.lanes);
}

void DotKernel::emit() {
  const LoopNest &nest = site.nest;
  operands = site.passOperands(tiling, plan, [&](PackedConstant &packed) {
    return passWeights(packed);
  });
  auto reduce = [&](TileMemory &memory, const RowVectors &first) {
    return emitReduction(memory, first);
  };
  auto visitTile = [&](const TileVisit &visit) {
    part = visit.part;
    forRows(site, tiling, visit, [&](ArrayRef<Point> rows) {
      visit.forEachBlock(b, tiling, [&](Value block) {
        emitTile(b, nest, tiling, operands, rows, block, reduce);
      });
    });
  };
  forEachTile(site, tiling, countRowTiles(nest, tiling), visitTile);
}

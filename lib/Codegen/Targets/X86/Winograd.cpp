//===- Winograd.cpp - Emit a convolution by Winograd's method -------------===//
//
// A thread transforms a chunk of patches into points on its stack. For each
// block of output channels it then multiplies all points, and transforms their
// sums into outputs, so neither ever leaves its caches.
//
//===----------------------------------------------------------------------===//

#include "Winograd.h"

#include "../../CPU/DotKernel.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::x86;

constexpr int64_t kLanes = WinogradPlan::kLanes, kStepWords = 2 * kLanes;

namespace {

/// A vector of integers, with the operators that make a transform readable.
struct Term {
  IndexBuilder *b;
  Value value;

  Term operator+(Term rhs) const {
    return {b, arith::AddIOp::create(*b, value, rhs.value)};
  }
  Term operator-(Term rhs) const {
    return {b, arith::SubIOp::create(*b, value, rhs.value)};
  }
  Term operator*(int64_t factor) const {
    return {b, b->createOrFold<arith::MulIOp>(value, splat(factor))};
  }
  Term operator>>(int64_t bits) const {
    return {b, arith::ShRSIOp::create(*b, value, splat(bits))};
  }
  Value splat(int64_t number) const {
    return createScalarOrSplatConstant(*b, b->getLoc(), value.getType(),
                                       number);
  }
};

using Line = SmallVector<Term>;

class WinogradEmitter {
public:
  WinogradEmitter(KernelRewriter &kernel, const LoopNest &nest,
                  const WinogradPlan &plan);

  void emit(Share share);

private:
  Value allocate(int64_t count, Type type);
  Term load(Value memory, Value address);
  Value locateSums(Value slot, Value point);
  Point locatePatch(Value patch);

  void transformInputs(Value patch, Value slot);
  void multiply(Value block, Value point, PanelPart part);
  void transformSums(Value slot);
  void storeOutputs(Value patch, Value slot, Value block);

  IndexBuilder &b;
  const LoopNest &nest;
  const WinogradPlan &plan;
  Tiling tiling;
  TileOperands operands;
  Value weights;

  /// Words in the layout `[point][slot][channel]`, where a slot is a patch's
  /// place in its chunk.
  Value points;
  int64_t slotStride;
  int64_t pointStride;
  /// One block's sums, in the layout `[slot][point][lane]`.
  Value sums;
};

} // namespace

//===----------------------------------------------------------------------===//
// The transforms along one axis
//===----------------------------------------------------------------------===//

static Line transformInputLine(ArrayRef<Term> x) {
  if (x.size() == 4)
    return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
  Term even = x[4] - x[2], odd = x[3] - x[1];
  Term wideEven = x[4] - x[2] * 4, wideOdd = x[3] - x[1] * 4;
  return {(x[0] - x[2]) * 4 + even, wideEven + wideOdd, wideEven - wideOdd,
          even + odd * 2,           even - odd * 2,     x[5] - x[3] - odd * 4};
}

static Line transformSumLine(ArrayRef<Term> x) {
  Term even = x[1] + x[2], odd = x[1] - x[2];
  if (x.size() == 4)
    return {x[0] + even, odd - x[3]};
  Term farEven = x[3] + x[4], farOdd = (x[3] - x[4]) * 2;
  return {x[0] + even + farEven, odd + farOdd, even + farEven * 4,
          odd + (farOdd + x[5]) * 4};
}

/// Divides a multiple of `scale` that has wrapped.
static Term divideExactly(Term x, uint32_t scale) {
  int shift = llvm::countr_zero(scale);
  return (x *
          APInt(32, scale >> shift).multiplicativeInverse().getSExtValue()) >>
         shift;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

WinogradEmitter::WinogradEmitter(KernelRewriter &kernel, const LoopNest &nest,
                                 const WinogradPlan &plan)
    : b(kernel.getBuilder()), nest(nest), plan(plan),
      weights(kernel.pass(transformWeights(nest, plan))),
      slotStride(2 * plan.countSteps(nest)) {
  tiling.laneLoop = plan.laneLoop;
  tiling.lanes = kLanes;
  for (auto [index, access] : llvm::enumerate(nest.accesses))
    operands.accesses.push_back(index == plan.weights ? Operand()
                                                      : kernel.pass(access));
  // A line between points keeps those of a patch out of one cache set.
  constexpr int64_t kWordsPerLine = 32;
  pointStride = plan.patchesPerChunk * slotStride + kWordsPerLine;
  points = allocate(plan.countPoints() * pointStride, b.getI16Type());
  sums = allocate(plan.patchesPerChunk * plan.countPoints() * kLanes,
                  b.getI32Type());
}

Value WinogradEmitter::allocate(int64_t count, Type type) {
  return memref::AllocaOp::create(
      b, MemRefType::get({count}, type),
      b.getI64IntegerAttr(KernelRewriter::kScratchAlignment));
}

Term WinogradEmitter::load(Value memory, Value address) {
  return {&b, vector::LoadOp::create(
                  b, VectorType::get({kLanes}, getElementTypeOrSelf(memory)),
                  memory, address)};
}

Value WinogradEmitter::locateSums(Value slot, Value point) {
  return b.add(b.mul(slot, b.size(plan.countPoints() * kLanes)),
               b.mul(point, b.size(kLanes)));
}

/// Returns the first output of `patch`.
Point WinogradEmitter::locatePatch(Value patch) {
  Point corner(nest.sizes.size());
  for (unsigned loop : llvm::reverse(plan.pixelLoops)) {
    Value count = b.size(nest.sizes[loop].ceilDiv(plan.side));
    corner[loop] = {b.mul(b.rem(patch, count), b.size(plan.side))};
    patch = b.div(patch, count);
  }
  delinearize(b, nest, patch, plan.imageLoops, corner);
  return corner;
}

//===----------------------------------------------------------------------===//
// The stages
//===----------------------------------------------------------------------===//

void WinogradEmitter::transformInputs(Value patch, Value slot) {
  // A patch over the edge repeats the last inputs, for outputs that it drops.
  Point corner = locatePatch(patch);
  auto locate = [&](unsigned loop, int64_t step) -> Index {
    Value first = corner[loop].variable;
    if (step < 3 || nest.sizes[loop].divide(plan.side))
      return {first, step};
    return {b.min(b.add(first, b.size(step)), b.size(nest.sizes[loop] + 1))};
  };
  int64_t side = plan.getInputSide();
  SmallVector<Point> pixels;
  forEachIndex({side, side}, [&](ArrayRef<int64_t> at) {
    Point &pixel = pixels.emplace_back(corner);
    for (auto [loop, step] : llvm::zip_equal(plan.pixelLoops, at))
      pixel[loop] = locate(loop, step);
  });
  TileMemory memory(b, nest, tiling, pixels, /*block=*/{}, /*activeLanes=*/{});
  const Operand &input = operands.accesses[plan.activation];
  int64_t channels = nest.sizes[plan.channelLoop].getStatic();

  b.loopBy(b.size(0), b.size(channels), b.size(kLanes), [&](Value channel) {
    if (channels % kLanes != 0)
      channel = b.min(channel, b.size(channels - kLanes));
    SmallVector<Line> rows(side);
    for (int64_t x : llvm::seq(side)) {
      Line column;
      for (int64_t y : llvm::seq(side)) {
        Term codes = load(input.memory,
                          memory.getAddress(input, y * side + x, {channel}));
        if (Type words = memory.getVectorType(b.getI16Type());
            codes.value.getType() != words)
          codes.value = arith::ExtUIOp::create(b, words, codes.value);
        column.push_back(codes);
      }
      for (auto [row, term] : llvm::zip_equal(rows, transformInputLine(column)))
        row.push_back(term);
    }
    Value first = b.add(b.mul(slot, b.size(slotStride)), channel);
    int64_t point = 0;
    for (const Line &row : rows)
      for (Term term : transformInputLine(row))
        vector::StoreOp::create(b, term.value, points,
                                b.add(first, b.size(point++ * pointStride)));
  });
}

/// Slots past the chunk's last patch hold stale points, and their sums are not
/// read.
void WinogradEmitter::multiply(Value block, Value point, PanelPart part) {
  int64_t panelWords = plan.countSteps(nest) * kStepWords;
  Value panel = b.mul(b.add(b.mul(block, b.size(plan.countPoints())), point),
                      b.size(panelWords));
  Value firstSlot = b.mul(part.tile, b.size(plan.rows));
  Value firstRow = b.add(b.mul(point, b.size(pointStride)),
                         b.mul(firstSlot, b.size(slotStride)));
  SmallVector<Value> state(
      plan.rows,
      createScalarOrSplatConstant(
          b, b.getLoc(), VectorType::get({kLanes}, b.getI32Type()), 0));

  // The address of the prefetch is carried after the sums.
  Prefetch prefetch = part.getPrefetch(b, b.add(panel, b.size(panelWords)),
                                       plan.countSteps(nest), kStepWords);
  state.push_back(prefetch.first);
  auto emitStep = [&](Value step, ValueRange carried) {
    Value ahead = prefetch.emitStep(b, weights, carried.back());
    Value rhs = vector::LoadOp::create(
        b, VectorType::get({kStepWords}, b.getI16Type()), weights,
        b.add(panel, b.mul(step, b.size(kStepWords))));
    Value pair = b.add(firstRow, b.mul(step, b.size(2)));
    SmallVector<Value> next;
    for (int64_t row : llvm::seq(plan.rows)) {
      Value lhs = emitRepeatedLane(
          b, points, b.add(pair, b.size(row * slotStride)), kLanes);
      next.push_back(exec::DotOp::create(b, lhs, rhs, carried[row]));
    }
    next.push_back(ahead);
    return next;
  };
  SmallVector<Value> results =
      b.loop(b.size(0), b.size(plan.countSteps(nest)), state, emitStep);
  for (int64_t row : llvm::seq(plan.rows))
    vector::StoreOp::create(b, results[row], sums,
                            locateSums(b.add(firstSlot, b.size(row)), point));
}

/// Leaves each output where the point of its row and column was.
void WinogradEmitter::transformSums(Value slot) {
  int64_t side = plan.getInputSide();
  auto transformLine = [&](Value firstPoint, int64_t stride) {
    auto locate = [&](int64_t step) {
      return b.add(locateSums(slot, firstPoint),
                   b.size(step * stride * kLanes));
    };
    Line line = transformSumLine(
        llvm::map_to_vector(llvm::seq(side), [&](int64_t step) {
          return load(sums, locate(step));
        }));
    for (int64_t step : llvm::seq(plan.side))
      vector::StoreOp::create(b, line[step].value, sums, locate(step));
  };
  b.loop(b.size(0), b.size(side), [&](Value x) { transformLine(x, side); });
  b.loop(b.size(0), b.size(plan.side),
         [&](Value y) { transformLine(b.mul(y, b.size(side)), 1); });
}

void WinogradEmitter::storeOutputs(Value patch, Value slot, Value block) {
  Point corner = locatePatch(patch), pixel = corner;
  pixel[plan.laneLoop] = {b.min(b.mul(block, b.size(kLanes)),
                                b.size(nest.sizes[plan.laneLoop] - kLanes))};
  auto forSide = [&](unsigned loop, function_ref<void(Value)> body) {
    Value first = corner[loop].variable, count = b.size(plan.side);
    if (!nest.sizes[loop].divide(plan.side))
      count = b.min(count, b.sub(b.size(nest.sizes[loop]), first));
    b.loop(b.size(0), count, [&](Value step) {
      pixel[loop] = {b.add(first, step)};
      body(step);
    });
  };
  forSide(plan.pixelLoops[0], [&](Value y) {
    forSide(plan.pixelLoops[1], [&](Value x) {
      Value point = b.add(b.mul(y, b.size(plan.getInputSide())), x);
      Term sum =
          divideExactly(load(sums, locateSums(slot, point)), plan.getScale());
      emitEpilogue(b, nest, tiling, operands, pixel, sum.value);
    });
  });
}

/// An item is one block of one chunk. Threads that divide a chunk's blocks each
/// transform its inputs.
void WinogradEmitter::emit(Share share) {
  auto divideUp = [&](Value count, int64_t divisor) {
    return b.div(b.add(count, b.size(divisor - 1)), b.size(divisor));
  };
  int64_t numBlocks = plan.countBlocks(nest);
  Value blocks = b.size(numBlocks), zero = b.size(0);
  Value patches = b.size(plan.countPatches(nest));
  auto [begin, end] = share.getStretch(
      b, b.mul(divideUp(patches, plan.patchesPerChunk), blocks));

  b.loop(b.div(begin, blocks), divideUp(end, numBlocks), [&](Value chunk) {
    Value first = b.mul(chunk, b.size(plan.patchesPerChunk));
    Value count = b.min(b.size(plan.patchesPerChunk), b.sub(patches, first));
    b.loop(zero, count,
           [&](Value slot) { transformInputs(b.add(first, slot), slot); });

    Value item = b.mul(chunk, blocks), tiles = divideUp(count, plan.rows);
    Value firstBlock = b.sub(b.max(begin, item), item);
    b.loop(firstBlock, b.min(b.sub(end, item), blocks), [&](Value block) {
      b.loop(zero, b.size(plan.countPoints()), [&](Value point) {
        b.loop(zero, tiles,
               [&](Value tile) { multiply(block, point, {tile, tiles}); });
      });
      b.loop(zero, count, [&](Value slot) {
        transformSums(slot);
        storeOutputs(b.add(first, slot), slot, block);
      });
    });
  });
}

void x86::emitWinograd(const NestSite &site, const WinogradPlan &plan) {
  WinogradEmitter(site.kernel, site.nest, plan).emit(site.share);
}

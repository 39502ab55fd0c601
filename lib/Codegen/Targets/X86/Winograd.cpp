//===- Winograd.cpp - Emit a convolution by Winograd's method -------------===//
//
// A thread transforms a chunk of patches into points on its stack. For each
// block of output channels it then multiplies all points, and transforms their
// sums into outputs, so neither ever leaves its caches.
//
//===----------------------------------------------------------------------===//

#include "Winograd.h"

#include "../../CPU/ChooseTiling.h"
#include "../../CPU/DotKernel.h"
#include "qtensor/Support/NDArray.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::x86;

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
  WinogradEmitter(const NestSite &site, const WinogradPlan &plan);

  void emit(Share share);

private:
  Term load(Value memory, Value address);
  Value locateSums(Value slot, Value point, int64_t further = 0);
  Point locatePatch(Value patch);
  Index locateWithin(const Point &corner, unsigned loop, int64_t step,
                     int64_t margin);

  void transformInputs(Value patch, Value slot);
  void multiply(Value block, Value point, PanelPart part);
  Line transformSums(Value slot, Value firstPoint, int64_t stride);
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
  int64_t sumsStride;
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

WinogradEmitter::WinogradEmitter(const NestSite &site, const WinogradPlan &plan)
    : b(site.kernel.getBuilder()), nest(site.nest), plan(plan),
      weights(site.kernel.pass(transformWeights(nest, plan))),
      slotStride(2 * plan.countSteps(nest)) {
  tiling.laneLoop = plan.laneLoop;
  tiling.lanes = plan.lanes;
  tiling.rowLoops = {plan.pixelLoops[1]};
  tiling.rows = plan.side;
  shapeEpilogue(nest, tiling, site.core);
  KernelRewriter &kernel = site.kernel;
  for (auto [index, access] : llvm::enumerate(nest.accesses))
    operands.accesses.push_back(index == plan.weights ? Operand()
                                                      : kernel.pass(access));
  // A line between points, and between slots of sums, spreads them over the
  // sets of the cache.
  constexpr int64_t kWordsPerLine = 32;
  pointStride = plan.patchesPerChunk * slotStride + kWordsPerLine;
  sumsStride = plan.countPoints() * plan.lanes + kWordsPerLine / 2;
  points = kernel.allocate(plan.countPoints() * pointStride, b.getI16Type());
  sums = kernel.allocate(plan.patchesPerChunk * sumsStride, b.getI32Type());
}

Term WinogradEmitter::load(Value memory, Value address) {
  return {&b,
          vector::LoadOp::create(
              b, VectorType::get({plan.lanes}, getElementTypeOrSelf(memory)),
              memory, address)};
}

Value WinogradEmitter::locateSums(Value slot, Value point, int64_t further) {
  Value first =
      b.add(b.mul(slot, b.size(sumsStride)), b.mul(point, b.size(plan.lanes)));
  return b.add(first, b.size(further * plan.lanes));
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

/// Returns the index that is `step` on from `corner`, or else the last one of
/// an image that is `margin` larger than the output.
Index WinogradEmitter::locateWithin(const Point &corner, unsigned loop,
                                    int64_t step, int64_t margin) {
  Value first = corner[loop].variable;
  if (step <= margin || nest.sizes[loop].divide(plan.side))
    return {first, step};
  Value last = b.add(b.size(nest.sizes[loop]), b.size(margin - 1));
  return {b.min(b.add(first, b.size(step)), last)};
}

//===----------------------------------------------------------------------===//
// The stages
//===----------------------------------------------------------------------===//

void WinogradEmitter::transformInputs(Value patch, Value slot) {
  // A patch over the edge repeats the last inputs, for outputs that it drops.
  Point corner = locatePatch(patch);
  int64_t side = plan.getInputSide();
  SmallVector<Point> pixels;
  forEachIndex({side, side}, [&](ArrayRef<int64_t> at) {
    Point &pixel = pixels.emplace_back(corner);
    for (auto [loop, step] : llvm::zip_equal(plan.pixelLoops, at))
      pixel[loop] = locateWithin(corner, loop, step, /*margin=*/2);
  });
  TileMemory memory(b, nest, tiling, pixels, /*block=*/{}, /*activeLanes=*/{});
  const Operand &input = operands.accesses[plan.activation];
  int64_t channels = nest.sizes[plan.channelLoop].getStatic();

  b.loopBy(b.size(0), b.size(channels), b.size(plan.lanes), [&](Value channel) {
    if (channels % plan.lanes != 0)
      channel = b.min(channel, b.size(channels - plan.lanes));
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
  int64_t stepWords = 2 * plan.lanes;
  int64_t panelWords = plan.countSteps(nest) * stepWords;
  Value panel = b.mul(b.add(b.mul(block, b.size(plan.countPoints())), point),
                      b.size(panelWords));
  Value firstSlot = b.mul(part.tile, b.size(plan.rows));
  Value firstRow = b.add(b.mul(point, b.size(pointStride)),
                         b.mul(firstSlot, b.size(slotStride)));
  SmallVector<Value> state(
      plan.rows,
      createScalarOrSplatConstant(
          b, b.getLoc(), VectorType::get({plan.lanes}, b.getI32Type()), 0));

  // The address of the prefetch is carried after the sums.
  Prefetch prefetch = part.getPrefetch(b, b.add(panel, b.size(panelWords)),
                                       plan.countSteps(nest), stepWords);
  state.push_back(prefetch.first);
  auto emitStep = [&](Value step, ValueRange carried) {
    Value ahead = prefetch.emitStep(b, weights, carried.back());
    Value rhs = vector::LoadOp::create(
        b, VectorType::get({stepWords}, b.getI16Type()), weights,
        b.add(panel, b.mul(step, b.size(stepWords))));
    Value pair = b.add(firstRow, b.mul(step, b.size(2)));
    SmallVector<Value> next;
    for (int64_t row : llvm::seq(plan.rows)) {
      Value lhs = emitRepeatedLane(
          b, points, b.add(pair, b.size(row * slotStride)), plan.lanes);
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

/// Returns the transform of the sums that lie `stride` points apart.
Line WinogradEmitter::transformSums(Value slot, Value firstPoint,
                                    int64_t stride) {
  return transformSumLine(
      llvm::map_to_vector(llvm::seq(plan.getInputSide()), [&](int64_t step) {
        return load(sums, locateSums(slot, firstPoint, step * stride));
      }));
}

void WinogradEmitter::storeOutputs(Value patch, Value slot, Value block) {
  int64_t side = plan.getInputSide();
  b.loop(b.size(0), b.size(side), [&](Value x) {
    for (auto [y, term] : llvm::enumerate(transformSums(slot, x, side)))
      vector::StoreOp::create(
          b, term.value, sums,
          locateSums(slot, x, static_cast<int64_t>(y) * side));
  });

  auto [down, across] = plan.pixelLoops;
  Point corner = locatePatch(patch), pixel = corner;
  pixel[plan.laneLoop] = {
      b.min(b.mul(block, b.size(plan.lanes)),
            b.size(nest.sizes[plan.laneLoop] - plan.lanes))};
  Value height = b.size(plan.side), top = corner[down].variable;
  if (!nest.sizes[down].divide(plan.side))
    height = b.min(height, b.sub(b.size(nest.sizes[down]), top));
  b.loop(b.size(0), height, [&](Value y) {
    pixel[down] = {b.add(top, y)};
    Line line = transformSums(slot, b.mul(y, b.size(side)), 1);
    // Outputs over the edge go where the last one does, which is stored later.
    SmallVector<Point> pixels;
    SmallVector<Value> outputs;
    for (int64_t x : llvm::reverse(llvm::seq(plan.side))) {
      pixel[across] = locateWithin(corner, across, x, /*margin=*/0);
      pixels.push_back(pixel);
      outputs.push_back(divideExactly(line[x], plan.getScale()).value);
    }
    emitEpilogue(b, nest, tiling, operands, pixels, outputs);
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
        storeOutputs(b.add(first, slot), slot, block);
      });
    });
  });
}

void x86::emitWinograd(const NestSite &site, const WinogradPlan &plan) {
  WinogradEmitter(site, plan).emit(site.share);
}

//===- AMX.cpp - Contractions on tile registers ---------------------------===//

#include "AMX.h"

#include "../../CPU/ChooseTiling.h"
#include "TileUnit.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::x86;

using llvm::divideCeilSigned;

/// The options of a plan that say how many strips its rows are, and that hold
/// `Lines::pitch`.
constexpr StringRef kStripsOption = "strips", kPitchOption = "pitch";

namespace {
/// The rows of a plan, as lines in which they are one stride apart. A line is
/// the last loop of rows or, with a pitch, a whole image. Its padding then
/// gives rows too, whose sums are dropped. That fills the strips of small ones.
struct Lines {
  Lines(const LoopNest &nest, const ContractionPlan &plan, int64_t pitch)
      : pitch(pitch),
        outerLoops(ArrayRef(plan.rowLoops).drop_back(pitch != 0 ? 2 : 1)),
        length(nest.sizes[plan.rowLoops.back()]),
        count(nest.getTripCount(outerLoops)) {
    if (pitch != 0)
      length = length + (nest.sizes[plan.rowLoops.end()[-2]] - 1) * pitch;
  }

  Size countStripsPerLine() const { return length.ceilDiv(TileUnit::kRows); }
  Size countStrips() const { return count * countStripsPerLine(); }

  /// The rows from one row of an image to the next, or 0.
  int64_t pitch;
  ArrayRef<unsigned> outerLoops;
  Size length;
  Size count;
};
} // namespace

//===----------------------------------------------------------------------===//
// The tile
//===----------------------------------------------------------------------===//

/// Returns a guess at the cycles of one block, from Intel's published rates. A
/// multiplication takes its time however few rows and terms it has.
static double estimateBlockCycles(const LoopNest &nest,
                                  const ContractionPlan &plan) {
  // The last multiplication and the stores, and an epilogue on one vector.
  constexpr double kDrainCycles = 120, kVectorCycles = 2.5;
  int64_t across = plan.tileColumns / TileUnit::kColumns;
  int64_t products =
      plan.getDepth(nest) / plan.unit * across * plan.getOption(kStripsOption);
  return static_cast<double>(products) * plan.instruction->cycles +
         kDrainCycles +
         kVectorCycles * static_cast<double>(plan.tileRows * across);
}

/// Returns the lines that take the fewest strips.
static Lines chooseLines(const LoopNest &nest, const ContractionPlan &plan) {
  Lines plain(nest, plan, /*pitch=*/0);
  if (plan.rowLoops.size() < 2)
    return plain;
  ArrayRef<unsigned> loops = ArrayRef(plan.rowLoops).take_back(2);
  ArrayRef<Size> strides = nest.accesses[plan.activation].strides;
  if (!nest.getTripCount(loops).isStatic() || strides[loops[1]] == 0)
    return plain;
  std::optional<Size> pitch = strides[loops[0]].divide(strides[loops[1]]);
  if (!pitch || !pitch->isStatic() ||
      pitch->getStatic() < plain.length.getStatic())
    return plain;
  Lines images(nest, plan, pitch->getStatic());
  return images.countStrips().getUpperBound() <
                 plain.countStrips().getUpperBound()
             ? images
             : plain;
}

llvm::Expected<double> x86::chooseAMXTile(const LoopNest &nest,
                                          ContractionPlan &plan,
                                          const Core &core) {
  if (plan.rowLoops.empty())
    return llvm::createStringError("it has a single row");
  // Equal units waste the fewest weights on padding.
  int64_t adjacent = plan.instruction->adjacentTerms;
  plan.unit =
      adjacent *
      divideCeilSigned(
          plan.span,
          adjacent * divideCeilSigned(plan.span, plan.instruction->depth));

  Lines lines = chooseLines(nest, plan);
  int64_t length = getTypicalValue(lines.length);
  int64_t perLine = divideCeilSigned(length, TileUnit::kRows);
  int64_t stripRows =
      lines.length.isStatic()
          ? divideCeilSigned(length, perLine)
          : std::min(lines.length.getUpperBound(), TileUnit::kRows);
  int64_t strips = std::min<int64_t>(lines.countStrips().getUpperBound(), 2);
  int64_t columns = nest.sizes[plan.columnLoop].getStatic();
  plan.options = {{kStripsOption, strips}, {kPitchOption, lines.pitch}};
  plan.tileRows = strips * stripRows;
  plan.tileColumns =
      (columns > TileUnit::kColumns ? 2 : 1) * TileUnit::kColumns;

  Tiling tiling = getTiling(nest, plan, core);
  tiling.rowsWrap = true;
  plan.options[kChunkOption] = chooseTilesPerChunk(nest, tiling, core);
  // Other instructions are costed for as many rows.
  int64_t numLines = divideCeilSigned(
      getTypicalValue(nest.getTripCount(plan.rowLoops)),
      getTypicalValue(nest.getTripCount(
          ArrayRef(plan.rowLoops).drop_front(lines.outerLoops.size()))));
  return estimateBlockCycles(nest, plan) *
         static_cast<double>(divideCeilSigned(numLines * perLine, strips) *
                             tiling.numBlocks.getStatic());
}

bool x86::isAMXTile(const LoopNest &nest, const ContractionPlan &plan) {
  int64_t strips = plan.getOption(kStripsOption);
  return nest.accesses[plan.weights].constant && !plan.rowLoops.empty() &&
         nest.accesses[plan.activation].storageType.isInteger(8) &&
         plan.unit % plan.instruction->adjacentTerms == 0 &&
         plan.unit <= plan.instruction->depth && (strips == 1 || strips == 2) &&
         llvm::is_contained({TileUnit::kColumns, 2 * TileUnit::kColumns},
                            plan.tileColumns) &&
         llvm::is_contained({int64_t{0}, chooseLines(nest, plan).pitch},
                            plan.getOption(kPitchOption));
}

//===----------------------------------------------------------------------===//
// The code
//===----------------------------------------------------------------------===//

namespace {
class AMXKernel {
public:
  AMXKernel(const NestSite &site, const ContractionPlan &plan, bool isEmulated);

  void emit();

private:
  Point locateStrip(Value group, Value strip);
  void emitSums(ArrayRef<Point> strips, Value block,
                std::optional<PanelPart> part);
  void emitRow(Point point, Value place, Value slot, Value block);
  void emitOutputs(const TileVisit &visit, Value block);

  const NestSite &site;
  const LoopNest &nest;
  const ContractionPlan &plan;
  IndexBuilder &b;
  Tiling tiling;
  TileOperands operands;
  Lines lines;
  int64_t stripsPerTile;
  /// The same for all strips, which at run time are as short as they can be.
  Value stripRows;
  /// In the layout `[strip][row][column]`, with room for all rows of a
  /// register.
  Value sums;
  std::unique_ptr<TileUnit> tileUnit;
};
} // namespace

AMXKernel::AMXKernel(const NestSite &site, const ContractionPlan &plan,
                     bool isEmulated)
    : site(site), nest(site.nest), plan(plan), b(site.kernel.getBuilder()),
      tiling(getTiling(nest, plan, site.core)),
      lines(nest, plan, plan.getOption(kPitchOption)),
      stripsPerTile(plan.getOption(kStripsOption)) {
  // The epilogue takes one row at a time.
  tiling.rows = tiling.joinedRows = 1;
  operands = site.passOperands(tiling, plan);
  // A register must have a row even if the nest has none.
  Value one = b.size(1);
  Value length = b.max(b.size(lines.length), one);
  stripRows = b.add(
      b.div(b.sub(length, one), b.max(b.size(lines.countStripsPerLine()), one)),
      one);
  sums = memref::AllocaOp::create(
      b,
      MemRefType::get({stripsPerTile * TileUnit::kRows * plan.tileColumns},
                      b.getI32Type()),
      b.getI64IntegerAttr(KernelRewriter::kScratchAlignment));
  TileShape shape{stripsPerTile, stripRows, plan.tileColumns, plan.unit};
  tileUnit = (isEmulated ? TileUnit::createPortable
                         : TileUnit::createNative)(b, shape, sums);
}

/// Returns the first row of a strip, with its place in the line as the index of
/// the last loop. The last strip of a line moves back over its neighbour.
Point AMXKernel::locateStrip(Value group, Value strip) {
  unsigned loop = plan.rowLoops.back();
  Value perLine = b.size(lines.countStripsPerLine());
  Point point(nest.sizes.size());
  delinearize(b, nest, group, plan.groupLoops, point);
  delinearize(b, nest, b.div(strip, perLine), lines.outerLoops, point);
  point[loop] = {b.min(b.mul(b.rem(strip, perLine), stripRows),
                       b.sub(b.size(lines.length), stripRows))};
  return point;
}

void AMXKernel::emitSums(ArrayRef<Point> strips, Value block,
                         std::optional<PanelPart> part) {
  const Operand &activation = operands.accesses[plan.activation];
  const Operand &weights = operands.accesses[plan.weights];
  int64_t width = plan.unit * plan.tileColumns;
  TileMemory memory(b, nest, tiling, strips, block, /*activeLanes=*/{});
  auto emitUnit = [&](Value unit, ValueRange carried) {
    TileFactors factors{
        activation.memory,
        /*strips=*/{}, b.size(activation.strides[plan.rowLoops.back()]),
        weights.memory, memory.getAddress(weights, 0, {unit}, width)};
    for (size_t strip : llvm::seq(strips.size()))
      factors.strips.push_back(
          memory.getAddress(activation, strip, {unit}, plan.unit));
    return tileUnit->multiply(factors, carried);
  };
  tileUnit->finish(emitUnits(b, memory, nest, plan, weights, part,
                             tileUnit->start(), emitUnit));
}

/// Emits the epilogue of the row at `place` in the line of `point`, whose sums
/// are row number `slot` of the buffer.
void AMXKernel::emitRow(Point point, Value place, Value slot, Value block) {
  auto finish = [&] {
    Value own = vector::LoadOp::create(
        b, VectorType::get({tiling.lanes}, b.getI32Type()), sums,
        b.mul(slot, b.size(plan.tileColumns)));
    emitEpilogue(b, nest, tiling, operands, point, own, EarlyLoads(), block);
  };
  unsigned across = plan.rowLoops.back();
  point[across] = {place};
  if (lines.pitch == 0)
    return finish();
  point[plan.rowLoops.end()[-2]] = {b.div(place, b.size(lines.pitch))};
  point[across] = {b.rem(place, b.size(lines.pitch))};
  b.when(b.isLess(point[across].variable, b.size(nest.sizes[across])), finish);
}

void AMXKernel::emitOutputs(const TileVisit &visit, Value block) {
  Value first = b.mul(visit.tile, b.size(stripsPerTile));
  Value count =
      b.min(b.size(stripsPerTile), b.sub(b.size(lines.countStrips()), first));
  b.loop(b.size(0), count, [&](Value strip) {
    Point start = locateStrip(visit.group, b.add(first, strip));
    b.loop(b.size(0), stripRows, [&](Value row) {
      emitRow(start, b.add(start[plan.rowLoops.back()].variable, row),
              b.add(b.mul(strip, b.size(TileUnit::kRows)), row), block);
    });
  });
}

void AMXKernel::emit() {
  Size numStrips = lines.countStrips();
  auto visitTile = [&](const TileVisit &visit) {
    // A strip past the end repeats the last, and has no outputs.
    Value first = b.mul(visit.tile, b.size(stripsPerTile));
    Value last = b.sub(b.size(numStrips), b.size(1));
    SmallVector<Point> strips;
    for (int64_t strip : llvm::seq(stripsPerTile))
      strips.push_back(
          locateStrip(visit.group, b.min(b.add(first, b.size(strip)), last)));
    visit.forEachBlock(b, tiling, [&](Value block) {
      emitSums(strips, block, visit.part);
      emitOutputs(visit, block);
    });
  };
  forEachTile(site, tiling, numStrips.ceilDiv(stripsPerTile), visitTile);
}

void x86::emitAMX(const NestSite &site, const ContractionPlan &plan,
                  bool isEmulated) {
  AMXKernel(site, plan, isEmulated).emit();
}

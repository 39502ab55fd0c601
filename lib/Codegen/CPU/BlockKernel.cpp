//===- BlockKernel.cpp - A matmul with steps by block ---------------------===//
//
// The roles of a dot's factors are the reverse of the usual ones: the weights
// are unsigned, so that a mask unpacks them, and the activations are signed.
//
//===----------------------------------------------------------------------===//

#include "BlockKernel.h"

#include "../Plan/IntegerProduct.h"
#include "../Tiles/Shuffles.h"
#include "ChooseTiling.h"
#include "DotKernel.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

/// The terms that are unrolled. The products of as many nibbles and bytes add
/// up in two words.
constexpr int64_t kRoundTerms = 32;

/// Each result has two sums in registers: that of its block, and the whole.
static Tiling chooseBlockTiling(const LoopNest &nest, BlockLoops loops,
                                const Core &core) {
  constexpr int64_t kVectors = 2, kMostRows = 6, kOperandRegisters = 8;
  Tiling tiling;
  tiling.laneLoop = loops.columns;
  tiling.paddedLanes = kVectors * core.vectorBytes / 4;
  tiling.lanes =
      std::min(tiling.paddedLanes, nest.sizes[loops.columns].getStatic());
  tiling.numBlocks = nest.sizes[loops.columns].ceilDiv(tiling.lanes);
  tiling.rowLoops = llvm::to_vector(nest.getParallelLoops());
  llvm::erase(tiling.rowLoops, loops.columns);
  // With few registers, the whole sums go to the stack.
  int64_t most =
      std::min(kMostRows, (core.numRegisters - kOperandRegisters) / kVectors);
  int64_t rows = nest.getTripCount(tiling.rowLoops).getUpperBound();
  tiling.rows =
      llvm::divideCeilSigned(rows, llvm::divideCeilSigned(rows, most));
  if (!nest.getTripCount(tiling.rowLoops).isStatic())
    tiling.rows = std::min(rows, most);
  tiling.rowsWrap = true;
  tiling.hasLoneRowBody = true;
  tiling.stepsPerRound =
      std::gcd(nest.sizes[loops.terms].getStatic(), 2 * BlockPanels::kDepth);
  shapeEpilogue(nest, tiling, core);
  tiling.tilesPerChunk = chooseTilesPerChunk(nest, tiling, core);
  return tiling;
}

namespace {
/// Emits the sums of one block as dots.
class BlockDots {
public:
  BlockDots(IndexBuilder &builder, const Tiling &tiling,
            const BlockPanels &panels, const Operand &activation,
            int64_t numTerms, const CPUTarget &target)
      : b(builder), tiling(tiling), panels(panels), activation(activation),
        numTerms(numTerms), roundTerms(std::gcd(numTerms, kRoundTerms)) {
    const auto *dot =
        llvm::find_if(target.instructions, [](const MatrixInstruction &own) {
          return own.rows == 1 && own.depth == BlockPanels::kDepth;
        });
    sumsInWords = dot == target.instructions.end() || dot->saturates;
    isSigned = !sumsInWords && dot->activations == Signs::Signed;
  }

  RowVectors emit(TileMemory &memory, const RowVectors &first);

private:
  /// The part of each code that a dot takes.
  enum class Part : uint8_t { Whole, Low, High };

  Value loadWeights(TileMemory &memory, Index term, Part part);
  RowVectors emitRound(TileMemory &memory, Value firstTerm, Part part,
                       RowVectors sums);
  Value splat(Value like, int64_t number) {
    return createScalarOrSplatConstant(b, b.getLoc(), like.getType(), number);
  }

  IndexBuilder &b;
  const Tiling &tiling;
  const BlockPanels &panels;
  const Operand &activation;
  int64_t numTerms, roundTerms;
  /// Either kind of instruction takes nibbles, but no whole unsigned bytes.
  bool sumsInWords, isSigned;
};
} // namespace

Value BlockDots::loadWeights(TileMemory &memory, Index term, Part part) {
  Value line = panels.loadLine(memory, term, {.lanes = tiling.paddedLanes});
  if (panels.hasNibbles())
    part =
        term.constant / BlockPanels::kDepth % 2 == 0 ? Part::Low : Part::High;
  if (part == Part::Low)
    return arith::AndIOp::create(b, line, splat(line, kLargestNibble));
  return part == Part::High
             ? arith::ShRUIOp::create(b, line, splat(line, kNibbleBits))
             : line;
}

RowVectors BlockDots::emitRound(TileMemory &memory, Value firstTerm, Part part,
                                RowVectors sums) {
  auto wordType = VectorType::get({2 * tiling.paddedLanes}, b.getI16Type());
  RowVectors partial = sums;
  if (sumsInWords || part == Part::High)
    llvm::fill(partial, createScalarOrSplatConstant(
                            b, b.getLoc(),
                            sumsInWords ? wordType : sums[0].getType(), 0));
  for (int64_t term = 0; term < roundTerms; term += BlockPanels::kDepth) {
    Value weights = loadWeights(memory, {firstTerm, term}, part);
    for (auto [row, sum] : llvm::enumerate(partial)) {
      Value inputs = emitRepeatedLane(
          b, activation.memory,
          memory.getAddress(activation, row, {firstTerm, term}),
          tiling.paddedLanes);
      sum =
          sumsInWords
              ? b.createOrFold<arith::AddIOp>(
                    exec::PairDotOp::create(b, wordType, weights, inputs), sum)
              : exec::DotOp::create(b, weights, inputs, sum, isSigned);
    }
  }
  for (auto [sum, own] : llvm::zip_equal(sums, partial)) {
    if (sumsInWords)
      sum = exec::DotOp::create(
          b, own, splat(own, part == Part::High ? 1 << kNibbleBits : 1), sum);
    else if (part == Part::High)
      sum = arith::AddIOp::create(
          b, sum, arith::ShLIOp::create(b, own, splat(own, kNibbleBits)));
    else
      sum = own;
  }
  return sums;
}

RowVectors BlockDots::emit(TileMemory &memory, const RowVectors &first) {
  auto resize = [&](const RowVectors &rows, int64_t lanes) {
    return llvm::map_to_vector(
        rows, [&](Value row) { return takeLanes(b, row, 0, lanes); });
  };
  bool splitsBytes = !panels.hasNibbles() && (sumsInWords || isSigned);
  auto round = [&](Value number, const RowVectors &sums) {
    Value term = b.mul(number, b.size(roundTerms));
    panels.prefetchAhead(memory, term, roundTerms);
    if (!splitsBytes)
      return emitRound(memory, term, Part::Whole, sums);
    return emitRound(memory, term, Part::High,
                     emitRound(memory, term, Part::Low, sums));
  };
  return resize(b.loop(b.size(0), b.size(numTerms / roundTerms),
                       resize(first, tiling.paddedLanes), round),
                tiling.lanes);
}

/// Whether `sums` multiply adjacent signed bytes by unsigned ones.
static bool suitsDots(const LoopNest &nest, const Expression &sums) {
  std::optional<IntegerProduct> product = IntegerProduct::match(sums.op);
  const Access &activation = nest.accesses[*sums.operands[0].access];
  return product && !product->hasZeroPoint() && !activation.constant &&
         activation.storageType.isInteger(8) &&
         activation.strides.back() == 1 && !product->factors[0].isUnsigned &&
         product->factors[1].isUnsignedByte();
}

void qtensor::emitBlockKernel(const NestSite &site, BlockLoops loops,
                              const CPUTarget &target) {
  const LoopNest &nest = site.nest;
  const Expression &sums = *nest.value.findReduction()->findNested();
  Tiling tiling = chooseBlockTiling(nest, loops, site.core);
  BlockPanels panels(site.kernel, nest, loops,
                     {loops.columns, tiling.lanes, tiling.paddedLanes});
  TileOperands operands = site.passOperands(tiling, [&](unsigned access) {
    return panels.find(access, {.lanes = tiling.paddedLanes});
  });
  if (!suitsDots(nest, sums)) {
    // Each round of terms first asks for its share of the stream.
    auto &unpack = operands.accesses[*sums.operands[1].access].unpack;
    unpack = [&, load = unpack](TileMemory &memory, size_t row) {
      Index term = memory.getIndex(loops.terms);
      if (row == 0 && term.variable && term.constant == 0)
        panels.prefetchAhead(memory, term.variable, tiling.stepsPerRound);
      return load(memory, row);
    };
    return emitAllTiles(site, tiling, operands, /*microKernel=*/nullptr);
  }
  BlockDots dots(site.kernel.getBuilder(), tiling, panels,
                 operands.accesses[*sums.operands[0].access],
                 nest.sizes[loops.terms].getStatic(), target);
  emitAllTiles(site, tiling, operands,
               [&](TileMemory &memory, const RowVectors &first) {
                 return dots.emit(memory, first);
               });
}

//===- BlockPanels.h - Pack weights that have steps by block ----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_TILES_BLOCKPANELS_H
#define QTENSOR_LIB_CODEGEN_TILES_BLOCKPANELS_H

#include "KernelRewriter.h"

namespace mlir::qtensor {

/// The loops of a matmul whose sum is cut into blocks.
struct BlockLoops {
  unsigned columns;
  /// There is none if the whole sum is one block.
  std::optional<unsigned> blocks;
  unsigned terms;
};

/// Returns the loops of `nest`, if it sums blocks of constant bytes that can be
/// packed.
std::optional<BlockLoops> findBlockLoops(const LoopNest &nest);

/// The constants of such a matmul as one stream, with a panel for each tile of
/// columns. Each block of a panel has its parameters, such as steps and zero
/// points, and then its codes. Those come in lines, which give 32 bits to each
/// column: four bytes, or four low nibbles and then four high ones.
///
/// The layout depends on the weights and the target alone, and so is the same
/// for any number of rows.
class BlockPanels {
public:
  /// The terms that are adjacent in a lane.
  static constexpr int64_t kDepth = 4;

  /// The columns that a tile reads.
  struct Window {
    /// Without a panel, it is the tile's block.
    Value panel = {};
    /// Without a first lane, they start where the panel does.
    Value firstLane = {};
    int64_t lanes;
  };

  /// `columns` says how those are cut into panels.
  BlockPanels(KernelRewriter &kernel, const LoopNest &nest, BlockLoops loops,
              Blocking columns);

  bool hasNibbles() const { return termsPerLine != kDepth; }
  /// Returns the operand of `access`, if that is in the panels. Its lanes are
  /// the first of `window`.
  std::optional<Operand> find(unsigned access, Window window) const;
  /// Loads the line that has `term` of the current block, as bytes.
  Value loadLine(TileMemory &memory, Index term, Window window) const;

  /// Has as much of the stream fetched as `count` terms from `firstTerm` on
  /// take of it, some way ahead of those.
  void prefetchAhead(TileMemory &memory, Value firstTerm, int64_t count) const;
  Value getStream() const { return stream; }
  int64_t getPanelBytes() const { return numBlocks * getBlockBytes(); }

private:
  struct Parameter {
    unsigned access;
    /// In bytes, from the start of the block.
    int64_t offset;
    /// Floats keep only their upper halves, if the lower are all zero.
    int64_t width;
  };

  int64_t getLineBytes() const { return kDepth * columns.paddedLanes; }
  int64_t getBlockBytes() const {
    return codesOffset + numTerms / termsPerLine * getLineBytes();
  }
  TypedArray pack() const;
  Value locate(TileMemory &memory, Window window, int64_t offset,
               int64_t laneBytes, Index step = {}, int64_t stepBytes = 1) const;
  void shareWithLookups(PackedTables &tables, ElementsAttr packed) const;

  IndexBuilder &b;
  const LoopNest &nest;
  BlockLoops loops;
  Blocking columns;
  /// The access of the weights.
  unsigned codes;
  int64_t numBlocks, numTerms, termsPerLine;
  SmallVector<Parameter> parameters;
  int64_t codesOffset = 0;
  Value stream;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_TILES_BLOCKPANELS_H

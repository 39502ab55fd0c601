//===- BlockPanels.h - Pack weights that have steps by block ----*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_BLOCKPANELS_H
#define QTENSOR_LIB_CODEGEN_CPU_BLOCKPANELS_H

#include "TileLoops.h"

namespace mlir::qtensor {

/// The loops of a matmul whose sum is cut into blocks.
struct BlockLoops {
  unsigned columns;
  /// There is none if the whole sum is one block.
  std::optional<unsigned> blocks;
  unsigned terms;
};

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

  /// `codes` is the access of the weights. It must be a constant of bytes, in
  /// blocks of a multiple of `kDepth`.
  BlockPanels(const NestSite &site, const Tiling &tiling, BlockLoops loops,
              unsigned codes);

  bool hasNibbles() const { return termsPerLine != kDepth; }
  /// Returns the operand of `access`, if that is in the panels.
  std::optional<Operand> find(unsigned access) const;

  /// Loads the line that has `term` of the current block, as bytes.
  Value loadLine(TileMemory &memory, Index term) const;
  /// Has as much of the stream fetched as `count` terms from `firstTerm` on
  /// take of it, some way ahead of those.
  void prefetch(TileMemory &memory, Value firstTerm, int64_t count) const;

private:
  struct Parameter {
    unsigned access;
    /// In bytes, from the start of the block.
    int64_t offset;
    /// Floats keep only their upper halves, if the lower are all zero.
    int64_t width;
  };

  int64_t getLineBytes() const { return kDepth * tiling.paddedLanes; }
  int64_t getBlockBytes() const {
    return codesOffset + numTerms / termsPerLine * getLineBytes();
  }
  int64_t getPanelBytes() const { return numBlocks * getBlockBytes(); }
  TypedArray pack() const;
  Operand describe(Type elementType, int64_t offset) const;
  void shareWithLookups(ElementsAttr packed) const;

  const NestSite &site;
  IndexBuilder &b;
  const Tiling &tiling;
  BlockLoops loops;
  unsigned codes;
  int64_t numBlocks, numTerms, termsPerLine;
  SmallVector<Parameter> parameters;
  int64_t codesOffset = 0;
  Value stream;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_BLOCKPANELS_H

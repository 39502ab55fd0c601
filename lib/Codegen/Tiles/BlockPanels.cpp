//===- BlockPanels.cpp - Pack weights that have steps by block ------------===//

#include "BlockPanels.h"

#include "Shuffles.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

std::optional<BlockLoops> qtensor::findBlockLoops(const LoopNest &nest) {
  const Expression *reduction = nest.value.findReduction();
  const Expression *nested = reduction ? reduction->findNested() : nullptr;
  if (!nested || nested->operands.size() < 3 || !nested->operands[0].access ||
      !nested->operands[1].access || nest.numNestedLoops != 1 ||
      nest.getReductionLoops().size() > 2 ||
      llvm::is_contained(nest.sizes, Size(0)))
    return std::nullopt;
  const Access &activation = nest.accesses[*nested->operands[0].access];
  const Access &codes = nest.accesses[*nested->operands[1].access];
  auto columns =
      llvm::filter_to_vector(nest.getParallelLoops(), [&](unsigned loop) {
        return codes.dependsOn(loop);
      });
  if (!codes.constant || !codes.storageType.isInteger(8) ||
      columns.size() != 1 || activation.dependsOn(columns.front()) ||
      !nest.getTripCount(nest.getReductionLoops()).isStatic() ||
      !nest.sizes.back().divide(BlockPanels::kDepth))
    return std::nullopt;
  unsigned terms = nest.sizes.size() - 1;
  return BlockLoops{columns.front(),
                    terms == nest.numParallelLoops
                        ? std::nullopt
                        : std::optional(nest.numParallelLoops),
                    terms};
}

/// Whether bfloat16 holds all of `values`.
static bool areShortFloats(const TypedArray &values) {
  return values.getElementType().isF32() && values.allOf([](double value) {
    return std::bit_cast<uint32_t>(static_cast<float>(value)) << 16 == 0;
  });
}

BlockPanels::BlockPanels(KernelRewriter &kernel, const LoopNest &nest,
                         BlockLoops loops, Blocking columns)
    : b(kernel.getBuilder()), nest(nest), loops(loops), columns(columns),
      codes(*nest.value.findReduction()->findNested()->operands[1].access),
      numBlocks(loops.blocks ? nest.sizes[*loops.blocks].getStatic() : 1),
      numTerms(nest.sizes[loops.terms].getStatic()) {
  TypedArray weights = TypedArray::fromAttr(nest.accesses[codes].constant);
  bool fitsNibbles = numTerms % (2 * kDepth) == 0 && areNibbles(weights);
  termsPerLine = fitsNibbles ? 2 * kDepth : kDepth;
  for (unsigned index : nest.getStepAccesses()) {
    const Access &access = nest.accesses[index];
    auto isOwn = [&](unsigned loop) {
      return access.dependsOn(loop) ==
             (loop == loops.columns || loop == loops.blocks);
    };
    if (!access.constant ||
        !llvm::all_of(llvm::seq<unsigned>(nest.sizes.size()), isOwn))
      continue;
    int64_t width = areShortFloats(TypedArray::fromAttr(access.constant))
                        ? 2
                        : getByteWidth(access.storageType);
    parameters.push_back({index, codesOffset, width});
    codesOffset += columns.paddedLanes * width;
  }
  ElementsAttr packed = pack().toAttr();
  stream = kernel.pass(packed);
  shareWithLookups(kernel.getTables(), packed);
}

//===----------------------------------------------------------------------===//
// Packing
//===----------------------------------------------------------------------===//

TypedArray BlockPanels::pack() const {
  int64_t numColumns = nest.sizes[loops.columns].getStatic();
  int64_t numPanels = llvm::divideCeilSigned(numColumns, columns.lanes);
  TypedArray packed({numPanels, getPanelBytes()}, b.getI8Type());
  // Calls `copy` with each block of each column of `access`, and with the start
  // of its packed block.
  auto forEachBlock = [&](const Access &access, auto copy) {
    TypedArray source = TypedArray::fromAttr(access.constant);
    int64_t width = getByteWidth(access.storageType);
    int64_t across = access.strides[loops.columns].getStatic();
    int64_t along =
        loops.blocks ? access.strides[*loops.blocks].getStatic() : 0;
    for (int64_t panel : llvm::seq(numPanels)) {
      int64_t first =
          std::min(panel * columns.lanes, numColumns - columns.lanes);
      char *target = &packed.getMutableBytes()[panel * getPanelBytes()];
      for (int64_t lane : llvm::seq(columns.lanes))
        for (int64_t block : llvm::seq(numBlocks))
          copy(&source.getBytes()[width *
                                  (access.getStaticOffset() +
                                   (first + lane) * across + block * along)],
               target + block * getBlockBytes(), lane);
    }
  };

  for (const Parameter &parameter : parameters) {
    const Access &access = nest.accesses[parameter.access];
    int64_t dropped = getByteWidth(access.storageType) - parameter.width;
    forEachBlock(access, [&](const char *from, char *block, int64_t lane) {
      std::copy_n(from + dropped, parameter.width,
                  block + parameter.offset + lane * parameter.width);
    });
  }
  const Access &weights = nest.accesses[codes];
  int64_t stride = weights.strides[loops.terms].getStatic();
  forEachBlock(weights, [&](const char *from, char *block, int64_t lane) {
    char *line = block + codesOffset + lane * kDepth;
    for (int64_t first = 0; first < numTerms; first += termsPerLine) {
      for (int64_t byte : llvm::seq(kDepth)) {
        int high = hasNibbles() ? from[(first + kDepth + byte) * stride] : 0;
        line[byte] = static_cast<char>(from[(first + byte) * stride] |
                                       high << kNibbleBits);
      }
      line += getLineBytes();
    }
  });
  return packed;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

/// Takes vectors and scalars alike.
static Value emitLike(IndexBuilder &b, Value like, int64_t number) {
  return createScalarOrSplatConstant(b, b.getLoc(), like.getType(), number);
}

/// Turns the bytes of `count` parameters into a vector of `type`.
static Value widenParameters(IndexBuilder &b, Value bytes, int64_t count,
                             Type type) {
  int64_t width = getVectorType(bytes).getNumElements() / count;
  auto of = [&](Type element) { return VectorType::get({count}, element); };
  if (width == getByteWidth(type))
    return b.createOrFold<vector::BitCastOp>(of(type), bytes);
  Value words = arith::ExtUIOp::create(
      b, of(b.getI32Type()),
      vector::BitCastOp::create(b, of(b.getI16Type()), bytes));
  return arith::BitcastOp::create(
      b, of(type), arith::ShLIOp::create(b, words, emitLike(b, words, 16)));
}

static Value loadBytes(IndexBuilder &b, Value memory, Value address,
                       int64_t count) {
  return vector::LoadOp::create(b, VectorType::get({count}, b.getI8Type()),
                                memory, address);
}

/// Returns the address of the window's first lane, in a list with `laneBytes`
/// for each lane that starts `offset + step * stepBytes` into the current
/// block.
Value BlockPanels::locate(TileMemory &memory, Window window, int64_t offset,
                          int64_t laneBytes, Index step,
                          int64_t stepBytes) const {
  Operand block{
      stream, b.getI8Type(), {offset}, SmallVector<Size>(nest.sizes.size(), 0)};
  if (loops.blocks)
    block.strides[*loops.blocks] = getBlockBytes();
  if (!window.panel)
    block.blockStride = getPanelBytes();
  Value address = memory.getAddress(block, /*row=*/0, step, stepBytes);
  if (window.panel)
    address = b.add(b.mul(window.panel, b.size(getPanelBytes())), address);
  if (window.firstLane)
    address = b.add(b.mul(window.firstLane, b.size(laneBytes)), address);
  return address;
}

Value BlockPanels::loadLine(TileMemory &memory, Index term,
                            Window window) const {
  Value line =
      term.variable ? b.div(term.variable, b.size(termsPerLine)) : Value();
  Value address = locate(memory, window, codesOffset, kDepth,
                         {line, term.constant / termsPerLine}, getLineBytes());
  return loadBytes(b, stream, address, kDepth * window.lanes);
}

std::optional<Operand> BlockPanels::find(unsigned access, Window window) const {
  Type type = nest.accesses[access].elementType;
  Operand operand{stream, type, /*offset=*/{}, /*strides=*/{}};
  if (access == codes) {
    operand.unpack = [=, this](TileMemory &memory, size_t) {
      Index term = memory.getIndex(loops.terms);
      Value words = vector::BitCastOp::create(
          b, VectorType::get({window.lanes}, b.getI32Type()),
          loadLine(memory, term, window));
      int64_t place = term.constant % termsPerLine;
      words = b.createOrFold<arith::ShRUIOp>(
          words, emitLike(b, words,
                          place % kDepth * 8 + place / kDepth * kNibbleBits));
      if (hasNibbles())
        words =
            arith::AndIOp::create(b, words, emitLike(b, words, kLargestNibble));
      VectorType result = memory.getVectorType(type);
      return arith::TruncIOp::create(
          b, result, takeLanes(b, words, 0, result.getNumElements()));
    };
    return operand;
  }
  const auto *parameter =
      std::ranges::find(parameters, access, &Parameter::access);
  if (parameter == parameters.end())
    return std::nullopt;
  operand.unpack = [=, this](TileMemory &memory, size_t) {
    int64_t lanes = memory.getVectorType(type).getNumElements();
    Value address = locate(memory, window, parameter->offset, parameter->width);
    return widenParameters(
        b, loadBytes(b, stream, address, parameter->width * lanes), lanes,
        type);
  };
  return operand;
}

void BlockPanels::prefetchAhead(TileMemory &memory, Value firstTerm,
                                int64_t count) const {
  // A single row waits for memory. The processor's own prefetcher is then best
  // at that, and needs only a lead into each page. With more rows it falls
  // behind. Past the last panel lie the weights of the next kernel.
  bool isLone = memory.getNumRows() == 1;
  int64_t distance = isLone ? 4096 : 8192, step = (isLone ? 3 : 1) * kLineBytes;
  int64_t share = llvm::divideCeilSigned(getBlockBytes(), numTerms / count);
  Value first =
      locate(memory, {.lanes = columns.lanes}, distance,
             /*laneBytes=*/0, {b.div(firstTerm, b.size(count))}, share);
  for (int64_t line = 0; line < share; line += step)
    emitPrefetch(b, stream, b.add(first, b.size(line)),
                 isLone ? Cache::Second : Cache::First);
}

void BlockPanels::shareWithLookups(PackedTables &tables,
                                   ElementsAttr packed) const {
  int64_t numRows = nest.sizes[loops.columns].getStatic();
  // A table is a whole matrix, with a row for each column of the matmul.
  auto record = [&](unsigned index, int64_t terms, auto load) {
    const Access &access = nest.accesses[index];
    if (access.constant.size() == numRows * numBlocks * terms &&
        access.strides[loops.columns] == numBlocks * terms &&
        (!loops.blocks || access.strides[*loops.blocks] == terms) &&
        (terms == 1 || access.strides[loops.terms] == 1))
      tables.record({TypedArray::fromAttr(access.constant), packed, numRows,
                     columns.lanes, load});
  };
  auto locate = [blocks = numBlocks, stride = getBlockBytes()](
                    IndexBuilder &b, Value panel, Value block, Value within) {
    block = b.add(b.mul(panel, b.size(blocks)), block);
    return b.add(b.mul(block, b.size(stride)), within);
  };
  for (Parameter parameter : parameters)
    record(parameter.access, 1,
           [=, type = nest.accesses[parameter.access].elementType](
               IndexBuilder &b, Value memory, Value panel, Value lane,
               Value block) -> Value {
             Value within = b.add(b.mul(lane, b.size(parameter.width)),
                                  b.size(parameter.offset));
             Value bytes = loadBytes(b, memory, locate(b, panel, block, within),
                                     parameter.width);
             return vector::ExtractOp::create(
                 b, widenParameters(b, bytes, 1, type), 0);
           });
  record(
      codes, numTerms,
      [=, offset = codesOffset, terms = numTerms, perLine = termsPerLine,
       lanes = columns.paddedLanes](IndexBuilder &b, Value memory, Value panel,
                                    Value lane, Value column) -> Value {
        Value block = b.div(column, b.size(terms));
        Value term = b.rem(column, b.size(terms));
        Value depth = b.size(kDepth), place = b.rem(term, b.size(perLine));
        lane = b.add(b.mul(b.div(term, b.size(perLine)), b.size(lanes)), lane);
        Value within = b.add(b.mul(lane, depth), b.rem(place, depth));
        Value byte = memref::LoadOp::create(
            b, memory, locate(b, panel, block, b.add(within, b.size(offset))));
        return perLine == kDepth ? byte
                                 : emitNibble(b, byte, b.isLess(place, depth));
      });
}

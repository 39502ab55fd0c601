//===- TileUnit.cpp - AMX's instructions, or loops for them ---------------===//

#include "TileUnit.h"

#include "../../CPU/DotKernel.h"
#include "../../CPU/Instructions.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::x86;

/// Those of a sum, and those of the weights that a column has adjacent.
constexpr int64_t kLaneBytes = 4;

//===----------------------------------------------------------------------===//
// Tile registers
//===----------------------------------------------------------------------===//

namespace {
/// This calls LLVM's intrinsics, since the tiles of the `amx` dialect cannot
/// have a run-time number of rows. LLVM allocates and configures the registers.
class NativeTileUnit final : public TileUnit {
public:
  NativeTileUnit(IndexBuilder &builder, TileShape shape, Value sums)
      : TileUnit(builder, shape, sums), rows(toExtent(shape.rows)),
        width(toExtent(b.size(kColumns * kLaneBytes))),
        depth(toExtent(b.size(shape.depth))),
        quads(toExtent(b.size(shape.depth / kLaneBytes))) {}

  SmallVector<Value> start() override;
  SmallVector<Value> multiply(const TileFactors &factors,
                              ValueRange state) override;
  void finish(ValueRange state) override;

private:
  Value toExtent(Value index) {
    return b.createOrFold<arith::IndexCastOp>(b.getI16Type(), index);
  }
  Value toI64(Value index) {
    return b.createOrFold<arith::IndexCastOp>(b.getI64Type(), index);
  }
  Value getPointer(Value memory, Value bytes) {
    Value start = memref::ExtractAlignedPointerAsIndexOp::create(b, memory);
    return LLVM::IntToPtrOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                    toI64(b.add(start, bytes)));
  }
  Value emitTile(StringRef intrinsic, ValueRange operands) {
    return callIntrinsic(b, intrinsic, b.getType<LLVM::LLVMX86AMXType>(),
                         operands);
  }
  Value load(Value numRows, Value numBytes, Value pointer, Value stride) {
    return emitTile("llvm.x86.tileloadd64.internal",
                    {numRows, numBytes, pointer, toI64(stride)});
  }
  int64_t countAcross() const { return shape.columns / kColumns; }
  Value getPitch() { return b.size(shape.columns * kLaneBytes); }

  /// The extents of registers, in rows or in bytes. LLVM configures those once
  /// it has seen all of them, so they are computed before any loop.
  Value rows, width, depth, quads;
};
} // namespace

SmallVector<Value> NativeTileUnit::start() {
  return llvm::map_to_vector(
      llvm::seq(shape.strips * countAcross()), [&](int64_t) {
        return emitTile("llvm.x86.tilezero.internal", {rows, width});
      });
}

/// Tile registers are not renamed, so a load that reused one would have to wait
/// for its readers. Loading all factors first gives each its own.
SmallVector<Value> NativeTileUnit::multiply(const TileFactors &factors,
                                            ValueRange state) {
  SmallVector<Value> strips, panels, next;
  for (Value first : factors.strips)
    strips.push_back(load(rows, depth, getPointer(factors.activations, first),
                          factors.rowStride));
  for (int64_t part : llvm::seq(countAcross())) {
    Value first =
        b.add(factors.weightsAddress, b.size(part * kColumns * kLaneBytes));
    panels.push_back(
        load(quads, width, getPointer(factors.weights, first), getPitch()));
  }
  for (Value activations : strips)
    for (Value weights : panels)
      next.push_back(emitTile(
          "llvm.x86.tdpbusd.internal",
          {rows, width, depth, state[next.size()], activations, weights}));
  return next;
}

void NativeTileUnit::finish(ValueRange state) {
  for (int64_t index : llvm::seq(std::ssize(state))) {
    int64_t first = index / countAcross() * kRows * shape.columns +
                    index % countAcross() * kColumns;
    LLVM::CallIntrinsicOp::create(
        b, b.getStringAttr("llvm.x86.tilestored64.internal"),
        ValueRange{rows, width, getPointer(sums, b.size(first * kLaneBytes)),
                   toI64(getPitch()), state[index]});
  }
}

std::unique_ptr<TileUnit> TileUnit::createNative(IndexBuilder &builder,
                                                 TileShape shape, Value sums) {
  return std::make_unique<NativeTileUnit>(builder, shape, sums);
}

//===----------------------------------------------------------------------===//
// Portable loops
//===----------------------------------------------------------------------===//

namespace {
/// Reads the same bytes as the instructions do, and keeps its sums in memory.
class PortableTileUnit final : public TileUnit {
public:
  PortableTileUnit(IndexBuilder &builder, TileShape shape, Value sums)
      : TileUnit(builder, shape, sums),
        type(VectorType::get({shape.columns}, b.getI32Type())) {}

  SmallVector<Value> start() override;
  SmallVector<Value> multiply(const TileFactors &factors,
                              ValueRange state) override;
  void finish(ValueRange) override {}

private:
  Value locateSums(int64_t strip, Value row) {
    return b.mul(b.add(row, b.size(strip * kRows)), b.size(shape.columns));
  }

  VectorType type;
};
} // namespace

SmallVector<Value> PortableTileUnit::start() {
  Value zeros = createScalarOrSplatConstant(b, b.getLoc(), type, 0);
  b.loop(b.size(0), b.size(shape.strips * kRows), [&](Value row) {
    vector::StoreOp::create(b, zeros, sums, locateSums(0, row));
  });
  return {};
}

SmallVector<Value> PortableTileUnit::multiply(const TileFactors &factors,
                                              ValueRange) {
  auto addRow = [&](int64_t strip, Value row) {
    Value first = b.add(factors.strips[strip], b.mul(row, factors.rowStride));
    Value place = locateSums(strip, row);
    b.loopBy(
        b.size(0), b.size(shape.depth), b.size(kLaneBytes), [&](Value term) {
          Value lhs = emitRepeatedLane(b, factors.activations,
                                       b.add(first, term), shape.columns);
          Value rhs =
              vector::LoadOp::create(b, getVectorType(lhs), factors.weights,
                                     b.add(factors.weightsAddress,
                                           b.mul(term, b.size(shape.columns))));
          Value soFar = vector::LoadOp::create(b, type, sums, place);
          vector::StoreOp::create(b, exec::DotOp::create(b, lhs, rhs, soFar),
                                  sums, place);
        });
  };
  for (int64_t strip : llvm::seq(shape.strips))
    b.loop(b.size(0), shape.rows, [&](Value row) { addRow(strip, row); });
  return {};
}

std::unique_ptr<TileUnit>
TileUnit::createPortable(IndexBuilder &builder, TileShape shape, Value sums) {
  return std::make_unique<PortableTileUnit>(builder, shape, sums);
}

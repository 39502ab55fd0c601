//===- TensorCores.cpp - Multiply the panels of a stage -------------------===//
//
// The layouts of fragments and descriptors are those of the PTX ISA manual,
// under "mma.m16n8k32" and "Asynchronous Warpgroup Level Matrix Instructions".
//
//===----------------------------------------------------------------------===//

#include "TensorCores.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

constexpr int64_t kWarpsPerGroup = 4;

TensorCores::TensorCores(IndexBuilder &builder, const ContractionPlan &plan,
                         const BlockTile &tile, Value shared, Value thread)
    : b(builder), plan(plan), tile(tile), shared(shared),
      lane(b.rem(thread, b.size(kWarpSize))) {
  Value rest = b.div(thread, b.size(kWarpSize));
  for (auto [index, count] : {std::pair{&warpRow, tile.warpsAlongRows},
                              std::pair{&warpColumn, tile.warpsAlongColumns},
                              std::pair{&split, tile.splits}}) {
    *index = b.rem(rest, b.size(count));
    rest = b.div(rest, b.size(count));
  }
}

Value TensorCores::getRow(int64_t fragment, int64_t half) {
  Value first =
      b.add(b.mul(warpRow, b.size(kFragmentRows)), b.div(lane, b.size(4)));
  return b.add(first, b.size(fragment * tile.warpsAlongRows * kFragmentRows +
                             half * kHalfRows));
}

Value TensorCores::getFirstColumn() {
  return b.mul(warpColumn, b.size(tile.columns / tile.warpsAlongColumns));
}

static Type getStructOfSums(Builder &b, size_t count) {
  return LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(count, b.getI32Type()));
}

static void unpackSums(ImplicitLocOpBuilder &b, Value packed,
                       MutableArrayRef<Value> sums) {
  for (int64_t index : llvm::seq(std::ssize(sums)))
    sums[index] = LLVM::ExtractValueOp::create(b, packed, index);
}

//===----------------------------------------------------------------------===//
// Warps
//===----------------------------------------------------------------------===//

void qtensor::emitFragmentProduct(ImplicitLocOpBuilder &b, Fragment left,
                                  Fragment right, MutableArrayRef<Value> sums) {
  auto getType = [](Fragment fragment) {
    return fragment.isUnsigned ? NVVM::MMATypes::u8 : NVVM::MMATypes::s8;
  };
  Value result = NVVM::MmaOp::create(
      b, getStructOfSums(b, sums.size()), ValueRange(left.words),
      ValueRange(right.words), ValueRange(sums),
      ArrayRef<int64_t>{kFragmentRows, kFragmentColumns, kFragmentDepth},
      /*b1Op=*/std::nullopt, NVVM::MMAIntOverflow::wrapped,
      std::array{getType(left), getType(right)},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  unpackSums(b, result, sums);
}

/// Loads four matrices of 8 rows, for which the lanes give the rows' addresses.
SmallVector<Value> TensorCores::loadFragments(Value address) {
  Value bytes = nvgpu::LdMatrixOp::create(
      b, VectorType::get({4, 4}, b.getI8Type()), shared, address,
      /*transpose=*/false, /*numTiles=*/4);
  return llvm::map_to_vector(llvm::seq<int64_t>(4),
                             [&](int64_t index) -> Value {
                               Value word = vector::BitCastOp::create(
                                   b, VectorType::get({1}, b.getI32Type()),
                                   vector::ExtractOp::create(b, bytes, index));
                               return vector::ExtractOp::create(b, word, 0);
                             });
}

SmallVector<Value> TensorCores::multiplyByWarps(SharedPanel &activations,
                                                SharedPanel &weights,
                                                Value stage,
                                                SmallVector<Value> sums) {
  Value eighth = b.div(lane, b.size(kHalfRows)), two = b.size(2);
  Value upper = b.div(eighth, two), odd = b.rem(eighth, two);
  Value within = b.rem(lane, b.size(kHalfRows));
  auto step = [&](Value base, Value flag, int64_t by) {
    return b.add(base, b.mul(flag, b.size(by)));
  };
  Value row = step(step(within, warpRow, kFragmentRows), odd, kHalfRows);
  Value column = step(b.add(within, getFirstColumn()), upper, kHalfRows);

  for (int64_t depth = 0; depth < tile.slabBytes; depth += kFragmentDepth) {
    SmallVector<Value> right;
    for (int64_t fragment = 0; fragment < getColumnFragments(); fragment += 2)
      llvm::append_range(right, loadFragments(weights.locate(
                                    stage, split, column,
                                    step(b.size(depth), odd, kWidestCopy),
                                    fragment * kFragmentColumns)));
    MutableArrayRef<Value> rest = sums;
    for (int64_t fragment : llvm::seq(getRowFragments())) {
      SmallVector<Value> left = loadFragments(activations.locate(
          stage, split, row, step(b.size(depth), upper, kWidestCopy),
          fragment * tile.warpsAlongRows * kFragmentRows));
      for (int64_t index : llvm::seq(getColumnFragments())) {
        emitFragmentProduct(
            b, {left, plan.hasUnsignedActivation},
            {ArrayRef(right).slice(2 * index, 2), plan.hasUnsignedWeights},
            rest.take_front(kSumsPerFragment));
        rest = rest.drop_front(kSumsPerFragment);
      }
    }
  }
  return sums;
}

//===----------------------------------------------------------------------===//
// Warpgroups
//===----------------------------------------------------------------------===//

/// Returns PTX's matrix descriptor of the slab rows from `address` on.
Value TensorCores::describe(Value address) {
  constexpr int kStrideBit = 32, kSwizzleBit = 62;
  // The modes 1, 2 and 3 swizzle 128, 64 and 32 bytes. Fields count 16 bytes.
  uint64_t mode = 8 - llvm::Log2_64(tile.slabBytes);
  uint64_t stride = kHalfRows * tile.slabBytes / kWidestCopy;
  Value start =
      b.add(memref::ExtractAlignedPointerAsIndexOp::create(b, shared), address);
  Value low = b.createOrFold<arith::AndIOp>(b.div(start, b.size(kWidestCopy)),
                                            b.size(0x3FFF));
  Value high = b.create<arith::ConstantIntOp>(
      static_cast<int64_t>(mode << kSwizzleBit | stride << kStrideBit),
      /*width=*/64);
  return arith::OrIOp::create(
      b, arith::IndexCastUIOp::create(b, b.getI64Type(), low), high);
}

SmallVector<Value> TensorCores::multiplyByWarpgroups(SharedPanel &activations,
                                                     SharedPanel &weights,
                                                     Value stage,
                                                     SmallVector<Value> sums) {
  constexpr int64_t kGroupRows = kWarpsPerGroup * kFragmentRows;
  auto getType = [](bool isUnsigned) {
    return isUnsigned ? NVVM::WGMMATypes::u8 : NVVM::WGMMATypes::s8;
  };
  Value zero = b.size(0);
  Value groupStart = b.mul(b.div(warpRow, b.size(kWarpsPerGroup)),
                           b.size(kGroupRows * tile.slabBytes));
  auto shape =
      b.getAttr<NVVM::MMAShapeAttr>(kGroupRows, tile.columns, kFragmentDepth);
  int64_t count = getColumnFragments() * kSumsPerFragment;

  NVVM::WgmmaFenceAlignedOp::create(b);
  for (int64_t fragment : llvm::seq(getRowFragments())) {
    auto own = MutableArrayRef(sums).slice(fragment * count, count);
    Value packed = LLVM::PoisonOp::create(b, getStructOfSums(b, count));
    for (int64_t index : llvm::seq(count))
      packed = LLVM::InsertValueOp::create(b, packed, own[index], index);
    for (int64_t depth = 0; depth < tile.slabBytes; depth += kFragmentDepth) {
      Value left = describe(b.add(
          groupStart,
          activations.locate(stage, zero, zero, b.size(depth),
                             fragment * tile.warpsAlongRows * kFragmentRows)));
      Value right = describe(weights.locate(stage, zero, zero, b.size(depth)));
      packed = NVVM::WgmmaMmaAsyncOp::create(
          b, packed.getType(), packed, left, right, shape,
          getType(plan.hasUnsignedActivation), getType(plan.hasUnsignedWeights),
          NVVM::WGMMATypes::s32, NVVM::WGMMAScaleOut::one,
          NVVM::WGMMAScaleIn::one, NVVM::WGMMAScaleIn::one,
          NVVM::MMALayout::row, NVVM::MMALayout::col,
          /*satfinite=*/nullptr);
    }
    unpackSums(b, packed, own);
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  return sums;
}

SmallVector<Value> TensorCores::multiply(SharedPanel &activations,
                                         SharedPanel &weights, Value stage,
                                         ValueRange sums) {
  return tile.usesWarpgroups
             ? multiplyByWarpgroups(activations, weights, stage, sums)
             : multiplyByWarps(activations, weights, stage, sums);
}

void TensorCores::wait(int64_t pending) {
  if (tile.usesWarpgroups)
    NVVM::WgmmaWaitGroupSyncOp::create(b, pending);
}

SmallVector<Value> TensorCores::finish(SmallVector<Value> sums) {
  if (!tile.usesWarpgroups)
    return sums;
  wait(0);
  // LLVM cannot see that the sums depend on the wait, and could read them
  // early.
  for (Value &sum : sums)
    sum = LLVM::InlineAsmOp::create(
              b, sum.getType(), sum, /*asm_string=*/"", /*constraints=*/"=r,0",
              /*has_side_effects=*/true, /*is_align_stack=*/false,
              LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
              /*operand_attrs=*/nullptr)
              .getRes();
  return sums;
}

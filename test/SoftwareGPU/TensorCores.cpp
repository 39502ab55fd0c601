//===- TensorCores.cpp - mma and wgmma on bytes ---------------------------===//
//
// A `wgmma` may read its factors, and write its results, at any time until the
// wait that covers it. So it reads shared memory both when it starts and at
// that wait, and fails if the two differ. Its results are there at once, but it
// is a fault to use them before the wait.
//
//===----------------------------------------------------------------------===//

#include "Warp.h"

#include <cstring>

namespace qtensor::softgpu {

/// The length of the sums.
constexpr unsigned kDepth = 32;

/// The bits of an instruction's variant.
constexpr uint32_t kSignedLhs = 1, kSignedRhs = 2;

static void widen(const uint8_t *__restrict bytes, unsigned count,
                  bool isSigned, int16_t *__restrict result) {
  int16_t sign = isSigned ? 0x80 : 0;
  for (unsigned i = 0; i < count; ++i)
    result[i] = (bytes[i] ^ sign) - sign;
}

/// Adds the product of 16 rows and 8 columns, each `kDepth` long, to a tile.
/// Four lanes share rows r and r + 8, and each has two neighbouring columns.
static void accumulateTile(const int16_t *lhs, const int16_t *rhs,
                           Row (&tile)[4]) {
  for (unsigned row = 0; row < 16; ++row) {
    for (unsigned column = 0; column < 8; ++column) {
      int32_t sum = 0;
      // Unrolled first, it would not become multiply-adds of pairs.
#pragma clang loop unroll(disable) vectorize_width(16) interleave_count(2)
      for (unsigned k = 0; k < kDepth; ++k)
        sum += lhs[row * kDepth + k] * rhs[column * kDepth + k];
      tile[row / 8 * 2 + column % 2].lanes[row % 8 * 4 + column / 2] += sum;
    }
  }
}

static void requireAllLanes(const Warp &warp) {
  if (warp.active != ~Mask(0))
    fail(IllegalInstruction, "a matrix product needs 32 lanes");
}

static void multiply(Warp &warp, const Instruction &instruction) {
  requireAllLanes(warp);
  // A register holds half the depth of eight rows, or of eight columns.
  uint8_t bytes[24][kDepth];
  auto gather = [&](unsigned operand, unsigned first, unsigned half) {
    for (unsigned i = 0; i < 8; ++i)
      std::memcpy(&bytes[first + i][16 * half],
                  &warp.get(instruction, operand)->lanes[4 * i], 16);
  };
  for (unsigned half = 0; half < 2; ++half) {
    gather(4 + 2 * half, 0, half);
    gather(5 + 2 * half, 8, half);
    gather(8 + half, 16, half);
  }
  int16_t lhs[16 * kDepth], rhs[8 * kDepth];
  const auto *factors = reinterpret_cast<const uint8_t *>(bytes);
  widen(factors, 16 * kDepth, instruction.variant & kSignedLhs, lhs);
  widen(factors + 16 * kDepth, 8 * kDepth, instruction.variant & kSignedRhs,
        rhs);

  Row tile[4];
  for (unsigned i = 0; i < 4; ++i)
    tile[i] = *warp.get(instruction, 10 + i);
  accumulateTile(lhs, rhs, tile);
  for (unsigned i = 0; i < 4; ++i)
    warp.set(instruction.operands[i], tile[i]);
}

/// Copies rows of the K-major matrix that a descriptor gives.
static void readMatrix(const Warp &warp, uint64_t descriptor, unsigned firstRow,
                       unsigned numRows, uint8_t *result) {
  unsigned mode = descriptor >> 62;
  if (mode == 0 || (descriptor >> 49 & 7))
    fail(IllegalInstruction, "a descriptor needs a swizzle and no base offset");
  uint32_t start = (descriptor & 0x3FFF) << 4;
  uint32_t stride = (descriptor >> 32 & 0x3FFF) << 4;
  uint32_t width = 256 >> mode;
  for (unsigned row = firstRow; row < firstRow + numRows; ++row) {
    for (unsigned k = 0; k < kDepth; k += 16, result += 16) {
      uint32_t address = start + row / 8 * stride + row % 8 * width + k;
      address ^= address >> 3 & (width - 16);
      std::memcpy(result, warp.getShared(address, 16), 16);
    }
  }
}

/// Returns this warp's 16 rows of the left factor, and then the right factor.
static std::vector<uint8_t> readFactors(const Warp &warp,
                                        const PendingProduct &product) {
  std::vector<uint8_t> bytes((16 + product.numColumns) * kDepth);
  readMatrix(warp, product.lhsDescriptor, warp.index % 4 * 16, 16, &bytes[0]);
  readMatrix(warp, product.rhsDescriptor, 0, product.numColumns,
             &bytes[16 * kDepth]);
  return bytes;
}

static uint64_t getDescriptor(const Row *rows) {
  uint64_t descriptor = getLane<uint64_t>(rows, 0);
  for (unsigned lane = 1; lane < kLanes; ++lane)
    if (getLane<uint64_t>(rows, lane) != descriptor)
      fail(IllegalInstruction, "the lanes have different descriptors");
  return descriptor;
}

static void startProduct(Warp &warp, const Instruction &instruction) {
  requireAllLanes(warp);
  if (getLane<uint32_t>(warp.rows + BlockSize, 0) / 128 <= warp.index / 4)
    fail(IllegalInstruction, "wgmma needs a group of four warps");
  if (!warp.hasProductFence)
    fail(IllegalInstruction, "wgmma without a wgmma.fence before it");
  if (warp.needsProxyFence)
    fail(LaunchFailed, "no fence.proxy.async between a cp.async and a wgmma");
  unsigned numResults = instruction.operands.size() - 3;
  PendingProduct &product = warp.products.emplace_back();
  product.lhsDescriptor = getDescriptor(warp.get(instruction, numResults));
  product.rhsDescriptor = getDescriptor(warp.get(instruction, numResults + 1));
  product.numColumns = 2 * numResults;
  product.group = warp.productGroup;
  product.line = instruction.line;
  product.factors = readFactors(warp, product);
  bool accumulates = warp.get(instruction, numResults + 2)->lanes[0] & 1;

  int16_t lhs[16 * kDepth], rhs[8 * kDepth];
  widen(&product.factors[0], 16 * kDepth, instruction.variant & kSignedLhs,
        lhs);
  for (unsigned first = 0; first < numResults; first += 4) {
    widen(&product.factors[(16 + 2 * first) * kDepth], 8 * kDepth,
          instruction.variant & kSignedRhs, rhs);
    Row tile[4];
    for (unsigned i = 0; i < 4; ++i)
      tile[i] = accumulates ? *warp.get(instruction, first + i) : Row{};
    accumulateTile(lhs, rhs, tile);
    for (unsigned i = 0; i < 4; ++i) {
      warp.set(instruction.operands[first + i], tile[i]);
      warp.rowGroups[instruction.operands[first + i]] = product.group;
    }
  }
}

static void finishProducts(Warp &warp, const Instruction &instruction) {
  uint32_t numGroupsLeft = getLane<uint32_t>(warp.get(instruction, 0), 0);
  for (; !warp.products.empty(); warp.products.pop_front()) {
    const PendingProduct &product = warp.products.front();
    if (warp.productGroup - product.group <= numGroupsLeft)
      break;
    if (readFactors(warp, product) != product.factors)
      fail(LaunchFailed, "shared memory changed under the wgmma of line %u",
           product.line);
  }
}

void checkAccumulators(Warp &warp, const Instruction &instruction) {
  const std::vector<Slot> &operands = instruction.operands;
  // LLVM copies accumulators between the rounds of a loop.
  if (instruction.kind == Kind::Move)
    warp.rowGroups[operands[0]] = warp.rowGroups[operands[1]];
  else if (instruction.kind != Kind::AsyncProduct)
    for (Slot slot : operands)
      if (warp.rowGroups[slot] >= warp.products.front().group)
        fail(LaunchFailed, "a wgmma's result is used before its wait_group");
}

void addTensorCores(Operations &operations) {
  for (uint32_t signs = 0; signs < 4; ++signs) {
    std::string types = std::string(".s32") +
                        (signs & kSignedLhs ? ".s8" : ".u8") +
                        (signs & kSignedRhs ? ".s8" : ".u8");
    operations["mma.sync.aligned.m16n8k32.row.col" + types + ".s32"] = {
        multiply, 14, Kind::Collective, signs};
    for (unsigned n = 8; n <= 256; n += n < 32 ? 8 : 16)
      operations["wgmma.mma_async.sync.aligned.m64n" + std::to_string(n) +
                 "k32" + types] = {startProduct, n / 2 + 3, Kind::AsyncProduct,
                                   signs};
  }
  operations["fence.proxy.async"] = operations["fence.proxy.async.shared"] = {
      [](Warp &warp, const Instruction &) { warp.needsProxyFence = false; }};
  operations["wgmma.fence.sync.aligned"] = {
      [](Warp &warp, const Instruction &) { warp.hasProductFence = true; }, 0,
      Kind::Collective};
  operations["wgmma.commit_group.sync.aligned"] = {
      [](Warp &warp, const Instruction &) { ++warp.productGroup; }, 0,
      Kind::Collective};
  operations["wgmma.wait_group.sync.aligned"] = {finishProducts, 1,
                                                 Kind::Collective};
}

} // namespace qtensor::softgpu

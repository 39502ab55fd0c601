//===- WarpProduct.cpp - Multiply factors that are in registers -----------===//

#include "WarpProduct.h"

#include "../../Tiles/Shuffles.h"
#include "TensorCores.h"
#include "Words.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qtensor;

Words qtensor::toWords(IndexBuilder &b, Value vector) {
  auto type = cast<VectorType>(vector.getType());
  int64_t count = type.getNumElements() * type.getElementTypeBitWidth() / 32;
  Value words = vector::BitCastOp::create(
      b, VectorType::get({count}, b.getI32Type()), vector);
  return llvm::map_to_vector<4>(llvm::seq(count), [&](int64_t index) -> Value {
    return vector::ExtractOp::create(b, words, index);
  });
}

WarpLane::WarpLane(IndexBuilder &b, Value thread)
    : line(b.div(b.rem(thread, b.size(kWarpSize)), b.size(kThreadsPerRow))),
      quarter(b.rem(thread, b.size(kThreadsPerRow))) {}

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

OwnTerms::OwnTerms(IndexBuilder &builder, Size runLength, Value step,
                   WarpLane lane)
    : b(builder), runLength(runLength),
      first(b.add(b.mul(step, b.size(kFragmentDepth)),
                  b.mul(lane.quarter, b.size(kOwnTerms)))) {}

Value OwnTerms::locate(int64_t term) const {
  Value place = b.add(first, b.size(term));
  if (runLength.divide(kFragmentDepth))
    return place;
  return b.select(b.isLess(place, b.size(runLength)), place, b.size(0));
}

Words OwnTerms::load(Value memory, Value start, Size stride,
                     int64_t width) const {
  Type element = getElementTypeOrSelf(memory);
  SmallVector<Value> parts;
  for (int64_t term = 0; term < kOwnTerms; term += width) {
    Value address = b.add(start, b.mul(locate(term), b.size(stride)));
    parts.push_back(vector::LoadOp::create(b, VectorType::get({width}, element),
                                           memory, address));
  }
  return toWords(b, joinVectors(b, parts));
}

void OwnTerms::mask(Words &bytes) const {
  if (runLength.divide(kFragmentDepth))
    return;
  Value length = b.size(runLength);
  for (int64_t index : llvm::seq(std::ssize(bytes))) {
    Value start = b.add(first, b.size(index * kBytesPerWord));
    Value count = b.sub(length, b.min(start, length));
    // A shift by all 32 bits would be undefined.
    Value bits = arith::IndexCastUIOp::create(
        b, b.getI32Type(),
        b.mul(b.min(count, b.size(kBytesPerWord - 1)), b.size(8)));
    Value kept = arith::SubIOp::create(
        b, arith::ShLIOp::create(b, emitWord(b, 1), bits), emitWord(b, 1));
    bytes[index] =
        b.select(b.isLess(count, b.size(kBytesPerWord)),
                 arith::AndIOp::create(b, bytes[index], kept), bytes[index]);
  }
}

int64_t qtensor::getLoadWidth(const Access &access, const Operand &operand,
                              ArrayRef<unsigned> run, Size runLength) {
  if (run.empty() || operand.strides[run.back()] != 1)
    return 1;
  // An aligned vector that starts within a buffer of our own ends within it.
  return getAlignment(operand.offset, operand.strides, run,
                      access.mayOverread
                          ? kOwnTerms
                          : std::gcd(kOwnTerms, runLength.getFactor()));
}

//===----------------------------------------------------------------------===//
// Multiplying
//===----------------------------------------------------------------------===//

auto WarpProduct::split(Factor factor) -> SmallVector<Slice> {
  SmallVector<Slice> slices;
  int64_t last = factor.bits / 8 - 1;
  for (int64_t byte : llvm::seq(last + 1))
    slices.push_back(
        {int64_t{1} << 8 * byte, factor.isUnsigned || byte != last, byte});
  int64_t weight = factor.zeroPoint < 0 ? 1 : -1;
  for (int64_t rest = std::abs(factor.zeroPoint); rest != 0;
       rest >>= 8, weight *= 256)
    if (auto byte = static_cast<uint8_t>(rest))
      slices.push_back({weight, /*isUnsigned=*/true, std::nullopt, byte});
  return slices;
}

WarpProduct::WarpProduct(IndexBuilder &builder, Factor activation,
                         Factor weights, int64_t numFragments)
    : b(builder), activationSlices(split(activation)),
      weightSlices(split(weights)), numFragments(numFragments) {
  for (Slice left : activationSlices)
    for (Slice right : weightSlices)
      if (!llvm::is_contained(products, left.weight * right.weight))
        products.push_back(left.weight * right.weight);
}

SmallVector<Value> WarpProduct::getZeros() {
  return SmallVector<Value>(products.size() * numFragments * kSumsPerFragment,
                            emitWord(b, 0));
}

Words WarpProduct::take(const Words &terms, Slice slice) {
  if (!slice.byte)
    return Words(2, emitWord(b, int64_t{0x01010101} * slice.constant));
  if (terms.size() == 2)
    return terms;
  int64_t choice = *slice.byte == 0 ? 0x6420 : 0x7531;
  return {pickBytes(b, terms[0], terms[1], choice),
          pickBytes(b, terms[2], terms[3], choice)};
}

SmallVector<Value> WarpProduct::add(const OwnTerms &terms, ArrayRef<Words> rows,
                                    ArrayRef<Words> columns,
                                    ValueRange partialSums) {
  SmallVector<Value> sums(partialSums);
  for (Slice left : activationSlices) {
    // The two halves take turns. Past the end, zeros meet whatever was loaded
    // for the weights.
    Words words(4, emitWord(b, 0));
    for (auto [half, row] : llvm::enumerate(rows)) {
      Words bytes = take(row, left);
      terms.mask(bytes);
      words[half] = bytes[0];
      words[half + 2] = bytes[1];
    }
    for (Slice right : weightSlices) {
      size_t first =
          numFragments *
          (llvm::find(products, left.weight * right.weight) - products.begin());
      for (auto [fragment, column] : llvm::enumerate(columns))
        emitFragmentProduct(
            b, {words, left.isUnsigned},
            {take(column, right), right.isUnsigned},
            MutableArrayRef(sums).slice((first + fragment) * kSumsPerFragment,
                                        kSumsPerFragment));
    }
  }
  return sums;
}

Value WarpProduct::finish(ArrayRef<Value> partialSums, int64_t half,
                          int64_t firstColumn, int64_t count) {
  // The sums may wrap on the way, since the whole fits.
  SmallVector<Value> sums(count, emitWord(b, 0));
  for (int64_t product : products) {
    for (auto [column, sum] :
         llvm::zip_equal(llvm::seq(firstColumn, firstColumn + count), sums)) {
      Value own = partialSums[column % numFragments * kSumsPerFragment +
                              2 * half + column / numFragments];
      sum = b.createOrFold<arith::AddIOp>(
          b.createOrFold<arith::MulIOp>(own, emitWord(b, product)), sum);
    }
    partialSums = partialSums.drop_front(numFragments * kSumsPerFragment);
  }
  return vector::FromElementsOp::create(
      b, VectorType::get({count}, b.getI32Type()), sums);
}

//===- TileMemory.cpp - The loads and stores of a tile --------------------===//

#include "TileMemory.h"

#include "Shuffles.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Returns the numbers of `lanes`, as integers of `type`.
static Value emitLaneNumbers(IndexBuilder &b, int64_t lanes, Type type) {
  SmallVector<Attribute> numbers;
  for (int64_t lane : llvm::seq(lanes))
    numbers.push_back(b.getIntegerAttr(type, lane));
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(VectorType::get({lanes}, type), numbers));
}

Value qtensor::emitLaneMask(IndexBuilder &b, int64_t lanes, Value count) {
  Value numbers = emitLaneNumbers(b, lanes, b.getI32Type());
  return b.isLess(
      numbers, b.createOrFold<vector::BroadcastOp>(
                   numbers.getType(),
                   b.createOrFold<arith::IndexCastOp>(b.getI32Type(), count)));
}

void qtensor::emitPrefetch(IndexBuilder &b, Value memory, Value address,
                           Cache cache) {
  memref::PrefetchOp::create(b, memory, address, /*isWrite=*/false,
                             llvm::to_underlying(cache), /*isDataCache=*/true);
}

TileMemory::TileMemory(IndexBuilder &builder, const LoopNest &nest,
                       const Tiling &tiling, ArrayRef<Point> rows, Value block,
                       Value activeLanes)
    : b(builder), nest(nest), tiling(tiling), points(rows), block(block),
      activeLanes(activeLanes) {
  if (!tiling.laneLoop || !block)
    return;
  Size length = nest.sizes[*tiling.laneLoop];
  Value firstLane = activeLanes ? Value() : b.mul(block, b.size(tiling.lanes));
  if (firstLane && !length.divide(tiling.lanes))
    firstLane = b.min(firstLane, b.sub(b.size(length), b.size(tiling.lanes)));
  setIndex(*tiling.laneLoop, {firstLane});
}

void TileMemory::setIndex(unsigned loop, Index index) {
  for (Point &point : points)
    point[loop] = index;
}

RowVectors
TileMemory::emitLoops(ArrayRef<unsigned> loops, const RowVectors &sums,
                      function_ref<RowVectors(const RowVectors &)> body,
                      size_t numUnrolled) {
  if (loops.empty())
    return body(sums);
  auto iterate = [&](Index index, const RowVectors &carried) {
    setIndex(loops.front(), index);
    RowVectors next = emitLoops(loops.drop_front(), carried, body, numUnrolled);
    setIndex(loops.front(), {});
    return next;
  };
  Size size = nest.sizes[loops.front()];
  if (loops.size() <= numUnrolled) {
    RowVectors carried = sums;
    for (int64_t index : llvm::seq(size.getStatic()))
      carried = iterate({{}, index}, carried);
    return carried;
  }
  int64_t steps = loops.front() + 1 == nest.sizes.size()
                      ? tiling.stepsPerRound
                      : tiling.blocksPerRound;
  return b.loop(b.size(0), b.size(*size.divide(steps)), sums,
                [&](Value round, RowVectors carried) {
                  Value first = b.mul(round, b.size(steps));
                  for (int64_t step : llvm::seq(steps))
                    carried = iterate({first, step}, carried);
                  return carried;
                });
}

Value TileMemory::splat(Value scalar) {
  return b.createOrFold<vector::BroadcastOp>(getVectorType(scalar.getType()),
                                             scalar);
}

Value TileMemory::getAddress(const Operand &operand, size_t row, Index extra,
                             Size extraStride) {
  Value address = operand.blockStride
                      ? b.mul(block, b.size(*operand.blockStride))
                      : b.size(0);
  SmallVector<Size> constants = operand.offset;
  auto addTerm = [&](Index index, Size stride) {
    if (index.variable && stride != 0)
      address = b.add(address, b.mul(index.variable, b.size(stride)));
    addToSum(constants, stride * index.constant);
  };
  for (auto [loop, index, stride] :
       llvm::enumerate(points[row], operand.strides))
    if (loop != tiling.laneLoop || !operand.blockStride)
      addTerm(index, stride);
  addTerm(extra, extraStride);
  for (Size constant : constants)
    address = b.add(address, b.size(constant));
  return address;
}

Value TileMemory::locateLane(const Operand &operand, size_t row, int64_t lane) {
  Index index{{}, lane};
  if (activeLanes && lane != 0)
    index = {
        b.select(b.isLess(b.size(lane), activeLanes), b.size(lane), b.size(0))};
  return getAddress(operand, row, index, getLaneStride(operand));
}

Value TileMemory::count(const Operand &counter, size_t row) {
  SmallVector<Value> lanes;
  for (int64_t lane : llvm::seq(tiling.lanes))
    lanes.push_back(b.createOrFold<arith::IndexCastOp>(
        counter.elementType, locateLane(counter, row, lane)));
  return vector::FromElementsOp::create(b, getVectorType(counter.elementType),
                                        lanes);
}

Value TileMemory::load(const Operand &operand, size_t row,
                       ArrayRef<Value> offsets) {
  if (!operand.memory)
    return count(operand, row);
  if (operand.unpack)
    return operand.unpack(*this, row);
  VectorType type =
      getVectorType(operand.table ? operand.elementType
                                  : getElementTypeOrSelf(operand.memory));
  Size stride = getLaneStride(operand);
  bool isScattered = offsets.size() > 1,
       isAdjacent = stride == 1 && !isScattered && !operand.table;
  auto locate = [&](int64_t lane) {
    Value address = locateLane(operand, row, lane);
    if (!offsets.empty())
      address = b.add(address, offsets[isScattered ? lane : 0]);
    return address;
  };
  auto loadLane = [&](int64_t lane) -> Value {
    if (operand.table)
      return operand.table->read(b, operand.memory, locate(lane));
    return memref::LoadOp::create(b, operand.memory, locate(lane));
  };
  if (operand.prefetchDistance != 0 && row == 0)
    for (int64_t lane = 0; lane < tiling.lanes;
         lane += kLineBytes / getByteWidth(type.getElementType()))
      emitPrefetch(
          b, operand.memory,
          getAddress(operand, row, {{}, operand.prefetchDistance + lane}));
  Value vector;
  int64_t width = operand.alignedLanes.value_or(tiling.lanes);
  if (isAdjacent && activeLanes) {
    Value mask = emitLaneMask(b, tiling.lanes, activeLanes),
          first = splat(loadLane(0));
    vector = vector::MaskedLoadOp::create(b, type, operand.memory, locate(0),
                                          mask, first);
  } else if (isAdjacent && width == tiling.lanes) {
    vector = vector::LoadOp::create(b, type, operand.memory, locate(0));
  } else if (isAdjacent && width > 1) {
    SmallVector<Value> lanes;
    for (int64_t first = 0; first < tiling.lanes; first += width) {
      Value part = vector::LoadOp::create(
          b, VectorType::get({width}, type.getElementType()), operand.memory,
          locate(first));
      for (int64_t lane : llvm::seq(width))
        lanes.push_back(vector::ExtractOp::create(b, part, lane));
    }
    vector = vector::FromElementsOp::create(b, type, lanes);
  } else if (stride == 0 && !isScattered) {
    vector = splat(loadLane(0));
  } else {
    vector = vector::FromElementsOp::create(
        b, type, llvm::map_to_vector(llvm::seq(tiling.lanes), loadLane));
  }
  if (type.getElementType() == operand.elementType)
    return vector;
  return arith::TruncIOp::create(b, getVectorType(operand.elementType), vector,
                                 arith::IntegerOverflowFlags::nuw);
}

void TileMemory::store(ArrayRef<Value> vectors, const Operand &operand) {
  VectorType type = getVectorType(getElementTypeOrSelf(operand.memory));
  auto widen = [&](Value vector) -> Value {
    return type == vector.getType() ? vector
                                    : arith::ExtUIOp::create(b, type, vector);
  };
  if (tiling.rowsAlternate && !activeLanes) {
    Value all = interleaveVectors(b, llvm::map_to_vector(vectors, widen));
    vector::StoreOp::create(b, all, operand.memory, getAddress(operand, 0));
    return;
  }
  for (auto [row, vector] : llvm::enumerate(vectors))
    storeRow(widen(vector), operand, row);
}

void TileMemory::storeRow(Value vector, const Operand &operand, size_t row) {
  bool isAdjacent = getLaneStride(operand) == 1;
  int64_t width = operand.alignedLanes.value_or(tiling.lanes);
  if (isAdjacent && activeLanes) {
    Value mask = emitLaneMask(b, tiling.lanes, activeLanes);
    vector::MaskedStoreOp::create(b, operand.memory, getAddress(operand, row),
                                  mask, vector);
  } else if (isAdjacent && (width > 1 || width == tiling.lanes)) {
    for (int64_t first = 0; first < tiling.lanes; first += width) {
      Value part = b.createOrFold<vector::ShuffleOp>(
          vector, vector, llvm::to_vector(llvm::seq(first, first + width)));
      vector::StoreOp::create(b, part, operand.memory,
                              getAddress(operand, row, {{}, first}));
    }
  } else {
    // Idle lanes go where the first does, so that one must then come last.
    for (int64_t turn : llvm::seq(tiling.lanes)) {
      int64_t lane = activeLanes ? tiling.lanes - 1 - turn : turn;
      Value element = vector::ExtractOp::create(b, vector, lane);
      memref::StoreOp::create(b, element, operand.memory,
                              locateLane(operand, row, lane));
    }
  }
}

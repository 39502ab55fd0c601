//===- ExecOps.cpp - The qtexec dialect -----------------------------------===//

#include "qtensor/Dialect/Exec/ExecOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::exec;

static ParseResult parseSizes(AsmParser &parser, SmallVector<Size> &sizes) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parseSize(parser, sizes.emplace_back());
  });
}

static void printSizes(AsmPrinter &printer, ArrayRef<Size> sizes) {
  printer << '[';
  llvm::interleaveComma(sizes, printer.getStream());
  printer << ']';
}

/// The syntax is `{name = number, ...}`.
static ParseResult parseOptions(AsmParser &parser, DictionaryAttr &options) {
  return parser.parseAttribute(options);
}

static void printOptions(AsmPrinter &printer, DictionaryAttr options) {
  printer << '{';
  llvm::interleaveComma(options, printer, [&](NamedAttribute option) {
    printer.printKeywordOrString(option.getName());
    printer << " = " << cast<IntegerAttr>(option.getValue()).getInt();
  });
  printer << '}';
}

#include "qtensor/Dialect/Exec/ExecDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "qtensor/Dialect/Exec/ExecAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "qtensor/Dialect/Exec/ExecOps.cpp.inc"

void ExecDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "qtensor/Dialect/Exec/ExecAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "qtensor/Dialect/Exec/ExecOps.cpp.inc"
      >();
}

MemRefType exec::getBufferType(MLIRContext *context) {
  return MemRefType::get({ShapedType::kDynamic}, IntegerType::get(context, 8));
}

//===----------------------------------------------------------------------===//
// The schedule
//===----------------------------------------------------------------------===//

SmallVector<ScheduleOp> exec::getSchedules(ModuleOp module) {
  SmallVector<ScheduleOp> schedules(module.getOps<ScheduleOp>());
  if (schedules.empty())
    emitError(module.getLoc(),
              "expected a qtexec.schedule; run qtensor-form-kernels first");
  return schedules;
}

SmallVector<Symbol> ScheduleOp::getSymbols() {
  SetVector<Symbol, SmallVector<Symbol>> symbols;
  for (InputOp input : getOps<InputOp>())
    symbols.insert_range(input.getNumElements().getSymbols());
  for (StateOp state : getOps<StateOp>())
    for (Axis axis : state.getCurrent().value_or(ArrayRef<Axis>()))
      symbols.insert_range(axis.size.getSymbols());
  return symbols.takeVector();
}

SmallVector<LaunchOp> ScheduleOp::getLaunches() {
  SmallVector<LaunchOp> launches;
  walk([&](LaunchOp launch) { launches.push_back(launch); });
  return launches;
}

int64_t StateOp::getSpan() {
  int64_t last = 0;
  for (auto [axis, stride] : llvm::zip_equal(getAxes(), getStrides()))
    last += (axis.size.getUpperBound() - 1) * stride;
  return last + 1;
}

LogicalResult StateOp::verify() {
  size_t rank = getAxes().size();
  if (getStrides().size() != rank ||
      getCurrent().value_or(getAxes()).size() != rank ||
      getNext().value_or(getAxes()).size() != rank)
    return emitOpError("needs a stride and a size for each axis");
  return success();
}

LogicalResult exec::ConstantOp::verify() {
  return TypedArray::verifyAttr(getValue(), [&] { return emitOpError(); });
}

LogicalResult AxesAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<Axis> axes) {
  return verifyAxes(emitError, axes);
}

LogicalResult GridAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               Size /*items*/, int64_t itemsPerBlock,
                               int64_t repeats, int64_t threads,
                               int64_t sharedBytes, bool /*startsEarly*/,
                               uint64_t /*ignoredSymbols*/) {
  if (itemsPerBlock < 1 || threads < 1 || repeats < 0 || sharedBytes < 0)
    return emitError() << "a block needs an item and a thread, and no count of "
                          "a grid can be negative";
  return success();
}

LogicalResult PlanAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               StringRef /*instruction*/, unsigned weights,
                               Size /*groups*/, Size /*rows*/, Size /*columns*/,
                               int64_t /*taps*/, int64_t /*run*/, int64_t unit,
                               int64_t tileRows, int64_t tileColumns,
                               DictionaryAttr options) {
  if (weights > 1)
    return emitError() << "the weights must be input 0 or 1";
  if (std::min({unit, tileRows, tileColumns}) < 1)
    return emitError() << "a unit and a tile cannot be empty";
  auto isCount = [](NamedAttribute option) {
    auto value = dyn_cast<IntegerAttr>(option.getValue());
    return value && value.getType().isSignlessInteger(64) && value.getInt() > 0;
  };
  if (options && !llvm::all_of(options, isCount))
    return emitError() << "options must be positive integers";
  return success();
}

static LogicalResult verifyInArena(Operation *op, Value flags) {
  if (!flags.getDefiningOp<AllocOp>())
    return op->emitOpError("must read a qtexec.alloc");
  return success();
}

LogicalResult exec::FailIfOp::verify() {
  return verifyInArena(*this, getFlags());
}

LogicalResult LoopOp::verify() {
  auto first = llvm::find_if(*getBody(), llvm::IsaPred<LaunchOp, LoopOp>);
  if (first == getBody()->end() || !isa<LaunchOp>(*first))
    return emitOpError("must start with a launch");
  return verifyInArena(*this, getFlag());
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  if (!symbolTable.lookupNearestSymbolFrom<FunctionOpInterface>(
          *this, getKernelAttr()))
    return emitOpError() << "refers to " << getKernelAttr()
                         << ", which is not a function";
  return success();
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static LogicalResult verifyView(Operation *op, RankedTensorType type,
                                ViewAttr view) {
  Type element = type.getElementType(), storage = view.getStorageType();
  bool isWidened = element.isInteger() && storage.isInteger() &&
                   getByteWidth(element) < getByteWidth(storage);
  if ((element != storage && !isWidened) ||
      !llvm::equal(type.getShape(), view.getSizes(),
                   [](int64_t dim, Size size) {
                     return ShapedType::isDynamic(dim) || size == dim;
                   }))
    return op->emitOpError() << "has a view that cannot hold a " << type;
  return success();
}

LogicalResult LoadOp::verify() {
  return verifyView(*this, getTensor().getType(), getView());
}

LogicalResult StoreOp::verify() {
  for (int64_t axis : getRowAxes().value_or(ArrayRef<int64_t>()))
    if (axis < 0 || axis >= getTensor().getType().getRank())
      return emitOpError() << "has no axis " << axis << " for its rows";
  return verifyView(*this, getTensor().getType(), getView());
}

static LogicalResult verifyWidths(Operation *dot, VectorType factors,
                                  VectorType sums) {
  if (factors.getNumElements() * factors.getElementTypeBitWidth() !=
      sums.getNumElements() * sums.getElementTypeBitWidth())
    return dot->emitOpError("needs factors and sums of the same width in bits");
  return success();
}

LogicalResult exec::DotOp::verify() {
  return verifyWidths(*this, getLhs().getType(), getType());
}

LogicalResult exec::PairDotOp::verify() {
  return verifyWidths(*this, getLhs().getType(), getType());
}

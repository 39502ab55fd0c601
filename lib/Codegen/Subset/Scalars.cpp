//===- Scalars.cpp - The arithmetic of the subset -------------------------===//

#include "Rules.h"
#include "qtensor/Support/ElementTypeUtils.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::subset;

bool subset::isElementType(Type type) {
  return type.isF32() || type.isF64() ||
         (type.isInteger() && isStorageType(type) && !type.isInteger(4));
}

/// Whether every target computes `op` exactly, and with no library, which could
/// give other bits on each machine.
static bool isExactEverywhere(Operation *op) {
  using namespace arith;
  using namespace math;
  bool isOnIntegers =
      isa<AbsIOp, AddIOp, AndIOp, CeilDivSIOp, CeilDivUIOp, CmpIOp,
          CountLeadingZerosOp, CountTrailingZerosOp, CtPopOp, DivSIOp, DivUIOp,
          FloorDivSIOp, MaxSIOp, MaxUIOp, MinSIOp, MinUIOp, MulIOp, OrIOp,
          RemSIOp, RemUIOp, ShLIOp, ShRSIOp, ShRUIOp, SubIOp, XOrIOp>(op);
  bool isOnFloats =
      isa<AbsFOp, AddFOp, CeilOp, CmpFOp, CopySignOp, DivFOp, FloorOp, FmaOp,
          IsFiniteOp, IsNaNOp, MaximumFOp, MaxNumFOp, MinimumFOp, MinNumFOp,
          MulFOp, NegFOp, RoundEvenOp, math::RoundOp, RsqrtOp, SqrtOp, SubFOp,
          TruncOp>(op);
  bool isCast =
      isa<BitcastOp, ExtFOp, ExtSIOp, ExtUIOp, FPToSIOp, FPToUIOp, IndexCastOp,
          IndexCastUIOp, SIToFPOp, TruncFOp, TruncIOp, UIToFPOp>(op);
  return isOnIntegers || isOnFloats || isCast ||
         isa<arith::ConstantOp, arith::SelectOp>(op);
}

/// Whether `op` needs a library once its integers are wider than a register.
static bool dividesOrConverts(Operation *op) {
  using namespace arith;
  return isa<CeilDivSIOp, CeilDivUIOp, DivSIOp, DivUIOp, FloorDivSIOp, FPToSIOp,
             FPToUIOp, RemSIOp, RemUIOp, SIToFPOp, UIToFPOp>(op);
}

static LogicalResult checkScalarType(Operation *op, Type type) {
  if (type.isSignlessInteger(128))
    return dividesOrConverts(op)
               ? refuse(op)
                     << "needs a library for i128, which kernels do not have"
               : success();
  if (isElementType(type) || type.isSignlessInteger(1) || type.isIndex())
    return success();
  return refuse(op)
         << "computes in " << type
         << ", but kernels have only i1, i8, i16, i32, i64, i128, f32 and f64";
}

LogicalResult subset::checkScalarOp(Operation *op) {
  if (!isExactEverywhere(op)) {
    if (isa<math::IsInfOp, math::IsNormalOp>(op))
      return refuse(op) << "has no lowering to LLVM; compare a math.absf";
    if (isa<arith::RemFOp>(op) ||
        isa_and_present<math::MathDialect>(op->getDialect()))
      return refuse(op) << "needs a math library, which kernels do not have; "
                           "qtensor.apply needs none";
    return refuse(op) << "is not one of the ops that a kernel's body may have, "
                         "which qtensor-check-subset lists";
  }
  // A constant is judged where it is used.
  if (isa<arith::ConstantOp>(op))
    return success();
  Type result = op->getResult(0).getType();
  for (Type type : op->getOperandTypes())
    if (failed(checkScalarType(op, type)))
      return failure();
  if (isa<math::FmaOp>(op) && result.isF64())
    return refuse(op) << "needs a math library for f64, which kernels do not "
                         "have";
  // LLVM 21 gets these the wrong way round for a GPU.
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op) && result.isInteger(1))
    return refuse(op) << "cannot give an i1; use arith.cmpf";
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op);
      narrowing && narrowing.getRoundingmode())
    return refuse(op) << "cannot choose a rounding mode";
  return checkScalarType(op, result);
}

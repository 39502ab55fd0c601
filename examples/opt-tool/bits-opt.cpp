//===- bits-opt.cpp - A tool with a pass of its own over qtensor ----------===//
//
// Someone who maps networks to hardware wants to know how wide each accumulator
// must be. Once eps has been propagated, the types say:
//
//   bits-opt layer.mlir --qtensor-propagate-eps --accumulator-bits
//
//===----------------------------------------------------------------------===//

#include "qtensor/Compiler/Pipelines.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

namespace {
struct AccumulatorBits final
    : PassWrapper<AccumulatorBits, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AccumulatorBits)

  StringRef getArgument() const override { return "accumulator-bits"; }
  StringRef getDescription() const override {
    return "Remark on the bits that each sum needs";
  }

  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (!isa<qtensor::ConvOp, qtensor::ContractOp>(op) &&
          !op->hasTrait<qtensor::OperandEpsMustAgree>())
        return;
      if (qtensor::Grid grid = qtensor::getGrid(op->getResult(0)))
        emitRemark(op->getLoc())
            << op->getName() << " needs " << grid.range.getBitWidth()
            << " bits, in steps of " << qtensor::describeEps(grid.eps);
    });
    markAllAnalysesPreserved();
  }
};
} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  qtensor::registerDialects(registry);
  qtensor::registerPassesAndPipelines();
  PassRegistration<AccumulatorBits>();
  return asMainReturnCode(MlirOptMain(argc, argv, "bits-opt\n", registry));
}

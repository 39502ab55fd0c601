//===- Cancellation.cpp - Give up the work in a context -------------------===//

#include "qtensor/Support/Cancellation.h"

#include "mlir/IR/Action.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace {
struct ContinueAction : tracing::ActionImpl<ContinueAction> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ContinueAction)
  static constexpr StringLiteral tag = "qtensor-continue";
};
} // namespace

void qtensor::cancelWhen(MLIRContext &context,
                         std::function<bool()> condition) {
  context.registerActionHandler(
      [condition = std::move(condition)](function_ref<void()> work,
                                         const tracing::Action &action) {
        // A greedy driver whose rounds were skipped would never converge.
        if (!isa<PassExecutionAction, ContinueAction>(action) || !condition())
          work();
      });
}

bool qtensor::isCancelled(MLIRContext *context) {
  bool continues = false;
  context->executeAction([&] { continues = true; }, ContinueAction());
  return !continues;
}

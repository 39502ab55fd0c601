//===- TargetPass.td - A pass for one target ---------------*- tablegen -*-===//

#ifndef QTENSOR_TARGET_PASS_TD
#define QTENSOR_TARGET_PASS_TD

include "mlir/Pass/PassBase.td"

class TargetPass<string name, string fallback = "cpu",
                 string root = "::mlir::ModuleOp">
    : Pass<name, root> {
  let options = [
    Option<"target", "target", "std::string", "\"" # fallback # "\"",
           "The name of a target, or of its family">
  ];
}

#endif // QTENSOR_TARGET_PASS_TD

//===- DiagnosticCollector.h - Diagnostics as text for users ----*- C++ -*-===//

#ifndef QTENSOR_SUPPORT_DIAGNOSTICCOLLECTOR_H
#define QTENSOR_SUPPORT_DIAGNOSTICCOLLECTOR_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringSet.h"

#include <string>
#include <vector>

namespace mlir::qtensor {

/// While it lives, keeps the diagnostics of a context in the form
///
///     model.py:12: error: message (in module layer1.0.conv)
///       model.py:9: note: message
///
/// The module path is the name of a `NameLoc`. Repeats are dropped.
class DiagnosticCollector {
public:
  explicit DiagnosticCollector(MLIRContext &context);

  /// Returns the errors and the warnings together, a line or more each.
  std::string getText() const;
  const std::vector<std::string> &getWarnings() const { return warnings; }
  const std::vector<std::string> &getRemarks() const { return remarks; }

private:
  void collect(Diagnostic &diagnostic);

  llvm::StringSet<> seen;
  std::vector<std::string> all;
  std::vector<std::string> warnings;
  std::vector<std::string> remarks;
  ScopedDiagnosticHandler handler;
};

} // namespace mlir::qtensor

#endif // QTENSOR_SUPPORT_DIAGNOSTICCOLLECTOR_H

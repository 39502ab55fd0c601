//===- DiagnosticCollector.cpp - Diagnostics as text for users ------------===//

#include "qtensor/Support/DiagnosticCollector.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

static void print(raw_ostream &os, const Diagnostic &diagnostic) {
  Location loc = diagnostic.getLocation();
  if (auto file = loc->findInstanceOf<FileLineColLoc>()) {
    os << file.getFilename().getValue();
    if (file.getLine() != 0)
      os << ':' << file.getLine();
    os << ": ";
  }
  constexpr std::array kSeverities{"note", "warning", "error", "remark"};
  os << kSeverities[llvm::to_underlying(diagnostic.getSeverity())] << ": "
     << diagnostic;
  if (auto module = loc->findInstanceOf<NameLoc>())
    os << " (in module " << module.getName().getValue() << ')';
}

DiagnosticCollector::DiagnosticCollector(MLIRContext &context)
    : handler(&context,
              [this](Diagnostic &diagnostic) { collect(diagnostic); }) {
  // The user wrote Python, and has no use for a dump of the op.
  context.printOpOnDiagnostic(false);
}

void DiagnosticCollector::collect(Diagnostic &diagnostic) {
  std::string text;
  llvm::raw_string_ostream os(text);
  print(os, diagnostic);
  for (const Diagnostic &note : diagnostic.getNotes())
    print(os << "\n  ", note);
  if (!seen.insert(text).second)
    return;
  if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
    warnings.push_back(text);
  (diagnostic.getSeverity() == DiagnosticSeverity::Remark ? remarks : all)
      .push_back(std::move(text));
}

std::string DiagnosticCollector::getText() const {
  return llvm::join(all, "\n");
}

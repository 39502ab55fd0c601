//===- Import.h - What the bindings of both readers share -------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_IMPORT_H
#define QTENSOR_PYTHON_BINDINGS_IMPORT_H

#include "Common.h"
#include "qtensor/Dialect/QTensor/IR/QTensorAttrs.h"
#include "qtensor/Import/Decomposer.h"
#include "qtensor/Support/DiagnosticCollector.h"
#include "qtensor/Support/EntryFunction.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/ADT/STLForwardCompat.h"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/map.h>

#include <malloc.h>

namespace qtensor_python {

/// Gives the pages of freed weights back to the system. The heap would keep
/// them, and could not use them for the one large block that the next step
/// needs.
inline void releaseFreedMemory() { malloc_trim(0); }

/// Writes to memory that is known to have room, or only counts if that is null.
class FixedStream final : public llvm::raw_ostream {
public:
  explicit FixedStream(char *memory)
      : raw_ostream(/*unbuffered=*/true), memory(memory) {}

private:
  void write_impl(const char *bytes, size_t count) override {
    if (memory)
      std::copy_n(bytes, count, memory + position);
    position += count;
  }
  uint64_t current_pos() const override { return position; }

  char *memory;
  uint64_t position = 0;
};

/// Returns an imported module as bytecode, which is how a model reaches the
/// compiler's own context. If there is none, this raises `diagnostics`.
inline nb::bytes
toBytecode(mlir::ModuleOp module, const std::optional<std::string> &inputTree,
           const std::optional<std::string> &resultTree,
           const mlir::qtensor::DiagnosticCollector &diagnostics) {
  auto record = [&](llvm::StringRef name,
                    const std::optional<std::string> &tree) {
    if (module && tree)
      mlir::qtensor::getEntryFunction(module)->setDiscardableAttr(
          name, mlir::StringAttr::get(module.getContext(), *tree));
  };
  record(mlir::qtensor::kInputTreeAttrName, inputTree);
  record(mlir::qtensor::kResultTreeAttrName, resultTree);
  releaseFreedMemory();
  // The first pass only measures, so that the weights are copied once.
  FixedStream measure(nullptr);
  if (!module || failed(writeBytecodeToFile(module, measure)))
    raiseError("CompileError", diagnostics.getText());
  auto bytecode = nb::steal<nb::bytes>(PyBytes_FromStringAndSize(
      nullptr, static_cast<Py_ssize_t>(measure.tell())));
  if (!bytecode.is_valid())
    throw nb::python_error();
  FixedStream os(PyBytes_AsString(bytecode.ptr()));
  (void)writeBytecodeToFile(module, os);
  return bytecode;
}

/// Returns `outline` in the form that `qtensor._decompose` reads.
inline nb::object describe(const mlir::qtensor::aten::Outline &outline) {
  using namespace mlir::qtensor;
  auto describeAll = [](const auto &elements) {
    nb::list list;
    for (const auto &element : elements)
      list.append(describe(element));
    return nb::object(list);
  };
  auto visitor = llvm::makeVisitor(
      [](std::monostate) -> nb::object { return nb::none(); },
      [](Size size) -> nb::object {
        if (size.isStatic())
          return nb::int_(size.getStatic());
        return nb::make_tuple("size", size.str(), size.getUpperBound());
      },
      [&](const aten::TensorOutline &tensor) -> nb::object {
        return nb::make_tuple("tensor", llvm::to_underlying(tensor.dtype),
                              describeAll(tensor.sizes));
      },
      [&](const std::vector<aten::Outline> &list) { return describeAll(list); },
      [](const auto &plain) { return nb::cast(plain); });
  return std::visit(visitor,
                    static_cast<const aten::Outline::variant &>(outline));
}

/// Adds the classes that the torch.export reader drives to `module`.
void bindImporter(nb::module_ &module);

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_IMPORT_H

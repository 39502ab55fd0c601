//===- Compiler.cpp - qtensor._compiler -----------------------------------===//

#include "qtensor/Compiler/Compiler.h"
#include "Common.h"
#include "qtensor/Codegen/Target.h"
#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"
#include "qtensor/Interpreter/Interpreter.h"
#include "qtensor/Support/DiagnosticCollector.h"
#include "qtensor/Support/EntryFunction.h"
#include "qtensor/Support/FloatEnvironment.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace qtensor_python;

namespace {

/// A model in a context of its own, whose weights are freed along with it.
class Module {
public:
  Module(const nb::bytes &source, const nb::bytes &name,
         std::vector<std::string> targets, bool strict)
      : options{std::move(targets), strict} {
    llvm::MemoryBufferRef file({source.c_str(), source.size()}, name.c_str());
    module = withoutGIL([&] { return parseModel(file, *context); });
    check(success(static_cast<bool>(module)));
  }

  void lower(Stage stage) {
    check(withoutGIL([&] { return lowerTo(*module, stage, options); }));
  }

  nb::bytes compile() {
    FailureOr<std::string> file =
        withoutGIL([&] { return qtensor::compile(*module, options); });
    check(file);
    return nb::bytes(file->data(), file->size());
  }

  std::string print(bool withWeights) {
    OpPrintingFlags flags;
    if (!withWeights)
      flags.elideLargeResourceString(0);
    std::string text;
    llvm::raw_string_ostream os(text);
    module->print(os, flags);
    return text;
  }

  /// Whether the model is made of qtensor ops, and takes and gives float32.
  bool isInterpretable() {
    func::FuncOp function = getEntryFunction(*module);
    return llvm::all_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                                 function.getResultTypes()),
                        [](Type type) {
                          auto tensor = dyn_cast<QTensorType>(type);
                          return tensor && tensor.getElementType().isF32();
                        });
  }

  std::vector<OutputArray> run(const std::vector<InputArray> &arrays) {
    Type f32 = Float32Type::get(context.get());
    auto outputs = withoutGIL([&] {
      DefaultFloatEnvironment environment;
      SmallVector<NDArray> inputs;
      for (const InputArray &array : arrays)
        inputs.push_back(NDArray::fromBytes({array.shape_ptr(), array.ndim()},
                                            f32, array.data()));
      return interpret(getEntryFunction(*module), inputs);
    });
    if (!outputs)
      throw nb::value_error(toString(outputs.takeError()).c_str());
    DefaultFloatEnvironment environment;
    std::vector<OutputArray> results;
    for (const NDArray &output : *outputs)
      output.toBytes(
          f32, results.emplace_back(allocateArray(output.getShape())).data());
    return results;
  }

  std::optional<std::string> getResultTree() {
    auto tree = getEntryFunction(*module)->getAttrOfType<StringAttr>(
        QTensorDialect::kResultTreeAttrName);
    return tree ? std::optional(tree.str()) : std::nullopt;
  }

  const std::vector<std::string> &getWarnings() const {
    return diagnostics.getWarnings();
  }

private:
  void check(LogicalResult result) const {
    if (failed(result))
      raiseError("CompileError", diagnostics.getText());
  }

  CompileOptions options;
  std::unique_ptr<MLIRContext> context = createContext();
  DiagnosticCollector diagnostics{*context};
  OwningOpRef<ModuleOp> module;
};

} // namespace

static std::vector<std::string> getAvailableTargets() {
  std::vector<std::string> names;
  for (const Target &target : Target::getAll())
    if (target.runsOnHost())
      names.push_back(target.name.str());
  return names;
}

NB_MODULE(_compiler, module) {
  nb::enum_<Stage>(module, "Stage")
      .value("imported", Stage::Imported)
      .value("checked", Stage::Checked)
      .value("integer", Stage::Integer)
      .value("linalg", Stage::Linalg)
      .value("target", Stage::Target);
  nb::class_<Module>(module, "Module")
      .def(nb::init<const nb::bytes &, const nb::bytes &,
                    std::vector<std::string>, bool>())
      .def("lower", &Module::lower)
      .def("compile", &Module::compile)
      .def("print", &Module::print)
      .def("run", &Module::run)
      .def_prop_ro("is_interpretable", &Module::isInterpretable)
      .def_prop_ro("result_tree", &Module::getResultTree)
      .def_prop_ro("warnings", &Module::getWarnings);
  module.def("available_targets", getAvailableTargets);
}

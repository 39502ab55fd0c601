//===- Compiler.cpp - qtensor._compiler -----------------------------------===//

#include "qtensor/Compiler/Compiler.h"
#include "Import.h"
#include "qtensor/Codegen/Target.h"
#include "qtensor/Compiler/Report.h"
#include "qtensor/Compiler/Taps.h"
#include "qtensor/Dialect/QTensor/IR/Dtype.h"
#include "qtensor/Interpreter/Interpreter.h"
#include "qtensor/Support/FloatEnvironment.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace qtensor_python;

static std::string getCallersDtype(Type type, DictionaryAttr attrs) {
  auto tensor = dyn_cast<QTensorType>(type);
  Type dtype = getDtype(
      tensor ? tensor.getElementType() : getElementTypeOrSelf(type), attrs);
  return dtype ? getDtypeName(dtype) : "";
}

/// The interpreter holds codes less their zero point.
static NDArray addZeroPoint(const NDArray &values, QTensorType type,
                            int64_t sign) {
  auto shift = static_cast<double>(sign * type.getGrid().zeroPoint);
  return type.hasCodes() ? values.map([&](double n) { return n + shift; })
                         : values;
}

namespace {

/// A model in a context of its own, whose weights are freed along with it.
class Module {
public:
  Module(const nb::bytes &source, const nb::bytes &name,
         std::vector<std::string> targets, bool strict,
         const std::string &requantize)
      : options{std::move(targets),
                {strict, requantize == "integer" ? Requantize::Integer
                                                 : Requantize::Float}} {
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

  /// Whether the model is made of qtensor ops, and its inputs and results have
  /// dtypes.
  bool isInterpretable() {
    func::FuncOp function = getEntryFunction(*module);
    return llvm::all_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                                 function.getResultTypes()),
                        [](Type type) {
                          auto tensor = dyn_cast<QTensorType>(type);
                          return tensor &&
                                 getDtype(tensor.getElementType(), {});
                        });
  }

  std::vector<std::string> getInputDtypes() {
    func::FuncOp function = getEntryFunction(*module);
    std::vector<std::string> names;
    for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
      names.push_back(getCallersDtype(type, function.getArgAttrDict(index)));
    return names;
  }

  std::vector<OutputArray> run(const std::vector<InputArray> &arrays) {
    func::FuncOp function = getEntryFunction(*module);
    DefaultFloatEnvironment environment;
    SmallVector<NDArray> inputs;
    for (auto [array, type, expected] :
         llvm::zip(arrays, function.getArgumentTypes(), getInputDtypes())) {
      if (std::string given = getDtypeName(array.dtype()); given != expected)
        throw nb::type_error(llvm::formatv("input {0} must be {1}, but is {2}",
                                           inputs.size(), expected, given)
                                 .str()
                                 .c_str());
      auto tensor = cast<QTensorType>(type);
      inputs.push_back(addZeroPoint(
          NDArray::fromBytes({array.shape_ptr(), array.ndim()},
                             tensor.getElementType(), array.data()),
          tensor, /*sign=*/-1));
    }
    inputs.resize(arrays.size());
    auto outputs = withoutGIL([&] { return interpret(function, inputs); });
    if (!outputs)
      throw nb::value_error(toString(outputs.takeError()).c_str());
    std::vector<OutputArray> results;
    for (auto [index, output, type] :
         llvm::enumerate(*outputs, function.getResultTypes())) {
      auto tensor = cast<QTensorType>(type);
      results.push_back(allocateArray(
          output.getShape(),
          getCallersDtype(type, function.getResultAttrDict(index))));
      addZeroPoint(output, tensor, /*sign=*/1)
          .toBytes(tensor.getElementType(), results.back().data());
    }
    return results;
  }

  std::vector<ReportRow> getReport() {
    return buildReport(getEntryFunction(*module));
  }

  std::vector<ValueInfo> getValues() {
    return listValues(getEntryFunction(*module));
  }

  void tap(const std::vector<size_t> &numbers) {
    check(addTaps(getEntryFunction(*module), numbers));
  }

  std::optional<std::string> getTree(StringRef attrName) {
    auto tree = getEntryFunction(*module)->getAttrOfType<StringAttr>(attrName);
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
                    std::vector<std::string>, bool, const std::string &>())
      .def("lower", &Module::lower)
      .def("compile", &Module::compile)
      .def("print", &Module::print)
      .def("run", &Module::run)
      .def_prop_ro("is_interpretable", &Module::isInterpretable)
      .def("report", &Module::getReport)
      .def("values", &Module::getValues)
      .def("tap", &Module::tap)
      .def_prop_ro("input_dtypes", &Module::getInputDtypes)
      .def_prop_ro("input_tree",
                   [](Module &self) {
                     return self.getTree(QTensorDialect::kInputTreeAttrName);
                   })
      .def_prop_ro("result_tree",
                   [](Module &self) {
                     return self.getTree(QTensorDialect::kResultTreeAttrName);
                   })
      .def_prop_ro("warnings", &Module::getWarnings);
  nb::class_<ReportRow>(module, "ReportRow")
      .def_ro("module", &ReportRow::module)
      .def_ro("ops", &ReportRow::ops)
      .def_ro("precision", &ReportRow::precision)
      .def_ro("eps", &ReportRow::eps)
      .def_ro("bits", &ReportRow::bits)
      .def_ro("reason", &ReportRow::reason)
      .def_ro("is_integer", &ReportRow::isInteger)
      .def_ro("has_weights", &ReportRow::hasWeights);
  nb::class_<ValueInfo>(module, "ValueInfo")
      .def_ro("op", &ValueInfo::op)
      .def_ro("module", &ValueInfo::module)
      .def_ro("operands", &ValueInfo::operands)
      .def_ro("step", &ValueInfo::step)
      .def_ro("low", &ValueInfo::low)
      .def_ro("high", &ValueInfo::high);
  module.def("format_report", [](const std::vector<ReportRow> &rows,
                                 const std::vector<double> &seconds,
                                 const std::vector<double> &limits) {
    return formatReport(rows, seconds, limits);
  });
  bindImporter(module);
  module.def("available_targets", getAvailableTargets);
}

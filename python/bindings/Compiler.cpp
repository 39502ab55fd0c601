//===- Compiler.cpp - qtensor._compiler -----------------------------------===//

#include "qtensor/Compiler/Compiler.h"
#include "Background.h"
#include "Import.h"
#include "Signals.h"
#include "qtensor/Codegen/Target.h"
#include "qtensor/Compiler/Report.h"
#include "qtensor/Compiler/Taps.h"
#include "qtensor/Dialect/QTensor/IR/Dtype.h"
#include "qtensor/Interpreter/Interpreter.h"
#include "qtensor/Support/Cancellation.h"
#include "qtensor/Support/FloatEnvironment.h"

#include "llvm-c/Core.h"

#include <dlfcn.h>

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
struct Compilation {
  explicit Compilation(CompileOptions options) : options(std::move(options)) {
    cancelWhen(*context, [this] { return isAbandoned.load(); });
  }

  CompileOptions options;
  std::atomic<bool> isAbandoned = false;
  std::unique_ptr<MLIRContext> context = createContext();
  DiagnosticCollector diagnostics{*context};
  OwningOpRef<ModuleOp> module;
};

class Module {
public:
  Module(const nb::bytes &source, const nb::bytes &name,
         std::vector<std::string> targets, bool strict,
         const std::string &requantize)
      : compilation(std::make_shared<Compilation>(CompileOptions{
            std::move(targets),
            {strict, requantize == "integer" ? Requantize::Integer
                                             : Requantize::Float}})) {
    llvm::MemoryBufferRef file({source.c_str(), source.size()}, name.c_str());
    compilation->module =
        withoutGIL([&] { return parseModel(file, *compilation->context); });
    check(success(static_cast<bool>(compilation->module)));
  }

  void lower(Stage stage) {
    check(transform([stage](ModuleOp module, const CompileOptions &options) {
      return lowerTo(module, stage, options);
    }));
  }

  nb::bytes compile() {
    FailureOr<std::string> file = transform(qtensor::compile);
    check(file);
    return nb::bytes(file->data(), file->size());
  }

  std::string print(bool withWeights) {
    OpPrintingFlags flags;
    if (!withWeights)
      flags.elideLargeResourceString(0);
    std::string text;
    llvm::raw_string_ostream os(text);
    get().module->print(os, flags);
    return text;
  }

  /// Whether the model is made of qtensor ops, and its inputs and results have
  /// dtypes.
  bool isInterpretable() {
    func::FuncOp function = getFunction();
    return llvm::all_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                                 function.getResultTypes()),
                        [](Type type) {
                          auto tensor = dyn_cast<QTensorType>(type);
                          return tensor &&
                                 getDtype(tensor.getElementType(), {});
                        });
  }

  std::vector<std::string> getInputDtypes() {
    func::FuncOp function = getFunction();
    std::vector<std::string> names;
    for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
      names.push_back(getCallersDtype(type, function.getArgAttrDict(index)));
    return names;
  }

  std::vector<OutputArray> run(const std::vector<InputArray> &arrays) {
    func::FuncOp function = getFunction();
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
    SignalPoll signals;
    auto outputs =
        withoutGIL([&] { return interpret(function, inputs, signals); });
    if (!outputs) {
      std::string message = toString(outputs.takeError());
      signals.rethrow();
      throw nb::value_error(message.c_str());
    }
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

  std::vector<ReportRow> getReport() { return buildReport(getFunction()); }

  std::vector<ValueInfo> getValues() { return listValues(getFunction()); }

  void tap(const std::vector<size_t> &numbers) {
    check(addTaps(getFunction(), numbers));
  }

  std::optional<std::string> getTree(StringRef attrName) {
    auto tree = getFunction()->getAttrOfType<StringAttr>(attrName);
    return tree ? std::optional(tree.str()) : std::nullopt;
  }

  const std::vector<std::string> &getWarnings() const {
    return get().diagnostics.getWarnings();
  }

private:
  Compilation &get() const {
    if (!compilation)
      throw nb::value_error("compiling this module was interrupted");
    return *compilation;
  }

  func::FuncOp getFunction() const { return getEntryFunction(*get().module); }

  void check(LogicalResult result) const {
    if (failed(result))
      raiseError("CompileError", get().diagnostics.getText());
  }

  /// Returns `step(module, options)`. After Ctrl-C, the module is gone.
  template <typename Step, typename Result = std::invoke_result_t<
                               Step, ModuleOp, const CompileOptions &>>
  Result transform(Step step) {
    Compilation &current = get();
    auto result = std::make_shared<Result>(failure());
    if (runInterruptibly([step, result, shared = compilation] {
          *result = step(*shared->module, shared->options);
        }))
      return std::move(*result);
    current.isAbandoned = true;
    compilation.reset();
    throw nb::python_error();
  }

  std::shared_ptr<Compilation> compilation;
};

} // namespace

static std::vector<std::string> getAvailableTargets() {
  std::vector<std::string> names;
  for (const Target &target : Target::getAll())
    if (target.runsOnHost())
      names.push_back(target.name.str());
  return names;
}

/// Returns the paths of the shared LLVM and MLIR that this process has loaded.
static std::vector<nb::bytes> getUpstreamLibraries() {
  std::vector<nb::bytes> paths;
  for (void *function :
       {reinterpret_cast<void *>(LLVMContextCreate),
        reinterpret_cast<void *>(registerMLIRContextCLOptions)})
    if (Dl_info library; dladdr(function, &library))
      paths.emplace_back(library.dli_fname);
  return paths;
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
  module.def("upstream_libraries", getUpstreamLibraries);
}

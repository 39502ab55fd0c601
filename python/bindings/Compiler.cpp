//===- Compiler.cpp - qtensor._compiler -----------------------------------===//

#include "qtensor/Compiler/Compiler.h"
#include "Background.h"
#include "Firmware.h"
#include "Import.h"
#include "Interpret.h"
#include "Padding.h"
#include "RunPasses.h"
#include "qtensor/Codegen/Target.h"
#include "qtensor/Compiler/Report.h"
#include "qtensor/Compiler/Taps.h"
#include "qtensor/Dialect/QTensor/IR/QTensorTypes.h"
#include "qtensor/Import/FileKinds.h"
#include "qtensor/Support/Cancellation.h"
#include "qtensor/Support/LinalgConventions.h"

#include "llvm-c/Core.h"

#include <nanobind/stl/pair.h>

#include <dlfcn.h>
#include <sys/mman.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace qtensor_python;

static nb::bytes toBytes(const std::string &text) {
  return nb::bytes(text.data(), text.size());
}

/// Returns a reference to `object` that a thread without the GIL may drop.
static std::shared_ptr<void> shareAcrossThreads(nb::object object) {
  return {object.release().ptr(), [](PyObject *owned) {
            auto drop = [](void *pending) {
              Py_DECREF(static_cast<PyObject *>(pending));
              return 0;
            };
            if (Py_IsInitialized())
              Py_AddPendingCall(drop, owned);
          }};
}

namespace {

/// Prints the time of each pass to standard error, as it is destroyed.
struct PassTimer {
  DefaultTimingManager manager;
  TimingScope root;
};

/// A model in a context of its own, whose weights are freed along with it.
struct Compilation {
  explicit Compilation(CompileOptions options) : options(std::move(options)) {
    this->options.ownsContext = true;
    cancelWhen(*context, [this] { return isAbandoned.load(); });
  }

  CompileOptions options;
  std::atomic<bool> isAbandoned = false;
  /// Keeps the bytecode, which holds the weights, once that has been abandoned.
  std::shared_ptr<void> source;
  std::unique_ptr<PassTimer> timer;
  std::unique_ptr<MLIRContext> context = createContext();
  DiagnosticCollector diagnostics{*context};
  OwningOpRef<ModuleOp> module;
};

class Module {
public:
  Module(const nb::bytes &source, const nb::bytes &name,
         std::vector<std::string> targets, bool strict,
         const std::string &requantize, bool codes)
      : source(source),
        compilation(std::make_shared<Compilation>(CompileOptions{
            std::move(targets),
            {strict,
             requantize == "integer" ? Requantize::Integer : Requantize::Float,
             codes}})) {
    llvm::MemoryBufferRef file({source.c_str(), source.size()}, name.c_str());
    compilation->module =
        withoutGIL([&] { return parseModel(file, *compilation->context); });
    check(success(static_cast<bool>(compilation->module)));
  }

  /// These two hold for the next call of `lower` or `compile`.
  void printIR() {
    get().options.instrument = [](PassManager &pm) {
      pm.enableIRPrinting(/*shouldPrintBeforePass=*/nullptr,
                          [](Pass *, Operation *) { return true; },
                          /*printModuleScope=*/false,
                          /*printAfterOnlyOnChange=*/true,
                          /*printAfterOnlyOnFailure=*/false, llvm::errs(),
                          OpPrintingFlags().elideLargeResourceString(0));
    };
  }

  void timePasses() {
    std::unique_ptr<PassTimer> &timer = get().timer =
        std::make_unique<PassTimer>();
    timer->manager.setEnabled(true);
    timer->root = timer->manager.getRootScope();
    get().options.timing = &timer->root;
  }

  nb::bytes getReproducer() {
    FailureOr<std::string> text = printReproducer(*get().module, get().options);
    check(text);
    return toBytes(*text);
  }

  void lower(Stage stage) {
    check(transform([stage](ModuleOp module, const CompileOptions &options) {
      return lowerTo(module, stage, options);
    }));
  }

  /// Uses the module up, and frees its weights before the file is copied.
  nb::bytes compile() {
    releaseFreedMemory();
    FailureOr<std::string> file = transform(qtensor::compile);
    check(file);
    compilation.reset();
    releaseFreedMemory();
    return toBytes(*file);
  }

  /// Uses the module up. Without `testInputs`, there is no self-test.
  nb::tuple compileFirmware(
      std::string name, std::optional<int64_t> flash,
      std::optional<int64_t> ram,
      const std::optional<std::vector<std::vector<InputArray>>> &testInputs,
      bool layers) {
    FirmwareOptions own{std::move(name),
                        flash,
                        ram,
                        testInputs.has_value(),
                        readTestInputs(testInputs.value_or(
                            std::vector<std::vector<InputArray>>())),
                        layers};
    FailureOr<Firmware> firmware =
        transform([own](ModuleOp module, const CompileOptions &options) {
          return qtensor::compileFirmware(module, options, own);
        });
    check(firmware);
    compilation.reset();
    return describeFirmware(*firmware);
  }

  nb::tuple getCodings() {
    FailureOr<std::vector<EntryCodings>> entries =
        describeCodings(*get().module);
    check(entries);
    return describeCodings(entries->front());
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
    auto hasDtype = [](Type type) {
      auto tensor = dyn_cast<QTensorType>(type);
      return tensor && getDtype(tensor.getElementType(), {});
    };
    return llvm::all_of(
        getEntryFunctions(*get().module), [&](func::FuncOp entry) {
          return llvm::all_of(entry.getArgumentTypes(), hasDtype) &&
                 llvm::all_of(entry.getResultTypes(), hasDtype);
        });
  }

  std::vector<EntryInfo> getEntries() const {
    SmallVector<func::FuncOp> entries = getEntryFunctions(*get().module);
    return {entries.begin(), entries.end()};
  }

  EntryInfo getFirstEntry() const { return EntryInfo(getFunction()); }

  StateDeclarations getStates() const {
    FailureOr<StateDeclarations> states = declareStates(*get().module);
    if (failed(states))
      raiseError("CompileError", get().diagnostics.getText());
    return std::move(*states);
  }

  std::pair<std::vector<OutputArray>, StateValues>
  runEntry(size_t index, const std::vector<InputArray> &inputs,
           const StateValues &values) const {
    SmallVector<func::FuncOp> entries = getEntryFunctions(*get().module);
    if (index >= entries.size())
      throw nb::index_error("the model has no such entry");
    return interpretEntry(entries[index], getStates(), inputs, values);
  }

  std::vector<OutputArray> run(const std::vector<InputArray> &inputs) const {
    return runEntry(0, inputs, {}).first;
  }

  /// Uses the module up.
  std::vector<ReportRow>
  getReport(const std::vector<std::vector<int64_t>> &inputShapes) {
    FailureOr<std::vector<ReportRow>> rows = transform(
        [inputShapes](ModuleOp module, const CompileOptions &options) {
          return describeModel(module, options, inputShapes);
        });
    check(rows);
    compilation.reset();
    return *rows;
  }

  std::vector<ValueInfo> getValues() { return listValues(getFunction()); }

  void tap(const std::vector<size_t> &numbers) {
    check(addTaps(getFunction(), numbers));
  }

  const std::vector<std::string> &getWarnings() const { return warnings; }

private:
  Compilation &get() const {
    if (!compilation)
      throw nb::value_error(
          "this module has been compiled, or that was interrupted");
    return *compilation;
  }

  func::FuncOp getFunction() const { return getEntryFunction(*get().module); }

  void check(LogicalResult result) {
    warnings = get().diagnostics.getWarnings();
    if (failed(result))
      raiseError("CompileError", get().diagnostics.getText());
  }

  /// Returns `step(module, options)`. After Ctrl-C, the module is gone.
  template <typename Step, typename Result = std::invoke_result_t<
                               Step, ModuleOp, const CompileOptions &>>
  Result transform(const Step &step) {
    Compilation &current = get();
    auto result = std::make_shared<Result>(failure());
    if (runInterruptibly([step, result, shared = compilation] {
          *result = step(*shared->module, shared->options);
          shared->options.instrument = nullptr;
          shared->options.timing = nullptr;
          shared->timer.reset();
        }))
      return std::move(*result);
    current.isAbandoned = true;
    current.source = shareAcrossThreads(source);
    compilation.reset();
    throw nb::python_error();
  }

  nb::bytes source;
  std::shared_ptr<Compilation> compilation;
  std::vector<std::string> warnings;
};

} // namespace

static std::vector<std::string> getAvailableTargets() {
  std::vector<std::string> names;
  for (const Target *target : Target::getAll())
    if (target->runsOnHost() && target->status != TargetStatus::Emulated)
      names.push_back(target->name.str());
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

/// Not every build of Python has `os.memfd_create`.
static int createMemoryFile() {
  int descriptor = memfd_create("qtensor-archive", MFD_CLOEXEC);
  if (descriptor < 0) {
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }
  return descriptor;
}

NB_MODULE(_compiler, module) {
  nb::enum_<Stage>(module, "Stage")
      .value("imported", Stage::Imported)
      .value("checked", Stage::Checked)
      .value("integer", Stage::Integer)
      .value("linalg", Stage::Linalg)
      .value("target", Stage::Target);
  nb::class_<Module>(module, "Module")
      .def(
          nb::init<const nb::bytes &, const nb::bytes &,
                   std::vector<std::string>, bool, const std::string &, bool>())
      .def("print_ir", &Module::printIR)
      .def("time_passes", &Module::timePasses)
      .def("reproducer", &Module::getReproducer)
      .def("lower", &Module::lower)
      .def("compile", &Module::compile)
      .def("compile_firmware", &Module::compileFirmware, nb::arg(),
           nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("codings", &Module::getCodings)
      .def("print", &Module::print)
      .def("run", &Module::run)
      .def_prop_ro("is_interpretable", &Module::isInterpretable)
      .def("report", &Module::getReport, nb::arg("input_shapes") = nb::tuple())
      .def("values", &Module::getValues)
      .def("tap", &Module::tap)
      .def("run_entry", &Module::runEntry)
      .def_prop_ro("entries", &Module::getEntries)
      .def_prop_ro(
          "states",
          [](Module &self) { return describeStates(self.getStates()); })
      .def_prop_ro(
          "input_dtypes",
          [](Module &self) { return self.getFirstEntry().inputDtypes; })
      .def_prop_ro("input_tree",
                   [](Module &self) { return self.getFirstEntry().inputTree; })
      .def_prop_ro("result_tree",
                   [](Module &self) { return self.getFirstEntry().resultTree; })
      .def_prop_ro("warnings", &Module::getWarnings);
  nb::class_<ReportRow>(module, "ReportRow")
      .def_ro("module", &ReportRow::module)
      .def_ro("ops", &ReportRow::ops)
      .def_ro("float_ops", &ReportRow::floatOps)
      .def_ro("precision", &ReportRow::precision)
      .def_ro("eps", &ReportRow::eps)
      .def_ro("bits", &ReportRow::bits)
      .def_ro("reason", &ReportRow::reason)
      .def_ro("instructions", &ReportRow::instructions)
      .def_ro("slow_reason", &ReportRow::slowReason)
      .def_ro("weight_bytes", &ReportRow::weightBytes)
      .def_ro("multiplies", &ReportRow::multiplies)
      .def_ro("integer_multiplies", &ReportRow::integerMultiplies)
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
  bindEntries(module);
  bindImporter(module);
  bindPadding(module);
  module.def("create_memory_file", createMemoryFile);
  module.def("run_passes", runPasses);
  module.def("available_targets", getAvailableTargets);
  module.def("explain_foreign_file", [](const nb::bytes &start,
                                        const nb::bytes &name) {
    return explainForeignFile({{start.c_str(), start.size()}, name.c_str()});
  });
  module.def("is_for_firmware", [](std::vector<std::string> targets) {
    return isForFirmware({std::move(targets)});
  });
  module.def("upstream_libraries", getUpstreamLibraries);
}

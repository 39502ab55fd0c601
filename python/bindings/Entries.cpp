//===- Entries.cpp - Entries and states, for Python -----------------------===//

#include "Entries.h"

#include "Import.h"
#include "qtensor/Compiler/Compiler.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Support/LinalgConventions.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"

#include <nanobind/stl/tuple.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace qtensor_python;

//===----------------------------------------------------------------------===//
// Describing
//===----------------------------------------------------------------------===//

static Type getCallersType(Type type, DictionaryAttr attrs) {
  auto tensor = dyn_cast<QTensorType>(type);
  return getDtype(tensor ? tensor.getElementType() : getElementTypeOrSelf(type),
                  attrs);
}

std::string qtensor_python::getCallersDtype(Type type, DictionaryAttr attrs) {
  Type dtype = getCallersType(type, attrs);
  return std::string(dtype ? findElementType(dtype)->dtype : "");
}

static std::optional<std::string> copyUnlessNull(StringAttr text) {
  return text ? std::optional(text.str()) : std::nullopt;
}

static AxisInfos describeAxes(ArrayRef<Axis> axes) {
  AxisInfos infos;
  for (Axis axis : axes)
    infos.emplace_back(copyUnlessNull(axis.name), axis.size.getUpperBound(),
                       !axis.size.isStatic());
  return infos;
}

EntryInfo::EntryInfo(func::FuncOp entry)
    : name(entry.getName()),
      inputTree(
          copyUnlessNull(entry->getAttrOfType<StringAttr>(kInputTreeAttrName))),
      resultTree(copyUnlessNull(
          entry->getAttrOfType<StringAttr>(kResultTreeAttrName))) {
  auto describe = [](Type type, DictionaryAttr attrs) {
    auto tensor = dyn_cast<QTensorType>(type);
    return std::tuple(getCallersDtype(type, attrs),
                      tensor ? describeAxes(tensor.getAxes()) : AxisInfos());
  };
  for (auto [index, type] : llvm::enumerate(entry.getArgumentTypes())) {
    if (StringAttr state = getStateRead(entry, index)) {
      reads.push_back(state.str());
    } else {
      inputs.push_back(describe(type, entry.getArgAttrDict(index)));
      inputDtypes.push_back(std::get<std::string>(inputs.back()));
    }
  }
  for (auto [index, type] : llvm::enumerate(entry.getResultTypes())) {
    if (StringAttr state = getStateWritten(entry, index))
      writes.push_back(state.str());
    else
      outputs.push_back(describe(type, entry.getResultAttrDict(index)));
  }
}

FailureOr<StateDeclarations> qtensor_python::declareStates(ModuleOp module) {
  return qtensor::declareStates(
      getEntryFunctions(module),
      [](func::FuncOp, Value value, DictionaryAttr attrs) {
        auto tensor = dyn_cast<QTensorType>(value.getType());
        return tensor ? StateDeclaration{llvm::to_vector(tensor.getAxes()),
                                         getCallersType(tensor, attrs)}
                      : StateDeclaration();
      });
}

namespace {
struct StateInfo {
  std::string name, dtype;
  AxisInfos axes;
  nb::object initial = nb::none();
};
} // namespace

nb::list qtensor_python::describeStates(const StateDeclarations &states) {
  nb::list infos;
  for (const auto &[name, state] : states) {
    StateInfo info{name.str(), std::string(findElementType(state.dtype)->dtype),
                   describeAxes(state.axes)};
    if (state.initial) {
      OutputArray array = allocateArray(state.getBounds(), info.dtype);
      TypedArray values = TypedArray::fromAttr(state.initial);
      llvm::copy(values.getBytes(), static_cast<char *>(array.data()));
      info.initial = nb::cast(array);
    }
    infos.append(std::move(info));
  }
  return infos;
}

//===----------------------------------------------------------------------===//
// Joining
//===----------------------------------------------------------------------===//

/// The name, the bytecode, the states that are read and written, and the trees.
using ImportedEntry =
    std::tuple<std::string, nb::bytes, std::vector<std::string>,
               std::vector<std::string>, std::optional<std::string>,
               std::optional<std::string>>;
using InitialValues = std::map<std::string, InputArray>;

/// Returns the attributes that make a tensor of `type` the state `name`.
static DictionaryAttr markAsState(Type type, DictionaryAttr existing,
                                  const std::string &name,
                                  const InitialValues &initial) {
  NamedAttrList attrs(existing);
  attrs.set(kStateAttrName, StringAttr::get(type.getContext(), name));
  if (auto found = initial.find(name); found != initial.end()) {
    const InputArray &array = found->second;
    std::string given = getDtypeName(array.dtype());
    if (std::string own = getCallersDtype(type, existing); given != own)
      raiseError("CompileError", "error: state '" + name + "' is " + own +
                                     ", but its initial value is " + given);
    TypedArray values(ArrayRef(array.shape_ptr(), array.ndim()),
                      cast<QTensorType>(type).getElementType());
    std::copy_n(static_cast<const char *>(array.data()), array.nbytes(),
                values.getMutableBytes().data());
    attrs.set(kInitialValueAttrName, values.toAttr());
  }
  return attrs.getDictionary(type.getContext());
}

static void makeEntry(func::FuncOp function, const ImportedEntry &entry,
                      const InitialValues &initial) {
  const auto &[name, bytecode, reads, writes, inputTree, resultTree] = entry;
  if (reads.size() > function.getNumArguments() ||
      writes.size() > function.getNumResults())
    raiseError("CompileError",
               "error: entry '" + name + "' has more states than tensors");
  function.setName(name);
  for (size_t index = function.getNumArguments() - reads.size();
       const std::string &state : reads) {
    function.setArgAttrs(index, markAsState(function.getArgumentTypes()[index],
                                            function.getArgAttrDict(index),
                                            state, initial));
    ++index;
  }
  for (size_t index = function.getNumResults() - writes.size();
       const std::string &state : writes) {
    function.setResultAttrs(
        index, markAsState(function.getResultTypes()[index],
                           function.getResultAttrDict(index), state, initial));
    ++index;
  }
  for (auto [attrName, tree] : {std::pair(kInputTreeAttrName, inputTree),
                                std::pair(kResultTreeAttrName, resultTree)}) {
    function->removeDiscardableAttr(attrName);
    if (tree)
      function->setDiscardableAttr(
          attrName, StringAttr::get(function.getContext(), *tree));
  }
}

/// Makes constants with the same bytes name one blob.
static void shareEqualWeights(ModuleOp module) {
  DenseMap<StringRef, DenseResourceElementsHandle> blobs;
  module.walk([&](ConstantOp constant) {
    auto value = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
    if (!value)
      return;
    StringRef bytes(value.getData().data(), value.getData().size());
    constant.setValueAttr(DenseResourceElementsAttr::get(
        value.getType(),
        blobs.try_emplace(bytes, value.getRawHandle()).first->second));
  });
}

static nb::bytes joinEntries(const std::vector<ImportedEntry> &entries,
                             const InitialValues &initial) {
  std::unique_ptr<MLIRContext> context = createContext();
  DiagnosticCollector diagnostics(*context);
  OwningOpRef<ModuleOp> joined;
  for (const ImportedEntry &entry : entries) {
    const auto &[name, bytecode] =
        std::tie(std::get<0>(entry), std::get<1>(entry));
    if (name == "main" && entries.size() > 1)
      raiseError("CompileError",
                 "error: a model with an entry called 'main' has no other");
    OwningOpRef<ModuleOp> module =
        parseModel({{bytecode.c_str(), bytecode.size()}, name}, *context);
    func::FuncOp function = module ? getEntryFunction(*module) : nullptr;
    if (!function)
      raiseError("CompileError", diagnostics.getText());
    makeEntry(function, entry, initial);
    if (joined)
      function->moveBefore(joined->getBody(), joined->getBody()->end());
    else
      joined = std::move(module);
  }
  if (!joined)
    throw nb::value_error("a model needs at least one entry");
  if (failed(verify(*joined)) || failed(declareStates(*joined)))
    raiseError("CompileError", diagnostics.getText());
  shareEqualWeights(*joined);
  return toBytecode(*joined, /*inputTree=*/{}, /*resultTree=*/{}, diagnostics);
}

void qtensor_python::bindEntries(nb::module_ &module) {
  nb::class_<EntryInfo>(module, "EntryInfo")
      .def_ro("name", &EntryInfo::name)
      .def_ro("input_dtypes", &EntryInfo::inputDtypes)
      .def_ro("input_tree", &EntryInfo::inputTree)
      .def_ro("result_tree", &EntryInfo::resultTree)
      .def_ro("inputs", &EntryInfo::inputs)
      .def_ro("outputs", &EntryInfo::outputs)
      .def_ro("reads", &EntryInfo::reads)
      .def_ro("writes", &EntryInfo::writes);
  nb::class_<StateInfo>(module, "StateInfo")
      .def_ro("name", &StateInfo::name)
      .def_ro("dtype", &StateInfo::dtype)
      .def_ro("axes", &StateInfo::axes)
      .def_ro("initial", &StateInfo::initial);
  module.def("join_entries", joinEntries);
}

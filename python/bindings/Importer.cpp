//===- Importer.cpp - The ATen importer, for readers in Python ------------===//

#include "qtensor/Import/Importer.h"
#include "Import.h"
#include "qtensor/Dialect/QTensor/IR/LeastSizes.h"
#include "qtensor/Import/Signature.h"
#include "qtensor/Support/FloatEnvironment.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;
using namespace qtensor_python;

namespace {

/// What only the importer knows: a tensor, a run-time size, or poison.
struct Symbolic {
  Argument argument;
};

/// A file, a line and a module path.
using Where = std::tuple<nb::bytes, unsigned, std::string>;

} // namespace

static Argument toArgument(nb::handle object) {
  if (object.is_none())
    return {};
  if (nb::isinstance<Symbolic>(object))
    return nb::cast<const Symbolic &>(object).argument;
  if (nb::isinstance<Constant>(object))
    return nb::cast<const Constant &>(object);
  if (nb::isinstance<nb::bool_>(object))
    return nb::cast<bool>(object);
  if (int64_t integer = 0;
      nb::isinstance<nb::int_>(object) && nb::try_cast(object, integer))
    return integer;
  if (nb::isinstance<nb::float_>(object))
    return nb::cast<double>(object);
  if (nb::isinstance<nb::str>(object))
    return nb::cast<std::string>(object);
  bool isTuple = nb::isinstance<nb::tuple>(object);
  if (!isTuple && !nb::isinstance<nb::list>(object))
    return Opaque{std::string("a ") + nb::inst_name(object).c_str()};
  Sequence sequence{isTuple ? Sequence::Kind::Tuple : Sequence::Kind::List, {}};
  for (nb::handle element : object)
    sequence.elements.push_back(toArgument(element));
  return sequence;
}

static std::vector<Argument> toArguments(const nb::list &objects) {
  return toArgument(objects).getIf<Sequence>()->elements;
}

static nb::object toPython(const Argument &argument);

static nb::list toPython(ArrayRef<Argument> arguments) {
  nb::list objects;
  for (const Argument &argument : arguments)
    objects.append(toPython(argument));
  return objects;
}

static nb::object toPython(const Argument &argument) {
  if (argument.getIf<std::monostate>())
    return nb::none();
  if (const auto *flag = argument.getIf<bool>())
    return nb::bool_(*flag);
  if (const auto *integer = argument.getIf<int64_t>())
    return nb::int_(*integer);
  if (const auto *real = argument.getIf<double>())
    return nb::float_(*real);
  const auto *sequence = argument.getIf<Sequence>();
  if (!sequence)
    return nb::cast(Symbolic{argument});
  nb::object elements = toPython(ArrayRef(sequence->elements));
  return sequence->kind == Sequence::Kind::Tuple ? nb::tuple(elements)
                                                 : elements;
}

namespace {

/// An importer in a context of its own. What it returns must not outlive it.
class PythonImporter {
public:
  PythonImporter(const nb::bytes &name,
                 std::vector<std::vector<int64_t>> shapes,
                 std::vector<std::string> dtypes,
                 std::vector<std::vector<std::string>> names,
                 std::map<std::string, int64_t> dynamic,
                 const std::vector<std::string> &labels, bool strict)
      : fileLoc(FileLineColLoc::get(&context, name.c_str(), 0, 0)) {
    Signature signature{std::move(shapes), std::move(dtypes), std::move(names),
                        std::move(dynamic)};
    FailureOr<SmallVector<Type>> types = signature.getTypes(fileLoc);
    if (failed(types))
      raiseError("CompileError", diagnostics.getText());
    importer.emplace(fileLoc, *types, labels, strict);
  }

  nb::list getInputs() const { return toPython(importer->getInputs()); }

  /// `values` have any dtype that qtensor can store.
  Constant makeConstant(const InputArray &values, uint8_t scalarType,
                        std::vector<double> steps) {
    const auto *row = llvm::find_if(
        qtelements::kAll, [name = getDtypeName(values.dtype())](auto own) {
          return own.dtype == name && own.bits % 8 == 0;
        });
    if (row == qtelements::kAll.end())
      throw nb::type_error("a constant cannot be stored in this dtype");
    TypedArray array(ArrayRef(values.shape_ptr(), values.ndim()),
                     getElementType(&context, *row));
    std::copy_n(static_cast<const char *>(values.data()), values.nbytes(),
                array.getMutableBytes().begin());
    return {array, static_cast<Dtype>(scalarType), std::move(steps)};
  }

  nb::object convert(const std::string &op, const nb::list &arguments,
                     const Where &where) {
    DefaultFloatEnvironment environment;
    return toPython(
        importer->convert({op, toArguments(arguments), locate(where)}));
  }

  nb::object tryConvert(const std::string &op, const nb::list &arguments,
                        const Where &where) {
    DefaultFloatEnvironment environment;
    std::optional<Argument> result =
        importer->tryConvert({op, toArguments(arguments), locate(where)});
    return result ? toPython(*result) : nb::not_implemented();
  }

  nb::object addVariable(const Constant &constant, const Where &where) {
    DefaultFloatEnvironment environment;
    return toPython(importer->addVariable(locate(where), constant));
  }

  Symbolic error(const std::string &message, const Where &where) {
    importer->emitError(locate(where)) << message;
    return {Poison()};
  }

  void enterBranch(nb::handle condition, bool side, const Where &where) {
    importer->enterBranch(toArgument(condition), side, locate(where));
  }

  void leaveBranch() { importer->leaveBranch(); }

  nb::object join(nb::handle condition, nb::handle ifTrue, nb::handle ifFalse,
                  const Where &where) {
    return toPython(importer->join(toArgument(condition), toArgument(ifTrue),
                                   toArgument(ifFalse), locate(where)));
  }

  template <auto Step>
  nb::list stepLoop(nb::handle condition, const nb::list &carried,
                    const Where &where) {
    return toPython(ArrayRef((*importer.*Step)(
        toArgument(condition), toArguments(carried), locate(where))));
  }

  nb::bytes finish(const nb::list &results,
                   const std::optional<std::string> &inputTree,
                   const std::optional<std::string> &resultTree,
                   const std::map<std::string, int64_t> &leastSizes) {
    DefaultFloatEnvironment environment;
    std::vector<Argument> leaves = toArguments(results);
    OwningOpRef<ModuleOp> module = importer->finish(
        leaves.size() == 1 ? leaves.front()
                           : Sequence{Sequence::Kind::Tuple, leaves});
    NamedAttrList least;
    for (const auto &[name, size] : leastSizes)
      least.set(name, Builder(&context).getI64IntegerAttr(size));
    if (module)
      declareLeastSizes(getEntryFunction(*module),
                        least.getDictionary(&context));
    return toBytecode(*module, inputTree, resultTree, diagnostics);
  }

private:
  Location locate(const Where &where) {
    const auto &[file, line, path] = where;
    Location loc =
        file.size() == 0
            ? fileLoc
            : FileLineColLoc::get(&context, file.c_str(), line, /*column=*/1);
    return path.empty() ? loc
                        : NameLoc::get(StringAttr::get(&context, path), loc);
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  DiagnosticCollector diagnostics{context};
  Location fileLoc;
  std::optional<Importer> importer;
};

} // namespace

/// A size of `None` is one that a run chooses.
static std::optional<std::string>
findMismatchOf(const std::string &op, const Symbolic &result,
               uint8_t scalarType,
               const std::vector<std::optional<int64_t>> &shape) {
  auto sizes = llvm::map_to_vector(shape, [](std::optional<int64_t> size) {
    return size.value_or(ShapedType::kDynamic);
  });
  return findMismatch(op, result.argument, static_cast<Dtype>(scalarType),
                      sizes);
}

void qtensor_python::bindImporter(nb::module_ &module) {
  nb::class_<Constant> constant(module, "Constant");
  nb::class_<Symbolic>(module, "Symbolic")
      .def_prop_ro("description",
                   [](const Symbolic &self) {
                     return describe(
                         getOutline(self.argument).value_or(Outline()));
                   })
      .def_prop_ro("is_poison", [](const Symbolic &self) {
        return self.argument.getIf<Poison>() != nullptr;
      });
  nb::class_<PythonImporter>(module, "Importer")
      .def(nb::init<const nb::bytes &, std::vector<std::vector<int64_t>>,
                    std::vector<std::string>,
                    std::vector<std::vector<std::string>>,
                    std::map<std::string, int64_t>,
                    const std::vector<std::string> &, bool>())
      .def_prop_ro("inputs", &PythonImporter::getInputs)
      .def("constant", &PythonImporter::makeConstant)
      .def("convert", &PythonImporter::convert)
      .def("try_convert", &PythonImporter::tryConvert)
      .def("add_variable", &PythonImporter::addVariable)
      .def("error", &PythonImporter::error)
      .def("enter_branch", &PythonImporter::enterBranch)
      .def("leave_branch", &PythonImporter::leaveBranch)
      .def("join", &PythonImporter::join, nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg())
      .def("enter_loop", &PythonImporter::stepLoop<&Importer::enterLoop>)
      .def("leave_loop", &PythonImporter::stepLoop<&Importer::leaveLoop>)
      .def("finish", &PythonImporter::finish, nb::arg(), nb::arg().none(),
           nb::arg().none());
  module.def("must_be_imported",
             [](std::string_view op) { return mustBeImported(op); });
  module.def("is_labelled_view",
             [](std::string_view op) { return isLabelledView(op); });
  module.attr("OBSERVER_IS_ON") = kObserverIsOnMessage.data();
  module.def("find_mismatch", findMismatchOf);
  module.attr("CHANGES_STATE") = kChangesStateMessage.data();
}

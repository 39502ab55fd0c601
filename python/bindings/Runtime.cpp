//===- Runtime.cpp - qtensor._runtime, on the C API -----------------------===//

#include "qtensor-c/Runtime.h"
#include "Common.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <span>

using namespace qtensor_python;

static void check(qt_status status) {
  if (status == QT_INVALID_ARGUMENT)
    throw nb::value_error(qt_last_error());
  if (status == QT_OUT_OF_RESOURCES) {
    PyErr_SetString(PyExc_MemoryError, qt_last_error());
    throw nb::python_error();
  }
  if (status != QT_OK)
    raiseError("LoadError", qt_last_error());
}

namespace {

template <typename T>
using Owner = std::unique_ptr<T, void (*)(T *)>;

/// Calls a C function that stores a new object through its last argument.
template <typename T, typename Create, typename... Args>
Owner<T> own(void (*destroy)(T *), Create create, Args... arguments) {
  T *object = nullptr;
  check(create(arguments..., &object));
  return {object, destroy};
}

class Executable {
public:
  Executable(const nb::bytes &file, int32_t threads)
      : model(own(qt_model_destroy, qt_model_load_from_memory, file.data(),
                  file.size())),
        pool(own(qt_pool_destroy, qt_pool_create, threads)),
        context(own(qt_context_destroy, qt_context_create, model.get(),
                    pool.get())) {}

  std::vector<OutputArray> run(const std::vector<InputArray> &arrays) {
    std::vector<qt_tensor> inputs, outputs(qt_model_num_outputs(model.get()));
    for (const InputArray &array : arrays) {
      if (array.ndim() > QT_MAX_RANK)
        throw nb::value_error("an input has too many axes");
      qt_tensor &input = inputs.emplace_back();
      input.data = const_cast<float *>(array.data());
      input.dtype = QT_FLOAT32;
      input.rank = static_cast<int32_t>(array.ndim());
      std::copy_n(array.shape_ptr(), array.ndim(), input.shape);
    }
    check(qt_model_infer_outputs(model.get(), inputs.data(), inputs.size(),
                                 outputs.data(), outputs.size()));
    std::vector<OutputArray> results;
    for (qt_tensor &output : outputs) {
      results.push_back(allocateArray(std::span(output.shape, output.rank)));
      output.data = results.back().data();
    }
    check(withoutGIL([&] {
      std::lock_guard lock(contextMutex);
      return qt_context_run(context.get(), inputs.data(), inputs.size(),
                            outputs.data(), outputs.size());
    }));
    return results;
  }

  nb::bytes getBytes() const {
    size_t size = 0;
    const void *data = qt_model_bytes(model.get(), &size);
    return nb::bytes(data, size);
  }

  const char *getTarget() const { return qt_model_target(model.get()); }

  std::optional<std::string> getResultTree() const {
    const char *tree = qt_model_result_tree(model.get());
    return tree ? std::optional<std::string>(tree) : std::nullopt;
  }

private:
  Owner<qt_model> model;
  Owner<qt_pool> pool;
  Owner<qt_context> context;
  std::mutex contextMutex;
};

} // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_runtime, module) {
  nb::class_<Executable>(module, "Executable")
      .def(nb::init<const nb::bytes &, int32_t>())
      .def("run", &Executable::run)
      .def("to_bytes", &Executable::getBytes)
      .def_prop_ro("target", &Executable::getTarget)
      .def_prop_ro("result_tree", &Executable::getResultTree);
}
// NOLINTEND(performance-unnecessary-value-param)

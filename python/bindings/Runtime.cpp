//===- Runtime.cpp - qtensor._runtime, on the C API -----------------------===//

#include "qtensor-c/Runtime.h"
#include "Signals.h"
#include "qtensor/Support/AtomicFile.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <memory>
#include <span>

using namespace qtensor_python;

static void check(qt_status status) {
  // A signal handler has set the exception.
  if (status == QT_INTERRUPTED)
    throw nb::python_error();
  if (status == QT_INVALID_ARGUMENT)
    throw nb::value_error(qt_last_error());
  if (status == QT_OUT_OF_RESOURCES) {
    PyErr_SetString(PyExc_MemoryError, qt_last_error());
    throw nb::python_error();
  }
  if (status == QT_DEVICE_ERROR)
    throw std::runtime_error(qt_last_error());
  if (status != QT_OK)
    raiseError("LoadError", qt_last_error());
}

static std::optional<std::string> copyUnlessNull(const char *text) {
  return text ? std::optional<std::string>(text) : std::nullopt;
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

/// The runtime checks which device it is on.
using DeviceArray = nb::ndarray<nb::ro, nb::c_contig>;

/// The tensors of one run.
struct Call {
  std::vector<qt_tensor> inputs, outputs;
};

/// What a file says of itself, which needs no machine that can run it.
class ModelFile {
public:
  explicit ModelFile(const nb::bytes &file)
      : ModelFile(own(qt_model_destroy, qt_model_inspect, file.data(),
                      file.size())) {}

  nb::bytes getBytes() const {
    size_t size = 0;
    const void *data = qt_model_bytes(model.get(), &size);
    return nb::bytes(data, size);
  }

  const char *getTarget() const { return qt_model_target(model.get()); }

  std::vector<const char *> getInputDtypes() const {
    std::vector<const char *> names(inputDtypes.size());
    std::ranges::transform(inputDtypes, names.begin(), qt_dtype_name);
    return names;
  }

  std::optional<std::string> getInputTree() const {
    return copyUnlessNull(qt_model_input_tree(model.get()));
  }

  std::optional<std::string> getResultTree() const {
    return copyUnlessNull(qt_model_result_tree(model.get()));
  }

protected:
  explicit ModelFile(Owner<qt_model> opened) : model(std::move(opened)) {
    for (size_t index = 0; index < qt_model_num_inputs(model.get()); ++index) {
      qt_tensor_info info;
      check(qt_model_input_info(model.get(), index, &info));
      inputDtypes.push_back(info.dtype);
    }
  }

  Owner<qt_model> model;
  std::vector<qt_dtype> inputDtypes;
};

class Executable : public ModelFile {
public:
  Executable(const nb::bytes &file, int32_t threads)
      : Executable(own(qt_model_destroy, qt_model_load_from_memory, file.data(),
                       file.size()),
                   threads) {}

  Executable(const std::filesystem::path &path, int32_t threads)
      : Executable(own(qt_model_destroy, qt_model_load, path.c_str()),
                   threads) {}

  std::vector<OutputArray> run(const std::vector<InputArray> &arrays) {
    Call call = prepare(arrays);
    std::vector<OutputArray> results = allocateOutputs(call);
    execute(qt_context_run, call);
    return results;
  }

  /// Runs the model once, and returns each launch's module path and seconds.
  std::vector<std::pair<const char *, double>>
  profile(const std::vector<InputArray> &arrays) {
    std::vector<double> seconds(qt_model_num_launches(model.get()));
    Call call = prepare(arrays);
    std::vector<OutputArray> results = allocateOutputs(call);
    execute(qt_context_profile, call, seconds.data(), seconds.size());
    std::vector<std::pair<const char *, double>> launches;
    for (size_t index = 0; index < seconds.size(); ++index)
      launches.emplace_back(qt_model_launch_module(model.get(), index),
                            seconds[index]);
    return launches;
  }

  /// Likewise, with the seconds of each share that `threads` would have.
  std::vector<std::pair<const char *, std::vector<double>>>
  profileShares(const std::vector<InputArray> &arrays, uint16_t threads) {
    size_t numLaunches = qt_model_num_launches(model.get());
    std::vector<double> seconds(numLaunches * threads);
    Call call = prepare(arrays);
    std::vector<OutputArray> results = allocateOutputs(call);
    execute(qt_context_profile_shares, call, seconds.data(), numLaunches,
            threads);
    std::vector<std::pair<const char *, std::vector<double>>> launches;
    for (auto row = seconds.begin(); row != seconds.end(); row += threads)
      launches.emplace_back(
          qt_model_launch_module(model.get(), launches.size()),
          std::vector(row, row + threads));
    return launches;
  }

  /// Returns each launch's module path and limits, for the last run's sizes.
  std::vector<std::tuple<const char *, double, double>> findLimits() {
    std::vector<qt_limit> limits(qt_model_num_launches(model.get()));
    withContext(qt_context_limits, limits.data(), limits.size());
    std::vector<std::tuple<const char *, double, double>> launches;
    for (size_t index = 0; index < limits.size(); ++index)
      launches.emplace_back(qt_model_launch_module(model.get(), index),
                            limits[index].compute_seconds,
                            limits[index].memory_seconds);
    return launches;
  }

  /// Queues a run on arrays on the GPU. `allocate(shape, dtype)` returns the
  /// DLPack capsule of a new output.
  void enqueue(const std::vector<DeviceArray> &arrays,
               const nb::callable &allocate, uintptr_t stream) {
    Call call = prepare(arrays);
    for (qt_tensor &output : call.outputs) {
      std::vector shape(output.shape, output.shape + output.rank);
      // The caller keeps the array that owns the memory.
      output.data =
          nb::cast<nb::ndarray<>>(allocate(shape, qt_dtype_name(output.dtype)))
              .data();
    }
    execute(qt_context_enqueue, call, reinterpret_cast<void *>(stream));
  }

  std::optional<int32_t> getDevice() const {
    int32_t device = qt_model_device(model.get());
    return device == QT_NO_DEVICE ? std::nullopt : std::optional(device);
  }

private:
  Executable(Owner<qt_model> loaded, int32_t threads)
      : ModelFile(std::move(loaded)),
        pool(own(qt_pool_destroy, qt_pool_create, getDevice() ? 1 : threads)) {
    // With no workers to share, callers need not take turns.
    if (qt_pool_threads(pool.get()) == 1)
      pool.reset();
    addContext();
  }

  void addContext() {
    idleContexts.push_back(
        own(qt_context_destroy, qt_context_create, model.get(), pool.get()));
    check(qt_context_set_interrupt(
        idleContexts.back().get(),
        [](void *) -> int { return runSignalHandlers(); }, /*data=*/nullptr));
  }

  /// Calls `function` without the GIL, on a context that no one else is using.
  template <typename Function, typename... Args>
  void withContext(Function function, Args... arguments) {
    if (idleContexts.empty())
      addContext();
    Owner<qt_context> context = std::move(idleContexts.back());
    idleContexts.pop_back();
    qt_status status =
        withoutGIL([&] { return function(context.get(), arguments...); });
    idleContexts.push_back(std::move(context));
    check(status);
  }

  template <typename Array>
  qt_tensor viewInput(const Array &array, size_t index) const {
    if (array.ndim() > QT_MAX_RANK)
      throw nb::value_error("an input has too many axes");
    qt_tensor input{};
    input.data = const_cast<void *>(array.data());
    input.dtype = inputDtypes[index];
    input.rank = static_cast<int32_t>(array.ndim());
    std::copy_n(array.shape_ptr(), array.ndim(), input.shape);

    // The C API cannot check this, since most of NumPy's dtypes are not its
    // own.
    std::string actual = getDtypeName(array.dtype());
    if (actual != qt_dtype_name(input.dtype))
      throw nb::type_error(("input " + std::to_string(index) + " must be " +
                            qt_dtype_name(input.dtype) + ", but is " + actual)
                               .c_str());
    return input;
  }

  /// Leaves the outputs without data.
  template <typename Array>
  Call prepare(const std::vector<Array> &arrays) const {
    Call call;
    // The C API refuses a wrong count before it looks at any tensor.
    call.inputs.resize(arrays.size());
    if (arrays.size() == inputDtypes.size())
      for (size_t index = 0; index < arrays.size(); ++index)
        call.inputs[index] = viewInput(arrays[index], index);
    call.outputs.resize(qt_model_num_outputs(model.get()));
    check(qt_model_infer_outputs(model.get(), call.inputs.data(),
                                 call.inputs.size(), call.outputs.data(),
                                 call.outputs.size()));
    return call;
  }

  static std::vector<OutputArray> allocateOutputs(Call &call) {
    std::vector<OutputArray> results;
    for (qt_tensor &output : call.outputs) {
      results.push_back(allocateArray(std::span(output.shape, output.rank),
                                      qt_dtype_name(output.dtype)));
      output.data = results.back().data();
    }
    return results;
  }

  /// Calls `qt_context_run`, or a function like it that also takes `rest`.
  template <typename Run, typename... Args>
  void execute(Run function, const Call &call, Args... rest) {
    withContext(function, call.inputs.data(), call.inputs.size(),
                call.outputs.data(), call.outputs.size(), rest...);
  }

  Owner<qt_pool> pool;
  /// The last used comes last. The GIL guards these, so a fork finds them
  /// whole.
  std::vector<Owner<qt_context>> idleContexts;
};

} // namespace

/// Returns `errno`, or 0.
static int writeAtomically(const std::filesystem::path &path,
                           const nb::bytes &file) {
  std::string_view contents(file.c_str(), file.size());
  return withoutGIL([&] { return qtfile::writeAtomically(path, contents); })
      .value();
}

// NOLINTBEGIN(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_runtime, module) {
  nb::class_<ModelFile>(module, "ModelFile")
      .def(nb::init<const nb::bytes &>())
      .def("to_bytes", &ModelFile::getBytes)
      .def_prop_ro("target", &ModelFile::getTarget)
      .def_prop_ro("input_dtypes", &ModelFile::getInputDtypes)
      .def_prop_ro("input_tree", &ModelFile::getInputTree)
      .def_prop_ro("result_tree", &ModelFile::getResultTree);
  nb::class_<Executable, ModelFile>(module, "Executable")
      .def(nb::init<const nb::bytes &, int32_t>())
      .def(nb::init<const std::filesystem::path &, int32_t>())
      .def("run", &Executable::run)
      .def("profile", &Executable::profile)
      .def("profile_shares", &Executable::profileShares)
      .def("limits", &Executable::findLimits)
      .def("enqueue", &Executable::enqueue)
      .def_prop_ro("device", &Executable::getDevice);
  module.def("write_atomically", writeAtomically);
}
// NOLINTEND(performance-unnecessary-value-param)

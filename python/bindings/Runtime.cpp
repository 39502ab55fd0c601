//===- Runtime.cpp - qtensor._runtime, on the C API -----------------------===//

#include "qtensor-c/Runtime.h"
#include "Signals.h"
#include "qtensor/Support/AtomicFile.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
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

/// Returns `errno`, or 0.
static int writeWithoutGIL(const std::filesystem::path &path,
                           std::string_view contents) {
  return withoutGIL([&] { return qtfile::writeAtomically(path, contents); })
      .value();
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

/// It shares the ownership of the file, like any pointer to an entry.
using SharedModel = std::shared_ptr<const qt_model>;

/// Returns `array` as a tensor of `dtype`. Messages call it `describe()`.
template <typename Array, typename Describe>
qt_tensor viewAs(qt_dtype dtype, const Array &array, Describe describe) {
  if (array.ndim() > QT_MAX_RANK)
    throw nb::value_error((describe() + " has too many axes").c_str());
  qt_tensor tensor{};
  tensor.data = const_cast<void *>(array.data());
  tensor.dtype = dtype;
  tensor.rank = static_cast<int32_t>(array.ndim());
  std::copy_n(array.shape_ptr(), array.ndim(), tensor.shape);

  // The C API cannot check this, since most of NumPy's dtypes are not its own.
  std::string actual = getDtypeName(array.dtype());
  if (actual != qt_dtype_name(dtype))
    throw nb::type_error(
        (describe() + " must be " + qt_dtype_name(dtype) + ", but is " + actual)
            .c_str());
  return tensor;
}

/// Returns a new array, and makes it the data of `tensor`.
OutputArray allocate(qt_tensor &tensor) {
  OutputArray array = allocateArray(std::span(tensor.shape, tensor.rank),
                                    qt_dtype_name(tensor.dtype));
  tensor.data = array.data();
  return array;
}

qt_tensor_info getStateInfo(const qt_model *model, size_t index) {
  qt_tensor_info info;
  check(qt_model_state_info(model, index, &info));
  return info;
}

class State {
public:
  explicit State(SharedModel owner)
      : model(std::move(owner)),
        state(own(qt_state_destroy, qt_state_create, model.get())) {}

  qt_state *get() const { return state.get(); }

  void reset() { check(qt_state_reset(get())); }

  State copy() const {
    State other(model);
    check(qt_state_copy(other.get(), get()));
    return other;
  }

  std::map<std::string, int64_t> getSizes() const {
    std::map<std::string, int64_t> sizes;
    for (size_t index = 0; index < qt_model_num_states(model.get()); ++index) {
      qt_tensor_info info = getStateInfo(model.get(), index);
      for (const qt_axis_info &axis : std::span(info.axes, info.rank))
        if (axis.is_dynamic && !sizes.contains(axis.name))
          check(qt_state_size(get(), axis.name, &sizes[axis.name]));
    }
    return sizes;
  }

  void truncate(const char *axis, int64_t size) {
    check(qt_state_truncate(get(), axis, size));
  }

  void select(const char *axis, const std::vector<int64_t> &indices) {
    check(withoutGIL([&] {
      return qt_state_select(get(), axis, indices.data(), indices.size());
    }));
  }

  OutputArray read(const std::string &name) const {
    size_t index = find(name);
    qt_tensor tensor{};
    check(qt_state_shape(get(), index, &tensor));
    OutputArray array = allocate(tensor);
    check(qt_state_read(get(), index, &tensor));
    return array;
  }

  void write(const std::string &name, const InputArray &array) {
    size_t index = find(name);
    qt_tensor tensor = viewAs(getStateInfo(model.get(), index).dtype, array,
                              [&] { return "state '" + name + "'"; });
    check(qt_state_write(get(), index, &tensor));
  }

private:
  size_t find(const std::string &name) const {
    for (size_t index = 0; index < qt_model_num_states(model.get()); ++index)
      if (name == qt_model_state_name(model.get(), index))
        return index;
    throw nb::value_error(("the model has no state '" + name + "'").c_str());
  }

  SharedModel model;
  Owner<qt_state> state;
};

/// What a file says of itself, which needs no machine that can run it.
class ModelFile {
public:
  explicit ModelFile(const nb::bytes &file)
      : ModelFile(own(qt_model_destroy, qt_model_inspect, file.data(),
                      file.size())) {}

  nb::bytes getBytes() const {
    std::string_view contents = getContents();
    return nb::bytes(contents.data(), contents.size());
  }

  /// Returns `errno`, or 0.
  int save(const std::filesystem::path &path) const {
    return writeWithoutGIL(path, getContents());
  }

  std::vector<const char *> getEntries() const {
    std::vector<const char *> names;
    for (size_t index = 0; index < qt_model_num_entries(model.get()); ++index)
      names.push_back(qt_model_name(qt_model_entry(model.get(), index)));
    return names;
  }

  ModelFile getEntry(const char *name) const {
    return ModelFile(findEntry(name));
  }

  nb::list getStates() const {
    nb::list states;
    for (size_t index = 0; index < qt_model_num_states(model.get()); ++index) {
      qt_tensor_info info = getStateInfo(model.get(), index);
      states.append(nb::make_tuple(qt_model_state_name(model.get(), index),
                                   qt_dtype_name(info.dtype), listAxes(info)));
    }
    return states;
  }

  /// Returns the dtype and the axes of each input, and of each output.
  nb::tuple getSignature() const {
    auto describe = [&](auto count, auto getInfo) {
      nb::list tensors;
      for (size_t index = 0; index < count(model.get()); ++index) {
        qt_tensor_info info;
        check(getInfo(model.get(), index, &info));
        tensors.append(
            nb::make_tuple(qt_dtype_name(info.dtype), listAxes(info)));
      }
      return tensors;
    };
    return nb::make_tuple(describe(qt_model_num_inputs, qt_model_input_info),
                          describe(qt_model_num_outputs, qt_model_output_info));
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
  static nb::list listAxes(const qt_tensor_info &info) {
    nb::list axes;
    for (const qt_axis_info &axis : std::span(info.axes, info.rank))
      axes.append(nb::make_tuple(copyUnlessNull(axis.name), axis.size,
                                 axis.is_dynamic != 0));
    return axes;
  }

  std::string_view getContents() const {
    size_t size = 0;
    const void *data = qt_model_bytes(model.get(), &size);
    check(data ? QT_OK : QT_IO_ERROR);
    return {static_cast<const char *>(data), size};
  }

  explicit ModelFile(SharedModel opened) : model(std::move(opened)) {
    for (size_t index = 0; index < qt_model_num_inputs(model.get()); ++index) {
      qt_tensor_info info;
      check(qt_model_input_info(model.get(), index, &info));
      inputDtypes.push_back(info.dtype);
    }
  }

  SharedModel findEntry(const char *name) const {
    const qt_model *entry = nullptr;
    check(qt_model_find_entry(model.get(), name, &entry));
    return {model, entry};
  }

  SharedModel model;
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

  Executable(Executable &&) = default;

  Executable getEntry(const char *name) const {
    return {findEntry(name), pool};
  }

  State createState() const { return State(model); }

  std::vector<OutputArray> run(const std::vector<InputArray> &arrays,
                               const State *state) {
    Call call(*this, arrays, state);
    std::vector<OutputArray> results = call.allocateOutputs();
    call.execute(qt_context_run);
    return results;
  }

  /// Runs the model once, and returns each launch's module path and seconds.
  std::vector<std::pair<const char *, double>>
  profile(const std::vector<InputArray> &arrays, const State *state) {
    std::vector<double> seconds(qt_model_num_launches(model.get()));
    Call call(*this, arrays, state);
    std::vector<OutputArray> results = call.allocateOutputs();
    call.execute(qt_context_profile, seconds.data(), seconds.size());
    std::vector<std::pair<const char *, double>> launches;
    for (size_t index = 0; index < seconds.size(); ++index)
      launches.emplace_back(qt_model_launch_module(model.get(), index),
                            seconds[index]);
    return launches;
  }

  /// Likewise, with the seconds of each share that `threads` would have.
  std::vector<std::pair<const char *, std::vector<double>>>
  profileShares(const std::vector<InputArray> &arrays, uint16_t threads,
                const State *state) {
    size_t numLaunches = qt_model_num_launches(model.get());
    std::vector<double> seconds(numLaunches * threads);
    Call call(*this, arrays, state);
    std::vector<OutputArray> results = call.allocateOutputs();
    call.execute(qt_context_profile_shares, seconds.data(), numLaunches,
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
    BorrowedContext(*this).call(qt_context_limits, limits.data(),
                                limits.size());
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
               const nb::callable &allocate, uintptr_t stream,
               const State *state) {
    Call call(*this, arrays, state);
    for (qt_tensor &output : call.outputs) {
      std::vector shape(output.shape, output.shape + output.rank);
      // The caller keeps the array that owns the memory.
      output.data =
          nb::cast<nb::ndarray<>>(allocate(shape, qt_dtype_name(output.dtype)))
              .data();
    }
    call.execute(qt_context_enqueue, reinterpret_cast<void *>(stream));
  }

  std::optional<int32_t> getDevice() const {
    int32_t device = qt_model_device(model.get());
    return device == QT_NO_DEVICE ? std::nullopt : std::optional(device);
  }

private:
  Executable(SharedModel entry, std::shared_ptr<qt_pool> pool)
      : ModelFile(std::move(entry)), pool(std::move(pool)) {
    addContext();
  }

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

  /// A context that no one else is using.
  class BorrowedContext {
  public:
    explicit BorrowedContext(Executable &owner) : owner(owner) {
      if (owner.idleContexts.empty())
        owner.addContext();
      context = std::move(owner.idleContexts.back());
      owner.idleContexts.pop_back();
    }
    ~BorrowedContext() { owner.idleContexts.push_back(std::move(context)); }

    qt_context *get() const { return context.get(); }

    /// Calls `function` on it, without the GIL.
    template <typename Function, typename... Args>
    void call(Function function, Args... arguments) const {
      check(withoutGIL([&] { return function(get(), arguments...); }));
    }

  private:
    Executable &owner;
    Owner<qt_context> context{nullptr, qt_context_destroy};
  };

  /// The context and the tensors of one run.
  struct Call {
    /// Leaves the outputs without data. `state` may be null.
    template <typename Array>
    Call(Executable &owner, const std::vector<Array> &arrays,
         const State *state)
        : context(owner), inputs(arrays.size()),
          outputs(qt_model_num_outputs(owner.model.get())) {
      // The C API refuses a wrong count before it looks at any tensor.
      if (arrays.size() == owner.inputDtypes.size())
        for (size_t index = 0; index < arrays.size(); ++index)
          inputs[index] = viewAs(owner.inputDtypes[index], arrays[index], [&] {
            return "input " + std::to_string(index);
          });
      check(
          qt_context_set_state(context.get(), state ? state->get() : nullptr));
      check(qt_context_infer_outputs(context.get(), inputs.data(),
                                     inputs.size(), outputs.data(),
                                     outputs.size()));
    }

    std::vector<OutputArray> allocateOutputs() {
      std::vector<OutputArray> results;
      for (qt_tensor &output : outputs)
        results.push_back(allocate(output));
      return results;
    }

    /// Calls `qt_context_run`, or a function like it that also takes `rest`.
    template <typename Run, typename... Args>
    void execute(Run function, Args... rest) const {
      context.call(function, inputs.data(), inputs.size(), outputs.data(),
                   outputs.size(), rest...);
    }

    BorrowedContext context;
    std::vector<qt_tensor> inputs, outputs;
  };

  std::shared_ptr<qt_pool> pool;
  /// The last used comes last. The GIL guards these, so a fork finds them
  /// whole.
  std::vector<Owner<qt_context>> idleContexts;
};

} // namespace

/// Returns `errno`, or 0.
static int writeAtomically(const std::filesystem::path &path,
                           const nb::bytes &file) {
  return writeWithoutGIL(path, {file.c_str(), file.size()});
}

// NOLINTBEGIN(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_runtime, module) {
  nb::class_<State>(module, "State")
      .def("reset", &State::reset)
      .def("copy", &State::copy)
      .def("truncate", &State::truncate)
      .def("select", &State::select)
      .def("read", &State::read)
      .def("write", &State::write)
      .def_prop_ro("sizes", &State::getSizes);
  nb::class_<ModelFile>(module, "ModelFile")
      .def(nb::init<const nb::bytes &>())
      .def("to_bytes", &ModelFile::getBytes)
      .def("save", &ModelFile::save)
      .def("entry", &ModelFile::getEntry)
      .def_prop_ro("entries", &ModelFile::getEntries)
      .def_prop_ro("states", &ModelFile::getStates)
      .def_prop_ro("signature", &ModelFile::getSignature)
      .def_prop_ro("target", &ModelFile::getTarget)
      .def_prop_ro("input_dtypes", &ModelFile::getInputDtypes)
      .def_prop_ro("input_tree", &ModelFile::getInputTree)
      .def_prop_ro("result_tree", &ModelFile::getResultTree);
  auto state = nb::arg("state") = nb::none();
  nb::class_<Executable, ModelFile>(module, "Executable")
      .def(nb::init<const nb::bytes &, int32_t>())
      .def(nb::init<const std::filesystem::path &, int32_t>())
      .def("entry", &Executable::getEntry)
      .def("create_state", &Executable::createState)
      .def("run", &Executable::run, nb::arg(), state)
      .def("profile", &Executable::profile, nb::arg(), state)
      .def("profile_shares", &Executable::profileShares, nb::arg(), nb::arg(),
           state)
      .def("limits", &Executable::findLimits)
      .def("enqueue", &Executable::enqueue, nb::arg(), nb::arg(), nb::arg(),
           state)
      .def_prop_ro("device", &Executable::getDevice);
  module.def(
      "choose_device",
      [](std::optional<int32_t> device) {
        qt_choose_device(device.value_or(QT_NO_DEVICE));
      },
      nb::arg().none());
  module.def("write_atomically", writeAtomically);
}
// NOLINTEND(performance-unnecessary-value-param)

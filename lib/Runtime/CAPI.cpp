//===- CAPI.cpp - The runtime's C interface -------------------------------===//

#include "CPU/CPUContext.h"
#include "CUDA/CUDAContext.h"
#include "Dtype.h"
#include "Error.h"

#include <algorithm>
#include <deque>

using namespace qtensor;
using namespace qtensor::runtime;

struct LoadedFile;

struct qt_model : Model {
  qt_model(const Package &package, const qtm::Program &entry, LoadedFile &file)
      : Model(package, entry), file(file) {}

  LoadedFile &file;
};

/// A loaded file, with a model for each of its entries.
struct LoadedFile {
  LoadedFile(ModelFile file, Package::Use use) : package(std::move(file), use) {
    for (const qtm::Program *entry :
         qtm::getEntries(package.getFile().getRoot()))
      entries.emplace_back(package, *entry, *this);
  }

  Package package;
  std::deque<qt_model> entries;
};

struct qt_state : Instance {
  using Instance::Instance;
};
struct qt_pool {
  explicit qt_pool(int32_t requested)
      : size(requested == 0 ? countAvailableCPUs() : requested), threads(size) {
  }

  int32_t size;
  PerProcess<ThreadPool> threads;
};
struct qt_context {
  std::unique_ptr<Context> runner;
};

/// A fixed buffer, so that reporting a lack of memory needs none.
static thread_local std::array<char, 4096> lastError;

static qt_status fail(qt_status status, std::string_view message) {
  lastError[message.copy(lastError.data(), lastError.size() - 1)] = '\0';
  return status;
}

/// Runs `body` unless a pointer that it needs is null, and catches all errors.
template <typename Body>
static qt_status guard(bool hasPointers, Body body) {
  if (!hasPointers)
    return fail(QT_INVALID_ARGUMENT, "a required pointer is null");
  try {
    body();
    return QT_OK;
  } catch (const Error &error) {
    return fail(error.getStatus(), error.what());
  } catch (const std::exception &error) {
    return fail(QT_OUT_OF_RESOURCES, error.what());
  }
}

int32_t qt_api_version() { return QT_API_VERSION; }

const char *qt_last_error() { return lastError.data(); }

const char *qt_dtype_name(qt_dtype dtype) { return getDtypeInfo(dtype).name; }

size_t qt_dtype_size(qt_dtype dtype) { return getDtypeInfo(dtype).size; }

//===----------------------------------------------------------------------===//
// Models
//===----------------------------------------------------------------------===//

void qt_choose_device(int32_t device) {
  cuda::Device::choose(device == QT_NO_DEVICE ? std::nullopt
                                              : std::optional<int>(device));
}

qt_status qt_model_load(const char *path, qt_model **model) {
  return guard(path && model, [&] {
    *model =
        &(new LoadedFile(ModelFile(path), Package::Use::Run))->entries.front();
  });
}

static qt_status openCopy(const void *data, size_t size, Package::Use use,
                          qt_model **model) {
  return guard(data && model, [&] {
    ModelFile copy(std::string_view(static_cast<const char *>(data), size));
    *model = &(new LoadedFile(std::move(copy), use))->entries.front();
  });
}

qt_status qt_model_load_from_memory(const void *data, size_t size,
                                    qt_model **model) {
  return openCopy(data, size, Package::Use::Run, model);
}

qt_status qt_model_inspect(const void *data, size_t size, qt_model **model) {
  return openCopy(data, size, Package::Use::Inspect, model);
}

void qt_model_destroy(qt_model *model) {
  if (model)
    delete &model->file;
}

size_t qt_model_num_entries(const qt_model *model) {
  return model->file.entries.size();
}

const qt_model *qt_model_entry(const qt_model *model, size_t index) {
  return index < qt_model_num_entries(model) ? &model->file.entries[index]
                                             : nullptr;
}

qt_status qt_model_find_entry(const qt_model *model, const char *name,
                              const qt_model **entry) {
  return guard(model && name && entry, [&] {
    std::string known;
    for (const qt_model &own : model->file.entries) {
      if (std::string_view(name) == qt_model_name(&own)) {
        *entry = &own;
        return;
      }
      known +=
          std::format("{}'{}'", known.empty() ? "" : ", ", qt_model_name(&own));
    }
    throw Error(QT_INVALID_ARGUMENT, "the model has no entry '{}'; it has {}",
                name, known);
  });
}

const char *qt_model_name(const qt_model *model) {
  return flatbuffers::GetCstring(model->getProgram().name());
}

const void *qt_model_bytes(const qt_model *model, size_t *size) {
  std::string_view bytes;
  guard(/*hasPointers=*/true, [&] { bytes = model->getBytes(); });
  *size = bytes.size();
  return bytes.data();
}

const char *qt_model_target(const qt_model *model) {
  return model->getVariant().target()->c_str();
}

int32_t qt_model_device(const qt_model *model) {
  const cuda::Module *module = model->getCUDAModule();
  return module ? module->getDevice().ordinal : QT_NO_DEVICE;
}

const char *qt_model_input_tree(const qt_model *model) {
  const flatbuffers::String *tree = model->getProgram().input_tree();
  return tree ? tree->c_str() : nullptr;
}

const char *qt_model_result_tree(const qt_model *model) {
  const flatbuffers::String *tree = model->getProgram().result_tree();
  return tree ? tree->c_str() : nullptr;
}

size_t qt_model_num_inputs(const qt_model *model) {
  return model->getProgram().inputs()->size();
}

size_t qt_model_num_outputs(const qt_model *model) {
  return model->getProgram().outputs()->size();
}

static qt_status getInfo(const qt_model *model, bool isInput, size_t index,
                         qt_tensor_info *info) {
  return guard(model && info, [&] {
    const qtm::Program &program = model->getProgram();
    const auto &tensors = isInput ? *program.inputs() : *program.outputs();
    if (index >= tensors.size())
      throw Error(QT_INVALID_ARGUMENT, "the model has no {} {}",
                  isInput ? "input" : "output", index);
    *info = getTensorInfo(program, *tensors.Get(index));
  });
}

qt_status qt_model_input_info(const qt_model *model, size_t index,
                              qt_tensor_info *info) {
  return getInfo(model, /*isInput=*/true, index, info);
}

qt_status qt_model_output_info(const qt_model *model, size_t index,
                               qt_tensor_info *info) {
  return getInfo(model, /*isInput=*/false, index, info);
}

size_t qt_model_num_states(const qt_model *model) {
  return model->getPackage().getStates().size();
}

const char *qt_model_state_name(const qt_model *model, size_t index) {
  return index < qt_model_num_states(model)
             ? model->getPackage().getStates()[index].name
             : nullptr;
}

qt_status qt_model_state_info(const qt_model *model, size_t index,
                              qt_tensor_info *info) {
  return guard(model && info, [&] {
    if (index >= qt_model_num_states(model))
      throw Error(QT_INVALID_ARGUMENT, "the model has no state {}", index);
    *info = model->getPackage().getStates()[index].info;
  });
}

size_t qt_model_num_launches(const qt_model *model) {
  return model->getVariant().launches()->size();
}

const char *qt_model_launch_module(const qt_model *model, size_t index) {
  const auto &launches = *model->getVariant().launches();
  if (index >= launches.size())
    return nullptr;
  return flatbuffers::GetCstring(launches.Get(index)->module_());
}

qt_status qt_model_infer_outputs(const qt_model *model, const qt_tensor *inputs,
                                 size_t num_inputs, qt_tensor *outputs,
                                 size_t num_outputs) {
  return guard(
      model && (inputs || !num_inputs) && (outputs || !num_outputs), [&] {
        RunSizes sizes(model->getProgram(), model->getPackage().getStates());
        sizes.bind({inputs, num_inputs});
        sizes.inferOutputs({outputs, num_outputs});
      });
}

//===----------------------------------------------------------------------===//
// States
//===----------------------------------------------------------------------===//

static void verifyCanRun(const Model &model) {
  if (!model.getPackage().canRun())
    throw Error(QT_INVALID_ARGUMENT, "an inspected model cannot run");
}

qt_status qt_state_create(const qt_model *model, qt_state **state) {
  return guard(model && state, [&] {
    verifyCanRun(*model);
    *state = new qt_state(model->getPackage());
  });
}

void qt_state_destroy(qt_state *state) { delete state; }

/// Like `guard`, with a claim on `state`.
template <typename Body>
static qt_status onState(const qt_state *state, bool hasPointers, Body body) {
  return guard(state && hasPointers, [&] {
    Instance::Claim claim(*state);
    body();
  });
}

qt_status qt_state_reset(qt_state *state) {
  return onState(state, /*hasPointers=*/true, [&] { state->reset(); });
}

qt_status qt_state_copy(qt_state *to, const qt_state *from) {
  return onState(to, from, [&] {
    if (to == from)
      return;
    Instance::Claim claim(*from);
    to->copyFrom(*from);
  });
}

qt_status qt_state_size(const qt_state *state, const char *axis,
                        int64_t *size) {
  return onState(state, axis && size, [&] { *size = state->getSize(axis); });
}

qt_status qt_state_truncate(qt_state *state, const char *axis, int64_t size) {
  return onState(state, axis, [&] { state->truncate(axis, size); });
}

qt_status qt_state_select(qt_state *state, const char *axis,
                          const int64_t *indices, size_t num_indices) {
  return onState(state, axis && (indices || !num_indices),
                 [&] { state->select(axis, {indices, num_indices}); });
}

qt_status qt_state_shape(const qt_state *state, size_t index,
                         qt_tensor *tensor) {
  return onState(state, tensor, [&] {
    qt_tensor own = state->describe(index);
    own.data = tensor->data;
    *tensor = own;
  });
}

qt_status qt_state_read(const qt_state *state, size_t index,
                        const qt_tensor *tensor) {
  return onState(state, tensor, [&] { state->read(index, *tensor); });
}

qt_status qt_state_write(qt_state *state, size_t index,
                         const qt_tensor *tensor) {
  return onState(state, tensor, [&] { state->write(index, *tensor); });
}

//===----------------------------------------------------------------------===//
// Pools and contexts
//===----------------------------------------------------------------------===//

qt_status qt_pool_create(int32_t threads, qt_pool **pool) {
  return guard(pool, [&] { *pool = new qt_pool(threads); });
}

int32_t qt_pool_threads(const qt_pool *pool) { return pool->size; }

void qt_pool_destroy(qt_pool *pool) { delete pool; }

static std::unique_ptr<Context> createContext(const Model &model,
                                              PerProcess<ThreadPool> *pool) {
  if (model.getCUDAModule())
    return std::make_unique<cuda::CUDAContext>(model);
  return createCPUContext(model, pool);
}

qt_status qt_context_create(const qt_model *model, qt_pool *pool,
                            qt_context **context) {
  return guard(model && context, [&] {
    verifyCanRun(*model);
    *context =
        new qt_context{createContext(*model, pool ? &pool->threads : nullptr)};
  });
}

void qt_context_destroy(qt_context *context) { delete context; }

qt_status qt_context_set_state(qt_context *context, qt_state *state) {
  return guard(context, [&] { context->runner->setState(state); });
}

qt_status qt_context_infer_outputs(const qt_context *context,
                                   const qt_tensor *inputs, size_t num_inputs,
                                   qt_tensor *outputs, size_t num_outputs) {
  return guard(context && (inputs || !num_inputs) && (outputs || !num_outputs),
               [&] {
                 context->runner->inferOutputs({inputs, num_inputs},
                                               {outputs, num_outputs});
               });
}

qt_status qt_context_set_interrupt(qt_context *context,
                                   qt_interrupt_callback callback, void *data) {
  return guard(context,
               [&] { context->runner->setInterrupt({callback, data}); });
}

qt_status qt_context_run(qt_context *context, const qt_tensor *inputs,
                         size_t num_inputs, const qt_tensor *outputs,
                         size_t num_outputs) {
  return guard(
      context && (inputs || !num_inputs) && (outputs || !num_outputs), [&] {
        context->runner->run({{inputs, num_inputs}, {outputs, num_outputs}});
      });
}

qt_status qt_context_profile(qt_context *context, const qt_tensor *inputs,
                             size_t num_inputs, const qt_tensor *outputs,
                             size_t num_outputs, double *seconds,
                             size_t num_launches) {
  return guard(context && (inputs || !num_inputs) &&
                   (outputs || !num_outputs) && (seconds || !num_launches),
               [&] {
                 context->runner->profile(
                     {{inputs, num_inputs}, {outputs, num_outputs}},
                     {seconds, num_launches});
               });
}

qt_status qt_context_profile_shares(qt_context *context,
                                    const qt_tensor *inputs, size_t num_inputs,
                                    const qt_tensor *outputs,
                                    size_t num_outputs, double *seconds,
                                    size_t num_launches, size_t threads) {
  return guard(context && (inputs || !num_inputs) &&
                   (outputs || !num_outputs) && (seconds || !num_launches),
               [&] {
                 ThreadPool::verifySize(static_cast<int64_t>(threads));
                 context->runner->profileShares(
                     {{inputs, num_inputs}, {outputs, num_outputs}},
                     {seconds, num_launches * threads},
                     static_cast<int32_t>(threads));
               });
}

qt_status qt_context_limits(qt_context *context, qt_limit *limits,
                            size_t num_launches) {
  return guard(context && (limits || !num_launches),
               [&] { context->runner->findLimits({limits, num_launches}); });
}

//===----------------------------------------------------------------------===//
// Tensors on a GPU
//===----------------------------------------------------------------------===//

qt_status qt_context_enqueue(qt_context *context, const qt_tensor *inputs,
                             size_t num_inputs, const qt_tensor *outputs,
                             size_t num_outputs, void *stream) {
  return guard(context && (inputs || !num_inputs) && (outputs || !num_outputs),
               [&] {
                 context->runner->enqueue(
                     {{inputs, num_inputs}, {outputs, num_outputs}}, stream);
               });
}

qt_status qt_context_wait(qt_context *context) {
  return guard(context, [&] { context->runner->wait(); });
}

/// Like `guard`, and passes `body` the model's device, which is then current.
template <typename Body>
static qt_status onDevice(const qt_model *model, bool hasPointers, Body body) {
  return guard(model && hasPointers, [&] {
    const cuda::Module *module = model->getCUDAModule();
    if (!module)
      throw Error(QT_INVALID_ARGUMENT, "the model is not on a CUDA device");
    cuda::DeviceScope scope(module->getDevice());
    body(module->getDevice());
  });
}

qt_status qt_device_allocate(const qt_model *model, size_t size, void **data) {
  return onDevice(model, data, [&](cuda::Device device) {
    *data = reinterpret_cast<void *>(
        cuda::allocate(device, size, "a tensor").release());
  });
}

void qt_device_free(const qt_model *model, void *data) {
  if (data)
    onDevice(model, /*hasPointers=*/true, [&](cuda::Device device) {
      cuda::DeviceMemory owner(device, cuda::getAddress(data));
    });
}

qt_status qt_device_copy(const qt_model *model, void *to, const void *from,
                         size_t size) {
  return onDevice(model, (to && from) || !size, [&](cuda::Device) {
    cuda::copy(cuda::getAddress(to), cuda::getAddress(from), size,
               /*stream=*/nullptr);
    cuda::synchronize(/*stream=*/nullptr);
  });
}

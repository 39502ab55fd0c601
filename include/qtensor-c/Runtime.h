/*===- Runtime.h - Run compiled qtensor models --------------------*- C -*-===*\
|*                                                                            *|
|* A model is immutable, and any number of threads may use it. A context      *|
|* holds the scratch memory of one caller. A state holds what a model keeps   *|
|* between calls, such as a cache. A pool holds threads, and may serve many   *|
|* contexts, whose runs then take turns. Destroy contexts and states before   *|
|* their model and their pool.                                                *|
|*                                                                            *|
|* A forked child may go on with what it inherits, but for a context or a     *|
|* state that was in use. A pool then starts new threads, and a model on a    *|
|* GPU fails.                                                                 *|
|*                                                                            *|
|* No function aborts. One that fails returns a status and leaves a message.  *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef QTENSOR_C_RUNTIME_H
#define QTENSOR_C_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define QT_API __attribute__((visibility("default")))

/** It rises with each release that adds to this header. */
#define QT_API_VERSION 1

#define QT_MAX_RANK 12
#define QT_NO_DEVICE (-1)

typedef enum qt_status {
  QT_OK = 0,
  /** An argument is null, or a tensor does not match the signature. */
  QT_INVALID_ARGUMENT = 1,
  /** The file cannot be read. */
  QT_IO_ERROR = 2,
  /** The file is not a model, or is truncated or damaged. */
  QT_BAD_MODEL = 3,
  /** The model needs a newer runtime, or another CPU, GPU or driver. */
  QT_UNSUPPORTED = 4,
  /** There is not enough host or GPU memory, or a thread cannot be started. */
  QT_OUT_OF_RESOURCES = 5,
  /** The CUDA driver reports any other failure. */
  QT_DEVICE_ERROR = 6,
  /** The context's interrupt callback has stopped the run. */
  QT_INTERRUPTED = 7
} qt_status;

typedef enum qt_dtype {
  QT_FLOAT32 = 0,
  QT_UINT8 = 1,
  QT_INT8 = 2,
  QT_INT16 = 3,
  QT_INT32 = 4,
  QT_INT64 = 5,
  /** A byte that holds 0 or 1. */
  QT_BOOL = 6
} qt_dtype;

typedef struct qt_model qt_model;
typedef struct qt_state qt_state;
typedef struct qt_pool qt_pool;
typedef struct qt_context qt_context;

/** A dense, row-major tensor in the caller's memory. */
typedef struct qt_tensor {
  /** Aligned to the size of an element. */
  void *data;
  qt_dtype dtype;
  int32_t rank;
  int64_t shape[QT_MAX_RANK];
} qt_tensor;

typedef struct qt_axis_info {
  /** Null if the axis has no name. It lives as long as the model. */
  const char *name;
  /** The size, or if `is_dynamic`, the largest size. */
  int64_t size;
  int32_t is_dynamic;
} qt_axis_info;

typedef struct qt_tensor_info {
  qt_dtype dtype;
  int32_t rank;
  qt_axis_info axes[QT_MAX_RANK];
} qt_tensor_info;

/** Returns the `QT_API_VERSION` that the library was built with. */
QT_API int32_t qt_api_version(void);

/** Returns the message of this thread's last failure. */
QT_API const char *qt_last_error(void);

/** Returns NumPy's name for `dtype`, or null if there is no such dtype. */
QT_API const char *qt_dtype_name(qt_dtype dtype);
/** Returns the bytes in an element, or 0 if there is no such dtype. */
QT_API size_t qt_dtype_size(qt_dtype dtype);

/**
 * Sets the CUDA device that the calling thread's later loads use. With
 * `QT_NO_DEVICE`, the default, that is its current device, or else the first.
 */
QT_API void qt_choose_device(int32_t device);
/**
 * Loads a `.qtm` file. It holds machine code, so it must be one you trust.
 * Processes share a large file's pages, and it may be replaced or overwritten.
 */
QT_API qt_status qt_model_load(const char *path, qt_model **model);
/** Likewise, from a copy of `size` bytes at `data`. */
QT_API qt_status qt_model_load_from_memory(const void *data, size_t size,
                                           qt_model **model);
/**
 * Likewise, but loads no code, and so works on any machine. The model describes
 * the file's first target, and can have no context.
 */
QT_API qt_status qt_model_inspect(const void *data, size_t size,
                                  qt_model **model);
QT_API void qt_model_destroy(qt_model *model);

/**
 * A file has one or more entries, which share its weights and its states. Each
 * is a model, and the one that was loaded is the first.
 */
QT_API size_t qt_model_num_entries(const qt_model *model);
/** Returns null if there is no such entry. It lives as long as the first. */
QT_API const qt_model *qt_model_entry(const qt_model *model, size_t index);
QT_API qt_status qt_model_find_entry(const qt_model *model, const char *name,
                                     const qt_model **entry);
/** Returns the entry's name, which is empty if the file has none. */
QT_API const char *qt_model_name(const qt_model *model);

/** Returns the bytes of the file, which live as long as the model. Returns
 * null if those of a mapped file were lost, as `qt_last_error` then says. */
QT_API const void *qt_model_bytes(const qt_model *model, size_t *size);
/** Returns the target that was chosen for this machine, such as "cpu:avx2". */
QT_API const char *qt_model_target(const qt_model *model);
/** Returns the CUDA device that the model is on, or `QT_NO_DEVICE`. */
QT_API int32_t qt_model_device(const qt_model *model);
/** Returns how the inputs nest, as JSON, or null if they do not. */
QT_API const char *qt_model_input_tree(const qt_model *model);
/** Returns how the outputs nest, as JSON, or null for a lone tensor. */
QT_API const char *qt_model_result_tree(const qt_model *model);

QT_API size_t qt_model_num_inputs(const qt_model *model);
QT_API size_t qt_model_num_outputs(const qt_model *model);
QT_API qt_status qt_model_input_info(const qt_model *model, size_t index,
                                     qt_tensor_info *info);
QT_API qt_status qt_model_output_info(const qt_model *model, size_t index,
                                      qt_tensor_info *info);

/** Returns how many tensors a `qt_state` of the model holds. */
QT_API size_t qt_model_num_states(const qt_model *model);
/** Returns null if there is no such tensor. */
QT_API const char *qt_model_state_name(const qt_model *model, size_t index);
QT_API qt_status qt_model_state_info(const qt_model *model, size_t index,
                                     qt_tensor_info *info);

/** Returns how many kernels a run launches. */
QT_API size_t qt_model_num_launches(const qt_model *model);
/**
 * Returns the path of the source model's module that a launch computes, such as
 * "layer1.0.conv1": empty if that is unknown, null if there is no such launch.
 */
QT_API const char *qt_model_launch_module(const qt_model *model, size_t index);

/**
 * Sets the dtype, rank and shape of `outputs` from those of `inputs`, as if any
 * state had just been reset.
 */
QT_API qt_status qt_model_infer_outputs(const qt_model *model,
                                        const qt_tensor *inputs,
                                        size_t num_inputs, qt_tensor *outputs,
                                        size_t num_outputs);

/**
 * Creates a state for all entries of the model's file, as if it had been reset.
 * A call that finds a state in use on another thread fails.
 */
QT_API qt_status qt_state_create(const qt_model *model, qt_state **state);
QT_API void qt_state_destroy(qt_state *state);
/**
 * Gives static tensors their initial values. A dynamic one is then empty. The
 * first run that reads it finds zeros, with the sizes that the inputs give its
 * axes, and 0 along any other.
 */
QT_API qt_status qt_state_reset(qt_state *state);
/** Both must have been created for the same loaded file. */
QT_API qt_status qt_state_copy(qt_state *to, const qt_state *from);
/** Stores the current size of the axis called `axis`. */
QT_API qt_status qt_state_size(const qt_state *state, const char *axis,
                               int64_t *size);
/** Keeps the first `size` positions of each tensor with that dynamic axis. */
QT_API qt_status qt_state_truncate(qt_state *state, const char *axis,
                                   int64_t size);
/** Keeps these positions of each tensor with that axis. They may repeat. */
QT_API qt_status qt_state_select(qt_state *state, const char *axis,
                                 const int64_t *indices, size_t num_indices);
/** Sets the dtype, rank and shape of `tensor` to those of a state's tensor. */
QT_API qt_status qt_state_shape(const qt_state *state, size_t index,
                                qt_tensor *tensor);
/** Copies it to `tensor`, which must be as `qt_state_shape` describes it. */
QT_API qt_status qt_state_read(const qt_state *state, size_t index,
                               const qt_tensor *tensor);
/** Replaces it with `tensor`, which may have any sizes up to the bounds. */
QT_API qt_status qt_state_write(qt_state *state, size_t index,
                                const qt_tensor *tensor);

/**
 * `threads` counts the caller's own. Zero is one for each CPU that the process
 * may use, within the quota of its control groups.
 */
QT_API qt_status qt_pool_create(int32_t threads, qt_pool **pool);
QT_API int32_t qt_pool_threads(const qt_pool *pool);
QT_API void qt_pool_destroy(qt_pool *pool);

/** With a null `pool`, or on a GPU, runs use the caller's thread alone. */
QT_API qt_status qt_context_create(const qt_model *model, qt_pool *pool,
                                   qt_context **context);
QT_API void qt_context_destroy(qt_context *context);

/**
 * Has later runs read and update `state`, which a model with states needs. It
 * may be null, and may serve several contexts in turn. A run that fails leaves
 * it as it was, unless that had begun to overwrite it in place. Then each use
 * of it fails until it is reset.
 */
QT_API qt_status qt_context_set_state(qt_context *context, qt_state *state);
/** Like `qt_model_infer_outputs`, with the sizes of the context's state. */
QT_API qt_status qt_context_infer_outputs(const qt_context *context,
                                          const qt_tensor *inputs,
                                          size_t num_inputs, qt_tensor *outputs,
                                          size_t num_outputs);

/** Returns nonzero to stop the run, whose outputs are then undefined. */
typedef int (*qt_interrupt_callback)(void *data);
/**
 * Has `callback`, unless it is null, called about every 50 ms while a run is in
 * a loop or waits for its pool. It is called on the run's own thread, and may
 * use any context but this one.
 */
QT_API qt_status qt_context_set_interrupt(qt_context *context,
                                          qt_interrupt_callback callback,
                                          void *data);

/**
 * Computes `outputs`, which must be as `qt_context_infer_outputs` describes
 * them, and overlap neither the inputs nor each other. All are in host memory,
 * also for a model on a GPU. The arena grows only if the inputs are larger than
 * any that the context has seen, or are padded in another way.
 */
QT_API qt_status qt_context_run(qt_context *context, const qt_tensor *inputs,
                                size_t num_inputs, const qt_tensor *outputs,
                                size_t num_outputs);

/** Like `qt_context_run`, and stores the time of each launch in `seconds`. */
QT_API qt_status qt_context_profile(qt_context *context,
                                    const qt_tensor *inputs, size_t num_inputs,
                                    const qt_tensor *outputs,
                                    size_t num_outputs, double *seconds,
                                    size_t num_launches);

/**
 * Like `qt_context_profile`, but cuts each launch as a pool of `threads` would,
 * and runs the shares one by one on the caller's thread. `seconds` gets a row
 * of `threads` times for each launch. It is for CPU targets.
 */
QT_API qt_status qt_context_profile_shares(qt_context *context,
                                           const qt_tensor *inputs,
                                           size_t num_inputs,
                                           const qt_tensor *outputs,
                                           size_t num_outputs, double *seconds,
                                           size_t num_launches, size_t threads);

/** The least time that a launch could take, on two counts. */
typedef struct qt_limit {
  /** That of its products, at the peak rate of the target's instructions. */
  double compute_seconds;
  /** That of streaming its weights and its tensors once. */
  double memory_seconds;
} qt_limit;

/**
 * Measures this machine's rates on the context's threads, and stores the limits
 * of each launch at the sizes of the context's last run. It is for CPU targets.
 */
QT_API qt_status qt_context_limits(qt_context *context, qt_limit *limits,
                                   size_t num_launches);

/**
 * Like `qt_context_run`, for tensors in the memory of the model's CUDA device.
 * It queues the run on `stream` and returns, unless the model has a loop,
 * a run-time check or a state, or the arena must grow. `stream` is a
 * `cudaStream_t` of the device's primary context, or null for the default
 * stream. A context's runs take turns on any streams. A check that fails in a
 * graph that `stream` captures makes the context's next run or wait fail.
 */
QT_API qt_status qt_context_enqueue(qt_context *context,
                                    const qt_tensor *inputs, size_t num_inputs,
                                    const qt_tensor *outputs,
                                    size_t num_outputs, void *stream);
/** Waits until the context's queued runs have finished. */
QT_API qt_status qt_context_wait(qt_context *context);

/** Allocates on the model's CUDA device, for a caller with no CUDA toolkit. */
QT_API qt_status qt_device_allocate(const qt_model *model, size_t size,
                                    void **data);
QT_API void qt_device_free(const qt_model *model, void *data);
/** Copies to, from or within the device on the default stream, and waits. */
QT_API qt_status qt_device_copy(const qt_model *model, void *to,
                                const void *from, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* QTENSOR_C_RUNTIME_H */

//===- Streams.cpp - Calls on streams, events and graphs ------------------===//
//
// Work is done within the call that asks for it, so there is nothing to wait
// for. A graph is a list of the work that a stream captured.
//
//===----------------------------------------------------------------------===//

#include "Calls.h"
#include "Launch.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <optional>

namespace qtensor::softgpu {
namespace {

using Clock = std::chrono::steady_clock;

struct Node {
  CUgraphNode handle;
  std::function<void()> work;
  /// For a launch, what new parameters leave as it is.
  bool startsEarly = false;
};
using Graph = std::vector<Node>;

struct Stream {
  std::optional<Graph> capture;
};

struct Event {
  bool isTimed;
  std::optional<Clock::time_point> time;
};

} // namespace

static Handles<CUstream, Stream> streams("live streams");
static Handles<CUevent, Event> events("live events");
static Handles<CUgraph, Graph> graphs("live graphs");
static Handles<CUgraphExec, Graph> executables("live executable graphs");

/// Returns the graph that `stream` is capturing, or null.
static Graph *getCapture(CUstream stream) {
  // 0, 1 and 2 name the default streams.
  if (reinterpret_cast<uintptr_t>(stream) <= 2 || !streams[stream].capture)
    return nullptr;
  return &*streams[stream].capture;
}

static void refuseCapture(CUstream stream) {
  if (getCapture(stream))
    fail(CaptureUnsupported, "the stream is being captured");
}

void enqueue(CUstream stream, std::function<void()> work) {
  static uintptr_t numNodes = 0;
  if (Graph *graph = getCapture(stream))
    graph->push_back(
        {reinterpret_cast<CUgraphNode>(++numNodes), std::move(work)});
  else
    work();
}

/// Checks a launch and copies its parameters, as either kind of caller gives
/// them in `sizes`.
template <typename Sizes>
static std::function<void()>
prepareLaunch(CUfunction function, const Sizes &sizes, void **parameters,
              bool startsEarly) {
  for (unsigned axis : {1, 2})
    if (sizes.gridDim[axis] != 1 || sizes.blockDim[axis] != 1)
      fail(InvalidValue, "a launch must have one dimension");
  const Kernel &kernel = getKernel(function);
  Launch launch = {std::vector<uint64_t>(kernel.numParameters),
                   sizes.gridDim[0], sizes.blockDim[0], sizes.sharedMemBytes,
                   startsEarly};
  launch.checkLimits(kernel);
  for (unsigned i = 0; i < kernel.numParameters; ++i)
    std::memcpy(&launch.arguments[i], parameters[i], sizeof(uint64_t));
  return [=] {
    ++getCounter("kernels run");
    launch.run(getKernel(function), getMemory());
  };
}

extern "C" {

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return callInContext(__func__, [&] { *stream = streams.add({}); });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return callInContext(__func__, [&] { streams.remove(stream); });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
  return callInContext(__func__, [&] {
    refuseCapture(stream);
    *id = std::max<uintptr_t>(reinterpret_cast<uintptr_t>(stream), 1);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return callInContext(__func__, [&] { refuseCapture(stream); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return callInContext(__func__, [&] {
    refuseCapture(stream);
    events[event];
  });
}

CUresult cuStreamIsCapturing(CUstream stream, int *status) {
  return callInContext(__func__,
                       [&] { *status = getCapture(stream) != nullptr; });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
  return callInContext(__func__, [&] {
    refuseCapture(stream);
    streams[stream].capture.emplace();
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return callInContext(__func__, [&] {
    Graph *capture = getCapture(stream);
    if (!capture)
      fail(InvalidValue, "the stream is not being captured");
    *graph = graphs.add(std::move(*capture));
    streams[stream].capture.reset();
  });
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, int *status, uint64_t *id,
                                   CUgraph *graph, const CUgraphNode **last,
                                   const void **edges, size_t *count) {
  return callInContext(__func__, [&] {
    if (id || graph || !last || !count)
      fail(InvalidValue, "only the last node can be asked for");
    Graph *capture = getCapture(stream);
    *status = capture != nullptr;
    *count = capture && !capture->empty();
    *last = *count ? &capture->back().handle : nullptr;
  });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return callInContext(__func__, [&] {
    *event = events.add({!(flags & CU_EVENT_DISABLE_TIMING), std::nullopt});
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return callInContext(__func__, [&] { events.remove(event); });
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream,
                                unsigned flags) {
  return callInContext(__func__, [&] {
    if ((flags == CU_EVENT_RECORD_EXTERNAL) != (getCapture(stream) != nullptr))
      fail(InvalidValue,
           "a record must be external in a capture, and only there");
    enqueue(stream, [=] { events[event].time = Clock::now(); });
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return callInContext(__func__, [&] { events[event]; });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return callInContext(__func__, [&] {
    for (CUevent event : {start, end})
      if (!events[event].isTimed || !events[event].time)
        fail(InvalidHandle, "an event has no time");
    *milliseconds = std::chrono::duration<float, std::milli>(
                        *events[end].time - *events[start].time)
                        .count();
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **extra) {
  return callInContext(__func__, [&] {
    bool startsEarly = false;
    for (unsigned i = 0; i < config->numAttrs; ++i) {
      const CUlaunchAttribute &attribute = config->attrs[i];
      if (attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        fail(InvalidValue, "unknown attribute %d", attribute.id);
      startsEarly = attribute.value[0];
    }
    enqueue(config->hStream,
            prepareLaunch(function, *config, parameters, startsEarly));
    if (Graph *graph = getCapture(config->hStream))
      graph->back().startsEarly = startsEarly;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
  return callInContext(__func__,
                       [&] { *executable = executables.add(graphs[graph]); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return callInContext(__func__, [&] { graphs.remove(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return callInContext(__func__, [&] { executables.remove(executable); });
}

CUresult
cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                  const CUDA_KERNEL_NODE_PARAMS *params) {
  return callInContext(__func__, [&] {
    Graph &graph = executables[executable];
    auto found = std::ranges::find(graph, node, &Node::handle);
    if (found == graph.end())
      fail(InvalidValue, "the node is not in the graph");
    found->work = prepareLaunch(params->func, *params, params->kernelParams,
                                found->startsEarly);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return callInContext(__func__, [&] {
    refuseCapture(stream);
    for (const Node &node : executables[executable])
      node.work();
  });
}

} // extern "C"
} // namespace qtensor::softgpu

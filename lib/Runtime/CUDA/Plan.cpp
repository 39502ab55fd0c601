//===- Plan.cpp - A model's launches for one set of sizes -----------------===//

#include "Plan.h"

#include "../Error.h"

#include <algorithm>
#include <limits>

using namespace qtensor::runtime;
using namespace qtensor::runtime::cuda;

static unsigned countBlocks(const qtm::Launch &launch, const RunSizes &sizes) {
  const qtm::Grid &grid = *launch.grid();
  int64_t items = sizes.evaluate(*grid.items());
  int64_t groups = items == 0 ? 0 : (items - 1) / grid.items_per_block() + 1;
  int32_t blocks = 0;
  if (__builtin_mul_overflow(groups, grid.repeats(), &blocks))
    throw Error(QT_INVALID_ARGUMENT,
                "the inputs are too large: the kernel '{}' would need more "
                "than {} blocks",
                launch.kernel()->str(), std::numeric_limits<int32_t>::max());
  return std::max(blocks, 1);
}

Plan::Plan(const Module &module, const RunSizes &runSizes, size_t numInputs,
           size_t numOutputs, size_t numStates)
    : module(module), sizes(runSizes.getValues()),
      arenaBuffers(module.getVariant().arena()->size()),
      tensors(numInputs + numOutputs + numStates) {
  layout.compute(module.getVariant(), runSizes, kBufferAlignment);

  // The driver takes the address of each parameter, and reads it at the launch.
  auto locate = [&](const qtm::Buffer &buffer, Step &step) -> CUdeviceptr * {
    size_t index = buffer.index();
    if (buffer.space() == qtm::Space::Constant)
      return const_cast<CUdeviceptr *>(&module.getConstant(index));
    if (buffer.space() == qtm::Space::Arena)
      return &arenaBuffers[index];
    if (buffer.space() == qtm::Space::Output)
      index += numInputs;
    if (buffer.space() == qtm::Space::State)
      index += numInputs + numOutputs;
    step.usedTensors.push_back(index);
    return &tensors[index];
  };
  for (const qtm::Launch *launch : *module.getVariant().launches()) {
    loops |= launch->loop() != nullptr;
    Step &step = steps.emplace_back();
    step.blocks = countBlocks(*launch, runSizes);
    for (const qtm::Buffer *buffer : *launch->buffers())
      step.parameters.push_back(locate(*buffer, step));
    for (int64_t &size : std::span(sizes).first(runSizes.countGiven()))
      step.parameters.push_back(&size);
  }
}

void Plan::bind(CUdeviceptr arena, std::span<const CUdeviceptr> addresses) {
  std::ranges::copy(addresses, tensors.begin());
  if (std::exchange(arenaStart, arena) == arena)
    return;
  graph.reset();
  for (uint32_t index = 0; index < arenaBuffers.size(); ++index)
    arenaBuffers[index] = arena + layout.getOffset(index);
}

void Plan::launch(uint32_t index, CUstream stream, bool mayOverlap) {
  const qtm::Grid &grid = *getLaunch(index).grid();
  CUlaunchAttribute startEarly{
      CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  CUlaunchConfig config{.gridDim = {steps[index].blocks, 1, 1},
                        .blockDim = {grid.threads(), 1, 1},
                        .sharedMemBytes = grid.shared_bytes(),
                        .hStream = stream,
                        .attrs = &startEarly,
                        .numAttrs = mayOverlap && grid.starts_early()};
  CUresult result = getDriver().cuLaunchKernelEx(
      &config, module.getKernel(index), steps[index].parameters.data(),
      /*extra=*/nullptr);
  if (result != CUDA_SUCCESS)
    check(result, std::format("launch the kernel '{}'",
                              getLaunch(index).kernel()->str()));
}

bool Plan::isSet(uint32_t flag, CUstream stream, Interrupt &interrupt) const {
  uint8_t value = 0;
  copy(getAddress(&value), arenaBuffers[flag], sizeof(value), stream);
  synchronize(stream);
  interrupt.askIfDue();
  return value != 0;
}

void Plan::launchEach(CUstream stream, Interrupt &interrupt,
                      const std::function<void()> &beforeOverwrite) {
  walkSchedule(
      module.getVariant(),
      [&](uint32_t flag, bool) { return isSet(flag, stream, interrupt); },
      [&](uint32_t index) {
        if (index == module.getVariant().first_overwrite())
          beforeOverwrite();
        launch(index, stream, /*mayOverlap=*/true);
      });
}

/// Returns the node that a capturing stream was given last.
static CUgraphNode getLastNode(CUstream stream) {
  int status = 0;
  const CUgraphNode *nodes = nullptr;
  const void *edges = nullptr;
  size_t count = 0;
  check(getDriver().cuStreamGetCaptureInfo_v3(stream, &status, /*id=*/nullptr,
                                              /*graph=*/nullptr, &nodes, &edges,
                                              &count),
        "capture a CUDA graph");
  if (count != 1)
    throw Error(QT_DEVICE_ERROR,
                "cannot capture a CUDA graph: a launch ends in {} nodes",
                count);
  return nodes[0];
}

Graph Plan::capture(CUstream stream) {
  return Graph::capture(module.getDevice(), stream, [&] {
    for (uint32_t index = 0; index < steps.size(); ++index) {
      launch(index, stream, /*mayOverlap=*/true);
      if (!steps[index].usedTensors.empty())
        steps[index].node = getLastNode(stream);
    }
  });
}

void Plan::patch() {
  auto hasMoved = [&](size_t tensor) {
    return tensors[tensor] != graphTensors[tensor];
  };
  for (uint32_t index = 0; index < steps.size(); ++index) {
    Step &step = steps[index];
    if (std::ranges::none_of(step.usedTensors, hasMoved))
      continue;
    const qtm::Grid &grid = *getLaunch(index).grid();
    CUDA_KERNEL_NODE_PARAMS node{};
    node.func = module.getKernel(index);
    node.gridDim = {step.blocks, 1, 1};
    node.blockDim = {grid.threads(), 1, 1};
    node.sharedMemBytes = grid.shared_bytes();
    node.kernelParams = step.parameters.data();
    // Launches of the graph that are already queued keep the old parameters.
    CUresult result = getDriver().cuGraphExecKernelNodeSetParams_v2(
        graph->executable.get(), step.node, &node);
    // A graph that is patched in part matches no set of addresses.
    if (result != CUDA_SUCCESS)
      graph.reset();
    check(result, "update a CUDA graph");
  }
}

void Plan::replay(CUstream stream, CUstream spare) {
  if (!graph)
    graph = capture(spare);
  else if (tensors != graphTensors)
    patch();
  graphTensors = tensors;
  graph->launch(stream);
}

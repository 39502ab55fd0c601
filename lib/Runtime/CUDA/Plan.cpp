//===- Plan.cpp - The grids and the parameters of a run -------------------===//

#include "Plan.h"

#include "../Error.h"

#include <algorithm>
#include <cstring>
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

Plan::Plan(const Module &module, const qtm::Program &program, size_t numStates)
    : module(module), sizes(program.symbols()->size()),
      arenaBuffers(module.getVariant().arena()->size()) {
  size_t numInputs = program.inputs()->size(),
         numOutputs = program.outputs()->size();
  tensors.resize(numInputs + numOutputs + numStates);
  auto locate = [&](const qtm::Buffer &buffer) -> CUdeviceptr * {
    size_t index = buffer.index();
    if (buffer.space() == qtm::Space::Constant)
      return const_cast<CUdeviceptr *>(&module.getConstant(index));
    if (buffer.space() == qtm::Space::Arena)
      return &arenaBuffers[index];
    if (buffer.space() == qtm::Space::Output)
      index += numInputs;
    if (buffer.space() == qtm::Space::State)
      index += numInputs + numOutputs;
    return &tensors[index];
  };
  size_t numGiven = RunSizes(program).countGiven();
  for (const qtm::Launch *launch : *module.getVariant().launches()) {
    Step &step = steps.emplace_back();
    for (const qtm::Buffer *buffer : *launch->buffers())
      step.parameters.push_back(locate(*buffer));
    uint64_t ignored = launch->grid()->ignored_symbols();
    for (size_t symbol = 0; symbol < numGiven; ++symbol, ignored >>= 1)
      step.parameters.push_back(ignored & 1 ? &ignoredSize : &sizes[symbol]);
    step.valuesInNode.resize(step.parameters.size());
  }
}

void Plan::resize(const RunSizes &exact, const RunSizes &room) {
  if (hasSizes && sizes == exact.getValues())
    return;
  hasSizes = false;
  std::ranges::copy(exact.getValues(), sizes.begin());
  layout.compute(module.getVariant(), room, kBufferAlignment);
  for (uint32_t index = 0; index < steps.size(); ++index)
    steps[index].blocks = countBlocks(getLaunch(index), exact);
  hasSizes = true;
}

void Plan::bind(CUdeviceptr arena, std::span<const CUdeviceptr> addresses) {
  std::ranges::copy(addresses, tensors.begin());
  for (uint32_t index = 0; index < arenaBuffers.size(); ++index)
    arenaBuffers[index] = arena + layout.getOffset(index);
}

CUDA_KERNEL_NODE_PARAMS Plan::describe(uint32_t index) {
  const qtm::Grid &grid = *getLaunch(index).grid();
  CUDA_KERNEL_NODE_PARAMS kernel{};
  kernel.func = module.getKernel(index);
  kernel.gridDim = {steps[index].blocks, 1, 1};
  kernel.blockDim = {grid.threads(), 1, 1};
  kernel.sharedMemBytes = grid.shared_bytes();
  kernel.kernelParams = steps[index].parameters.data();
  return kernel;
}

void Plan::launchEach(CUstream stream) {
  CUlaunchAttribute startEarly{
      CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  for (uint32_t index = 0; index < steps.size(); ++index) {
    CUDA_KERNEL_NODE_PARAMS kernel = describe(index);
    CUlaunchConfig config{.gridDim = kernel.gridDim,
                          .blockDim = kernel.blockDim,
                          .sharedMemBytes = kernel.sharedMemBytes,
                          .hStream = stream,
                          .attrs = &startEarly,
                          .numAttrs = getLaunch(index).grid()->starts_early()};
    CUresult result = getDriver().cuLaunchKernelEx(
        &config, kernel.func, kernel.kernelParams, /*extra=*/nullptr);
    if (result != CUDA_SUCCESS)
      check(result, std::format("launch the kernel '{}'",
                                getLaunch(index).kernel()->str()));
  }
}

bool Plan::Step::noteChanges() {
  bool hasChanged = std::exchange(blocksInNode, blocks) != blocks;
  for (size_t index = 0; index < parameters.size(); ++index) {
    uint64_t value = 0;
    std::memcpy(&value, parameters[index], sizeof(value));
    hasChanged |= std::exchange(valuesInNode[index], value) != value;
  }
  return hasChanged;
}

void Plan::replay(uint32_t begin, uint32_t end, CUstream stream) {
  auto [entry, isNew] = graphs.try_emplace(begin, module.getDevice());
  Graph &graph = entry->second;
  try {
    for (uint32_t index = begin; index < end; ++index) {
      Step &step = steps[index];
      bool hasChanged = step.noteChanges();
      if (isNew)
        step.node = graph.addKernel(describe(index),
                                    getLaunch(index).grid()->starts_early());
      else if (hasChanged)
        graph.update(step.node, describe(index));
    }
    graph.launch(stream);
  } catch (...) {
    // Some node may lack what has been noted for it.
    graphs.erase(entry);
    throw;
  }
}

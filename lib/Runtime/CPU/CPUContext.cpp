//===- CPUContext.cpp - Run a model on the CPU ----------------------------===//

#include "CPUContext.h"

#include "../Error.h"
#include "Rates.h"

#include <algorithm>
#include <chrono>
#include <optional>

using namespace qtensor;
using namespace qtensor::runtime;

template <typename Function>
static double measureSeconds(Function function) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  function();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void CPUContext::addFrame(const RunSizes &frameSizes, Tensors tensors) {
  if (frames.size() == allFrames.size())
    allFrames.emplace_back();
  frames.push_back(&allFrames[frames.size()]);
  frames.back()->set(frameSizes, tensors);
}

void CPUContext::placeOwnBuffers() {
  const qtm::Variant &variant = model.getVariant();
  layouts.resize(std::max(layouts.size(), frames.size()));
  size_t bytes = 0;
  for (size_t index = 0; index < frames.size(); ++index) {
    rounded.roundUp(frames[index]->getSizes());
    layouts[index].compute(variant, rounded, qtm::kAlignment);
    bytes += layouts[index].size();
  }
  arena.claim(bytes);
  placedBytes = bytes;

  char *start = arena.data();
  for (size_t index = 0; index < frames.size(); ++index) {
    std::vector<char *> &constants =
        frames[index]->getAddresses(qtm::Space::Constant);
    if (constants.empty())
      for (const qtm::Extent *constant : *variant.constants())
        constants.push_back(
            const_cast<char *>(model.getData(*constant).data()));
    std::vector<char *> &buffers =
        frames[index]->getAddresses(qtm::Space::Arena);
    buffers.clear();
    for (uint32_t buffer = 0; buffer < variant.arena()->size(); ++buffer)
      buffers.push_back(start + layouts[index].getOffset(buffer));
    start += layouts[index].size();
  }
}

void CPUContext::placeCallersBuffers(Frame &frame) const {
  auto place = [&](qtm::Space space, std::span<const qt_tensor> tensors) {
    frame.getAddresses(space).clear();
    for (const qt_tensor &tensor : tensors)
      frame.getAddresses(space).push_back(static_cast<char *>(tensor.data));
  };
  place(qtm::Space::Input, frame.getTensors().inputs);
  place(qtm::Space::Output, frame.getTensors().outputs);
  std::vector<char *> &states = frame.getAddresses(qtm::Space::State);
  states.resize(usesState() ? model.getPackage().getStates().size() : 0);
  for (size_t index = 0; index < states.size(); ++index)
    states[index] = state->getAddress(index);
}

void CPUContext::runSchedule(const Launcher &launcher) {
  ThreadPool &pool = getPool();
  std::optional<ThreadPool::Turn> turn(std::in_place, pool, interrupt);
  size_t depth = 0;
  auto goesOn = [&](uint32_t flag, bool isFirstRound) {
    if (interrupt.isDue()) {
      // The callback may itself run a model on this pool.
      turn.reset();
      interrupt.ask();
      turn.emplace(pool, interrupt);
    }
    if (isFirstRound) {
      framesInLoops[depth + 1] = framesInLoops[depth];
      ++depth;
    }
    std::erase_if(framesInLoops[depth], [&](Frame *frame) {
      return *frame->getAddresses(qtm::Space::Arena)[flag] == 0;
    });
    if (!framesInLoops[depth].empty())
      return true;
    --depth;
    return false;
  };
  auto readFlags = [](Frame *frame) {
    return [frame](uint32_t buffer, size_t bytes) {
      return std::span(frame->getAddresses(qtm::Space::Arena)[buffer], bytes);
    };
  };
  std::optional<uint32_t> firstOverwrite = model.getVariant().first_overwrite();
  auto runLaunch = [&](uint32_t launch) {
    if (launch == firstOverwrite)
      beginOverwriting(sizes, readFlags(frames.front()));
    launcher(*turn, {model.getKernels()[launch], framesInLoops[depth], launch,
                     slicings[launch]});
  };
  framesInLoops.front() = frames;
  // Looking for loops would fetch each launch's table from memory.
  if (model.hasLoops())
    walkSchedule(model.getVariant(), goesOn, runLaunch);
  else
    for (uint32_t launch = 0; launch < model.getKernels().size(); ++launch)
      runLaunch(launch);

  for (Frame *frame : frames)
    verifyChecks(frame->getSizes(), readFlags(frame));
}

void CPUContext::runFrames(const Launcher &launcher) {
  if (areBuffersPlaced)
    arena.claim(placedBytes);
  else
    placeOwnBuffers();
  for (Frame *frame : frames) {
    placeCallersBuffers(*frame);
    if (areBuffersPlaced)
      frame->updateArguments();
    else
      frame->listArguments(model.getVariant());
  }
  areBuffersPlaced = true;
  runSchedule(launcher);
}

bool CPUContext::keepsSizes() {
  bool isKept = plannedSizes.size() == frames.size();
  plannedSizes.resize(frames.size());
  for (size_t index = 0; index < frames.size(); ++index) {
    rounded.roundUp(frames[index]->getSizes());
    isKept &= plannedSizes[index] == rounded.getValues();
    plannedSizes[index] = rounded.getValues();
  }
  return isKept;
}

/// Between two launches, the weights would have pushed the formulas of the work
/// out of the cache, and all threads would wait for them. So this comes first.
void CPUContext::chooseSlicings(int32_t threads) {
  slicings.resize(model.getKernels().size());
  for (uint32_t launch = 0; launch < slicings.size(); ++launch)
    slicings[launch] =
        Slicing::choose(model.getVariant(), launch, frames, threads);
  slicedThreads = threads;
}

void CPUContext::runCall(Tensors tensors, int32_t threads,
                         const Launcher &launcher) {
  auto release = [](CPUContext *self) {
    self->arena.release();
    self->trimmed.release();
  };
  std::unique_ptr<CPUContext, decltype(release)> releasing(this);
  frames.clear();
  bool isTrimmed = trimmed.gather(tensors.inputs);
  if (isTrimmed)
    for (const TrimmedBatch::Part &part : trimmed.getParts())
      addFrame(part.sizes, {part.inputs, part.outputs});
  else
    addFrame(sizes, tensors);
  if (!keepsSizes()) {
    areBuffersPlaced = false;
    slicedThreads = 0;
  }
  if (threads != slicedThreads)
    chooseSlicings(threads);
  runFrames(launcher);
  if (isTrimmed)
    trimmed.scatter(tensors.outputs);
}

static void runOnPool(const ThreadPool::Turn &turn,
                      const SlicedLaunch &launch) {
  if (launch.slicing.isWhole())
    launch(0);
  else
    turn.run(launch, launch.slicing.slicesPerShare);
}

void CPUContext::runChecked(Tensors tensors) {
  runCall(tensors, getPool().size(), runOnPool);
}

void CPUContext::profileChecked(Tensors tensors, std::span<double> seconds) {
  runCall(tensors, getPool().size(),
          [&](const ThreadPool::Turn &turn, const SlicedLaunch &launch) {
            seconds[launch.index] +=
                measureSeconds([&] { runOnPool(turn, launch); });
          });
}

void CPUContext::profileShares(Tensors tensors, std::span<double> seconds,
                               int32_t threads) {
  verifyRoom(seconds.size() / threads, "rows of times");
  std::ranges::fill(seconds, 0);
  auto timeShares = [&](const ThreadPool::Turn &, const SlicedLaunch &launch) {
    int32_t slices = launch.slicing.slicesPerShare;
    for (int32_t share = 0; share < launch.slicing.numSlices / slices; ++share)
      seconds[size_t{launch.index} * threads + share] += measureSeconds([&] {
        for (int32_t slice = 0; slice < slices; ++slice)
          launch(share * slices + slice);
      });
  };
  call(tensors, [&] { runCall(tensors, threads, timeShares); });
}

void CPUContext::findLimits(std::span<qt_limit> limits) {
  verifyRoom(limits.size(), "limits");
  if (!hasSizes)
    throw Error(QT_INVALID_ARGUMENT,
                "limits are those of the last run, so run the model first");
  Rates rates = Rates::measure(model, arena.size(), getPool());
  for (uint32_t index = 0; index < limits.size(); ++index)
    limits[index] =
        rates.getLimit(countWork(model.getVariant(), index, frames));
}

void CPUContext::enqueueChecked(Tensors tensors, void *stream) {
  throw Error(QT_INVALID_ARGUMENT,
              "the model runs on {}, so its tensors must be in host memory",
              model.getVariant().target()->str());
}

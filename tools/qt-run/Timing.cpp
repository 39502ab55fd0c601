//===- Timing.cpp - Time a model, and each of its launches ----------------===//

#include "Timing.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <functional>
#include <iostream>
#include <memory>
#include <numeric>
#include <vector>

using namespace qtensor;

using Clock = std::chrono::steady_clock;

constexpr size_t kMinRuns = 5;

/// Returns the seconds that each call of `body` took, the shortest first.
template <typename Body>
static std::vector<double> repeat(std::chrono::milliseconds duration,
                                  Body body) {
  std::vector<double> times;
  for (auto end = Clock::now() + duration;
       times.size() < kMinRuns || Clock::now() < end;) {
    auto start = Clock::now();
    body();
    times.push_back(
        std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times;
}

static double getMedian(const std::vector<double> &sorted) {
  return sorted[sorted.size() / 2];
}

static void printTimes(const std::vector<double> &times,
                       std::string_view where) {
  std::cout << std::format(
      "median {:.3f} ms, best {:.3f} ms, over {} runs on {}\n",
      getMedian(times) * 1e3, times.front() * 1e3, times.size(), where);
}

void qtensor::benchmarkCPU(const Run &run, int32_t threads) {
  printTimes(repeat(std::chrono::seconds(2), [&] { run.onHost(); }),
             std::format("{} threads", threads));
}

namespace {
/// Copies of host tensors on a model's GPU.
struct DeviceTensors {
  DeviceTensors(const qt_model *model, std::span<const qt_tensor> originals) {
    for (const qt_tensor &original : originals) {
      size_t bytes =
          std::accumulate(original.shape, original.shape + original.rank,
                          qt_dtype_size(original.dtype), std::multiplies<>());
      qt_tensor &copy = tensors.emplace_back(original);
      check(qt_device_allocate(model, bytes, &copy.data));
      owners.emplace_back(copy.data,
                          [model](void *data) { qt_device_free(model, data); });
      check(qt_device_copy(model, copy.data, original.data, bytes));
    }
  }

  std::vector<qt_tensor> tensors;
  std::vector<std::shared_ptr<void>> owners;
};
} // namespace

void qtensor::benchmarkGPU(const Run &run) {
  DeviceTensors in(run.model, run.inputs), out(run.model, run.outputs);
  auto runQueued = [&](size_t count) {
    for (size_t index = 0; index < count; ++index) {
      run.resetState();
      check(qt_context_enqueue(run.context, in.tensors.data(),
                               in.tensors.size(), out.tensors.data(),
                               out.tensors.size(), /*stream=*/nullptr));
    }
    check(qt_context_wait(run.context));
  };
  std::vector<double> alone =
      repeat(std::chrono::seconds(1), [&] { runQueued(1); });
  printTimes(alone, std::format("CUDA device {}", qt_model_device(run.model)));

  // With a queue, the GPU does not wait for the host between two runs.
  constexpr double kQueueSeconds = 0.02;
  auto count = static_cast<size_t>(
      std::clamp(kQueueSeconds / getMedian(alone), 2.0, 100.0));
  std::vector<double> queued =
      repeat(std::chrono::milliseconds(500), [&] { runQueued(count); });
  std::cout << std::format("{:.3f} ms a run, with {} queued at once\n",
                           getMedian(queued) * 1e3 / count, count);
}

void qtensor::printProfile(const Run &run) {
  std::vector<double> seconds(qt_model_num_launches(run.model));
  std::vector<std::vector<double>> samples(seconds.size());
  repeat(std::chrono::milliseconds(300), [&] {
    run.resetState();
    check(qt_context_profile(run.context, run.inputs.data(), run.inputs.size(),
                             run.outputs.data(), run.outputs.size(),
                             seconds.data(), seconds.size()));
    for (size_t index = 0; index < seconds.size(); ++index)
      samples[index].push_back(seconds[index]);
  });

  std::vector<qt_limit> limits(seconds.size());
  bool hasLimits = qt_model_device(run.model) == QT_NO_DEVICE;
  if (hasLimits)
    check(qt_context_limits(run.context, limits.data(), limits.size()));
  auto formatShares = [&](qt_limit limit, double time) {
    return hasLimits && time > 0
               ? std::format("{:6.0f}%  {:5.0f}%  ",
                             100 * limit.compute_seconds / time,
                             100 * limit.memory_seconds / time)
               : "";
  };

  std::cout << std::format("launch   median us  {}module\n",
                           hasLimits ? "compute  memory  " : "");
  double total = 0;
  qt_limit totalLimit{};
  for (size_t index = 0; index < samples.size(); ++index) {
    std::ranges::sort(samples[index]);
    double median = getMedian(samples[index]);
    total += median;
    totalLimit.compute_seconds += limits[index].compute_seconds;
    totalLimit.memory_seconds += limits[index].memory_seconds;
    std::cout << std::format("{:6}  {:10.1f}  {}{}\n", index, median * 1e6,
                             formatShares(limits[index], median),
                             qt_model_launch_module(run.model, index));
  }
  std::cout << std::format(" total  {:10.1f}  {}\n", total * 1e6,
                           formatShares(totalLimit, total));
}

//===- Profile.cpp - Time each launch on a GPU ----------------------------===//
//
// Many kernels take less time than the host needs to launch one, so events in a
// stream would time the host. A graph of the kernels, with an event between
// each two, never waits for it. The events themselves take time, which is
// measured on a few that have no kernel between them, and taken off.
//
//===----------------------------------------------------------------------===//

#include "Profile.h"

#include <algorithm>

using namespace qtensor::runtime;
using namespace qtensor::runtime::cuda;

constexpr size_t kNumEmptyGaps = 3;

/// Runs and times `launches`, which have no test of a loop's flag among them.
static void timeStretch(Device device, Plan &plan, CUstream stream,
                        std::span<const uint32_t> launches,
                        std::span<double> seconds) {
  const Driver &driver = getDriver();
  // The empty gaps come first, where they also absorb the graph's start.
  std::vector<Event> events(kNumEmptyGaps + launches.size() + 1);
  for (Event &event : events)
    event = createEvent(device, CU_EVENT_DEFAULT);
  Graph graph = Graph::capture(device, stream, [&] {
    for (size_t index = 0; index < events.size(); ++index) {
      if (index > kNumEmptyGaps)
        plan.launch(launches[index - kNumEmptyGaps - 1], stream,
                    /*mayOverlap=*/false);
      check(driver.cuEventRecordWithFlags(events[index].get(), stream,
                                          CU_EVENT_RECORD_EXTERNAL),
            "record a CUDA event");
    }
  });
  graph.launch(stream);
  synchronize(stream);

  std::vector<float> gaps(events.size() - 1);
  for (size_t index = 0; index < gaps.size(); ++index)
    check(driver.cuEventElapsedTime(&gaps[index], events[index].get(),
                                    events[index + 1].get()),
          "time a launch");
  float overhead = std::ranges::min(std::span(gaps).first(kNumEmptyGaps));
  for (size_t index = 0; index < launches.size(); ++index)
    seconds[launches[index]] +=
        std::max(gaps[kNumEmptyGaps + index] - overhead, 0.0f) * 1e-3;
}

void cuda::profileLaunches(const Module &module, Plan &plan, CUstream stream,
                           Interrupt &interrupt,
                           const std::function<void()> &beforeOverwrite,
                           std::span<double> seconds) {
  std::vector<uint32_t> pending;
  auto flush = [&] {
    if (!pending.empty())
      timeStretch(module.getDevice(), plan, stream, pending, seconds);
    pending.clear();
  };
  auto isSet = [&](uint32_t flag, bool) {
    flush();
    return plan.isSet(flag, stream, interrupt);
  };
  walkSchedule(module.getVariant(), isSet, [&](uint32_t index) {
    if (index == module.getVariant().first_overwrite()) {
      flush();
      beforeOverwrite();
    }
    pending.push_back(index);
  });
  flush();
}

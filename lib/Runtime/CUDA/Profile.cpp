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

void cuda::profileLaunches(Device device, Plan &plan, uint32_t begin,
                           uint32_t end, CUstream stream,
                           std::span<double> seconds) {
  // The empty gaps come first, where they also absorb the graph's start.
  std::vector<Event> events;
  Graph graph(device);
  auto addEvent = [&] {
    graph.addEvent(
        events.emplace_back(createEvent(device, CU_EVENT_DEFAULT)).get());
  };
  while (events.size() <= kNumEmptyGaps)
    addEvent();
  for (uint32_t index = begin; index < end; ++index) {
    graph.addKernel(plan.describe(index), /*startsEarly=*/false);
    addEvent();
  }
  graph.launch(stream);
  synchronize(stream);

  std::vector<float> gaps(events.size() - 1);
  for (size_t index = 0; index < gaps.size(); ++index)
    check(getDriver().cuEventElapsedTime(&gaps[index], events[index].get(),
                                         events[index + 1].get()),
          "time a launch");
  float overhead = std::ranges::min(std::span(gaps).first(kNumEmptyGaps));
  for (uint32_t index = begin; index < end; ++index)
    seconds[index] +=
        std::max(gaps[kNumEmptyGaps + index - begin] - overhead, 0.0f) * 1e-3;
}

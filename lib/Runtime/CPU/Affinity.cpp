//===- Affinity.cpp - The CPUs that the process may use -------------------===//
//
// Linux keeps a mask for each thread and none for the process. `taskset` gives
// all threads the same one, while OpenMP narrows each thread's to one place.
//
//===----------------------------------------------------------------------===//

#include "Affinity.h"

#include <algorithm>
#include <dlfcn.h>
#include <filesystem>
#include <unistd.h>
#include <vector>

using namespace qtensor;

/// Returns no CPUs if the thread has ended. Thread 0 is the caller.
static cpu_set_t getMask(pid_t thread) {
  cpu_set_t mask{};
  sched_getaffinity(thread, sizeof(mask), &mask);
  return mask;
}

static std::vector<cpu_set_t> getMasksOfAllThreads() {
  std::vector<cpu_set_t> masks;
  std::error_code ignored;
  for (const auto &thread :
       std::filesystem::directory_iterator("/proc/self/task", ignored))
    masks.push_back(getMask(std::stoi(thread.path().filename())));
  return masks;
}

template <typename Function>
static Function *lookUp(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

/// Returns the places that the process's OpenMP runtime pins threads to, if it
/// does. GNU's pins the main thread as it loads, before it starts any other.
static std::vector<cpu_set_t> getOpenMPPlaces() {
  auto *getBinding = lookUp<int()>("omp_get_proc_bind");
  auto *countPlaces = lookUp<int()>("omp_get_num_places");
  auto *countCPUs = lookUp<int(int)>("omp_get_place_num_procs");
  auto *getCPUs = lookUp<void(int, int *)>("omp_get_place_proc_ids");
  if (!getBinding || !countPlaces || !countCPUs || !getCPUs || !getBinding())
    return {};
  std::vector<cpu_set_t> places(countPlaces());
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cpus(countCPUs(place));
    getCPUs(place, cpus.data());
    for (int cpu : cpus)
      CPU_SET(cpu, &places[place]);
  }
  return places;
}

cpu_set_t runtime::findAllowedCPUs() {
  cpu_set_t allowed = getMask(0);
  if (CPU_COUNT(&allowed) >= sysconf(_SC_NPROCESSORS_ONLN))
    return allowed;
  auto add = [&](const cpu_set_t &mask) { CPU_OR(&allowed, &allowed, &mask); };
  std::vector<cpu_set_t> places = getOpenMPPlaces();
  if (std::ranges::any_of(places, [&](const cpu_set_t &place) {
        return CPU_EQUAL(&place, &allowed);
      }))
    std::ranges::for_each(places, add);
  if (CPU_COUNT(&allowed) == 1)
    std::ranges::for_each(getMasksOfAllThreads(), add);
  return allowed;
}

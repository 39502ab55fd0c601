//===- Quota.cpp - A container's limit on CPU time ------------------------===//
//
// The files are described in cgroups(7) and proc_pid_mountinfo(5).
//
//===----------------------------------------------------------------------===//

#include "Quota.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <optional>
#include <sstream>

using namespace qtensor;

namespace fs = std::filesystem;

namespace {
/// A line of /proc/self/mountinfo.
struct Mount {
  /// The folder of the file system that shows at `point`.
  fs::path top;
  fs::path point;
  std::string type;
  std::string options;
};
} // namespace

/// A space in a path is written as \040.
static std::string unescape(std::string text) {
  for (size_t at = 0; (at = text.find('\\', at)) != text.npos; ++at)
    text.replace(at, 4, 1,
                 static_cast<char>(
                     std::strtol(text.substr(at + 1, 3).c_str(), nullptr, 8)));
  return text;
}

static Mount parseMount(const std::string &line) {
  std::istringstream fields(line);
  std::string skipped, top, point, type, options;
  fields >> skipped >> skipped >> skipped >> top >> point;
  while (fields >> skipped && skipped != "-")
    continue;
  fields >> type >> skipped >> options;
  return {unescape(top), unescape(point), type, options};
}

static bool hasCPUController(const std::string &list) {
  return ("," + list + ",").find(",cpu,") != std::string::npos;
}

/// Returns the process's group in the one hierarchy of version 2, or in that of
/// version 1 which controls CPU time.
static std::optional<fs::path> findGroup(const fs::path &root,
                                         bool isVersion2) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
       std::getline(file, group);)
    if (isVersion2 ? id == "0" : hasCPUController(controllers))
      return group;
  return std::nullopt;
}

static double readGroupQuota(const fs::path &folder, bool isVersion2) {
  // No limit is "max" in version 2, and -1 in version 1.
  double quota = 0, period = 0;
  if (isVersion2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

/// Returns the least quota of the process's group, and of those above it that
/// `mount` shows.
static double readMountedQuota(const fs::path &root, const Mount &mount) {
  bool isVersion2 = mount.type == "cgroup2";
  if (!isVersion2 &&
      (mount.type != "cgroup" || !hasCPUController(mount.options)))
    return HUGE_VAL;
  std::optional<fs::path> group = findGroup(root, isVersion2);
  fs::path steps = group ? group->lexically_relative(mount.top) : "";
  if (steps.empty() || *steps.begin() == "..")
    return HUGE_VAL;
  fs::path folder = root / mount.point.relative_path();
  double least = readGroupQuota(folder, isVersion2);
  for (const fs::path &step : steps)
    least = std::min(least, readGroupQuota(folder /= step, isVersion2));
  return least;
}

double runtime::readCPUQuota(const fs::path &root) {
  double least = HUGE_VAL;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);)
    least = std::min(least, readMountedQuota(root, parseMount(line)));
  return least;
}

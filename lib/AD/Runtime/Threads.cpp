// How many threads a call may use.

#include "AD/Runtime/Calls.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <thread>

namespace mlir::ad {
namespace {

constexpr int maxThreads = 1024;

/// The CPUs that the quotas of this process's control group and its ancestors allow.
int cgroupLimit() {
  int limit = maxThreads;
  auto apply = [&](double quota, double period) {
    if (quota > 0 && period > 0)
      limit = std::min<double>(limit, std::ceil(quota / period));
  };
  auto applyGroup = [&](const std::string &path) {
    double quota = 0, period = 0;
    std::ifstream("/sys/fs/cgroup" + path + "/cpu.max") >> quota >> period;
    apply(quota, period);
    std::string version1 = "/sys/fs/cgroup/cpu" + path;
    std::ifstream(version1 + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(version1 + "/cpu.cfs_period_us") >> period;
    apply(quota, period);
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // A line is "number:controllers:/path".
    std::string path = line.substr(line.find(':', line.find(':') + 1) + 1);
    for (; path.starts_with('/'); path.resize(path.rfind('/')))
      applyGroup(path);
    applyGroup("");
  }
  return limit;
}

int affinityLimit() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return CPU_COUNT(&allowed);
  return int(std::max(1U, std::thread::hardware_concurrency()));
}

std::atomic<int> &threadCount() {
  static std::atomic<int> count = [] {
    int number = 0;
    if (const char *chosen = std::getenv("OMP_NUM_THREADS"))
      std::from_chars(chosen, chosen + std::strlen(chosen), number);
    return number > 0 ? std::min(number, maxThreads) : std::min(affinityLimit(), cgroupLimit());
  }();
  return count;
}

} // namespace

int getThreadCount() { return threadCount().load(std::memory_order_relaxed); }

void setThreadCount(int count) { threadCount() = std::clamp(count, 1, maxThreads); }

} // namespace mlir::ad

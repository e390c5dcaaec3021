#include "Threads.h"

#include "AD/Runtime/Calls.h"

#include <dlfcn.h>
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
/// How long an idle worker spins. The default of 200 would take cores from other thread pools.
constexpr int spinMilliseconds = 1;

/// LLVM's runtime, bound late: a second copy in one process aborts it.
struct OpenMP {
  struct Place {
    int32_t reserved = 0, flags = 2, unused[2] = {};
    const char *source = ";mlir-ad;kernel;0;0;;";
  };
  using Worker = void (*)(int32_t *thread, int32_t *member, void *argument);

  OpenMP() {
    void *library = RTLD_DEFAULT;
    for (const char *name : {"libomp.so", "libomp.so.5", "libiomp5.so"})
      if (void *loaded = dlopen(name, RTLD_NOW | RTLD_NOLOAD))
        library = loaded;
    if (!dlsym(library, "__kmpc_fork_call"))
      library = dlopen("libomp.so.5", RTLD_NOW | RTLD_LOCAL);
    auto bind = [&]<typename Function>(Function &function, const char *name) {
      function = reinterpret_cast<Function>(dlsym(library, name));
    };
    bind(fork, "__kmpc_fork_call");
    bind(threadNumber, "__kmpc_global_thread_num");
    bind(askForThreads, "__kmpc_push_num_threads");
    bind(teamSize, "__kmpc_bound_num_threads");
    bind(setSpinTime, "kmpc_set_blocktime");
  }

  Place place;
  void (*fork)(const Place *, int32_t arguments, Worker, ...);
  int32_t (*threadNumber)(const Place *);
  void (*askForThreads)(const Place *, int32_t thread, int32_t count);
  int32_t (*teamSize)(const Place *);
  void (*setSpinTime)(int);
};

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

void runInParallel(int threads, AdTask task, AdContext *context, void *closure, int64_t tasks) {
  static const OpenMP runtime;
  auto runEvery = [&](int64_t first, int64_t step) {
    for (int64_t index = first; index < tasks; index += step)
      task(context, closure, index, tasks);
  };
  if (!runtime.fork)
    return runEvery(0, 1);
  [[maybe_unused]] thread_local bool isSetUp = (runtime.setSpinTime(spinMilliseconds), true);
  auto share = [&](int32_t member) { runEvery(member, runtime.teamSize(&runtime.place)); };
  // The team keeps its size, since resizing it costs more than idle members do.
  runtime.askForThreads(&runtime.place, runtime.threadNumber(&runtime.place), threads);
  runtime.fork(
      &runtime.place, 1,
      [](int32_t *, int32_t *member, void *work) {
        (*static_cast<decltype(share) *>(work))(*member);
      },
      &share);
}

} // namespace mlir::ad

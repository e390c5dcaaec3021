#include "Threads.h"

#include "AD/Runtime/Executable.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/Threading.h"

#include <dlfcn.h>

#include <atomic>
#include <fstream>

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
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (StringRef path = StringRef(line).split(':').second.split(':').second; !path.empty();
         path = llvm::sys::path::parent_path(path)) {
      double quota = 0, period = 0;
      std::ifstream("/sys/fs/cgroup" + path.str() + "/cpu.max") >> quota >> period;
      apply(quota, period);
      std::string version1 = "/sys/fs/cgroup/cpu" + path.str();
      std::ifstream(version1 + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(version1 + "/cpu.cfs_period_us") >> period;
      apply(quota, period);
    }
  }
  return limit;
}

std::atomic<int> &threadCount() {
  static std::atomic<int> count = [] {
    const char *chosen = std::getenv("OMP_NUM_THREADS");
    if (int number = 0;
        chosen && !StringRef(chosen).split(',').first.getAsInteger(10, number) && number > 0)
      return std::min(number, maxThreads);
    return std::min<int>(llvm::hardware_concurrency().compute_thread_count(), cgroupLimit());
  }();
  return count;
}

} // namespace

int getThreadCount() { return threadCount().load(std::memory_order_relaxed); }

void setThreadCount(int count) { threadCount() = std::clamp(count, 1, maxThreads); }

void runInParallel(int threads, int64_t tasks, llvm::function_ref<void(int64_t)> task) {
  static const OpenMP runtime;
  if (!runtime.fork)
    return llvm::for_each(llvm::seq(tasks), task), void();
  [[maybe_unused]] thread_local bool isSetUp = (runtime.setSpinTime(spinMilliseconds), true);
  auto share = [&](int32_t member) {
    for (int64_t index = member, team = runtime.teamSize(&runtime.place); index < tasks;
         index += team)
      task(index);
  };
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

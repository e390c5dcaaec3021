// OpenMP's runtimes make the caller wait for every worker twice in each launch. In a time loop that
// costs as much as the kernels, and many times more beside another busy program.

#include "Team.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>

namespace mlir::ad {
namespace {

/// Longer would take cores from other thread pools.
constexpr std::chrono::milliseconds spinTime(1);
/// About 10 µs. The thread that is awaited may need this very core.
constexpr int pausesPerYield = 512;

// The floating-point mode holds the rounding, and whether subnormals are flushed. A task must see
// the caller's on any thread.
#ifdef __x86_64__
void relax() { __builtin_ia32_pause(); }
uint64_t getFloatMode() { return __builtin_ia32_stmxcsr() & ~0x3fU; }
void setFloatMode(uint64_t mode) { __builtin_ia32_ldmxcsr(uint32_t(mode)); }
#else
void relax() { asm volatile("isb"); }
uint64_t getFloatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void setFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

/// False if the time runs out first.
template <typename Condition>
bool spinUntil(Condition holds) {
  std::chrono::steady_clock::time_point end;
  for (bool isFirst = true;; isFirst = false) {
    for (int count = 0; count < pausesPerYield; ++count) {
      if (holds())
        return true;
      relax();
    }
    auto now = std::chrono::steady_clock::now();
    if (isFirst)
      end = now + spinTime;
    else if (now > end)
      return false;
    sched_yield();
  }
}

struct Job {
  AdTask task;
  AdContext *context;
  void *closure;
  int64_t index, tasks;
  uint64_t floatMode;

  void run() const { task(context, closure, index, tasks); }
};

/// All that the two threads exchange lies in one cache line.
class alignas(128) Worker {
public:
  /// If the thread cannot start, the caller takes back every job.
  Worker() {
    auto start = [](void *self) -> void * {
      static_cast<Worker *>(self)->serve();
      return nullptr;
    };
    hasThread = pthread_create(&thread, nullptr, start, this) == 0;
  }

  ~Worker() {
    state = Closed;
    wake();
    if (hasThread)
      pthread_join(thread, nullptr);
  }

  void post(const Job &next) {
    job = next;
    state.store(Posted, std::memory_order_release);
  }

  /// After a change of `state`, and a full fence.
  void wake() {
    if (sleepers > 0)
      syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 2);
  }

  /// Runs the job on this thread, unless the worker has begun it.
  void takeBack() {
    if (tryClaim(Idle))
      job.run();
  }

  void awaitEnd() {
    auto hasEnded = [&] { return state.load(std::memory_order_acquire) == Idle; };
    if (!spinUntil(hasEnded))
      while (!hasEnded())
        sleepWhile(Running);
  }

private:
  enum State : uint32_t { Idle, Posted, Running, Closed };

  bool tryClaim(State next) {
    State posted = Posted;
    return state.load(std::memory_order_relaxed) == Posted &&
           state.compare_exchange_strong(posted, next);
  }

  void sleepWhile(State same) {
    ++sleepers;
    syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, same, nullptr);
    --sleepers;
  }

  void serve() {
    while (state != Closed) {
      if (!spinUntil([&] { return state.load(std::memory_order_relaxed) != Idle; }))
        sleepWhile(Idle);
      if (!tryClaim(Running))
        continue;
      if (job.floatMode != getFloatMode())
        setFloatMode(job.floatMode);
      job.run();
      state = Idle;
      wake();
    }
  }

  Job job{};
  std::atomic<State> state = Idle;
  std::atomic<uint32_t> sleepers = 0;
  pthread_t thread{};
  bool hasThread;
};

struct Team {
  std::deque<Worker> workers;
  /// A signal handler that runs during a poll may call compiled code.
  bool isBusy = false;
};

thread_local std::unique_ptr<Team> ownTeam;

Team &getTeam() {
  // A child of `fork` has none of the workers, and so cannot join them.
  [[maybe_unused]] static int isRegistered = pthread_atfork(
      nullptr, nullptr, [] { [[maybe_unused]] Team *abandoned = ownTeam.release(); });
  if (!ownTeam)
    ownTeam = std::make_unique<Team>();
  return *ownTeam;
}

} // namespace

void runInParallel(AdTask task, AdContext *context, void *closure, int64_t tasks) {
  Team &team = getTeam();
  if (team.isBusy) {
    for (int64_t index = 0; index < tasks; ++index)
      task(context, closure, index, tasks);
    return;
  }
  while (int64_t(team.workers.size()) < tasks - 1)
    team.workers.emplace_back();
  auto forEachWorker = [&](void (Worker::*action)()) {
    for (int64_t index = 1; index < tasks; ++index)
      (team.workers[index - 1].*action)();
  };
  team.isBusy = true;
  uint64_t floatMode = getFloatMode();
  for (int64_t index = 1; index < tasks; ++index)
    team.workers[index - 1].post({task, context, closure, index, tasks, floatMode});
  std::atomic_thread_fence(std::memory_order_seq_cst);
  forEachWorker(&Worker::wake);
  task(context, closure, 0, tasks);
  forEachWorker(&Worker::takeBack);
  forEachWorker(&Worker::awaitEnd);
  team.isBusy = false;
}

} // namespace mlir::ad

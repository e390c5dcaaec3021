#include "Context.h"

#include "Pool.h"
#include "Team.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <memory_resource>
#include <unordered_map>
#include <utility>

namespace mlir::ad {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t budgetPerPoll = 1 << 16;
/// Asking the host may have to wait for a lock of its own.
constexpr auto cancellationInterval = std::chrono::milliseconds(50);
/// For the frames of kernels and callbacks, below the deepest recursion.
constexpr uintptr_t stackMargin = 96 << 10;

uintptr_t lowestStackAddress() {
  pthread_attr_t attributes;
  void *lowest = nullptr;
  size_t bytes = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &lowest, &bytes);
    pthread_attr_destroy(&attributes);
  }
  return reinterpret_cast<uintptr_t>(lowest);
}

class Context : AdContext {
public:
  Context()
      : AdContext{.stackLimit = lowestStackAddress() + stackMargin,
                  .fail = forward<&Context::onFail>,
                  .reserve = forward<&Context::onReserve>,
                  .release = forward<&Context::onRelease>,
                  .allocateResult = forward<&Context::onAllocateResult>,
                  .parallel = forward<&Context::onParallel>,
                  .callHost = forward<&Context::onCallHost>,
                  .poll = forward<&Context::onPoll>,
                  .profile = forward<&Context::onProfile>} {}

  ~Context() {
    releasePooled(workspace.data, workspace.bytes);
    for (AdBuffer buffer : scratches)
      releasePooled(buffer.data, buffer.bytes);
  }

  std::optional<CallError> call(AdFunction function, const AdArray *arguments, AdArray *results,
                                CallHost &caller, Profile &totals) {
    status = AD_OK;
    budget = budgetPerPoll;
    lastPoll = {};
    host = &caller;
    profiled = &totals;
    threads = getThreadCount();
    if (scratches.size() < size_t(threads))
      scratches.resize(threads);
    scratch = scratches.data();
    function(this, arguments, results);
    for (auto [data, bytes] : borrowed)
      releasePooled(data, bytes);
    borrowed.clear();
    if (status == AD_OK)
      return std::nullopt;
    return CallError{CallError::Kind(status), std::move(message)};
  }

private:
  template <auto Method, typename Result, typename... Arguments>
  static Result forward(AdContext *context, Arguments... arguments) {
    return (static_cast<Context *>(context)->*Method)(arguments...);
  }

  void onFail(int64_t kind, const char *text, int64_t count, int64_t first, int64_t second) {
    std::lock_guard lock(mutex);
    if (status != AD_OK)
      return;
    message = text;
    if (count > 0)
      message += " " + std::to_string(first);
    if (count > 1)
      message += " and " + std::to_string(second);
    status = kind;
  }

  void failToAllocate(int64_t bytes) {
    onFail(AD_ERROR_MEMORY, "out of memory; the bytes asked for are at least", 1, bytes, 0);
  }

  bool isKept(AdBuffer *buffer) const {
    return buffer == &workspace ||
           uintptr_t(buffer) - uintptr_t(scratch) < threads * sizeof(AdBuffer);
  }

  void onRelease(AdBuffer *buffer) {
    if (!isKept(buffer))
      borrowed.erase(buffer->data);
    releasePooled(buffer->data, buffer->bytes);
    *buffer = {};
  }

  void onReserve(AdBuffer *buffer, int64_t bytes) {
    onRelease(buffer);
    void *data = allocatePooled(bytes);
    if (!data)
      return failToAllocate(bytes);
    *buffer = {data, pooledCapacity(bytes)};
    if (!isKept(buffer))
      borrowed[data] = buffer->bytes;
  }

  void *onAllocateResult(int64_t result, int64_t bytes) {
    void *data = host->allocateResult(result, bytes);
    if (!data)
      failToAllocate(bytes);
    return data;
  }

  int64_t onParallel(AdTask task, void *closure, int64_t most) {
    int64_t tasks = std::clamp<int64_t>(most, 1, threads);
    if (tasks == 1)
      task(this, closure, 0, 1);
    else
      runInParallel(task, this, closure, tasks);
    return tasks;
  }

  void onCallHost(int64_t id, const AdArray *arguments, const AdArray *results) {
    if (!host->callHost(id, arguments, results))
      onFail(AD_ERROR_HOST, "a call to the host failed", 0, 0, 0);
  }

  void onPoll() {
    budget = budgetPerPoll;
    Clock::time_point now = Clock::now();
    if (lastPoll == Clock::time_point())
      lastPoll = now;
    if (now - lastPoll < cancellationInterval)
      return;
    lastPoll = now;
    if (host->isCancelled())
      onFail(AD_ERROR_CANCELLED, "the call was cancelled", 0, 0, 0);
  }

  void onProfile(const char *name, const char *location, int64_t flops, int64_t bytes) {
    Clock::time_point started = std::exchange(kernelStart, Clock::now());
    if (!name)
      return;
    std::lock_guard lock(profiled->mutex);
    auto [position, isNew] =
        profiled->positions.try_emplace({name, location}, profiled->kernels.size());
    if (isNew)
      profiled->kernels.push_back({name, location, 0, 0, 0, 0});
    KernelProfile &kernel = profiled->kernels[position->second];
    ++kernel.calls;
    kernel.seconds += std::chrono::duration<double>(kernelStart - started).count();
    kernel.flops += double(flops);
    kernel.bytes += double(bytes);
  }

  CallHost *host = nullptr;
  Profile *profiled = nullptr;
  int threads = 1;
  std::vector<AdBuffer> scratches;
  std::pmr::unsynchronized_pool_resource entries;
  /// The memory of buffers that last no longer than the call.
  std::pmr::unordered_map<void *, int64_t> borrowed{&entries};
  std::mutex mutex;
  std::string message;
  Clock::time_point lastPoll, kernelStart;
};

/// More than one, if the host calls compiled code from within a call.
thread_local std::vector<std::unique_ptr<Context>> idleContexts;

} // namespace

std::optional<CallError> callInContext(AdFunction function, const AdArray *arguments,
                                       AdArray *results, CallHost &host, Profile &profile) {
  auto &idle = idleContexts;
  if (idle.empty())
    idle.push_back(std::make_unique<Context>());
  std::unique_ptr<Context> context = std::move(idle.back());
  idle.pop_back();
  std::optional<CallError> error = context->call(function, arguments, results, host, profile);
  idle.push_back(std::move(context));
  return error;
}

void dropIdleContexts() { idleContexts.clear(); }

void freeIdleMemory() {
  dropIdleContexts();
  clearPool();
}

} // namespace mlir::ad

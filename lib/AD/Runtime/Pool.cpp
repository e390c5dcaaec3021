#include "Pool.h"

#include "AD/Runtime/Calls.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <list>
#include <mutex>

namespace mlir::ad {
namespace {

/// Below this, malloc reuses memory itself.
constexpr int64_t smallestPooled = 64 << 10;
constexpr int64_t hugePageBytes = 2 << 20;
constexpr int64_t maxIdleBytes = 512 << 20;
constexpr size_t maxIdleBlocks = 256;
constexpr int64_t largestBlock = int64_t(1) << 46;

class Pool {
public:
  /// Never destroyed: arrays may outlive everything else.
  static Pool &get() {
    static Pool *pool = [] {
      auto unlock = [] { get().mutex.unlock(); };
      pthread_atfork([] { get().mutex.lock(); }, unlock, unlock);
      return new Pool;
    }();
    return *pool;
  }

  void *take(int64_t bytes) {
    std::lock_guard lock(mutex);
    auto found = std::ranges::find(idle, bytes, &AdBuffer::bytes);
    if (found == idle.end())
      return nullptr;
    void *data = found->data;
    idleBytes -= bytes;
    idle.erase(found);
    return data;
  }

  void put(void *data, int64_t bytes) {
    std::lock_guard lock(mutex);
    idle.push_front({data, bytes});
    idleBytes += bytes;
    shrink(maxIdleBlocks);
  }

  void clear() {
    std::lock_guard lock(mutex);
    shrink(0);
  }

private:
  void shrink(size_t blocks) {
    while (idleBytes > maxIdleBytes || idle.size() > blocks) {
      munmap(idle.back().data, idle.back().bytes);
      idleBytes -= idle.back().bytes;
      idle.pop_back();
    }
  }

  std::mutex mutex;
  /// The most recent first, since those are still in cache.
  std::list<AdBuffer> idle;
  int64_t idleBytes = 0;
};

} // namespace

int64_t pooledCapacity(int64_t bytes) {
  int64_t step = std::max<int64_t>(64, std::bit_floor(uint64_t(bytes)) / 4);
  return (std::max<int64_t>(bytes, 1) + step - 1) / step * step;
}

void *allocatePooled(int64_t bytes) {
  if (bytes < 0 || bytes >= largestBlock)
    return nullptr;
  bytes = pooledCapacity(bytes);
  if (bytes < smallestPooled)
    return std::aligned_alloc(64, bytes);
  if (void *data = Pool::get().take(bytes))
    return data;
  void *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED)
    return nullptr;
  if (bytes >= hugePageBytes)
    madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

void releasePooled(void *data, int64_t bytes) {
  bytes = pooledCapacity(bytes);
  if (!data || bytes < smallestPooled)
    std::free(data);
  else if (bytes > maxIdleBytes)
    munmap(data, bytes);
  else
    Pool::get().put(data, bytes);
}

void clearPool() { Pool::get().clear(); }

} // namespace mlir::ad

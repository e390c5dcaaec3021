// The arrays, tasks and memory of one call of a routine.

#ifndef AD_ROUTINES_CALL_H
#define AD_ROUTINES_CALL_H

#include "AD/Routines/Routines.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace mlir::ad::routines {

/// A task must have this many operations. Handing it over, with its data, takes about as long.
constexpr double operationsPerTask = 1e5;

class Call : public Options {
public:
  Call(AdContext *context, const AdArray *arrays, int64_t options)
      : Options(std::bit_cast<Options>(options)), context(context), arrays(arrays) {}

  bool has(Flag flag) const { return flags & flag; }
  bool hasFailed() const { return context->status != AD_OK; }
  void fail(AdStatus status, const char *message) const {
    context->fail(context, status, message, 0, 0, 0);
  }

  template <typename T>
  T *data(int array) const {
    return static_cast<T *>(arrays[array].data);
  }
  /// Of an array with the rank of the first. `dim` counts from the end.
  int64_t size(int array, int dim) const { return arrays[array].shape[rank + dim]; }
  /// The product of the first array's sizes, but for the last `coreRank`.
  int64_t countBatch(int coreRank) const {
    int64_t count = 1;
    for (int dim = 0; dim < rank - coreRank; ++dim)
      count *= arrays[0].shape[dim];
    return count;
  }

  /// Runs `body(index, tasks)` on as many tasks as the work is worth, and at most `most`.
  template <typename Body>
  void runTasks(double operations, int64_t most, Body body) const {
    most = int64_t(std::min(double(std::min(most, mostTasks)), operations / operationsPerTask));
    if (most <= 1)
      return body(0, 1);
    context->parallel(
        context,
        [](AdContext *, void *closure, int64_t index, int64_t tasks) {
          (*static_cast<Body *>(closure))(index, tasks);
        },
        &body, most);
  }

  /// Runs `body(from, to, scratch)` on parts of a range. `scratch` has `bytes` for each task.
  template <typename Body>
  void divide(int64_t count, double operationsEach, int64_t bytes, Body body) const {
    runTasks(double(count) * operationsEach, count, [&](int64_t index, int64_t tasks) {
      AdBuffer &scratch = context->scratch[index];
      if (scratch.bytes < bytes)
        context->reserve(context, &scratch, bytes);
      // A call that is long enough to be cancelled has time for this.
      int64_t step = std::max<int64_t>(1, int64_t(1e3 * operationsPerTask / (operationsEach + 1)));
      int64_t end = count * (index + 1) / tasks;
      for (int64_t from = count * index / tasks; from < end && !hasFailed(); from += step) {
        body(from, std::min(from + step, end), static_cast<char *>(scratch.data));
        if (index == 0 && from + step < end)
          context->poll(context);
      }
    });
  }

  /// Runs `body(call, element, scratch)` for each of a batch. The call that it is given starts
  /// tasks only if the batch has one element.
  template <typename Body>
  void forEach(int64_t count, double operationsEach, int64_t bytes, Body body) const {
    Call inner = *this;
    inner.mostTasks = count > 1 ? 1 : mostTasks;
    divide(count, operationsEach, bytes, [&](int64_t from, int64_t to, char *scratch) {
      for (int64_t element = from; element < to; ++element)
        body(inner, element, scratch);
    });
  }

  AdContext *context;
  int64_t mostTasks = INT64_MAX;

private:
  const AdArray *arrays;
};

/// Memory of the calling thread, until the end of its scope. It is null after a fault.
template <typename T>
class Temporary {
public:
  Temporary(const Call &call, int64_t count) : context(call.context) {
    context->reserve(context, &buffer, std::max<int64_t>(count, 1) * sizeof(T));
  }
  ~Temporary() {
    if (buffer.data)
      context->release(context, &buffer);
  }
  Temporary(const Temporary &) = delete;
  Temporary &operator=(const Temporary &) = delete;

  T *get() const { return static_cast<T *>(buffer.data); }

private:
  AdContext *context;
  AdBuffer buffer = {};
};

/// Lays out arrays one after another in a task's scratch memory.
class Layout {
public:
  template <typename T>
  struct Part {
    T *in(char *scratch) const { return reinterpret_cast<T *>(scratch + offset); }
    int64_t offset;
  };

  template <typename T>
  Part<T> add(int64_t count) {
    constexpr int64_t line = 64;
    Part<T> part{bytes};
    bytes += (count * int64_t(sizeof(T)) / line + 1) * line;
    return part;
  }

  int64_t bytes = 0;
};

} // namespace mlir::ad::routines

#endif // AD_ROUTINES_CALL_H

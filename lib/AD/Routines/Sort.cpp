// Sorts with the standard library. Each key is joined with its position, which makes the order stable.

#include "AD/Routines/Call.h"

#include <cmath>

namespace mlir::ad::routines {
namespace {

/// A heap of the first few is faster than a selection if they are at most this share of a row.
constexpr int64_t rowsPerHeapElement = 16;

template <typename Key, typename Joined>
void sortRows(const Call &call) {
  int64_t n = call.size(0, -1), kept = call.size(1, -1);
  if (kept == 0)
    return;
  constexpr Joined positions = Joined(1) << (4 * sizeof(Joined));
  bool usesHeap = kept * rowsPerHeapElement <= n;
  auto sortRow = [&](const Call &, int64_t row, char *scratch) {
    const Key *keys = call.data<Key>(0) + row * n;
    auto join = [&](int64_t i) { return Joined(keys[i]) * positions + i; };
    auto *first = reinterpret_cast<Joined *>(scratch), *last = first + kept;
    for (int64_t i = 0; i < (usesHeap ? kept : n); ++i)
      first[i] = join(i);
    if (usesHeap) {
      std::make_heap(first, last);
      auto bound = Key(*first >> (4 * sizeof(Joined)));
      for (int64_t i = kept; i < n; ++i) {
        if (keys[i] >= bound) [[likely]]
          continue;
        std::pop_heap(first, last);
        last[-1] = join(i);
        std::push_heap(first, last);
        bound = Key(*first >> (4 * sizeof(Joined)));
      }
    } else if (kept < n) {
      std::nth_element(first, last, first + n);
    }
    std::sort(first, last);
    std::transform(first, last, call.data<int64_t>(1) + row * kept,
                   [](Joined joined) { return int64_t(joined & (positions - 1)); });
  };
  double operations = 10 * double(n) + 100 * double(kept) * std::log2(double(n));
  call.forEach(call.countBatch(1), operations, (usesHeap ? kept : n) * sizeof(Joined), sortRow);
}

} // namespace

void sort(AdContext *context, const AdArray *arrays, int64_t options) {
  Call call(context, arrays, options);
  if (call.element == Element::I64)
    sortRows<int64_t, __int128_t>(call);
  else if (call.size(0, -1) <= UINT32_MAX)
    sortRows<int32_t, int64_t>(call);
  else
    sortRows<int32_t, __int128_t>(call);
}

} // namespace mlir::ad::routines

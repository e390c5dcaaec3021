#include "Emit/Offsets.h"

#include "Model/Target.h"

#include <map>
#include <set>

namespace mlir::ad::codegen {

int64_t paddedBytes(int64_t bytes) {
  int64_t aligned = llvm::alignTo(std::max<int64_t>(bytes, 1), cacheLineBytes);
  return aligned % 2048 == 0 ? aligned + 5 * cacheLineBytes : aligned;
}

int64_t assignOffsets(MutableArrayRef<Lifetime> buffers) {
  SmallVector<Lifetime *> order(llvm::make_pointer_range(buffers));
  llvm::stable_sort(order, [](Lifetime *a, Lifetime *b) { return a->first < b->first; });
  // The gaps below `top`, by offset and by size.
  std::map<int64_t, int64_t> gaps;
  std::set<std::pair<int64_t, int64_t>> gapsBySize;
  std::multimap<int64_t, Lifetime *> living;
  int64_t top = 0, total = 0;
  auto take = [&](int64_t offset) {
    int64_t size = gaps.extract(offset).mapped();
    gapsBySize.erase({size, offset});
    return size;
  };
  auto giveBack = [&](int64_t offset, int64_t size) {
    if (gaps.contains(offset + size))
      size += take(offset + size);
    if (auto next = gaps.lower_bound(offset);
        next != gaps.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
      offset = std::prev(next)->first;
      size += take(offset);
    }
    if (offset + size == top) {
      top = offset;
    } else if (size > 0) {
      gaps[offset] = size;
      gapsBySize.insert({size, offset});
    }
  };
  for (Lifetime *buffer : order) {
    while (!living.empty() && living.begin()->first < buffer->first) {
      Lifetime *dead = living.extract(living.begin()).mapped();
      giveBack(dead->offset, paddedBytes(dead->bytes));
    }
    int64_t size = paddedBytes(buffer->bytes);
    if (auto fit = gapsBySize.lower_bound({size, 0}); fit != gapsBySize.end()) {
      buffer->offset = fit->second;
      giveBack(buffer->offset + size, take(buffer->offset) - size);
    } else {
      buffer->offset = std::exchange(top, top + size);
      total = std::max(total, top);
    }
    living.insert({buffer->last, buffer});
  }
  return total;
}

} // namespace mlir::ad::codegen

#include "Emit/Pairs.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::ad::codegen {
namespace {

/// A lane of `a`, then one of `b`, and so on.
Value interleave(Lanes &lanes, Value a, Value b) {
  return lanes.code.make<vector::ShuffleOp>(
      a, b, llvm::map_to_vector(llvm::seq(2 * lanes.count), [&](int64_t place) {
        return place / 2 + place % 2 * lanes.count;
      }));
}

Value constantMask(Lanes &lanes, bool isOn) {
  return lanes.code.integer(lanes.of(lanes.code.getI1Type()), isOn);
}

} // namespace

Value loadAlternate(Lanes &lanes, Type element, Value pointer, Value mask) {
  Code &code = lanes.code;
  auto pick = [&](Value low, Value high, int64_t overlap) {
    return code.make<vector::ShuffleOp>(
        low, high, llvm::map_to_vector(llvm::seq(lanes.count), [&](int64_t lane) {
          return 2 * lane + (2 * lane < lanes.count ? 0 : overlap);
        }));
  };
  if (mask) {
    Value both = Lanes(code, 2 * lanes.count)
                     .load(element, pointer, interleave(lanes, mask, constantMask(lanes, false)));
    return pick(both, both, 0);
  }
  // The element after the last lane's may not exist, so the second load starts one early.
  Value low = lanes.load(element, pointer, nullptr);
  return pick(low, lanes.load(element, code.at(pointer, element, lanes.count - 1), nullptr), 1);
}

void storeAlternate(Lanes &lanes, Value even, Value odd, Value pointer, Value mask) {
  if (!odd)
    mask = interleave(lanes, mask ? mask : constantMask(lanes, true), constantMask(lanes, false));
  else if (mask)
    mask = interleave(lanes, mask, mask);
  lanes.store(interleave(lanes, even, odd ? odd : even), pointer, mask);
}

const Access *findPartner(const Nest &nest, const LoopSpace &space, const Access &write) {
  auto isPlain = [&](const Access &access) {
    return !nest.writes[&access - space.writes.data()].accumulates() && access.irregular.empty();
  };
  auto findOnly = [&](const Access &access) {
    return llvm::find_singleton<const Access>(space.writes, [&](const Access &other, bool) {
      bool adjoins = other.array == access.array && other.strides == access.strides &&
                     std::abs((other.offset - access.offset).constant().value_or(0)) == 1;
      return adjoins && isPlain(access) && isPlain(other) ? &other : nullptr;
    });
  };
  const Access *partner = findOnly(write);
  return partner && findOnly(*partner) == &write ? partner : nullptr;
}

} // namespace mlir::ad::codegen

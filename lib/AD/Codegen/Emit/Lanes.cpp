#include "Emit/Lanes.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::ad::codegen {

Value Lanes::broadcast(Value value) {
  if (!value || isa<VectorType>(value.getType()))
    return value;
  if (auto known = value.getDefiningOp<arith::ConstantOp>())
    return code.splat(of(value.getType()), known.getValue());
  return code.make<vector::BroadcastOp>(of(value.getType()), value);
}

Value Lanes::ramp(Type element, int64_t step) {
  auto values = llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) -> Attribute {
    return code.getIntegerAttr(element, int64_t(lane * uint64_t(step)));
  });
  return code.constant(DenseElementsAttr::get(of(element), values));
}

Value Lanes::compareRamp(Code::Predicate predicate, const Size &bound) {
  if (std::optional<int64_t> known = bound.constant()) {
    auto bits = llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
      return (lane < *known) == (predicate == Code::Predicate::slt);
    });
    if (!llvm::is_contained(bits, false))
      return nullptr;
    return code.constant(DenseElementsAttr::get(of(code.getI1Type()), ArrayRef(bits)));
  }
  Value clamped = code.make<arith::MaxSIOp>(code.integer(code.min(bound, count)), code.integer(0));
  return code.make<arith::CmpIOp>(
      predicate, ramp(code.getI32Type()),
      broadcast(code.make<arith::TruncIOp>(code.getI32Type(), clamped)));
}

Value Lanes::below(const Size &end) { return compareRamp(Code::Predicate::slt, end); }

Value Lanes::from(const Size &begin) { return compareRamp(Code::Predicate::sge, begin); }

Value Lanes::load(Type element, Value pointer, Value mask) {
  VectorType type = of(element);
  if (!mask)
    return code.load(type, pointer);
  return code.make<LLVM::MaskedLoadOp>(type, pointer, mask, code.constant(code.getZeroAttr(type)),
                                       elementBytes(element));
}

void Lanes::store(Value value, Value pointer, Value mask) {
  if (mask)
    code.make<LLVM::MaskedStoreOp>(value, pointer, mask, elementBytes(getElementTypeOrSelf(value)));
  else
    code.store(value, pointer);
}

Value Lanes::loadStrided(Type element, Value pointer, int64_t stride) {
  // Two halves of whole vectors, of which the second ends at the last lane's element.
  int64_t half = 2 * count, second = (count - 1) * stride + 1 - half;
  Type type = VectorType::get(half, element);
  Value low = code.load(type, pointer), high = code.load(type, code.at(pointer, element, second));
  return code.make<vector::ShuffleOp>(
      low, high, llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
        return lane * stride < half ? lane * stride : lane * stride - second + half;
      }));
}

Value Lanes::addresses(Type element, Value pointer, Value offsets) {
  return code.make<LLVM::GEPOp>(Type(of(code.pointerType())), element, pointer,
                                ValueRange(offsets));
}

Value Lanes::gather(Type element, Value pointer, Value offsets, Value mask) {
  VectorType type = of(element);
  return code.make<LLVM::masked_gather>(type, addresses(element, pointer, offsets),
                                        mask ? mask : code.integer(of(code.getI1Type()), 1),
                                        ValueRange(code.constant(code.getZeroAttr(type))),
                                        elementBytes(element));
}

void Lanes::scatter(Value value, Value pointer, Value offsets, Value mask) {
  Type element = getElementTypeOrSelf(value);
  code.make<LLVM::masked_scatter>(value, addresses(element, pointer, offsets),
                                  mask ? mask : code.integer(of(code.getI1Type()), 1),
                                  elementBytes(element));
}

Value Lanes::reverse(Value value) {
  if (!value)
    return value;
  return code.make<vector::ShuffleOp>(value, value,
                                      llvm::to_vector(llvm::reverse(llvm::seq(count))));
}

Value emitCombine(Code &code, Combiner combiner, Value a, Value b) {
  return combiner == Combiner::assign ? b
                                      : arith::getReductionOp(combiner, code, code.getLoc(), a, b);
}

Value reduceLanes(Code &code, Combiner combiner, Value value) {
  for (int64_t half = cast<VectorType>(value.getType()).getNumElements() / 2; half > 0; half /= 2) {
    auto part = [&](int64_t first) {
      return code.make<vector::ShuffleOp>(value, value,
                                          llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = part(0), high = part(half);
    value = emitCombine(code, combiner, low, high);
  }
  return code.make<vector::ExtractOp>(value, 0);
}

Value allLanes(Code &code, Value condition) {
  auto type = dyn_cast<VectorType>(condition.getType());
  if (!type)
    return condition;
  if (type.getRank() != 1)
    condition = code.make<vector::ShapeCastOp>(
        VectorType::get(type.getNumElements(), code.getI1Type()), condition);
  return code.make<vector::ReductionOp>(vector::CombiningKind::AND, condition);
}

} // namespace mlir::ad::codegen

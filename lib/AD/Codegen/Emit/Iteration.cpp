#include "Emit/Iteration.h"

#include "AD/IR/ADOps.h"
#include "Emit/Pairs.h"
#include "IR/KernelOps.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::ad::codegen {

using Kind = ExprNode::Kind;
using Predicate = Code::Predicate;

Iteration::Iteration(StageEmitter &stage, const Schedule &schedule)
    : lanes(stage.code, schedule.lanes), stage(stage), code(stage.code),
      vectorLoop(schedule.vectorLoop), vectorLoops(vectorLoop ? loopBit(*vectorLoop) : 0),
      counters(stage.nest.sizes.size(), 0) {
  if (stage.tile)
    counters[*stage.nest.swept] = stage.tile->start;
  auto start = [&](const Access &access) {
    pointers[&access] = stage.startOf(access, getElementTypeOrSelf(access.array));
  };
  llvm::for_each(stage.space.writes, start);
  llvm::for_each(llvm::make_second_range(stage.space.reads), start);
}

void Iteration::advance(unsigned loop, const Size &counter, Value laneMask) {
  counters[loop] += counter;
  progress = progress * stage.space.sizes[loop] + counter;
  if (loop == vectorLoop)
    mask = laneMask;
  auto move = [&](const Access &access) {
    Value &pointer = pointers[&access];
    pointer = code.at(pointer, getElementTypeOrSelf(access.array), counter * access.strides[loop]);
  };
  llvm::for_each(stage.space.writes, move);
  llvm::for_each(llvm::make_second_range(stage.space.reads), move);
}

Value Iteration::isWithin(const Interior &box) {
  Value holds;
  for (unsigned loop : loopsIn(box.narrowed)) {
    auto [first, end] = box.spans[loop];
    int64_t starts = end - first - (loop == vectorLoop ? lanes.count - 1 : 0);
    holds = code.both(holds, code.compare(Predicate::ult, counters[loop] - first,
                                          std::max<int64_t>(starts, 0)));
  }
  return holds;
}

void Iteration::prefetch() {
  for (auto [pointer, element] : stage.streams) {
    Value first = code.at(pointer, element, progress);
    for (int64_t byte = 0; byte < lanes.count * elementBytes(element); byte += cacheLineBytes)
      code.make<LLVM::Prefetch>(code.atByte(first, byte), /*rw=*/0, /*hint=*/2, /*cache=*/1);
  }
}

void Iteration::compute(Expr expr) {
  Value value;
  switch (expr->kind) {
  case Kind::Loop:
    value = code.integer(counters[expr->number]);
    if (expr->loops & vectorLoops)
      value = code.make<arith::AddIOp>(lanes.broadcast(value), lanes.ramp(code.getI64Type()));
    break;
  case Kind::Linear:
    value = computeLinear(expr);
    break;
  case Kind::Constant:
    value = code.constant(cast<TypedAttr>(expr->attribute));
    break;
  case Kind::Outer:
    value = code.scalar(expr->value);
    break;
  case Kind::Read: {
    const Access &access = stage.space.reads.find(expr)->second;
    if (expr->bounds == Bounds::Checked)
      checkBounds(access, expr->loc ? Location(expr->loc) : stage.nest.loc);
    value = load(access, expr->type, expr->bounds);
    break;
  }
  case Kind::Apply:
    value = computeApply(expr);
    break;
  }
  values[expr] = value;
}

Value Iteration::computeLinear(Expr expr) {
  Size scalars = expr->number;
  Value vectors;
  for (auto [operand, coefficient] : llvm::zip(expr->operands, expr->coefficients)) {
    Value term = values[operand];
    if (!isa<VectorType>(term.getType())) {
      scalars += Size(term) * coefficient;
      continue;
    }
    if (coefficient != 1)
      term = code.make<arith::MulIOp>(term, code.integer(term.getType(), coefficient));
    vectors = vectors ? code.make<arith::AddIOp>(vectors, term) : term;
  }
  Value sum = code.integer(scalars);
  return vectors ? code.make<arith::AddIOp>(vectors, lanes.broadcast(sum)) : sum;
}

Value Iteration::computeApply(Expr expr) {
  if (interior && expr->isOp<arith::CmpIOp>() && expr->operands[1]->asInteger() &&
      interior->holds(expr->operands[0], *expr->operands[1]->asInteger()) &&
      expr == stage.emission.pool.isBelow(expr->operands[0], expr->operands[1]))
    return code.integer(expr->loops & vectorLoops ? Type(lanes.of(expr->type)) : expr->type, 1);
  auto operands =
      llvm::map_to_vector(expr->operands, [&](Expr operand) { return values[operand]; });
  Type type = registerType(expr->type);
  if (llvm::any_of(ValueRange(operands).getTypes(), llvm::IsaPred<VectorType>)) {
    type = lanes.of(type);
    for (Value &operand : operands)
      operand = lanes.broadcast(operand);
    if (mask && dividesIntegers(*expr->name) && !expr->operands[1]->asInteger())
      operands[1] = code.make<arith::SelectOp>(mask, operands[1], code.integer(type, 1));
  }
  if (!expr->isOp<arith::IndexCastOp, arith::IndexCastUIOp>())
    return emitApply(code, expr, operands, type);
  if (operands[0].getType() == type)
    return operands[0];
  if (!expr->type.isIndex())
    return code.make<arith::TruncIOp>(type, operands[0]);
  if (expr->isOp<arith::IndexCastOp>())
    return code.make<arith::ExtSIOp>(type, operands[0]);
  return code.make<arith::ExtUIOp>(type, operands[0]);
}

std::optional<Size> Iteration::firstLaneOf(Expr index) {
  LinearForm form(index);
  Size first = form.constant;
  for (auto [term, coefficient] : form.terms) {
    if (!(term->loops & vectorLoops))
      first += Size(values[term]) * coefficient;
    else if (term->is(Kind::Loop) && coefficient == 1)
      first += counters[term->number];
    else
      return std::nullopt;
  }
  return first;
}

/// Null if it is known to hold.
Value Iteration::isInside(Expr index, const Size &limit) {
  if (interior && interior->holds(index, limit))
    return nullptr;
  Value value = values[index];
  if (!isa<VectorType>(value.getType()))
    return code.compare(Predicate::ult, Size(value), limit);
  std::optional<Size> first = firstLaneOf(index);
  if (!first)
    return code.make<arith::CmpIOp>(Predicate::ult, value, lanes.broadcast(code.integer(limit)));
  std::optional<Interval> range = intervalOf(index, stage.nest.sizes);
  bool mayBeLow = !range || range->low.constant().value_or(-1) < 0;
  bool mayBeHigh = !range || (limit - range->high).constant().value_or(0) <= 0;
  Value fromStart = mayBeLow ? lanes.from(0 - *first) : nullptr;
  return code.both(fromStart, mayBeHigh ? lanes.below(limit - *first) : nullptr);
}

void Iteration::checkBounds(const Access &access, Location loc) {
  for (const auto &[index, limit] : access.guarded) {
    if (!values.contains(index) || llvm::is_contained(checked, std::pair(index, limit)))
      continue;
    checked.push_back({index, limit});
    Value value = values[index], inside = isInside(index, limit);
    if (!inside)
      continue;
    code.setLoc(loc);
    if (!isa<VectorType>(value.getType())) {
      code.check(inside, AD_ERROR_INDEX, indexFault, {value, code.integer(limit)});
    } else {
      if (mask)
        inside = code.make<arith::SelectOp>(mask, inside, code.integer(inside.getType(), 1));
      Value holds = allLanes(code, inside);
      code.when(holds, {}, [&] {
        Value outside = code.make<arith::SelectOp>(inside, code.integer(value.getType(), 0), value);
        code.check(holds, AD_ERROR_INDEX, indexFault,
                   {reduceLanes(code, Combiner::maxu, outside), code.integer(limit)});
      });
    }
    code.setLoc(stage.nest.loc);
  }
}

Value Iteration::scalarAddress(const Access &access, Type element) {
  Size offset = 0;
  for (const auto &[term, stride] : access.irregular)
    if (!isa<VectorType>(values[term].getType()))
      offset += Size(values[term]) * stride;
  return code.at(pointers[&access], element, offset);
}

Value Iteration::laneOffsets(const Access &access) {
  const Size &stride = access.strides[*vectorLoop];
  bool isRegular = !(access.irregularLoops() & vectorLoops);
  if (isRegular && stride.isStatic() && stride.estimate() * lanes.count < INT32_MAX)
    return lanes.ramp(code.getI32Type(), *stride.constant());
  auto scaled = [&](Value vector, const Size &factor) {
    return code.make<arith::MulIOp>(vector, lanes.broadcast(code.integer(factor)));
  };
  Value offsets = scaled(lanes.ramp(code.getI64Type()), stride);
  for (const auto &[term, step] : access.irregular)
    if (isa<VectorType>(values[term].getType()))
      offsets = code.make<arith::AddIOp>(offsets, scaled(values[term], step));
  return offsets;
}

bool Iteration::runsBackward(const Access &access) const {
  return access.strides[*vectorLoop] == -1 && !(access.irregularLoops() & vectorLoops);
}

Value Iteration::load(const Access &access, Type element, Bounds bounds) {
  Type stored = storageType(element);
  Value pointer = scalarAddress(access, element), inside, value;
  bool isWide = isVector(access);
  SmallVector<Value> conditions;
  for (const auto &[index, limit] : access.guarded) {
    if (Value condition = bounds == Bounds::Padded ? isInside(index, limit) : nullptr) {
      conditions.push_back(condition);
      isWide |= isa<VectorType>(condition.getType());
    }
  }
  for (Value condition : conditions)
    inside = code.both(inside, isWide ? lanes.broadcast(condition) : condition);

  if (!isWide) {
    value = code.choose(
        inside, [&] { return Code::Values{code.load(stored, pointer)}; },
        [&] { return Code::Values{code.constant(code.getZeroAttr(stored))}; })[0];
  } else if (Value active = code.both(mask, inside); access.isContiguousIn(*vectorLoop)) {
    value = lanes.load(stored, pointer, active);
  } else if (runsBackward(access)) {
    value = lanes.reverse(
        lanes.load(stored, code.at(pointer, element, 1 - lanes.count), lanes.reverse(active)));
  } else if (access.alternatesIn(*vectorLoop)) {
    value = loadAlternate(lanes, stored, pointer, active);
  } else if (!active && lanes.count > 2 && access.hasShortStrideIn(*vectorLoop)) {
    value = lanes.loadStrided(stored, pointer, *access.strides[*vectorLoop].constant());
  } else {
    value = lanes.gather(stored, pointer, laneOffsets(access), active);
  }
  if (element.isInteger(1))
    return code.make<arith::CmpIOp>(Predicate::ne, value, code.integer(value.getType(), 0));
  return value;
}

void Iteration::store(const Access &access, Value value) {
  Type element = getElementTypeOrSelf(value);
  if (element.isInteger(1))
    value = code.make<arith::ExtUIOp>(shapedLike(value.getType(), code.getI8Type()), value);
  Value pointer = scalarAddress(access, element);
  if (!isVector(access))
    return code.store(value, pointer);
  value = lanes.broadcast(value);
  if (access.isContiguousIn(*vectorLoop))
    lanes.store(value, pointer, mask);
  else if (runsBackward(access))
    lanes.store(lanes.reverse(value), code.at(pointer, element, 1 - lanes.count),
                lanes.reverse(mask));
  else if (access.alternatesIn(*vectorLoop))
    storeAlternating(access, value, pointer);
  else
    lanes.scatter(value, pointer, laneOffsets(access), mask);
}

void Iteration::storeAlternating(const Access &access, Value value, Value pointer) {
  const Access *partner = findPartner(stage.nest, stage.space, access);
  if (!partner)
    return storeAlternate(lanes, value, nullptr, pointer, mask);
  if (partner > &access)
    unpaired[&access] = value;
  else if (partner->offset + 1 == access.offset)
    storeAlternate(lanes, unpaired.at(partner), value, pointers[partner], mask);
  else
    storeAlternate(lanes, value, unpaired.at(partner), pointer, mask);
}

Value Iteration::accumulate(const Write &write, Value total, bool acrossLanes) {
  auto like = [&](Expr expr) {
    return isa<VectorType>(total.getType()) ? lanes.broadcast(values[expr]) : values[expr];
  };
  Expr term = write.value;
  Value result, active = acrossLanes ? mask : nullptr;
  bool fuses = write.combiner == Combiner::addf && stage.emission.target.hasFMA && isProduct(term);
  if (fuses) {
    Value a = like(term->operands[0]), b = like(term->operands[1]);
    result = code.make<math::FmaOp>(a, b, total);
    for (Value factor : {a, b})
      if (term->isOp<ScaleOp>())
        active = code.both(active, code.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, factor,
                                                            code.real(factor.getType(), 0)));
  } else if (llvm::is_contained({Combiner::maximumf, Combiner::minimumf}, write.combiner)) {
    // Half the instructions of the full op, which would also order zeros by their sign.
    Value next = like(term);
    auto beats = write.combiner == Combiner::maximumf ? arith::CmpFPredicate::OGT
                                                      : arith::CmpFPredicate::OLT;
    result = code.make<arith::SelectOp>(code.make<arith::CmpFOp>(beats, next, total), next, total);
    result = code.make<arith::SelectOp>(
        code.make<arith::CmpFOp>(arith::CmpFPredicate::ORD, next, next), result, next);
  } else {
    result = emitCombine(code, write.combiner, total, like(term));
  }
  return active ? code.make<arith::SelectOp>(active, result, total) : result;
}

} // namespace mlir::ad::codegen

// Unrolls a small nest into ops on flat vectors, with a lane for each iteration.

#include "Fusion/Reads.h"
#include "Fusion/Registers.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;
/// A value of each loop counter.
using Point = SmallVector<int64_t>;

/// Unrolled code takes longer to compile than a kernel, so only a loop is worth much of it.
struct Budget {
  int64_t lanes, registers, instructions;
};
constexpr Budget inLoops{64, 10, 400}, elsewhere{16, 4, 48};
/// The most elements that are fetched one by one, and the most pieces that are stored so.
constexpr size_t mostScatteredParts = 16;

class NestVectorizer {
public:
  NestVectorizer(NestProgram &program, OpBuilder &builder, const Nest &nest,
                 const DenseSet<Value> &overwritten)
      : program(program), pool(program.pool), builder(builder), nest(nest), write(nest.writes[0]),
        overwritten(overwritten), loc(nest.loc), space(program.spaceOf(nest)),
        budget(loopAround(*builder.getBlock()) ? inLoops : elsewhere) {
    int64_t widest = 1;
    for (Expr expr : space.computed)
      widest = std::max(widest, elementBytes(expr->type));
    registerLanes = program.target.vectorBytes / widest;
    mostLanes = std::min(budget.lanes, budget.registers * registerLanes);
  }

  Value run() {
    const Access &target = space.writes[0];
    if (!isRegular(target) || !target.guarded.empty() || !isInjective(write.indices, nest.sizes) ||
        countAlong(write.loops()) > mostLanes)
      return nullptr;
    // In the order of the result's memory, and each with the points that are summed into it.
    SmallVector<Point> results = pointsAlong(write.loops()), terms = pointsAlong(~write.loops());
    llvm::stable_sort(results, [&](const Point &a, const Point &b) {
      return offsetAt(target, a) < offsetAt(target, b);
    });
    auto offsets = llvm::map_to_vector(results, [&](const Point &p) { return offsetAt(target, p); });
    bool isTree = terms.size() > 1 && int64_t(results.size() * terms.size()) <= mostLanes &&
                  llvm::any_of(nest.reads(), [&](Expr e) { return e->loops == nest.allLoops(); });
    int64_t registers =
        isTree ? llvm::divideCeil(results.size() * terms.size(), registerLanes)
               : llvm::divideCeil(results.size(), registerLanes) * terms.size();
    if (registers * int64_t(space.computed.size()) > budget.instructions ||
        (!isTree && results.size() == 1 && terms.size() > 1) ||
        (!write.accumulates() && terms.size() > 1) ||
        (!isWhole(target) && runsOf(offsets).size() > mostScatteredParts))
      return nullptr;

    Value total;
    if (write.init)
      total = splat(pool.constant(write.init), results.size());
    else if (write.accumulates())
      total = read(destination(), target, offsets);
    if (write.accumulates() && !total)
      return nullptr;
    total = isTree ? sumAsTree(total, results, terms) : sumInTurn(total, results, terms);
    return total ? store(total, offsets) : nullptr;
  }

private:
  Value destination() const { return program.destinationOf(write.array); }

  static bool isRegular(const Access &access) {
    return !access.irregularLoops() &&
           llvm::all_of(access.strides, [](const Size &stride) { return stride.isStatic(); });
  }

  /// True if the array is small, and the access lies at known places in it.
  bool isWhole(const Access &access) const {
    auto type = cast<ShapedType>(access.array.getType());
    return type.hasStaticShape() && access.offset.isStatic() && access.irregular.empty() &&
           (type.getNumElements() <= mostLanes || heldVectorOf(access.array));
  }

  SmallVector<int64_t> sizesAlong(LoopSet loops) const {
    return llvm::map_to_vector(llvm::seq<unsigned>(nest.sizes.size()), [&](unsigned loop) {
      return loops & loopBit(loop) ? *nest.sizes[loop].constant() : 1;
    });
  }
  int64_t countAlong(LoopSet loops) const { return ShapedType::getNumElements(sizesAlong(loops)); }
  SmallVector<Point> pointsAlong(LoopSet loops) const { return pointsOf(sizesAlong(loops)); }

  static Point sum(Point a, const Point &b) {
    for (auto [x, y] : llvm::zip(a, b))
      x += y;
    return a;
  }

  static int64_t offsetAt(const Access &access, const Point &point) {
    int64_t offset = 0;
    for (auto [stride, counter] : llvm::zip(access.strides, point))
      offset += *stride.constant() * counter;
    return offset;
  }

  Size startOf(const Access &access) {
    Size start = access.offset;
    for (const auto &[term, stride] : access.irregular)
      start += Size(scalar(term)) * stride;
    return start;
  }

  /// The lanes that go to neighbouring elements, as pairs of the first and their count.
  static SmallVector<std::pair<int64_t, int64_t>> runsOf(ArrayRef<int64_t> offsets) {
    SmallVector<std::pair<int64_t, int64_t>> runs;
    for (auto [lane, offset] : llvm::enumerate(offsets)) {
      if (lane == 0 || offset != offsets[lane - 1] + 1)
        runs.push_back({lane, 0});
      ++runs.back().second;
    }
    return runs;
  }

  Value scalar(Expr expr) {
    Value &value = scalars[expr];
    return value = value ? value : emitScalar(program, builder, loc, expr);
  }

  Value splat(Expr expr, int64_t lanes) {
    return vector::BroadcastOp::create(builder, loc, VectorType::get(lanes, expr->type),
                                       scalar(expr));
  }

  Value indices(ArrayRef<int64_t> values) {
    return arith::ConstantOp::create(builder, loc, builder.getIndexVectorAttr(values));
  }

  /// The elements of `array` at `offsets` from the start of `access`. A lane that is `outside`
  /// gets 0. Null if they lie too far apart.
  Value read(Value array, const Access &access, SmallVector<int64_t> offsets,
             ArrayRef<bool> outside = {}) {
    auto isInside = [&](size_t lane) { return outside.empty() || !outside[lane]; };
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (auto [lane, offset] : llvm::enumerate(offsets)) {
      low = isInside(lane) ? std::min(low, offset) : low;
      high = isInside(lane) ? std::max(high, offset) : high;
    }
    auto type = cast<ShapedType>(array.getType());
    Expr zero = pool.zero(type.getElementType());
    if (low > high || array.getDefiningOp<tensor::EmptyOp>())
      return splat(zero, offsets.size());
    // An op that would fail a check may lie outside its array.
    if (isWhole(access)) {
      if (low + *access.offset.constant() < 0 ||
          high + *access.offset.constant() >= type.getNumElements())
        return nullptr;
      low = -*access.offset.constant();
      high = low + type.getNumElements() - 1;
    } else if (high - low >= 2 * mostLanes) {
      return nullptr;
    }
    Value &loaded = loads[{&access, low, high}];
    if (!loaded)
      loaded = loadVector(builder, loc, array, startOf(access) + low, high - low + 1);
    for (auto [lane, offset] : llvm::enumerate(offsets))
      offset = (isInside(lane) ? offset : high + 1) - low;
    return shuffleLanes(builder, loc, loaded, outside.empty() ? nullptr : splat(zero, 1), offsets);
  }

  Expr at(Expr expr, const Point &point) {
    pool.substitute(expr, llvm::map_to_vector(point, [&](int64_t i) { return pool.integer(i); }));
    return expr;
  }

  /// Null unless each lane's place in the array is known but for a common offset.
  Value readRegularly(Expr expr, ArrayRef<Point> lanes) {
    const Access &access = space.reads.find(expr)->second;
    if (!isRegular(access) || (!access.guarded.empty() && expr->bounds != Bounds::Padded))
      return nullptr;
    SmallVector<bool> outside(access.guarded.empty() ? 0 : lanes.size());
    for (const auto &[index, limit] : access.guarded) {
      for (auto [point, isOutside] : llvm::zip(lanes, outside)) {
        std::optional<int64_t> known = at(index, point)->asInteger();
        if (!known || !limit.isStatic())
          return nullptr;
        isOutside |= *known < 0 || *known >= *limit.constant();
      }
    }
    return read(expr->value, access,
                llvm::map_to_vector(lanes, [&](const Point &p) { return offsetAt(access, p); }),
                outside);
  }

  Value readOneByOne(Expr expr, ArrayRef<Point> lanes) {
    Nest unrolled{loc, {}, {}};
    llvm::MapVector<Expr, int64_t> distinct;
    SmallVector<int64_t> picks;
    for (const Point &point : lanes)
      picks.push_back(distinct.insert({at(expr, point), distinct.size()}).first->second);
    if (distinct.size() > mostScatteredParts)
      return nullptr;
    for (Expr element : llvm::make_first_range(distinct))
      unrolled.writes.push_back({nullptr, {}, element});
    foldViews(program, unrolled, overwritten);
    if (llvm::any_of(unrolled.reads(), [](Expr e) { return e->bounds == Bounds::Padded; }))
      return nullptr;
    auto elements = llvm::map_to_vector(unrolled.roots(), [&](Expr e) { return scalar(e); });
    Value all = vector::FromElementsOp::create(
        builder, loc, VectorType::get(int64_t(elements.size()), expr->type), elements);
    return shuffleLanes(builder, loc, all, nullptr, picks);
  }

  using Vectors = DenseMap<Expr, Value>;

  /// Null if a read cannot be made.
  Value evaluate(Expr expr, ArrayRef<Point> lanes, Vectors &known) {
    if (Value done = known.lookup(expr))
      return done;
    Value value;
    if (expr->is(Kind::Read) && (expr->loops || expr->bounds == Bounds::Padded)) {
      value = readRegularly(expr, lanes);
      value = value ? value : readOneByOne(expr, lanes);
    } else if (!expr->loops && llvm::none_of(subexpressions(expr), [](Expr e) {
                 return e->bounds == Bounds::Padded;
               })) {
      value = splat(expr, lanes.size());
    } else if (expr->is(Kind::Loop)) {
      value = indices(llvm::map_to_vector(lanes, [&](const Point &p) { return p[expr->number]; }));
    } else {
      auto operands =
          llvm::map_to_vector(expr->operands, [&](Expr e) { return evaluate(e, lanes, known); });
      if (llvm::is_contained(operands, Value()))
        return nullptr;
      value = expr->is(Kind::Linear)
                  ? evaluateLinear(expr, operands, lanes.size())
                  : emitApply(builder, expr, operands,
                              VectorType::get(int64_t(lanes.size()), expr->type));
    }
    return known[expr] = value;
  }

  Value evaluateLinear(Expr expr, ValueRange operands, size_t lanes) {
    Value total = indices(SmallVector<int64_t>(lanes, expr->number));
    for (auto [operand, weight] : llvm::zip(operands, expr->coefficients)) {
      Value weights = indices(SmallVector<int64_t>(lanes, weight));
      total = builder.createOrFold<arith::AddIOp>(
          loc, total, builder.createOrFold<arith::MulIOp>(loc, operand, weights));
    }
    return total;
  }

  Value combineLanes(Value a, Value b) {
    return write.accumulates() ? arith::getReductionOp(write.combiner, builder, loc, a, b) : b;
  }

  /// One term of every result at a time, as suits a matrix product.
  Value sumInTurn(Value total, ArrayRef<Point> results, ArrayRef<Point> terms) {
    bool fuses = terms.size() > 1 && write.combiner == Combiner::addf && isProduct(write.value) &&
                 program.target.hasFMA;
    for (const Point &term : terms) {
      auto lanes = llvm::map_to_vector(results, [&](const Point &p) { return sum(p, term); });
      Vectors known;
      Value a = evaluate(fuses ? write.value->operands[0] : write.value, lanes, known);
      Value b = fuses ? evaluate(write.value->operands[1], lanes, known) : a;
      if (!a || !b)
        return nullptr;
      total = fuses ? addProduct(total, a, b) : combineLanes(total, a);
    }
    return total;
  }

  Value addProduct(Value total, Value a, Value b) {
    Value next = math::FmaOp::create(builder, loc, a, b, total);
    if (!write.value->isOp<ScaleOp>())
      return next;
    Value zero = splat(pool.zero(write.value->type), cast<VectorType>(a.getType()).getDimSize(0));
    Value first = arith::CmpFOp::create(builder, loc, arith::CmpFPredicate::UNE, a, zero);
    Value second = arith::CmpFOp::create(builder, loc, arith::CmpFPredicate::UNE, b, zero);
    return arith::SelectOp::create(builder, loc, arith::AndIOp::create(builder, loc, first, second),
                                   next, total);
  }

  /// All terms at once, in the order of the loops, and then neighbours in pairs.
  Value sumAsTree(Value start, ArrayRef<Point> results, ArrayRef<Point> terms) {
    SmallVector<Point> lanes = pointsAlong(nest.allLoops());
    // For each lane that is left, its result and its place among that result's terms.
    SmallVector<std::pair<int64_t, int64_t>> owners(lanes.size());
    for (auto [i, result] : llvm::enumerate(results))
      for (auto [j, term] : llvm::enumerate(terms))
        owners[llvm::lower_bound(lanes, sum(result, term)) - lanes.begin()] = {i, j};
    auto laneOf = [&](int64_t result, int64_t place) -> int64_t {
      return llvm::find(owners, std::pair(result, place)) - owners.begin();
    };
    Vectors known;
    Value left = evaluate(write.value, lanes, known);
    if (!left)
      return nullptr;
    Value neutral = splat(pool.constant(identityOf(write.combiner, write.value->type)), 1);
    while (owners.size() > results.size()) {
      SmallVector<int64_t> evens, odds;
      SmallVector<std::pair<int64_t, int64_t>> survivors;
      for (auto [result, place] : owners) {
        if (place % 2 != 0)
          continue;
        evens.push_back(laneOf(result, place));
        odds.push_back(laneOf(result, place + 1));
        survivors.push_back({result, place / 2});
      }
      Value first = shuffleLanes(builder, loc, left, nullptr, evens);
      left = combineLanes(first, shuffleLanes(builder, loc, left, neutral, odds));
      owners = survivors;
    }
    auto order = llvm::map_to_vector(llvm::seq<int64_t>(results.size()),
                                     [&](int64_t result) { return laneOf(result, 0); });
    return combineLanes(start, shuffleLanes(builder, loc, left, nullptr, order));
  }

  Value store(Value values, ArrayRef<int64_t> offsets) {
    const Access &target = space.writes[0];
    auto type = cast<RankedTensorType>(write.array.getType());
    if (isWhole(target)) {
      int64_t count = type.getNumElements(), lanes = int64_t(offsets.size());
      SmallVector<int64_t> picks = llvm::to_vector(llvm::seq(lanes, lanes + count));
      for (auto [lane, offset] : llvm::enumerate(offsets)) {
        if (uint64_t(offset + *target.offset.constant()) >= uint64_t(count))
          return nullptr;
        picks[offset + *target.offset.constant()] = int64_t(lane);
      }
      if (lanes < count) {
        Value old = destination().getDefiningOp<tensor::EmptyOp>()
                        ? splat(pool.zero(type.getElementType()), count)
                        : loadVector(builder, loc, destination(), 0, count);
        values = shuffleLanes(builder, loc, values, old, picks);
      }
      return holdVector(builder, loc, type, values);
    }
    Value result = destination();
    if (!result)
      return nullptr;
    for (auto [first, count] : runsOf(offsets)) {
      Value part = shuffleLanes(builder, loc, values, nullptr,
                                llvm::to_vector(llvm::seq(first, first + count)));
      Value offset =
          (startOf(target) + offsets[first]).materialize(builder, loc, builder.getIndexType());
      result = kernel::StoreOp::create(builder, loc, type, part, result, offset).getResult();
      program.shapes.set(result, program.shapes.of(write.array));
    }
    return result;
  }

  NestProgram &program;
  ExprPool &pool;
  OpBuilder &builder;
  const Nest &nest;
  const Write &write;
  const DenseSet<Value> &overwritten;
  Location loc;
  LoopSpace space;
  Budget budget;
  int64_t registerLanes, mostLanes;
  DenseMap<Expr, Value> scalars;
  DenseMap<std::tuple<const Access *, int64_t, int64_t>, Value> loads;
};

} // namespace

Value vectorize(NestProgram &program, OpBuilder &builder, const Nest &nest,
                const DenseSet<Value> &overwritten) {
  if (!product(nest.sizes).isStatic() ||
      llvm::any_of(nest.sizes, [](const Size &size) { return size.estimate() > inLoops.lanes; }) ||
      nest.iterations() > double(inLoops.lanes * inLoops.instructions))
    return nullptr;
  return NestVectorizer(program, builder, nest, overwritten).run();
}

} // namespace mlir::ad::codegen

// Upstream has no scatter that sums, and other compilers run a loop of updates one launch at a
// time. So where it can, each element of the result finds its own updates.

#include "AD/Export/Export.h"

#include "AD/Builders/Generic.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Scatter.h"
#include "AD/Builders/Values.h"
#include "AD/Export/Placement.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::ad;

using Combiner = arith::AtomicRMWKind;

/// A parallel form may do this many times the work of a loop, since it runs in vectors.
constexpr double kVectorGain = 16;
/// The same for comparisons of indices, which touch far less memory than the updates do.
constexpr double kComparisonGain = 64;
/// This many comparisons take IREE as long as a hundred steps of a loop.
constexpr double kFewComparisons = 1 << 22;
/// The largest table that is written into the program.
constexpr double kMaxTable = 1 << 17;

namespace {

enum class Form {
  /// Compares each element with the position of each update.
  Compare,
  /// Reads the updates of each element from a table that is made now.
  Table,
  /// Links the updates of each element into a list when the program runs, and follows it.
  List,
};

struct Step {
  const Group *group;
  Form form;
  /// The numbers of the updates of each element, in `width` columns, or -1.
  SmallVector<int32_t> table;
  int64_t width = 0;
};

/// A dimension of a tensor that is partly scattered. A kept one counts as the destination's.
struct Axis {
  bool isPlaced;
  int64_t dim;
  OpFoldResult size;
};

/// Scatters one group after the other, which only a sum allows.
class Gatherer {
public:
  explicit Gatherer(const Placement &placement)
      : p(placement), b(placement.b), combiner(getCombiner(placement.op)), tensor(p.updates) {
    for (auto [dim, size] : llvm::enumerate(p.updateSizes))
      axes.push_back({p.kept[dim].has_value(), p.kept[dim].value_or(dim), size});
  }

  Value emit(ArrayRef<Step> steps) {
    for (const Step &step : steps.drop_back()) {
      Sizes sizes = plan(*step.group);
      apply(step, createZero(b, getTensorType(sizes, getElementTypeOrSelf(tensor)), sizes));
    }
    // A kept dimension may cover only the start of the destination's.
    Sizes sizes = plan(*steps.back().group);
    View part{Sizes(sizes.size(), b.getIndexAttr(0)), sizes, Sizes(sizes.size(), b.getIndexAttr(1)),
              sizes, AffineMap()};
    apply(steps.back(), part.extract(b, p.dest));
    return part.insert(b, tensor, p.dest);
  }

private:
  /// Chooses the axes of the next tensor, in the order of the destination, and gives their sizes.
  Sizes plan(const Group &next) {
    group = &next;
    nextAxes = llvm::filter_to_vector(axes, [&](Axis axis) { return !isScattered(axis); });
    for (int64_t dim : group->to)
      nextAxes.push_back({true, dim, p.destSizes[dim]});
    auto getPlace = [&](Axis axis) {
      for (const Group &other : p.groups)
        if (!axis.isPlaced && llvm::is_contained(other.from, axis.dim))
          return other.to.front();
      return axis.dim;
    };
    llvm::stable_sort(nextAxes, [&](Axis lhs, Axis rhs) { return getPlace(lhs) < getPlace(rhs); });
    return llvm::map_to_vector<6>(nextAxes, [](Axis axis) { return axis.size; });
  }

  bool isScattered(Axis axis) const {
    return !axis.isPlaced && llvm::is_contained(group->from, axis.dim);
  }

  /// The loop of the step's nest that runs over an axis of the next tensor.
  unsigned getLoop(bool isPlaced, int64_t dim) const {
    return llvm::find_if(nextAxes, [&](Axis a) { return a.isPlaced == isPlaced && a.dim == dim; }) -
           nextAxes.begin();
  }

  /// The loops over the group's batch, followed by those over some dimensions of the destination.
  SmallVector<unsigned> getLoops(const Dims &placed) const {
    SmallVector<unsigned> loops;
    for (int64_t dim : group->batch)
      loops.push_back(getLoop(true, *p.kept[dim]));
    for (int64_t dim : placed)
      loops.push_back(getLoop(true, dim));
    return loops;
  }

  AffineMap project(GenericBuilder &nest, ArrayRef<unsigned> loops) {
    return AffineMap::getMultiDimMapWithTargets(nest.getIdentity().getNumDims(), loops,
                                                b.getContext());
  }

  Sizes getBatchSizes(const Sizes &sizes, const Dims &dims) const {
    Sizes all;
    for (int64_t dim : group->batch)
      all.push_back(p.updateSizes[dim]);
    for (int64_t dim : dims)
      all.push_back(sizes[dim]);
    return all;
  }

  Value createNumber(int64_t number) { return createConstant(b, b.getI32Type(), double(number)); }
  Value toNumber(Value index) { return b.createOrFold<arith::IndexCastOp>(b.getI32Type(), index); }
  Value toIndex(Value number) { return arith::IndexCastOp::create(b, b.getIndexType(), number); }
  Value compare(arith::CmpIPredicate predicate, Value lhs, Value rhs) {
    return arith::CmpIOp::create(b, predicate, lhs, rhs);
  }

  /// The row-major number of a position in the group's part of the destination.
  Value numberPosition(function_ref<Value(int64_t, int64_t)> getIndex) {
    Index number(b, 0);
    for (auto [place, dim] : llvm::enumerate(group->to))
      if (!isOneInteger(p.destSizes[dim]))
        number = number * p.destSizes[dim] + getIndex(place, dim);
    return toNumber(number.getValue());
  }

  /// That number for each update, over the batch and the scattered dimensions.
  Value createKeys() {
    GenericBuilder nest(b, getBatchSizes(p.updateSizes, group->from));
    SmallVector<Value> indices(p.updateSizes.size());
    unsigned loop = 0;
    for (int64_t dim : llvm::concat<const int64_t>(group->batch, group->from))
      indices[dim] = nest.getIndex(loop++);
    SmallVector<Value> position = p.emit(indices);
    return nest.collect(numberPosition([&](int64_t, int64_t dim) { return position[dim]; }));
  }

  /// The update that has a row-major number in the scattered dimensions.
  Value readUpdate(ValueRange indices, Value number) {
    SmallVector<Value> at(axes.size());
    Value rest = toIndex(number);
    for (int64_t place = int64_t(axes.size()) - 1; place >= 0; --place) {
      Axis axis = axes[place];
      if (!isScattered(axis)) {
        at[place] = indices[getLoop(axis.isPlaced, axis.dim)];
      } else if (axis.dim == group->from.front()) {
        at[place] = rest;
      } else {
        Value size = Index(b, axis.size).getValue();
        at[place] = b.createOrFold<arith::RemUIOp>(rest, size);
        rest = b.createOrFold<arith::DivUIOp>(rest, size);
      }
    }
    return tensor::ExtractOp::create(b, tensor, at);
  }

  void apply(const Step &step, Value start) {
    tensor = step.form == Form::Compare ? emitComparisons(start)
             : step.form == Form::Table ? emitTable(step, start)
                                        : emitLists(start);
    axes = nextAxes;
  }

  /// A nest over `start` and some more loops, which combines it with the updates that `find` gives
  /// together with whether each counts.
  Value combineAll(Value start, const Sizes &more,
                   function_ref<std::pair<Value, Value>(GenericBuilder &)> find) {
    Sizes loops = getSizes(b, start);
    llvm::append_range(loops, more);
    GenericBuilder nest(b, loops);
    auto [update, counts] = find(nest);
    AffineMap map = nest.getIdentity().getMajorSubMap(nextAxes.size());
    if (more.empty()) {
      Value old = nest.read(start, nest.getIdentity());
      return nest.collect(b.createOrFold<arith::SelectOp>(
          counts, createCombination(b, combiner, old, update), old));
    }
    Value term = b.createOrFold<arith::SelectOp>(counts, update, createZero(b, update.getType()));
    if (nextAxes.empty())
      map = project(nest, {});
    return nest.yield(createSum(b, nest.addOutput(start, map), term)).front();
  }

  Value emitComparisons(Value start) {
    Value keys = createKeys();
    Sizes more;
    for (int64_t dim : group->from)
      if (!isOneInteger(p.updateSizes[dim]))
        more.push_back(p.updateSizes[dim]);
    return combineAll(start, more, [&](GenericBuilder &nest) {
      SmallVector<AffineExpr> ofKeys(project(nest, getLoops({})).getResults()), ofUpdates;
      unsigned loop = nextAxes.size();
      for (Axis axis : axes) {
        if (!isScattered(axis)) {
          ofUpdates.push_back(b.getAffineDimExpr(getLoop(axis.isPlaced, axis.dim)));
          continue;
        }
        ofKeys.push_back(isOneInteger(axis.size) ? b.getAffineConstantExpr(0)
                                                 : b.getAffineDimExpr(loop++));
        ofUpdates.push_back(ofKeys.back());
      }
      Value key = nest.read(keys, AffineMap::get(loop, 0, ofKeys, b.getContext()));
      Value own =
          numberPosition([&](int64_t, int64_t dim) { return nest.getIndex(getLoop(true, dim)); });
      return std::pair(nest.read(tensor, AffineMap::get(loop, 0, ofUpdates, b.getContext())),
                       b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, key, own));
    });
  }

  Value emitTable(const Step &step, Value start) {
    Sizes sizes = getBatchSizes(p.destSizes, group->to), more;
    SmallVector<unsigned> loops = getLoops(group->to);
    if (step.width > 1) {
      more.push_back(sizes.emplace_back(b.getIndexAttr(step.width)));
      loops.push_back(nextAxes.size());
    }
    Value table = arith::ConstantOp::create(
        b, DenseElementsAttr::get(getTensorType(sizes, b.getI32Type()), ArrayRef(step.table)));
    return combineAll(start, more, [&](GenericBuilder &nest) {
      Value number = nest.read(table, project(nest, loops));
      Value counts = createConstant(b, b.getI1Type(), -1);
      if (llvm::is_contained(step.table, -1)) {
        counts = compare(arith::CmpIPredicate::sge, number, createNumber(0));
        number = arith::MaxSIOp::create(b, number, createNumber(0));
      }
      return std::pair(readUpdate(nest.getIndices(), number), counts);
    });
  }

  /// For each element of `sizes`, the first update whose key `matches`, or else their count.
  Value findFirst(Value keys, const Sizes &sizes, int64_t count,
                  function_ref<Value(GenericBuilder &, Value, Value)> matches) {
    Value none = createFilled(b, getTensorType(sizes, b.getI32Type()), sizes, createNumber(count));
    Sizes loops = sizes;
    loops.push_back(b.getIndexAttr(count));
    GenericBuilder nest(b, loops);
    auto ofKeys = llvm::to_vector(llvm::seq<unsigned>(group->batch.size()));
    ofKeys.push_back(sizes.size());
    Value key = nest.read(keys, project(nest, ofKeys));
    Value number = toNumber(nest.getIndex(sizes.size()));
    Value isMatch = matches(nest, key, number);
    Value found = arith::SelectOp::create(b, isMatch, number, createNumber(count));
    Value first = nest.addOutput(none, nest.getIdentity().dropResult(sizes.size()));
    return nest.yield({arith::MinSIOp::create(b, first, found)}).front();
  }

  Value emitLists(Value start) {
    auto count = int64_t(countElements(p.updateSizes, group->from));
    unsigned batch = group->batch.size();
    Value keys = createKeys();
    if (group->from.size() > 1) {
      SmallVector<ReassociationIndices> merged(batch + 1);
      for (int64_t dim : llvm::seq<int64_t>(batch + group->from.size()))
        merged[std::min<int64_t>(dim, batch)].push_back(dim);
      keys = tensor::CollapseShapeOp::create(b, keys, merged);
    }
    using Predicate = arith::CmpIPredicate;
    Value heads =
        findFirst(keys, getBatchSizes(p.destSizes, group->to), count,
                  [&](GenericBuilder &nest, Value key, Value) {
                    return compare(Predicate::eq, key, numberPosition([&](int64_t place, int64_t) {
                                     return nest.getIndex(batch + place);
                                   }));
                  });
    Value links =
        findFirst(keys, getSizes(b, keys), count,
                  [&](GenericBuilder &nest, Value key, Value number) -> Value {
                    Value own = nest.read(keys, nest.getIdentity().dropResult(batch + 1));
                    Value isLater = compare(Predicate::sgt, number, toNumber(nest.getIndex(batch)));
                    return arith::AndIOp::create(b, compare(Predicate::eq, key, own), isLater);
                  });

    GenericBuilder nest(b, getSizes(b, start));
    SmallVector<Value> indices = nest.getIndices();
    SmallVector<Value> inits{nest.read(heads, project(nest, getLoops(group->to))),
                             nest.read(start, nest.getIdentity())};
    auto test = [&](OpBuilder &, Location, ValueRange state) {
      scf::ConditionOp::create(b, compare(Predicate::slt, state[0], createNumber(count)), state);
    };
    auto follow = [&](OpBuilder &, Location, ValueRange state) {
      auto at = llvm::map_to_vector(getLoops({}), [&](unsigned loop) { return indices[loop]; });
      at.push_back(toIndex(state[0]));
      Value next = tensor::ExtractOp::create(b, links, at);
      Value combined = createCombination(b, combiner, state[1], readUpdate(indices, state[0]));
      scf::YieldOp::create(b, ValueRange{next, combined});
    };
    return nest.collect(
        scf::WhileOp::create(b, ValueRange(inits).getTypes(), inits, test, follow).getResult(1));
  }

  const Placement &p;
  ImplicitLocOpBuilder &b;
  Combiner combiner;
  Value tensor;
  const Group *group = nullptr;
  SmallVector<Axis> axes, nextAxes;
};

} // namespace

static bool isSum(Operation *scatter) {
  return llvm::is_contained({Combiner::addf, Combiner::addi}, getCombiner(scatter));
}

/// The inverse of a group's positions, if they are known and it has at most `maxWidth` columns.
static std::optional<Step> makeTable(Placement &p, const Group &group, double maxWidth) {
  std::optional<SmallVector<int64_t>> positions = p.evaluate(group);
  auto from = int64_t(countElements(p.updateSizes, group.from));
  auto to = int64_t(countElements(p.destSizes, group.to));
  double rows = countElements(p.updateSizes, group.batch) * double(to);
  if (!positions || rows > kMaxTable)
    return std::nullopt;
  std::vector<SmallVector<int32_t, 2>> sources(static_cast<size_t>(rows));
  Step step{&group, Form::Table, {}};
  for (auto [number, position] : llvm::enumerate(*positions)) {
    SmallVector<int32_t, 2> &row = sources[number / from * to + position];
    row.push_back(number % from);
    step.width = std::max<int64_t>(step.width, row.size());
  }
  if (double(step.width) > maxWidth || rows * double(step.width) > kMaxTable)
    return std::nullopt;
  for (SmallVector<int32_t, 2> &row : sources) {
    row.resize(step.width, -1);
    llvm::append_range(step.table, row);
  }
  return step;
}

/// The cheapest parallel form of a group, if any is worth its work.
static std::optional<Step> chooseForm(Placement &p, const Group &group) {
  double from = countElements(p.updateSizes, group.from), to = countElements(p.destSizes, group.to);
  // In a loop a step must not pay for the whole of a tensor that it hardly touches.
  bool isRepeated = p.op->getParentOfType<LoopLikeOpInterface>() != nullptr;
  if (isRepeated && to > kVectorGain * from)
    return std::nullopt;
  bool canNumber = std::isinf(to) ? group.to.size() == 1 && from <= kVectorGain : to <= INT32_MAX;
  if (!canNumber)
    return std::nullopt;
  if (from == 1)
    return Step{&group, Form::Compare, {}};
  if (std::isfinite(from + to))
    if (std::optional<Step> step = makeTable(
            p, group, isSum(p.op) ? std::min(from - 1, kVectorGain * (from + to) / to) : 1))
      return step;
  if (isSum(p.op) && std::min(from, to) <= kVectorGain)
    return Step{&group, Form::Compare, {}};
  if (from > INT32_MAX || std::isinf(to))
    return std::nullopt;

  double row = 1;
  for (auto [dim, size] : llvm::enumerate(p.updateSizes))
    if (!llvm::is_contained(group.from, dim) && !llvm::is_contained(group.batch, dim))
      row *= double(getConstantIntValue(size).value_or(1));
  if (from <= kComparisonGain * row || (!isRepeated && from * (from + to) <= kFewComparisons))
    return Step{&group, Form::List, {}};
  return std::nullopt;
}

/// A loop that combines one row in each step. IREE gives wrong values for one of `tensor.insert`.
static Value createRowLoop(const Placement &p) {
  ImplicitLocOpBuilder &b = p.b;
  size_t rank = p.destSizes.size();
  auto isLoop = [&](int64_t dim) { return !p.isRow(dim) && !isOneInteger(p.updateSizes[dim]); };
  auto dims = llvm::to_vector(llvm::seq<int64_t>(p.updateSizes.size()));
  Sizes counts, shape(rank, b.getIndexAttr(1));
  SmallVector<AffineExpr> ofUpdates;
  for (int64_t dim : dims) {
    ofUpdates.push_back(p.isRow(dim) ? b.getAffineDimExpr(*p.kept[dim])
                                     : b.getAffineConstantExpr(0));
    if (p.isRow(dim))
      shape[*p.kept[dim]] = p.updateSizes[dim];
    if (isLoop(dim))
      counts.push_back(p.updateSizes[dim]);
  }
  auto combineRow = [&](ValueRange running, ValueRange tensors) -> SmallVector<Value> {
    OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
    SmallVector<Value> indices(dims.size());
    View source{Sizes(dims.size(), zero), p.updateSizes, Sizes(dims.size(), one), {}, {}};
    for (auto [dim, index] : llvm::zip_equal(llvm::make_filter_range(dims, isLoop), running)) {
      source.offsets[dim] = indices[dim] = index;
      source.sizes[dim] = one;
    }
    source.shape = source.sizes;
    View target{getAsOpFoldResult(p.emit(indices)), shape, Sizes(rank, one), shape, {}};
    for (int64_t dim : dims)
      if (p.isRow(dim))
        target.offsets[*p.kept[dim]] = zero;
    Value row = source.extract(b, p.updates), old = target.extract(b, tensors[0]);
    GenericBuilder nest(b, shape);
    Value update = nest.read(row, AffineMap::get(rank, 0, ofUpdates, b.getContext()));
    Value element = nest.addOutput(old, nest.getIdentity());
    Value combined = nest.yield(createCombination(b, getCombiner(p.op), element, update)).front();
    return {target.insert(b, combined, tensors[0])};
  };
  return createLoopNest(b, counts, p.dest, combineRow).front();
}

static Value createScatterForm(Placement &p, bool forIree) {
  SmallVector<Step> steps;
  for (const Group &group : p.groups)
    if (std::optional<Step> step = chooseForm(p, group))
      steps.push_back(std::move(*step));
  bool isParallel = steps.size() == p.groups.size();
  if (forIree && (!isParallel || llvm::any_of(steps, [](Step &s) { return s.form == Form::List; })))
    if (Value result = createIreeScatter(p))
      return result;
  if (!isParallel)
    return createRowLoop(p);
  // The steps that shrink the tensor come first.
  auto getGrowth = [&](const Step &step) {
    double to = countElements(p.destSizes, step.group->to);
    return std::isinf(to) ? to : to / countElements(p.updateSizes, step.group->from);
  };
  llvm::stable_sort(steps,
                    [&](const Step &l, const Step &r) { return getGrowth(l) < getGrowth(r); });
  return Gatherer(p).emit(steps);
}

void ad::lowerScatter(Operation *scatter, bool forIree) {
  if (llvm::any_of(scatter->getOperandTypes(), [](Type type) {
        return llvm::is_contained(cast<ShapedType>(type).getShape(), 0);
      }))
    return replaceOp(scatter, scatter->getOperand(1));
  if (!isMemoryEffectFree(scatter))
    return lowerToLoops(scatter);
  ImplicitLocOpBuilder b(scatter->getLoc(), scatter);
  Placement placement(b, scatter, /*isOneGroup=*/!isSum(scatter));
  replaceOp(scatter,
            castTo(b, createScatterForm(placement, forIree), scatter->getResult(0).getType()));
}

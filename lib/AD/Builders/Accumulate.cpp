// Adds a term into a tensor under any indexing map. Transposition makes an input's map that of an
// output, where anything but a projected permutation is slow or illegal for a back end. So the nest
// is re-indexed until its output map is one.

#include "AD/Analysis/Products.h"
#include "AD/Analysis/Structured.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::ad;

namespace {

/// The index `stride * position + dilation * tap + offset` of a convolution or a pooling.
struct Window {
  unsigned dim, position, tap;
  int64_t stride, dilation, offset;
  std::optional<int64_t> taps;
};

} // namespace

namespace mlir::ad {

/// Holds a nest whose body is complete, and emits copies of that body.
class Accumulation {
public:
  Accumulation(GenericBuilder &nest, Value term) : nest(nest), b(nest.builder), term(term) {
    nest.trim(term);
    b.restoreInsertionPoint(nest.outer);
  }

  Value addInto(const Destination &destination, AffineMap map) {
    if (llvm::any_of(nest.loops, isZeroInteger))
      return materialize(destination);
    if (term.getType() != destination.type.getElementType())
      return addWidened(destination, map);
    return map.isProjectedPermutation() ? addDirectly(destination, map)
                                        : addIntoPart(destination, map);
  }

private:
  /// Here even a plain loop index may cover only a part of its dimension.
  Value addIntoPart(const Destination &destination, AffineMap map) {
    SmallVector<Value> unbound(nest.loops.size());
    View view = *View::find(b, map, nest.loops, unbound, destination.sizes);
    if (view.map.isProjectedPermutation())
      return addToView(destination, view);
    if (std::optional<unsigned> loop = findReversedLoop(map))
      return addReversed(destination, map, *loop);
    SmallVector<Window> windows = findWindows(map);
    if (windows.empty())
      return scatter(destination, map);
    if (llvm::all_of(windows, isTiling))
      return addTiles(destination, map, windows);
    if (vanishesInPadding(term) &&
        llvm::all_of(windows, [&](const Window &w) { return canPad(w); }))
      return addPhases(destination, map, windows);
    return addTapByTap(destination, map, windows);
  }

  Value materialize(const Destination &destination) {
    return destination.tensor ? destination.tensor
                              : createZero(b, destination.type, destination.sizes);
  }

  /// The term, computed at the insertion point from other elements and indices.
  Value cloneTerm(ValueRange elements, ValueRange indices) {
    IRMapping mapping;
    mapping.map(nest.body->getArguments(), elements);
    for (Operation &op : *nest.body)
      cloneBodyOp(b, op, mapping, indices);
    return mapping.lookupOrDefault(term);
  }

  /// The term in another nest, whose loops `substitution` maps to those of this one.
  Value cloneTerm(GenericBuilder &other, AffineMap substitution) {
    SmallVector<Value> elements = llvm::map_to_vector(nest.inputs, [&](const Access &input) {
      if (substitution.isIdentity())
        return other.read(input.tensor, input.map);
      return other.read({input.tensor, simplifyAffineMap(input.map.compose(substitution))},
                        nest.loops, SmallVector<Value>(nest.loops.size()));
    });
    return cloneTerm(elements, applyMap(b, substitution, other.getIndices()));
  }

  Value addWidened(const Destination &destination, AffineMap map) {
    Type narrow = destination.type.getElementType();
    Value wide =
        destination.tensor ? convertElements(b, destination.tensor, term.getType()) : nullptr;
    wide = addInto({wide, RankedTensorType::get(destination.type.getShape(), term.getType()),
                    destination.sizes},
                   map);
    return convertElements(b, wide, narrow);
  }

  Value addDirectly(const Destination &destination, AffineMap map) {
    bool isFirstWrite = !destination.tensor && map.isPermutation();
    if (auto argument = dyn_cast<BlockArgument>(term);
        isFirstWrite && argument && argument.getOwner() == nest.body.get())
      if (const Access &input = nest.inputs[argument.getArgNumber()]; input.map == map)
        return castTo(b, input.tensor, destination.type);
    Value init = isFirstWrite ? createEmpty(b, destination.type, destination.sizes)
                              : materialize(destination);
    GenericBuilder sum(b, nest.loops);
    Value element = cloneTerm(sum, sum.getIdentity());
    Value running = sum.addOutput(init, map);
    return sum.yield(isFirstWrite ? element : createSum(b, running, element)).front();
  }

  Value addToView(const Destination &destination, const View &view) {
    Value part = destination.tensor ? view.extract(b, destination.tensor) : nullptr;
    part = addDirectly({part, getTensorType(view.shape, term.getType()), view.shape}, view.map);
    // A broadcast along dimensions of size 1 needs no zeros around its sum.
    if (!destination.tensor && isEqualConstantIntOrValueArray(view.sizes, destination.sizes))
      if (auto groups =
              getReassociationIndicesForReshape(cast<ShapedType>(part.getType()), destination.type);
          groups && destination.type.hasStaticShape())
        return tensor::ExpandShapeOp::create(b, destination.type, part, *groups);
    return view.insert(b, part, materialize(destination));
  }

  std::optional<unsigned> findReversedLoop(AffineMap map) const {
    for (AffineExpr result : map.getResults())
      if (std::optional<LinearIndex> index = LinearIndex::match(result))
        for (auto [loop, stride] : index->strides)
          if (stride < 0 && getConstantIntValue(nest.loops[loop]) && countUses(map, loop) == 1)
            return loop;
    return std::nullopt;
  }

  Value addReversed(const Destination &destination, AffineMap map, unsigned loop) {
    SmallVector<AffineExpr> indices(nest.getIdentity().getResults());
    indices[loop] = *getConstantIntValue(nest.loops[loop]) - 1 - indices[loop];
    auto substitution = AffineMap::get(indices.size(), 0, indices, b.getContext());
    GenericBuilder reversed(b, nest.loops);
    return Accumulation(reversed, cloneTerm(reversed, substitution))
        .addIntoPart(destination, simplifyAffineMap(map.compose(substitution)));
  }

  static int64_t countUses(AffineMap map, unsigned loop) {
    return llvm::count_if(map.getResults(),
                          [&](AffineExpr result) { return result.isFunctionOfDim(loop); });
  }

  /// Empty unless every index is a window or has at most one loop, and no loop is in two.
  SmallVector<Window> findWindows(AffineMap map) const {
    SmallVector<Window> windows;
    for (auto [dim, result] : llvm::enumerate(map.getResults())) {
      std::optional<LinearIndex> index = LinearIndex::match(result);
      if (!index || index->strides.size() > 2 || llvm::any_of(index->strides, [&](auto term) {
            return term.second < 0 || countUses(map, term.first) > 1;
          }))
        return {};
      if (index->strides.size() < 2)
        continue;
      std::pair<unsigned, int64_t> position = *index->strides.begin(),
                                   tap = *index->strides.rbegin();
      auto getSizeOrMax = [&](unsigned loop) {
        return getConstantIntValue(nest.loops[loop]).value_or(INT64_MAX);
      };
      bool tiles = tap.second == 1 && position.second == getSizeOrMax(tap.first);
      if (!tiles && getSizeOrMax(position.first) < getSizeOrMax(tap.first))
        std::swap(position, tap);
      windows.push_back({static_cast<unsigned>(dim), position.first, tap.first, position.second,
                         tap.second, index->offset, getConstantIntValue(nest.loops[tap.first])});
    }
    return windows;
  }

  static bool isTiling(const Window &window) {
    return window.dilation == 1 && window.taps == window.stride;
  }

  /// Windows that neither overlap nor leave gaps are a reshape.
  Value addTiles(const Destination &destination, AffineMap map, ArrayRef<Window> windows) {
    SmallVector<AffineExpr> tiledLoops, placement;
    SmallVector<ReassociationIndices> groups;
    Sizes tiledSizes, mergedSizes;
    for (auto [dim, result] : llvm::enumerate(map.getResults())) {
      LinearIndex index = *LinearIndex::match(result);
      if (index.strides.empty()) {
        placement.push_back(result);
        continue;
      }
      const Window *window = llvm::find_if(windows, [&](const Window &w) { return w.dim == dim; });
      bool isWindow = window != windows.end();
      SmallVector<unsigned> loops{index.strides.begin()->first};
      if (isWindow)
        loops = {window->position, window->tap};
      placement.push_back(b.getAffineDimExpr(groups.size()) *
                              (isWindow ? 1 : index.strides.begin()->second) +
                          index.offset);
      groups.emplace_back();
      Index size(b, 1);
      for (unsigned loop : loops) {
        groups.back().push_back(tiledLoops.size());
        tiledLoops.push_back(b.getAffineDimExpr(loop));
        tiledSizes.push_back(nest.loops[loop]);
        size = size * nest.loops[loop];
      }
      mergedSizes.push_back(size);
    }
    Value tiled = addDirectly({nullptr, getTensorType(tiledSizes, term.getType()), tiledSizes},
                              AffineMap::get(nest.loops.size(), 0, tiledLoops, b.getContext()));
    Value merged = tensor::CollapseShapeOp::create(b, tiled, groups);
    GenericBuilder copy(b, mergedSizes);
    return Accumulation(copy, copy.read(merged, copy.getIdentity()))
        .addIntoPart(destination, AffineMap::get(groups.size(), 0, placement, b.getContext()));
  }

  /// Whether the value is an element or a product of two, so that it is 0 in zero padding.
  bool vanishesInPadding(Value value, bool mayMultiply = true) const {
    if (auto widened = value.getDefiningOp<arith::ExtFOp>())
      value = widened.getIn();
    Operation *op = value.getDefiningOp();
    if (!op)
      return value.getParentBlock() == nest.body.get();
    return mayMultiply && isProduct(op) && vanishesInPadding(op->getOperand(0), false) &&
           vanishesInPadding(op->getOperand(1), false);
  }

  /// How many residues of a stride get a nest each, in one dimension.
  static constexpr int64_t kMaxPhases = 4;

  static int64_t countPhases(const Window &window) {
    return window.stride / std::gcd(window.stride, window.dilation);
  }

  bool canPad(const Window &window) const {
    int64_t padded = 0;
    for (const Access &input : nest.inputs) {
      int64_t uses = countUses(input.map, window.position);
      if (uses != llvm::count(input.map.getResults(), b.getAffineDimExpr(window.position)))
        return false;
      padded += uses;
    }
    return padded > 0 && window.taps && std::min(countPhases(window), *window.taps) <= kMaxPhases;
  }

  /// The transpose of a convolution, as convolutions of the padded input with a flipped filter:
  /// one for each residue of the stride, so that none multiplies by the zeros of a dilated input.
  Value addPhases(Destination destination, AffineMap map, ArrayRef<Window> windows) {
    SmallVector<int64_t> counts = llvm::map_to_vector(
        windows, [](const Window &window) { return std::min(countPhases(window), *window.taps); });
    // Phases write to different elements, so each starts from zeros if the destination does.
    bool startsEmpty = !destination.tensor;
    SmallVector<int64_t> strides = computeStrides(counts);
    for (int64_t phase = 0; phase < computeProduct(counts); ++phase)
      destination.tensor =
          addPhase(destination, startsEmpty, map, windows, delinearize(phase, strides));
    return destination.tensor;
  }

  Value addPhase(const Destination &destination, bool startsEmpty, AffineMap map,
                 ArrayRef<Window> windows, ArrayRef<int64_t> firstTaps) {
    Sizes loops = nest.loops;
    SmallVector<AffineExpr> indices(nest.getIdentity().getResults()), output(map.getResults());
    SmallVector<int64_t> padding(loops.size());
    for (auto [window, first] : llvm::zip_equal(windows, firstTaps)) {
      int64_t period = countPhases(window), taps = llvm::divideCeil(*window.taps - first, period);
      int64_t dilation = window.dilation * period / window.stride, pad = dilation * (taps - 1);
      AffineExpr position = indices[window.position], tap = indices[window.tap];
      output[window.dim] = position * window.stride + window.dilation * first + window.offset;
      indices[window.position] = position + tap * dilation;
      indices[window.tap] = first + period * (taps - 1) - tap * period;
      padding[window.position] = pad;
      // The second bound is for an empty input, which touches nothing.
      Index size(b, loops[window.position]);
      loops[window.position] = (size + pad).min(size * (pad + 1));
      loops[window.tap] = b.getIndexAttr(taps);
    }
    auto substitution = AffineMap::get(loops.size(), 0, indices, b.getContext());
    SmallVector<Access> inputs = llvm::map_to_vector(nest.inputs, [&](const Access &input) {
      Access access{pad(input, padding), simplifyAffineMap(input.map.compose(substitution))};
      return access.tensor == input.tensor && !usesPosition(input.map, windows)
                 ? gather(access, loops)
                 : access;
    });
    SmallVector<Value> unbound(loops.size());
    View view = *View::find(b, AffineMap::get(loops.size(), 0, output, b.getContext()), loops,
                            unbound, destination.sizes);
    GenericBuilder phase(b, loops);
    Value element =
        cloneTerm(llvm::map_to_vector(
                      inputs, [&](const Access &in) { return phase.read(in.tensor, in.map); }),
                  {});
    Accumulation sum(phase, element);
    if (!startsEmpty || !destination.tensor)
      return sum.addToView(destination, view);
    Value part =
        sum.addDirectly({nullptr, getTensorType(view.shape, term.getType()), view.shape}, view.map);
    return view.insert(b, part, destination.tensor);
  }

  static bool usesPosition(AffineMap map, ArrayRef<Window> windows) {
    return llvm::any_of(windows, [&](const Window &w) { return map.isFunctionOfDim(w.position); });
  }

  Value pad(const Access &input, ArrayRef<int64_t> padding) {
    Sizes widths = llvm::map_to_vector(input.map.getResults(), [&](AffineExpr e) -> OpFoldResult {
      auto loop = dyn_cast<AffineDimExpr>(e);
      return b.getIndexAttr(loop ? padding[loop.getPosition()] : 0);
    });
    if (llvm::all_of(widths, isZeroInteger))
      return input.tensor;
    Value zero = createZero(b, getElementTypeOrSelf(input.tensor));
    return tensor::PadOp::create(b, Type(), input.tensor, widths, widths, zero);
  }

  /// The same elements in a tensor that a projected permutation reads.
  Access gather(const Access &access, ArrayRef<OpFoldResult> loops) {
    if (access.map.isProjectedPermutation())
      return access;
    auto [projection, sizes] = getUsedLoops(access.map, loops);
    GenericBuilder copy(b, sizes);
    AffineMap map = access.map.compose(inverseAndBroadcastProjectedPermutation(projection));
    return {copy.collect(copy.read(access.tensor, map)), projection};
  }

  /// The projection onto the loops that a map uses, in the order of their use, and their sizes.
  std::pair<AffineMap, Sizes> getUsedLoops(AffineMap map, ArrayRef<OpFoldResult> loops) {
    SetVector<AffineExpr> used;
    Sizes sizes;
    map.walkExprs([&](AffineExpr expression) {
      if (auto loop = dyn_cast<AffineDimExpr>(expression); loop && used.insert(loop))
        sizes.push_back(loops[loop.getPosition()]);
    });
    return {AffineMap::get(loops.size(), 0, used.getArrayRef(), b.getContext()), sizes};
  }

  /// With its taps fixed a window is a strided slice. This needs no padding, so it is exact for
  /// any term.
  Value addTapByTap(const Destination &destination, AffineMap map, ArrayRef<Window> windows) {
    Sizes taps = llvm::map_to_vector(windows, [&](const Window &w) { return nest.loops[w.tap]; });
    auto addTap = [&](ValueRange position, ValueRange sums) -> SmallVector<Value> {
      SmallVector<Value> bound(nest.loops.size());
      for (auto [window, index] : llvm::zip_equal(windows, position))
        bound[window.tap] = index;
      View view = *View::find(b, map, nest.loops, bound, destination.sizes);
      GenericBuilder tap(b, getRunningLoops(nest.loops, bound));
      SmallVector<Value> elements = llvm::map_to_vector(
          nest.inputs, [&](const Access &input) { return tap.read(input, nest.loops, bound); });
      return {Accumulation(tap, cloneTerm(elements, tap.getIndices(bound)))
                  .addToView({sums[0], destination.type, destination.sizes}, view)};
    };
    return createLoopNest(b, taps, materialize(destination), addTap).front();
  }

  /// The last resort, for diagonals and for indices that are not linear.
  Value scatter(const Destination &destination, AffineMap map) {
    auto [projection, sizes] = getUsedLoops(map, nest.loops);
    Value updates = addDirectly({nullptr, getTensorType(sizes, term.getType()), sizes}, projection);
    AffineMap position = map.compose(inverseAndBroadcastProjectedPermutation(projection));
    return createScatterAdd(b, updates, materialize(destination),
                            [&](ValueRange indices) { return applyMap(b, position, indices); });
  }

  GenericBuilder &nest;
  ImplicitLocOpBuilder &b;
  Value term;
};

} // namespace mlir::ad

Value GenericBuilder::accumulate(Value term, const Destination &destination, AffineMap map) {
  // A long sum keeps the precision of its terms, and never has less than that of f32.
  bool isLongSum = llvm::any_of(llvm::enumerate(loops), [&](auto loop) {
    return !isOneInteger(loop.value()) &&
           !llvm::is_contained(map.getResults(), builder.getAffineDimExpr(loop.index()));
  });
  if (isLongSum) {
    if (auto narrowed = term.getDefiningOp<arith::TruncFOp>())
      term = narrowed.getIn();
    term = convertElements(builder, term, getAccumulatorType(term.getType()));
  }
  return Accumulation(*this, term).addInto(destination, map);
}

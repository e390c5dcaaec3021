// Finds the statements of an `affine` nest that are whole-array operations. As `linalg` they need
// no tape, and their adjoints are as parallel as they are.

#include "AD/Import/Raise.h"

#include "AD/Analysis/Structured.h"
#include "AD/Builders/Sizes.h"

#include "mlir/Dialect/Affine/Analysis/AffineAnalysis.h"
#include "mlir/Dialect/Affine/Analysis/Utils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/IR/AffineValueMap.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::affine;

/// Every pair of accesses to a buffer costs a dependence test.
constexpr size_t kMaxAccesses = 128;

static bool isInside(Value value, Operation *op) {
  return op->isAncestor(value.getParentRegion()->getParentOp());
}

static std::optional<int64_t> getTripCount(AffineForOp loop) {
  if (!loop.hasConstantBounds())
    return std::nullopt;
  return llvm::divideCeilSigned(loop.getConstantUpperBound() - loop.getConstantLowerBound(),
                                loop.getStepAsInt());
}

namespace {

/// One index of an access: multiples of the statement's induction variables, and the rest.
struct Subscript {
  std::map<unsigned, int64_t> factors;
  AffineExpr rest;
};

struct Access {
  Operation *op;
  Value memref;
  SmallVector<Subscript> subscripts;
  /// The symbols of each `rest`.
  SmallVector<Value> symbols;
};

/// A store, with the loops around it and the ops that compute its value.
class Statement {
public:
  static std::optional<Statement> match(AffineForOp root, AffineStoreOp store) {
    Statement statement(root, store);
    return statement.analyze() ? std::optional(std::move(statement)) : std::nullopt;
  }

  /// Whether the load gives what the previous iteration stored, if any did.
  bool isRunningValue(Operation *load) const { return llvm::is_contained(running, load); }

  SmallVector<Operation *> getAccesses() const {
    SmallVector<Operation *> ops = running;
    for (const Access &access : accesses)
      ops.push_back(access.op);
    return ops;
  }

  void emit(ImplicitLocOpBuilder &b) {
    Sizes starts, counts;
    Value isEmpty;
    for (AffineForOp loop : loops) {
      Index start = applyBound(b, loop.getLowerBoundMap(), loop.getLowerBoundOperands(), true);
      Index end = applyBound(b, loop.getUpperBoundMap(), loop.getUpperBoundOperands(), false);
      Index count = (end - start).max(0).ceilDiv(loop.getStepAsInt());
      starts.push_back(start);
      counts.push_back(count);
      if (count.getConstant())
        continue;
      Value isZero = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, count.getValue(),
                                           Index(b, 0).getValue());
      isEmpty = isEmpty ? arith::OrIOp::create(b, isEmpty, isZero) : isZero;
    }
    if (llvm::any_of(counts, isZeroInteger))
      return;

    SmallVector<Value> views;
    SmallVector<AffineMap> maps;
    for (const Access &access : accesses)
      std::tie(views.emplace_back(), maps.emplace_back()) =
          createView(b, access, starts, counts, isEmpty);
    auto iterators = llvm::map_to_vector(llvm::seq(loops.size()), [&](unsigned loop) {
      return maps.back().isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                               : utils::IteratorType::reduction;
    });
    linalg::GenericOp::create(
        b, TypeRange(), ValueRange(views).drop_back(), views.back(), maps, iterators,
        [&](OpBuilder &, Location, ValueRange elements) { emitBody(b, elements, starts); });
  }

private:
  Statement(AffineForOp root, AffineStoreOp store) : root(root), store(store) {}

  bool analyze() {
    for (Operation *op = store; op != root;)
      loops.insert(loops.begin(), cast<AffineForOp>(op = op->getParentOp()));
    DenseSet<Value> needed{store.getValue()};
    SmallVector<Operation *> all;
    root.walk([&](Operation *op) { all.push_back(op); });
    for (Operation *op : llvm::reverse(all)) {
      if (llvm::none_of(op->getResults(), [&](Value result) { return needed.contains(result); }))
        continue;
      if (!isa<AffineLoadOp>(op)) {
        computation.push_back(op);
        needed.insert_range(op->getOperands());
      } else if (op->getBlock() == store->getBlock() && MemRefAccess(op) == MemRefAccess(store)) {
        running.push_back(op);
      } else if (!addAccess(op)) {
        return false;
      }
    }
    std::reverse(computation.begin(), computation.end());
    std::reverse(accesses.begin(), accesses.end());
    if (!addAccess(store))
      return false;

    // The op takes the size of each loop from an operand that it indexes alone.
    BitVector isStored(loops.size()), isSized(loops.size());
    for (const Access &access : accesses)
      for (const Subscript &subscript : access.subscripts)
        if (subscript.factors.size() == 1)
          isSized.set(subscript.factors.begin()->first);
    for (const Subscript &subscript : accesses.back().subscripts) {
      for (auto [loop, factor] : subscript.factors) {
        if (subscript.factors.size() > 1 || isStored[loop])
          return false;
        isStored.set(loop);
      }
    }
    return isSized.all() && (isStored.all() || isReduction());
  }

  /// Whether the stored value combines the running one with a term, in an order that is free.
  bool isReduction() {
    Operation *combiner = store.getValue().getDefiningOp();
    if (running.size() != 1 || !running[0]->hasOneUse() || *running[0]->user_begin() != combiner)
      return false;
    if (isa<arith::SubFOp>(combiner))
      return combiner->getOperand(0) == running[0]->getResult(0);
    return isa<arith::AddFOp, arith::AddIOp, arith::MulFOp>(combiner);
  }

  bool addAccess(Operation *op) {
    MemRefAccess access(op);
    AffineValueMap position;
    access.getAccessMap(&position);
    MLIRContext *context = op->getContext();
    Access &added = accesses.emplace_back(Access{op, access.memref, {}, {}});
    SmallVector<AffineExpr> operands;
    for (Value operand : position.getOperands()) {
      auto *loop =
          llvm::find_if(loops, [&](AffineForOp l) { return l.getInductionVar() == operand; });
      if (loop != loops.end()) {
        operands.push_back(getAffineDimExpr(loop - loops.begin(), context));
        continue;
      }
      if (isInside(operand, root))
        return false;
      operands.push_back(getAffineSymbolExpr(added.symbols.size(), context));
      added.symbols.push_back(operand);
    }
    SmallVector<AffineExpr> zeros(loops.size(), getAffineConstantExpr(0, context));
    for (AffineExpr index : position.getAffineMap().getResults()) {
      index = index.replaceDimsAndSymbols(ArrayRef(operands).take_front(position.getNumDims()),
                                          ArrayRef(operands).drop_front(position.getNumDims()));
      AffineExpr rest = index.replaceDims(zeros);
      std::optional<LinearIndex> linear;
      if (index.isPureAffine())
        linear = LinearIndex::match(
            simplifyAffineExpr(index - rest, loops.size(), added.symbols.size()));
      if (!linear)
        return false;
      for (auto [loop, factor] : linear->strides)
        if (factor <= 0 || (linear->strides.size() > 1 && !getTripCount(loops[loop])))
          return false;
      added.subscripts.push_back({linear->strides, rest + linear->offset});
    }
    return true;
  }

  static Index apply(ImplicitLocOpBuilder &b, AffineMap map, ValueRange operands) {
    return {b, makeComposedFoldedAffineApply(b, b.getLoc(), map, getAsOpFoldResult(operands))};
  }

  static Index applyBound(ImplicitLocOpBuilder &b, AffineMap map, ValueRange operands,
                          bool isLower) {
    Index bound = apply(b, map.getSubMap({0}), operands);
    for (unsigned result = 1; result < map.getNumResults(); ++result) {
      Index other = apply(b, map.getSubMap({result}), operands);
      bound = isLower ? bound.max(other) : bound.min(other);
    }
    return bound;
  }

  /// The part of a buffer that an access touches, and the map that reads it.
  std::pair<Value, AffineMap> createView(ImplicitLocOpBuilder &b, const Access &access,
                                         const Sizes &starts, const Sizes &counts, Value isEmpty) {
    Sizes offsets, sizes, strides, shape;
    SmallVector<AffineExpr> results;
    for (const Subscript &subscript : access.subscripts) {
      Index offset =
          apply(b, AffineMap::get(0, access.symbols.size(), subscript.rest), access.symbols);
      Index size(b, 1);
      int64_t stride = 1;
      AffineExpr result = b.getAffineConstantExpr(0);
      for (auto [loop, factor] : subscript.factors) {
        offset = Index(b, starts[loop]) * factor + offset;
        int64_t step = factor * loops[loop].getStepAsInt();
        if (subscript.factors.size() == 1) {
          size = Index(b, counts[loop]);
          stride = std::exchange(step, 1);
        } else {
          size = (Index(b, counts[loop]) - 1) * step + size;
        }
        result = result + b.getAffineDimExpr(loop) * step;
      }
      // The indices of a loop that never runs need not be in bounds, but those of a slice must.
      if (isEmpty && !isZeroInteger(offset))
        offset = Index(
            b, b.createOrFold<arith::SelectOp>(isEmpty, Index(b, 0).getValue(), offset.getValue()));
      offsets.push_back(offset);
      sizes.push_back(size);
      strides.push_back(b.getIndexAttr(stride));
      if (!subscript.factors.empty()) {
        shape.push_back(size);
        results.push_back(result);
      }
    }
    AffineMap map = AffineMap::get(loops.size(), 0, results, b.getContext());
    if (offsets.empty())
      return {access.memref, map};
    MemRefType type = memref::SubViewOp::inferRankReducedResultType(
        decomposeMixedValues(shape).first, cast<MemRefType>(access.memref.getType()), offsets,
        sizes, strides);
    return {memref::SubViewOp::create(b, type, access.memref, offsets, sizes, strides), map};
  }

  void emitBody(ImplicitLocOpBuilder &b, ValueRange elements, const Sizes &starts) {
    IRMapping mapping;
    for (auto [position, loop] : llvm::enumerate(loops)) {
      Index number(b, linalg::IndexOp::create(b, position).getResult());
      mapping.map(loop.getInductionVar(),
                  (number * loop.getStepAsInt() + starts[position]).getValue());
    }
    for (auto [access, element] : llvm::zip_first(ArrayRef(accesses).drop_back(), elements))
      mapping.map(access.op->getResult(0), element);
    for (Operation *load : running)
      mapping.map(load->getResult(0), elements.back());
    for (Operation *op : computation)
      b.clone(*op, mapping);
    linalg::YieldOp::create(b, mapping.lookupOrDefault(store.getValue()));
  }

  AffineForOp root;
  AffineStoreOp store;
  SmallVector<AffineForOp> loops;
  SmallVector<Operation *> computation, running;
  /// The other loads, and then the store.
  SmallVector<Access, 4> accesses;
};

} // namespace

/// Whether the nest is rectangular, and holds only loads, stores and arithmetic.
static bool isPlainNest(AffineForOp root) {
  auto isPlain = [&](Operation *op) {
    auto isOutside = [&](Value value) { return !isInside(value, root); };
    if (auto loop = dyn_cast<AffineForOp>(op))
      return loop.getNumResults() == 0 && llvm::all_of(loop->getOperands(), isOutside);
    if (isa<AffineLoadOp, AffineStoreOp>(op)) {
      Value memref = MemRefAccess(op).memref;
      return isOutside(memref) && cast<MemRefType>(memref.getType()).isStrided();
    }
    return op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
           llvm::none_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>) &&
           llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>);
  };
  return !root.walk([&](Operation *op) -> WalkResult { return success(isPlain(op)); })
              .wasInterrupted();
}

/// Whether, in one run of the nest, `first` may touch an element that `second` touches later.
static bool mayPrecede(Operation *first, Operation *second, AffineForOp root) {
  MemRefAccess from(first), to(second);
  if (!from.isStore() && !to.isStore())
    return false;
  if (from.memref != to.memref)
    return getViewedBuffer(from.memref) == getViewedBuffer(to.memref);
  SmallVector<Value> outer;
  getAffineIVs(*root, outer);
  unsigned common = getNumCommonSurroundingLoops(*first, *second);
  return llvm::any_of(llvm::seq<unsigned>(outer.size() + 1, common + 2), [&](unsigned depth) {
    return !noDependence(checkMemrefAccessDependence(from, to, depth));
  });
}

/// Whether each statement may run to its end before the next starts, and read all before it writes.
static bool canSeparate(ArrayRef<Statement> statements, AffineForOp root) {
  SmallVector<std::pair<Operation *, const Statement *>> accesses;
  for (const Statement &statement : statements)
    for (Operation *op : statement.getAccesses())
      accesses.emplace_back(op, &statement);
  if (accesses.size() > kMaxAccesses)
    return false;
  for (auto [first, from] : accesses) {
    for (auto [second, to] : accesses) {
      bool readsOwnWrite = from == to && isa<AffineStoreOp>(first) && isa<AffineLoadOp>(second) &&
                           !to->isRunningValue(second);
      if ((from > to || readsOwnWrite) && mayPrecede(first, second, root))
        return false;
    }
  }
  return true;
}

static bool raiseNest(AffineForOp root) {
  if (!isPlainNest(root))
    return false;
  std::vector<Statement> statements;
  WalkResult matched = root.walk([&](AffineStoreOp store) -> WalkResult {
    std::optional<Statement> statement = Statement::match(root, store);
    if (statement)
      statements.push_back(std::move(*statement));
    return success(statement.has_value());
  });
  if (matched.wasInterrupted() || !canSeparate(statements, root))
    return false;
  ImplicitLocOpBuilder b(root.getLoc(), root);
  for (Statement &statement : statements)
    statement.emit(b);
  root.erase();
  return true;
}

/// Moves the one carry of an innermost loop into memory, where a statement can find it. That is the
/// element that its result is stored to, if there is one, so that outer loops can join.
static void keepCarryInMemory(AffineForOp loop) {
  if (loop.getNumResults() != 1 || !isa<FloatType>(loop.getResult(0).getType()) ||
      !loop.getBody()->getOps<AffineForOp>().empty())
    return;
  Value result = loop.getResult(0);
  auto store = dyn_cast<AffineStoreOp>(loop->getNextNode());
  if (store && store.getValue() != result)
    store = nullptr;
  WalkResult isApart = loop.getBody()->walk([&](Operation *op) -> WalkResult {
    auto load = dyn_cast<AffineLoadOp>(op);
    if (load && store && getViewedBuffer(load.getMemRef()) == getViewedBuffer(store.getMemRef()))
      store = nullptr;
    return success(load || isMemoryEffectFree(op));
  });
  if (isApart.wasInterrupted())
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value memref = store ? store.getMemRef()
                       : memref::AllocaOp::create(b, MemRefType::get({}, result.getType()));
  AffineMap map = store ? store.getAffineMap() : b.getEmptyAffineMap();
  ValueRange indices = store ? store.getMapOperands() : ValueRange();
  AffineStoreOp::create(b, loop.getInits()[0], memref, map, indices);
  auto plain = AffineForOp::create(b, loop.getLowerBoundOperands(), loop.getLowerBoundMap(),
                                   loop.getUpperBoundOperands(), loop.getUpperBoundMap(),
                                   loop.getStepAsInt());
  result.replaceAllUsesWith(AffineLoadOp::create(b, memref, map, indices));
  b.setInsertionPointToStart(plain.getBody());
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), plain.getInductionVar());
  mapping.map(loop.getRegionIterArgs()[0], AffineLoadOp::create(b, memref, map, indices));
  for (Operation &op : loop.getBody()->without_terminator())
    b.clone(op, mapping);
  AffineStoreOp::create(b, mapping.lookupOrDefault(loop.getYieldedValues()[0]), memref, map,
                        indices);
  if (store)
    store.erase();
  loop.erase();
}

void ad::raiseNests(func::FuncOp function) {
  SmallVector<AffineForOp> loops;
  function.walk([&](AffineForOp loop) { loops.push_back(loop); });
  llvm::for_each(loops, keepCarryInMemory);
  function.walk<WalkOrder::PreOrder>([](AffineForOp loop) {
    return raiseNest(loop) ? WalkResult::skip() : WalkResult::advance();
  });
}

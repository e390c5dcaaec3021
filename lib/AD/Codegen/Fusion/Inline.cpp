// Chooses between storing an array and computing it where it is read.

#include "Fusion/Inline.h"

#include "Fusion/Reads.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::ad::codegen {
namespace {

/// Work of this many cycles a vector costs about as much as a store and a load.
constexpr double cheapCycles = 6;
/// A reader with more iterations than this for each element is a broadcast or a window.
constexpr double mostReuse = 1.5;
/// An array that is larger than all that it is made from is worth more work to avoid.
constexpr double expandingCycles = 14;
/// What a stencil may spend on computing its neighbours again, if its array would leave the cache.
constexpr double haloCycles = 60;
constexpr int64_t maxUnrolledTerms = 9;
constexpr int64_t maxUnrolledWrites = 4;

/// Removes `loops` from `nest`, and returns its write at each of their values.
SmallVector<Write, 1> unroll(ExprPool &pool, Nest &nest, LoopSet loops) {
  SmallVector<int64_t> counts;
  Shape kept;
  for (auto [loop, size] : llvm::enumerate(nest.sizes)) {
    if (loops & loopBit(loop))
      counts.push_back(*size.constant());
    else
      kept.push_back(size);
  }
  SmallVector<Write, 1> writes;
  for (int64_t position : llvm::seq(computeProduct(counts))) {
    SmallVector<int64_t> point = delinearize(position, computeStrides(counts));
    SmallVector<Expr> values;
    unsigned fixed = 0, free = 0;
    for (unsigned loop : llvm::seq<unsigned>(nest.sizes.size()))
      values.push_back(loops & loopBit(loop) ? pool.integer(point[fixed++]) : pool.loop(free++));
    Nest step = nest;
    step.reindex(pool, kept, values);
    writes.push_back(step.writes[0]);
  }
  nest.sizes = kept;
  return writes;
}

/// The product of the sizes of `loops`, or 0 if it is dynamic.
int64_t countOf(const Nest &nest, LoopSet loops) {
  Size count = 1;
  for (auto [loop, size] : llvm::enumerate(nest.sizes))
    if (loops & loopBit(loop))
      count *= size;
  return count.constant().value_or(0);
}

/// A sum of a few terms is elementwise work, which fuses and vectorizes along the other loops.
void unrollShortSum(NestProgram &program, Nest &nest) {
  Write &write = nest.writes[0];
  LoopSet summed = nest.allLoops() & ~write.loops();
  int64_t terms = countOf(nest, summed);
  if (!write.init || terms <= 1 || terms > (matrixFactors(nest) ? 3 : maxUnrolledTerms) ||
      terms * nest.expressions().size() > maxNestExpressions)
    return;
  Expr total = program.pool.constant(write.init);
  SmallVector<Write, 1> steps = unroll(program.pool, nest, summed);
  for (const Write &step : steps)
    total = combine(program.pool, step.combiner, total, step.value);
  write = {write.array, steps[0].indices, total};
  program.normalize(nest);
}

/// Sums over a long loop into a few coordinates become one sum for each coordinate.
void unrollCoordinates(NestProgram &program, Nest &nest) {
  const Write &write = nest.writes[0];
  if (!write.accumulates() || write.indices.empty() || matrixFactors(nest) ||
      !write.indices.back()->is(ExprNode::Kind::Loop))
    return;
  LoopSet coordinates = write.indices.back()->loops;
  int64_t count = countOf(nest, coordinates),
          terms = countOf(nest, nest.allLoops() & ~write.loops());
  if (count <= 1 || count > maxUnrolledWrites || (terms != 0 && terms < 16) ||
      count * nest.expressions().size() > maxNestExpressions)
    return;
  nest.writes = unroll(program.pool, nest, coordinates);
  program.normalize(nest);
}

class Inliner {
public:
  Inliner(NestProgram &program, Block &block)
      : program(program), users(program.usersIn(block)), updates(program, block) {}

  void visit(Nest &producer) {
    if (producer.writes.size() == 1) {
      unrollShortSum(program, producer);
      unrollCoordinates(program, producer);
    }
    if (!program.isMap(producer))
      return;
    Value array = producer.writes[0].array;
    SmallVector<Nest *, 2> consumers = users.lookup(array);
    bool isFree = isView(program, producer);
    if (!isFree && (escapes(array) || !paysToRecompute(producer, consumers)))
      return;
    // A window finds a small array with its border in cache, and needs no masks there.
    if (llvm::any_of(consumers, [&](Nest *consumer) {
          return isReadPadded(*consumer, array) &&
                 consumer->iterations() > mostReuse * producer.iterations();
        }))
      return;
    SmallVector<Nest> updated;
    for (Nest *consumer : consumers) {
      updated.push_back(*consumer);
      if ((!isFree && matrixFactors(*consumer)) || failed(inlineInto(producer, updated.back())))
        return;
    }
    for (auto [consumer, inlined] : llvm::zip(consumers, updated))
      *consumer = std::move(inlined);
  }

private:
  /// Without an array, whether any is.
  static bool isReadPadded(const Nest &nest, Value array) {
    return llvm::any_of(nest.reads(), [&](Expr read) {
      return read->bounds == Bounds::Padded && (!array || read->value == array);
    });
  }

  /// Such nests cannot share a kernel, since a tile would need the rows of its neighbours.
  static bool isPartOfStencil(const Nest &producer, ArrayRef<Nest *> consumers) {
    return isReadPadded(producer, nullptr) || llvm::any_of(consumers, [&](Nest *consumer) {
             return consumer->sizes != producer.sizes || isReadPadded(*consumer, nullptr);
           });
  }

  bool paysToRecompute(const Nest &producer, ArrayRef<Nest *> consumers) {
    double evaluations = 0;
    for (Nest *consumer : consumers) {
      for (Expr read : consumer->reads()) {
        if (read->value != producer.writes[0].array)
          continue;
        if (consumer->iterations() > mostReuse * producer.iterations())
          return false;
        evaluations += consumer->iterations();
      }
    }
    if (evaluations <= producer.iterations())
      return true;
    double cycles = 0;
    int streams = 0;
    for (Expr expr : producer.expressions()) {
      if (!expr->loops)
        continue;
      cycles += cyclesOf(expr) + (expr->bounds == Bounds::Trusted ? 0 : 2);
      streams += expr->is(ExprNode::Kind::Read) && expr->loops == producer.allLoops();
    }
    if (isPartOfStencil(producer, consumers) &&
        program.bytesOf(producer.writes[0].array) >= double(program.target.l2Bytes) / 2)
      return cycles * (evaluations / producer.iterations() - 1) <= haloCycles;
    return cycles <= (streams == 0 ? expandingCycles : streams == 1 ? cheapCycles : 0);
  }

  LogicalResult inlineInto(const Nest &producer, Nest &consumer) {
    for (Value array : consumer.outputs())
      if (program.destinationOf(array) == producer.writes[0].array)
        return failure();
    if (failed(inlineMap(program, producer, consumer)))
      return failure();
    return success(fitsOneNest(consumer) && updates.allowReads(consumer, producer.inputs()));
  }

  NestProgram &program;
  DenseMap<Value, SmallVector<Nest *, 2>> users;
  InPlaceUpdates updates;
};

} // namespace

bool fitsOneNest(const Nest &nest) {
  return nest.expressions().size() <= maxNestExpressions &&
         nest.inputs().size() + nest.writes.size() <= maxNestArrays;
}

bool readsOnlyWhatItWrites(const Nest &nest, const Write &write, Value destination) {
  return !write.accumulates() && isInjective(write.indices, nest.sizes) && llvm::all_of(nest.reads(), [&](Expr read) {
    return read->value != destination || ArrayRef(read->operands) == ArrayRef(write.indices);
  });
}

InPlaceUpdates::InPlaceUpdates(NestProgram &program, Block &block) : program(program) {
  for (Operation &op : block) {
    int64_t position = positions.size();
    positions[&op] = position;
    // What a branch or a loop updates, it updates at its own position.
    op.walk([&](Operation *nested) {
      for (Value tensor : program.updatedBy(nested))
        firstUpdate.try_emplace(tensor, position);
    });
  }
}

bool InPlaceUpdates::allowReads(const Nest &nest, ArrayRef<Value> tensors) const {
  int64_t position = positions.lookup(program.positionOf(nest));
  return llvm::all_of(tensors, [&](Value tensor) {
    int64_t update = firstUpdate.lookup_or(tensor, INT64_MAX);
    return position < update ||
           (position == update && readsOnlyWhatItWrites(nest, nest.writes[0], tensor));
  });
}

void inlineProducers(NestProgram &program, Block &block) {
  Inliner inliner(program, block);
  for (Nest *nest : program.nestsIn(block))
    inliner.visit(*nest);
  program.eraseDeadCode(block);
}

} // namespace mlir::ad::codegen

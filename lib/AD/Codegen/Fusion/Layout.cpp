// Puts transposed copies before and after a nest, so that its vectors are contiguous.

#include "Fusion/NestProgram.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::ad::codegen {
namespace {

/// For a transposition that does not stay in the nearest cache.
constexpr double copyCyclesPerElement = 0.6;
constexpr double unalignedSlowdown = 1.2;
/// A nest must take less than this share of its time to be worth a second copy of an array.
constexpr double invariantCopyMargin = 0.8;

class LayoutChooser {
public:
  LayoutChooser(NestProgram &program, Nest &nest)
      : program(program), pool(program.pool), nest(nest), space(program.spaceOf(nest)) {}

  void run() {
    if (std::optional<std::array<Expr, 2>> factors = matrixFactors(nest))
      layOutProduct(*factors);
    else if (!(nest.writes.size() == 1 && nest.writes[0].value->is(ExprNode::Kind::Read) &&
               !nest.writes[0].accumulates()))
      layOutElementwise();
  }

private:
  /// The loops of `set`, by falling stride in `access`.
  SmallVector<unsigned> byStride(LoopSet set, const Access &access) {
    auto loops = llvm::filter_to_vector(llvm::seq<unsigned>(nest.sizes.size()),
                                        [&](unsigned loop) { return set & loopBit(loop); });
    llvm::stable_sort(loops, [&](unsigned a, unsigned b) {
      return access.strides[a].estimate() > access.strides[b].estimate();
    });
    return loops;
  }

  SmallVector<unsigned> endingIn(ArrayRef<unsigned> last, LoopSet all, const Access &access) {
    for (unsigned loop : last)
      all &= ~loopBit(loop);
    SmallVector<unsigned> order = byStride(all, access);
    llvm::append_range(order, last);
    return order;
  }

  void transposeRead(Expr read, ArrayRef<unsigned> last) {
    Operation *first = program.positionOf(nest);
    while (first->getPrevNode() && program.nestAt(first->getPrevNode()) == &nest)
      first = first->getPrevNode();
    OpBuilder builder(first);
    Expr copy =
        program.materialize(builder, nest, read, endingIn(last, read->loops, space.reads[read]));
    replacements[read] = copy;
  }

  /// The nest writes new arrays, and a nest after it moves them into `array`.
  void transposeWrites(Value array, ArrayRef<unsigned> last, const Access &access) {
    OpBuilder builder(array.getDefiningOp());
    SmallVector<unsigned> order = endingIn(last, access.loops(), access);
    Shape shape;
    SmallVector<Expr, 4> indices, renamed(nest.sizes.size(), pool.integer(0));
    for (unsigned loop : order) {
      renamed[loop] = pool.loop(shape.size());
      shape.push_back(nest.sizes[loop]);
      indices.push_back(pool.loop(loop));
    }
    Nest copy{nest.loc, nest.sizes, {}};
    for (Write &write : nest.writes) {
      if (write.array != array)
        continue;
      Value transposed = program.addArrayOf(builder, nest.loc, write.value->type, shape);
      copy.writes.push_back({array, write.indices, pool.read(transposed, indices),
                             write.init ? Combiner::assign : write.combiner});
      write.array = transposed;
      write.indices = indices;
      if (write.accumulates() && !write.init)
        write.init = identityOf(write.combiner, write.value->type);
    }
    copy.reindex(pool, shape, renamed);
    Operation *placeholder = array.getDefiningOp();
    while (placeholder->getNextNode() && program.nestAt(placeholder->getNextNode()) == &nest)
      placeholder->moveAfter(placeholder->getNextNode());
    program.define(copy);
    program.redefine(nest);
  }

  void finish() {
    nest.replace(pool, replacements);
  }

  /// A copy that is made once before a loop costs next to nothing, so a matrix with short rows can
  /// lie as suits each of its readers.
  void layOutInvariants() {
    double bestCycles = invariantCopyMargin * chooseSchedule(nest, space, program.target).cycles;
    SmallVector<Expr> best;
    unsigned bestLoop = 0;
    for (unsigned loop : space.loops()) {
      LoopSpace trial = space;
      SmallVector<Expr> copied;
      for (auto &[read, access] : trial.reads) {
        if (!(access.loops() & loopBit(loop)) || access.isContiguousIn(loop) ||
            !isLoopInvariant(read) || !access.guarded.empty() ||
            space.sizes[loop] != nest.sizes[loop] || !product(nest.sizes).isStatic() ||
            space.footprint(access) * double(elementBytes(read->type)) >
                double(program.target.l2Bytes) / 2)
          continue;
        access.irregular.clear();
        access.strides[loop] = 1;
        copied.push_back(read);
      }
      if (Schedule schedule = chooseSchedule(nest, trial, program.target);
          schedule.vectorLoop == loop && schedule.cycles < bestCycles) {
        bestCycles = schedule.cycles;
        best = copied;
        bestLoop = loop;
      }
    }
    for (Expr read : best)
      transposeRead(read, bestLoop);
    finish();
    space = program.spaceOf(nest);
  }

  void layOutElementwise() {
    if (llvm::any_of(nest.reads(), [&](Expr read) { return isLoopInvariant(read); }))
      layOutInvariants();
    Schedule schedule = chooseSchedule(nest, space, program.target, /*mayTranspose=*/true);
    if (!schedule.vectorLoop)
      return;
    unsigned loop = *schedule.vectorLoop;
    LoopSet coalesced = 0;
    for (auto [part, whole] : llvm::enumerate(space.coalescedInto))
      coalesced |= whole == loop ? loopBit(part) : 0;
    auto isStrided = [&](const Access &access) {
      return (access.loops() & loopBit(loop)) && paysToTranspose(space, access, loop);
    };
    for (const auto &[read, access] : space.reads)
      if (isStrided(access))
        transposeRead(read, byStride(coalesced, access));
    finish();
    llvm::MapVector<Value, const Access *> strided;
    for (auto [write, access] : llvm::zip(nest.writes, space.writes))
      if (isStrided(access) && isInjective(write.indices, nest.sizes))
        strided.insert({write.array, &access});
    for (auto [array, access] : strided)
      transposeWrites(array, byStride(coalesced, *access), *access);
  }

  /// How many elements are contiguous in each of `accesses`, along the last of `loops`.
  double runLength(ArrayRef<unsigned> loops, ArrayRef<const Access *> accesses) {
    Size length = 1;
    for (unsigned loop : llvm::reverse(loops)) {
      if (llvm::any_of(accesses,
                       [&](const Access *access) { return access->strides[loop] != length; }))
        break;
      length *= nest.sizes[loop];
    }
    return length.estimate();
  }

  bool isLoopInvariant(Expr read) {
    Block *block = program.positionOf(nest)->getBlock();
    return isa<LoopLikeOpInterface>(block->getParentOp()) &&
           llvm::none_of(subexpressions(read), [&](Expr expr) {
             return expr->value && Value(expr->value).getParentBlock() == block;
           });
  }

  /// Either factor can give the columns, from where it lies or from a copy, and so can the result.
  void layOutProduct(std::array<Expr, 2> factors) {
    struct Choice {
      Expr b;
      SmallVector<unsigned> columns;
      bool copiesB, copiesC;
    };
    std::optional<Choice> best;
    double bestCycles = INFINITY;
    const Access &c = space.writes[0];
    for (int side : {0, 1}) {
      Expr a = factors[side], b = factors[1 - side];
      const Access &accessB = space.reads[b];
      double rows = 1;
      for (unsigned loop : space.loops())
        if (c.loops() & ~b->loops & loopBit(loop))
          rows = std::max(rows, space.estimates[loop]);
      for (auto [copiesB, copiesC] :
           {std::pair(false, false), {true, false}, {false, true}, {true, true}}) {
        SmallVector<unsigned> loops =
            byStride(c.loops() & b->loops & ~a->loops, copiesB || !copiesC ? c : accessB);
        SmallVector<const Access *> inPlace;
        double copied = 0;
        if (copiesB)
          copied += space.footprint(accessB) * (isLoopInvariant(b) ? 0.1 : 1);
        else
          inPlace.push_back(&accessB);
        if (copiesC)
          copied += space.footprint(c);
        else
          inPlace.push_back(&c);
        double columns = runLength(loops, inPlace);
        double cycles = copied * copyCyclesPerElement +
                        chooseRegisterTile(rows, columns, a->type, program.target).cycles *
                            nest.iterations() / (rows * columns);
        // The caller's arrays are seldom aligned to a cache line, and a copy is.
        if (!copiesB && isLoopInvariant(b) && isa<BlockArgument>(b->value))
          cycles *= unalignedSlowdown;
        if (columns > 1 && cycles < bestCycles) {
          bestCycles = cycles;
          best = {b, loops, copiesB, copiesC};
        }
      }
    }
    if (best && best->copiesB)
      transposeRead(best->b, best->columns);
    finish();
    if (best && best->copiesC)
      transposeWrites(nest.writes[0].array, best->columns, c);
  }

  NestProgram &program;
  ExprPool &pool;
  Nest &nest;
  LoopSpace space;
  DenseMap<Expr, Expr> replacements;
};

} // namespace

void chooseLayouts(NestProgram &program, Block &block) {
  for (Nest *nest : program.nestsIn(block))
    LayoutChooser(program, *nest).run();
}

} // namespace mlir::ad::codegen

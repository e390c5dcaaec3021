// Groups nests that can work through the same rows together, while those are in cache.

#include "Fusion/Graph.h"
#include "Fusion/Inline.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace mlir::ad::codegen {
namespace {

/// Each task keeps a sum of its own of up to this size.
constexpr double maxPartialBytes = 512 << 10;
/// A matrix that every tile multiplies by must stay in cache. Storing what lies between two stages
/// costs more than reading it from half of a small one.
constexpr double maxSharedBytes = 256 << 10;
/// A kernel has no more tasks than its shared loop has steps, so a heavy nest needs enough of them.
/// This does not depend on the number of threads, and so neither do the kernels.
const double heavyCycles = 80000, fewestHeavySteps = getenv("FHS") ? atof(getenv("FHS")) : 16;
constexpr size_t maxStages = 200;
/// This bounds a kernel's code, since LLVM takes time quadratic in the size of a function.
constexpr double maxBodyCycles = 4000;

using Loop = std::pair<Nest *, unsigned>;

/// The rows of `array` that `loop` reaches, if they are the same in every access.
std::optional<Rows> rowsReached(NestProgram &program, const Nest &nest, Value array,
                                unsigned loop) {
  SmallVector<ArrayRef<Expr>> accesses;
  for (const Write &write : nest.writes)
    if (write.array == array || program.destinationOf(write.array) == array)
      accesses.push_back(write.indices);
  for (Expr read : nest.reads())
    if (read->value == array)
      accesses.push_back(read->operands);
  auto rows = llvm::map_to_vector(accesses,
                                  [&](ArrayRef<Expr> at) { return rowsOf(at, loop, nest.sizes); });
  return llvm::all_equal(rows) ? rows.front() : std::nullopt;
}

class SweepFormer {
public:
  SweepFormer(NestProgram &program, Block &block)
      : program(program), block(block), graph(program, block), users(program.usersIn(block)),
        nests(program.nestsIn(block)) {
    for (auto [position, nest] : llvm::enumerate(nests))
      positions[nest] = position;
  }

  SmallVector<Kernel> run() {
    findLinks();
    // Loops that index the same rows form a class. The one that keeps most in cache goes first.
    llvm::MapVector<Loop, std::pair<double, SmallVector<const Link *>>> byClass;
    for (const Link &link : links) {
      auto &[saved, members] = byClass[classes.getLeaderValue(link.producer)];
      saved += link.savedBytes;
      members.push_back(&link);
    }
    auto ranked = byClass.takeVector();
    llvm::stable_sort(ranked, [](auto &a, auto &b) { return a.second.first > b.second.first; });
    // A join that a step in between prevents may succeed once that step has joined.
    for (auto &entry : ranked)
      for (int round = 0; round < 3; ++round)
        for (const Link *link : entry.second.second)
          tryJoin(*link);

    graph.reorder();
    SmallVector<Kernel> kernels;
    for (Nest *nest : program.nestsIn(block))
      if (graph.groupOf(nest).front() == nest)
        kernels.push_back({SmallVector<Nest *, 1>(graph.groupOf(nest))});
    return kernels;
  }

private:
  struct Link {
    Loop producer, consumer;
    double savedBytes;
  };

  bool suitsSweep(Nest &nest, unsigned loop) {
    auto [entry, isNew] = suitable.try_emplace({&nest, loop}, false);
    if (!isNew || !canSweep(program, nest, loop))
      return entry->second;
    LoopSpace space = program.spaceOf(nest);
    double steps = nest.sizes[loop].estimate();
    if (steps < fewestHeavySteps && estimateCycles(nest, space, program.target) > heavyCycles)
      return false;
    // Tiles of the loop along which an array is contiguous would be short runs.
    auto isCutAcross = [&](const Access &access) {
      return access.strides[loop] == 1 && space.footprint(access) > 4 * steps;
    };
    bool isProduct = matrixFactors(nest).has_value();
    auto isTooLarge = [&](const Access &access) {
      return isProduct && access.strides[loop] == 0 &&
             (!product(program.shapes.of(access.array)).isStatic() ||
              std::min(program.bytesOf(access.array),
                       space.footprint(access) * elementBytes(nest.writes[0].value->type)) >
                  maxSharedBytes);
    };
    bool suits =
        llvm::none_of(space.writes, isCutAcross) && llvm::none_of(space.writes, isTooLarge);
    for (const auto &read : space.reads)
      suits &= !isTooLarge(read.second) &&
               !(isCutAcross(read.second) && space.footprint(read.second) >= nest.iterations());
    return entry->second = suits;
  }

  bool agree(Loop producer, Loop consumer, Value array) {
    std::optional<Rows> rows = rowsReached(program, *producer.first, array, producer.second);
    return rows && rows == rowsReached(program, *consumer.first, array, consumer.second);
  }

  void findLinks() {
    for (Nest *producer : nests) {
      for (Value array : producer->outputs()) {
        for (Nest *consumer : users.lookup(array)) {
          for (auto [from, size] : llvm::enumerate(producer->sizes)) {
            for (unsigned to : llvm::seq<unsigned>(consumer->sizes.size())) {
              Loop a{producer, from}, b{consumer, to};
              if (size != consumer->sizes[to] || !agree(a, b, array) ||
                  !suitsSweep(*producer, from) || !suitsSweep(*consumer, to))
                continue;
              // Outer dimensions win ties, unless one row of them overflows the cache.
              double bytes = program.bytesOf(array);
              Rows rows = *rowsReached(program, *producer, array, from);
              double share = bytes / size.estimate() > maxSharedBytes ? 0.4 : 1;
              links.push_back({a, b, bytes * share * (1 - 0.02 * rows.dim)});
              classes.unionSets(a, b);
            }
          }
        }
      }
    }
  }

  double bodyCycles(ArrayRef<Nest *> group) {
    double cycles = 0;
    for (Nest *nest : group) {
      auto [known, isNew] = bodyCyclesOf.try_emplace(nest);
      if (isNew)
        known->second = cyclesOf(nest->expressions());
      cycles += known->second;
    }
    return cycles;
  }

  void tryJoin(const Link &link) {
    auto [a, loopA] = link.producer;
    auto [b, loopB] = link.consumer;
    ArrayRef<Nest *> first = graph.groupOf(a), second = graph.groupOf(b);
    if (first.front() == second.front() || first.size() + second.size() > maxStages ||
        a->swept.value_or(loopA) != loopA || b->swept.value_or(loopB) != loopB ||
        bodyCycles(first) + bodyCycles(second) > maxBodyCycles)
      return;
    std::optional<unsigned> oldA = std::exchange(a->swept, loopA),
                            oldB = std::exchange(b->swept, loopB);
    if (canFollow(first, second) && canFollow(second, first) && succeeded(graph.join(a, b)))
      return;
    a->swept = oldA;
    b->swept = oldB;
  }

  /// True if `updater` may overwrite `tensor` tile by tile, with `user` in the same kernel.
  bool canOverwrite(Nest *updater, Value tensor, Nest *user) {
    return positions[user] < positions[updater] &&
           llvm::none_of(
               user->outputs(),
               [&](Value array) { return program.destinationOf(array) == tensor; }) &&
           agree({updater, *updater->swept}, {user, *user->swept}, tensor);
  }

  /// True if nothing needs `tensor` as it was, once `updater` has begun on it.
  bool isLastUse(Nest *updater, Value tensor) {
    return !escapes(tensor) &&
           llvm::all_of(users.lookup(tensor),
                        [&](Nest *user) { return positions[user] <= positions[updater]; }) &&
           (!llvm::is_contained(updater->inputs(), tensor) ||
            llvm::all_of(updater->writes, [&](const Write &write) {
              return program.destinationOf(write.array) != tensor ||
                     readsOnlyWhatItWrites(*updater, write, tensor);
            }));
  }

  /// True if `consumer` only adds more terms to a sum of which each task has its own.
  bool continuesSum(const Nest &producer, Value array, const Nest &consumer) {
    if (llvm::is_contained(consumer.inputs(), array) ||
        rowsReached(program, producer, array, *producer.swept) ||
        rowsReached(program, consumer, array, *consumer.swept))
      return false;
    SmallVector<Combiner> combiners;
    for (const Write &write : llvm::concat<const Write>(producer.writes, consumer.writes))
      if (write.array == array || program.destinationOf(write.array) == array)
        combiners.push_back(write.combiner);
    return llvm::all_equal(combiners);
  }

  /// True if all that `consumers` take from `producers` is in the rows of the same tile.
  bool canFollow(ArrayRef<Nest *> producers, ArrayRef<Nest *> consumers) {
    auto consumersOf = [&](Value tensor) {
      return llvm::filter_to_vector(users.lookup(tensor), [&](Nest *nest) {
        return graph.groupOf(nest).front() == consumers.front();
      });
    };
    for (Nest *producer : producers) {
      for (Value array : producer->outputs()) {
        if (Value destination = program.destinationOf(array))
          for (Nest *consumer : consumersOf(destination))
            if (!canOverwrite(producer, destination, consumer))
              return false;
        for (Nest *consumer : consumersOf(array)) {
          auto updates = llvm::count_if(consumer->outputs(), [&](Value result) {
            return program.destinationOf(result) == array;
          });
          if (!(agree({producer, *producer->swept}, {consumer, *consumer->swept}, array) ||
                continuesSum(*producer, array, *consumer)) ||
              updates > 1 || (updates == 1 && !isLastUse(consumer, array)))
            return false;
        }
      }
    }
    return true;
  }

  NestProgram &program;
  Block &block;
  Graph graph;
  DenseMap<Value, SmallVector<Nest *, 2>> users;
  SmallVector<Nest *> nests;
  DenseMap<Nest *, size_t> positions;
  DenseMap<Nest *, double> bodyCyclesOf;
  SmallVector<Link> links;
  llvm::EquivalenceClasses<Loop> classes;
  DenseMap<Loop, bool> suitable;
};

} // namespace

bool canSweep(NestProgram &program, const Nest &nest, unsigned loop) {
  return llvm::all_of(nest.writes, [&](const Write &write) {
    if (rowsReached(program, nest, write.array, loop))
      return true;
    bool isRegular = !(write.loops() & loopBit(loop));
    return write.accumulates() && program.bytesOf(write.array) <= maxPartialBytes &&
           (product(program.shapes.of(write.array)).isStatic()
                ? program.bytesOf(write.array) <= 2 * nest.iterations()
                : isRegular);
  });
}

SmallVector<Kernel> formSweeps(NestProgram &program, Block &block) {
  return SweepFormer(program, block).run();
}

} // namespace mlir::ad::codegen

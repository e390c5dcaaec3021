// Joins nests with the same loops, so that they share loads and common work.

#include "Fusion/Graph.h"
#include "Fusion/Inline.h"
#include "Fusion/Reads.h"

namespace mlir::ad::codegen {
namespace {

/// How many earlier readers of a tensor are tried as siblings.
constexpr size_t maxSiblings = 6;

/// The position of each read or write of `array`.
SmallVector<ArrayRef<Expr>> accessesOf(const Nest &nest, ArrayRef<Expr> reads, Value array) {
  SmallVector<ArrayRef<Expr>> accesses;
  for (const Write &write : nest.writes)
    if (write.array == array)
      accesses.push_back(write.indices);
  for (Expr read : reads)
    if (read->value == array)
      accesses.push_back(read->operands);
  return accesses;
}

SmallVector<ArrayRef<Expr>> accessesOf(const Nest &nest, Value array) {
  return accessesOf(nest, nest.reads(), array);
}

/// Pairs the loops of `b` with those of `a`, so that they reach shared arrays at the same place.
class LoopMatcher {
public:
  LoopMatcher(const Nest &a, const Nest &b)
      : a(a), b(b), readsA(a.reads()), readsB(b.reads()), partners(b.sizes.size()) {}

  /// `later` is `array`, or the version of it that `b` makes.
  void match(Value array, Value later) {
    for (ArrayRef<Expr> inB : accessesOf(b, readsB, later))
      for (ArrayRef<Expr> inA : accessesOf(a, readsA, array))
        if (tryMatch(inA, inB))
          break;
  }

  /// Null unless every loop has its partner.
  std::optional<SmallVector<Expr>> result() const {
    return llvm::is_contained(partners, nullptr) ? std::nullopt : std::optional(partners);
  }

private:
  bool tryMatch(ArrayRef<Expr> inA, ArrayRef<Expr> inB) {
    SmallVector<Expr> trial = partners;
    for (auto [indexA, indexB] : llvm::zip(inA, inB)) {
      LinearForm formA(indexA), formB(indexB);
      for (auto [loop, weight] : formB.terms) {
        if (!loop->is(ExprNode::Kind::Loop))
          continue;
        auto *found = llvm::find_if(formA.terms, [&](auto &term) {
          return term.first->is(ExprNode::Kind::Loop) && term.second == weight &&
                 a.sizes[term.first->number] == b.sizes[loop->number];
        });
        if (found == formA.terms.end())
          return false;
        Expr &partner = trial[loop->number];
        if (partner != found->first && (partner || llvm::is_contained(trial, found->first)))
          return false;
        partner = found->first;
      }
    }
    partners = trial;
    return true;
  }

  const Nest &a, &b;
  SmallVector<Expr> readsA, readsB;
  SmallVector<Expr> partners;
};

class Merger {
public:
  Merger(NestProgram &program, Block &block)
      : program(program), block(block), graph(program, block), users(program.usersIn(block)) {}

  void run() {
    SmallVector<Nest *> nests = program.nestsIn(block);
    for (Nest *nest : nests) {
      SmallVector<Value> inputs = current(nest).inputs();
      llvm::stable_sort(inputs,
                        [&](Value a, Value b) { return program.bytesOf(a) > program.bytesOf(b); });
      if (Value pairs = completedPairs(*nest))
        inputs.insert(inputs.begin(), pairs);
      for (Value input : inputs)
        if (Nest *producer = program.producerOf(input);
            producer && input.getParentBlock() == &block)
          tryMerge(producer, nest);
    }
    DenseMap<Value, SmallVector<Nest *>> readers;
    for (Nest *nest : nests) {
      if (graph.groupOf(nest).front() != nest)
        continue;
      for (Value input : nest->inputs()) {
        for (Nest *sibling : llvm::reverse(ArrayRef(readers[input]).take_back(maxSiblings)))
          tryMerge(sibling, nest);
        readers[input].push_back(nest);
      }
    }
    graph.reorder();
    // The placeholders of arrays that are no longer written become dead code.
    for (Nest *nest : nests) {
      if (graph.groupOf(nest).front() == nest && graph.groupOf(nest).size() > 1)
        program.define(*nest);
      if (graph.groupOf(nest).size() > 1)
        nest->writes.clear();
    }
    program.eraseDeadCode(block);
  }

private:
  /// The first nest of a group holds the work of all.
  Nest &current(Nest *nest) { return *graph.groupOf(nest).front(); }

  /// The destination of a nest that writes one of each two elements. With the nest that writes the
  /// others, it stores whole vectors.
  Value completedPairs(const Nest &nest) {
    const Write &write = nest.writes[0];
    bool alternates = !write.indices.empty() && write.indices.back()->asInteger() &&
                      program.shapes.of(write.array).back() == 2;
    return alternates ? program.destinationOf(write.array) : nullptr;
  }

  double cycles(const Nest &nest) {
    return chooseSchedule(nest, program.spaceOf(nest), program.target, /*mayTranspose=*/true)
        .cycles;
  }

  bool updatesWhatOtherUses(const Nest &nest, const Nest &other) {
    return llvm::any_of(nest.outputs(), [&](Value array) {
      Value destination = program.destinationOf(array);
      return destination && !accessesOf(other, destination).empty() &&
             !writesBeside(nest, array, other);
    });
  }

  /// True if `array` only adds other elements to what `earlier` has stored in its destination.
  bool writesBeside(const Nest &nest, Value array, const Nest &earlier) {
    Value destination = program.destinationOf(array);
    if (escapes(destination) || users.lookup(destination).size() != 1 ||
        !llvm::is_contained(earlier.outputs(), destination) ||
        llvm::is_contained(nest.inputs(), destination))
      return false;
    auto areApart = [&](const Write &a, const Write &b) {
      return !a.accumulates() && !b.accumulates() &&
             llvm::any_of(llvm::zip(a.indices, b.indices), [&](auto pair) {
               auto x = intervalOf(std::get<0>(pair), nest.sizes),
                    y = intervalOf(std::get<1>(pair), earlier.sizes);
               return x && y &&
                      std::max((x->low - y->high).constant(), (y->low - x->high).constant()) > 0;
             });
    };
    return llvm::all_of(nest.writes, [&](const Write &a) {
      return a.array != array || llvm::all_of(earlier.writes, [&](const Write &b) {
               return b.array != destination || areApart(a, b);
             });
    });
  }

  /// True if `array` is needed by anything but the groups of `a` and `b`.
  bool isUsedElsewhere(Value array, Nest &a, Nest &b) {
    return escapes(array) || llvm::any_of(users.lookup(array), [&](Nest *user) {
             return &current(user) != &a && &current(user) != &b;
           });
  }

  void tryMerge(Nest *first, Nest *second) {
    if (graph.precedes(second, first))
      std::swap(first, second);
    Nest &a = current(first), &b = current(second);
    // Two nests may share many arrays, and each would ask again.
    if (&a == &b ||
        !tried.insert({&a, &b, graph.groupOf(&a).size() + graph.groupOf(&b).size()}).second)
      return;
    if (a.sizes.size() != b.sizes.size() || product(a.sizes) != product(b.sizes) ||
        matrixFactors(a) || matrixFactors(b) || updatesWhatOtherUses(a, b) ||
        updatesWhatOtherUses(b, a))
      return;
    // A scatter stays apart, so that threads can divide its destination.
    for (const Nest *nest : {&a, &b})
      for (const Write &write : nest->writes)
        if (!isInjective(write.indices, nest->sizes))
          return;
    LoopMatcher matcher(a, b);
    for (Value array : llvm::concat<Value>(a.outputs(), a.inputs()))
      matcher.match(array, array);
    if (Value pairs = completedPairs(b))
      matcher.match(pairs, b.writes[0].array);
    std::optional<SmallVector<Expr>> loops = matcher.result();
    if (!loops)
      return;

    Nest merged = b;
    merged.reindex(program.pool, a.sizes, *loops);
    merged.rewrite(program.pool, [&](Expr expr) {
      for (const Write &write : a.writes)
        if (expr->value == write.array && !write.accumulates() &&
            ArrayRef(expr->operands) == ArrayRef(write.indices))
          return write.value;
      return expr;
    });
    SmallVector<Value> stillRead = merged.inputs();
    llvm::SmallDenseMap<Value, Value> continuedIn;
    for (Value array : b.outputs())
      continuedIn[program.destinationOf(array)] = array;
    for (Write write : a.writes) {
      if (llvm::is_contained(stillRead, write.array))
        return;
      if (isUsedElsewhere(write.array, a, b) || continuedIn.contains(write.array)) {
        write.array = continuedIn.lookup_or(write.array, write.array);
        merged.writes.push_back(write);
      }
    }
    if (!fitsOneNest(merged))
      return;
    double cyclesA = cycles(a), cyclesB = cycles(b);
    if (cycles(merged) > cyclesA + cyclesB || failed(graph.join(&a, &b)))
      return;
    for (Value array : a.outputs())
      if (Value later = continuedIn.lookup(array))
        program.setDestination(later, program.destinationOf(array));
    merged.loc = cyclesA > cyclesB ? a.loc : b.loc;
    a = std::move(merged);
  }

  NestProgram &program;
  Block &block;
  Graph graph;
  DenseMap<Value, SmallVector<Nest *, 2>> users;
  /// Pairs of groups, with how many nests they had.
  DenseSet<std::tuple<Nest *, Nest *, size_t>> tried;
};

/// Splits the loops of `nest` in `indices` as those of `other` are split in `otherIndices`.
bool splitLike(ExprPool &pool, Nest &nest, ArrayRef<Expr> indices, const Nest &other,
               ArrayRef<Expr> otherIndices) {
  for (auto [index, otherIndex] : llvm::zip(indices, otherIndices)) {
    std::optional<SmallVector<Digit, 2>> digits = digitsOf(otherIndex, other.sizes);
    if (digits && digitsOf(index, nest.sizes))
      for (Digit digit : *digits)
        if (splitLoopAt(pool, nest, index, digit.weight))
          return true;
  }
  return false;
}

bool alignOnce(NestProgram &program, Nest &consumer, Block &block) {
  auto align = [&](Value array, ArrayRef<Expr> indices) {
    Nest *producer = program.producerOf(array);
    if (!producer || array.getParentBlock() != &block)
      return false;
    ArrayRef<Expr> written = accessesOf(*producer, array).front();
    return splitLike(program.pool, *producer, written, consumer, indices) ||
           splitLike(program.pool, consumer, indices, *producer, written);
  };
  return llvm::any_of(consumer.reads(),
                      [&](Expr read) { return align(read->value, read->operands); }) ||
         llvm::any_of(consumer.writes, [&](const Write &write) {
           return align(program.destinationOf(write.array), write.indices);
         });
}

} // namespace

void alignLoops(NestProgram &program, Block &block) {
  SmallVector<Nest *> nests = program.nestsIn(block);
  // A split travels one way in each round, and few go further than there and back twice.
  bool changed = true;
  for (int round = 0; round < 5 && changed; ++round) {
    changed = false;
    for (Nest *nest : nests)
      while (alignOnce(program, *nest, block))
        changed = true;
    std::reverse(nests.begin(), nests.end());
  }
}

void mergeNests(NestProgram &program, Block &block) { Merger(program, block).run(); }

} // namespace mlir::ad::codegen

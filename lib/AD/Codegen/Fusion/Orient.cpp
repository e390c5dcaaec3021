// Chooses which dimension of an intermediate array is contiguous. `vmap` and transposed weights
// leave products whose results every reader would otherwise transpose.

#include "Fusion/NestProgram.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {
namespace {

/// Vectors along a shorter dimension would be mostly empty. Where the rows are that short, a kernel
/// interleaves those of a tile instead.
constexpr int64_t shortestContiguous = 8;

/// The loop that steps through `indices` one element at a time in the last dimension.
std::optional<unsigned> lastLoopOf(ArrayRef<Expr> indices) {
  for (Expr index : llvm::reverse(indices)) {
    for (auto [term, weight] : LinearForm(index).terms)
      if (term->is(ExprNode::Kind::Loop) && weight == 1)
        return term->number;
    if (!index->asInteger())
      break;
  }
  return std::nullopt;
}

class Orienter {
public:
  Orienter(NestProgram &program, Block &block)
      : program(program), block(block), users(program.usersIn(block)) {}

  /// From the last array to the first, so that each follows its readers.
  void run() {
    SmallVector<Nest *> nests = program.nestsIn(block);
    for (Nest *nest : llvm::reverse(nests))
      for (Value array : nest->outputs())
        if (SmallVector<Value> versions = findVersions(array); !versions.empty())
          orient(versions);
  }

private:
  /// `last` and the arrays that it is an update of, or none unless all are private to nests here.
  SmallVector<Value> findVersions(Value last) {
    auto type = cast<ShapedType>(last.getType());
    auto updates = [&](Value array) {
      return llvm::count_if(users.lookup(array), [&](Nest *user) {
        return program.destinationOf(user->writes[0].array) == array;
      });
    };
    if (type.getRank() < 2 || !type.hasStaticShape())
      return {};
    SmallVector<Value> versions;
    for (Value array = last; array; array = program.destinationOf(array)) {
      if (array.getDefiningOp<tensor::EmptyOp>())
        break;
      if (!program.producerOf(array) || array.getParentBlock() != &block || escapes(array) ||
          updates(array) != (array != last))
        return {};
      versions.push_back(array);
    }
    return versions;
  }

  /// Adds to `votes`, for each access of `versions` by `nest`, the dimension that the nest's other
  /// arrays would have it step through. A product can take either, and so has no say.
  void vote(const Nest &nest, ArrayRef<Value> versions, MutableArrayRef<double> votes) {
    if (matrixFactors(nest))
      return;
    SmallVector<ArrayRef<Expr>> own;
    SmallVector<double> weights(nest.sizes.size());
    auto count = [&](Value array, ArrayRef<Expr> indices, double weight) {
      LoopSet loops = 0;
      for (Expr index : indices)
        loops |= index->loops;
      if (llvm::is_contained(versions, array))
        own.push_back(indices);
      else if (std::optional<unsigned> loop = lastLoopOf(indices); loop && loops == nest.allLoops())
        weights[*loop] += weight;
    };
    for (const Write &write : nest.writes)
      count(write.array, write.indices, 1);
    // Arrays that are still to be oriented will follow this nest.
    for (Expr read : nest.reads())
      count(read->value, read->operands, isSettled(read->value) ? 1 : 0);
    if (weights.empty() || *llvm::max_element(weights) == 0)
      return;
    unsigned wanted = llvm::max_element(weights) - weights.begin();
    for (ArrayRef<Expr> indices : own)
      for (auto [dim, index] : llvm::enumerate(indices))
        if (lastLoopOf(index) == wanted)
          votes[dim] += nest.iterations();
  }

  bool isSettled(Value array) {
    Nest *producer = program.producerOf(array);
    return !producer || !matrixFactors(*producer) || settled.contains(array) || escapes(array);
  }

  void orient(ArrayRef<Value> versions) {
    SetVector<Nest *> nests;
    for (Value array : versions) {
      nests.insert(program.producerOf(array));
      nests.insert_range(users.lookup(array));
    }
    auto type = cast<RankedTensorType>(versions[0].getType());
    SmallVector<double> votes(type.getRank());
    for (Nest *nest : nests)
      vote(*nest, versions, votes);
    settled.insert_range(versions);
    int64_t dim = llvm::max_element(votes) - votes.begin();
    if (votes[dim] <= votes.back() ||
        std::min(type.getDimSize(dim), type.getShape().back()) < shortestContiguous)
      return;

    auto moveLast = [&](auto list) {
      std::rotate(list.begin() + dim, list.begin() + dim + 1, list.end());
      return list;
    };
    RankedTensorType oriented = type.clone(moveLast(llvm::to_vector(type.getShape())));
    for (Value array : versions)
      array.setType(oriented);
    if (Value empty = program.destinationOf(versions.back())) {
      OpBuilder builder(empty.getDefiningOp());
      program.setDestination(versions.back(), tensor::EmptyOp::create(builder, empty.getLoc(),
                                                                      oriented, ValueRange()));
    }
    for (Nest *nest : nests) {
      nest->rewrite(program.pool, [&](Expr expr) {
        return llvm::is_contained(versions, expr->value)
                   ? program.pool.read(expr->value, moveLast(expr->operands), expr->bounds,
                                       expr->loc)
                   : expr;
      });
      for (Write &write : nest->writes)
        if (llvm::is_contained(versions, write.array))
          write.indices = moveLast(write.indices);
    }
  }

  NestProgram &program;
  Block &block;
  DenseMap<Value, SmallVector<Nest *, 2>> users;
  DenseSet<Value> settled;
};

} // namespace

void orientArrays(NestProgram &program, Block &block) { Orienter(program, block).run(); }

} // namespace mlir::ad::codegen

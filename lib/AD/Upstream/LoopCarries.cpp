#include "AD/Upstream/LoopCarries.h"

#include "AD/Analysis/Carries.h"
#include "AD/Analysis/Shapes.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Sizes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether a size is safe from constant folding.
static bool isOpaque(const SizeSource &source) {
  Value value = source.tensor ? source.tensor : dyn_cast<Value>(source.size);
  return value &&
         (isa<BlockArgument>(value) ||
          isa<scf::ForOp, scf::WhileOp, func::CallOp, tensor::ExtractOp>(value.getDefiningOp()));
}

/// `--canonicalize` gives a carry of an `scf.for` the static size of its initial value, even if the
/// steps change it. So a loop to which that could happen becomes an `scf.while`.
static void protectChangingSizes(scf::ForOp loop) {
  bool isAtRisk =
      llvm::any_of(llvm::zip_equal(loop.getInitArgs(), loop.getRegionIterArgs()), [](auto carry) {
        auto [init, argument] = carry;
        auto type = dyn_cast<RankedTensorType>(init.getType());
        for (int64_t dim = 0; type && dim < type.getRank(); ++dim)
          if (traceSize(argument, dim).tensor == argument && !isOpaque(traceSize(init, dim)))
            return true;
        return false;
      });
  if (!isAtRisk)
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  LoopBounds bounds{loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
                    loop.getUnsignedCmp()};
  Value count = bounds.getTripCount(b).getValue();
  SmallVector<Value> inits{Index(b, 0).getValue()};
  llvm::append_range(inits, loop.getInitArgs());
  auto test = [&](OpBuilder &, Location, ValueRange carries) {
    scf::ConditionOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, carries[0], count), carries);
  };
  auto step = [&](OpBuilder &, Location, ValueRange carries) {
    SmallVector<Value> arguments(carries);
    arguments[0] = bounds.getInductionValue(b, carries[0]);
    SmallVector<Value> next = inlineBlock(b, *loop.getBody(), arguments);
    next.insert(next.begin(), (Index(b, carries[0]) + 1).getValue());
    scf::YieldOp::create(b, next);
  };
  replaceOp(loop, scf::WhileOp::create(b, ValueRange(inits).getTypes(), inits, test, step)
                      .getResults()
                      .drop_front());
}

static SmallVector<Value> reorder(ValueRange values, ArrayRef<int64_t> order) {
  return applyPermutation(SmallVector<Value>(values), order);
}

/// One-Shot Bufferize copies a tensor in every step of an `scf.while`, unless it has the same
/// position in both regions. `--canonicalize` drops the condition from the second region's
/// arguments, and so would shift any tensor that came after it.
static void putTensorsFirst(scf::WhileOp loop) {
  if (!isPlainWhile(loop))
    return;
  SmallVector<int64_t> order = llvm::to_vector(llvm::seq<int64_t>(loop.getNumResults()));
  if (std::stable_partition(order.begin(), order.end(), [&](int64_t position) {
        return isa<TensorType>(loop.getResult(position).getType());
      }) == order.begin())
    return;
  SmallVector<int64_t> back = invertPermutationVector(order);
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  SmallVector<Value> inits = reorder(loop.getInits(), order);
  auto test = [&](OpBuilder &, Location, ValueRange carries) {
    scf::ConditionOp::create(b, carries[back[0]], carries);
  };
  auto step = [&](OpBuilder &, Location, ValueRange carries) {
    scf::YieldOp::create(
        b, reorder(inlineBlock(b, *loop.getAfterBody(), reorder(carries, back)), order));
  };
  replaceOp(
      loop,
      reorder(scf::WhileOp::create(b, ValueRange(inits).getTypes(), inits, test, step).getResults(),
              back));
}

void ad::protectLoops(Operation *root) {
  root->walk(putTensorsFirst);
  root->walk(protectChangingSizes);
}

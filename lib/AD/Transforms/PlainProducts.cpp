// A sum that comes out free of NaN needed no guard. Linear ops pass a NaN on, or drop a value that
// does not matter, so one test at the end of a sweep serves all its products.

#include "AD/Transforms/PlainProducts.h"

#include "AD/Analysis/Products.h"
#include "AD/Builders/Inline.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

/// The most ops that are searched behind one call.
constexpr int64_t kMaxCalleeSize = 2000;

/// Whether one factor serves many results, as in a product of a matrix and a vector, or in a
/// convolution of each channel alone.
static bool reusesFactor(linalg::GenericOp op, Value term) {
  std::optional<std::array<BlockArgument, 2>> factors = getFactors(op, term);
  if (!factors || op.getNumReductionLoops() == 0)
    return false;
  auto getUnusedLoops = [&](BlockArgument factor) {
    return getUnusedDimsBitVector(op.getMatchingIndexingMap(op.getMatchingOpOperand(factor)));
  };
  return getUnusedLoops((*factors)[0]) != getUnusedLoops((*factors)[1]) &&
         llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
           return llvm::none_of(map.getResults(), llvm::IsaPred<AffineConstantExpr>);
         });
}

/// The guarded product that the op sums, or null. In a loop only one of matrices is worth a branch.
static ScaleOp findProduct(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || op->getNumResults() != 1 ||
      !llvm::hasSingleElement(generic.getBody()->getOps<ScaleOp>()))
    return nullptr;
  ScaleOp product = *generic.getBody()->getOps<ScaleOp>().begin();
  if (!product->hasOneUse() || !isa<arith::AddFOp>(*product->user_begin()))
    return nullptr;
  return isMatrixProduct(generic, product) ||
                 (!op->getParentOfType<LoopLikeOpInterface>() && reusesFactor(generic, product))
             ? product
             : nullptr;
}

/// The branch that holds the careful version of a derivative.
static bool isRetry(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  return branch && branch.getCondition().getDefiningOp<NeedsRetryOp>();
}

namespace {

class Unguarder {
public:
  explicit Unguarder(CallGraph &calls) : calls(calls) {}

  void run(Block &block) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (usesSuspect(op) && (op->hasTrait<OpTrait::IsTerminator>() ||
                              calls.getEffects(op) == Effects::Any || !passesNaN(op)))
        finishBefore(op);
      if (!isa<tensor::DimOp>(op) && (findProduct(op) || usesSuspect(op))) {
        sweep.insert(op);
        suspects.insert_range(op->getResults());
      } else if (!isa<linalg::LinalgOp>(op)) {
        for (Region &region : op->getRegions().drop_front(isRetry(op)))
          if (region.hasOneBlock())
            Unguarder(calls).run(region.front());
      }
    }
  }

private:
  bool usesSuspect(Operation *op) const {
    return !suspects.empty() &&
           op->walk([&](Operation *nested) -> WalkResult {
               return failure(llvm::any_of(nested->getOperands(),
                                           [&](Value value) { return suspects.contains(value); }));
             }).wasInterrupted();
  }

  /// Whether each result of the op is right or NaN, if each suspect is.
  bool passesNaN(Operation *op) {
    if (!usesSuspect(op) || isa<tensor::DimOp>(op))
      return true;
    bool passes = false;
    auto passAll = [&](Block &block, auto arguments) {
      for (auto [argument, operand] : llvm::zip(arguments, op->getOperands()))
        if (suspects.contains(operand))
          suspects.insert(argument);
      return llvm::all_of(block.without_terminator(), [&](Operation &nested) {
        bool isSuspect = usesSuspect(&nested) && !isa<tensor::DimOp>(nested);
        if (isSuspect)
          suspects.insert_range(nested.getResults());
        return !isSuspect || passesNaN(&nested);
      });
    };
    if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
      suspects.insert_range(structured.getRegionOutputArgs());
      passes = passAll(*structured.getBlock(), structured.getBlock()->getArguments());
    } else if (isa<func::CallOp>(op)) {
      func::FuncOp callee = calls.getCallee(op);
      passes = callee.getBody().hasOneBlock() && calls.getExpandedSize(callee) <= kMaxCalleeSize &&
               passAll(callee.front(), callee.getArguments());
    } else if (isa<tensor::PadOp, ScatterAddOp>(op)) {
      passes = passAll(op->getRegion(0).front(), ValueRange());
    } else {
      passes = isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::NegFOp,
                   arith::ExtFOp, arith::TruncFOp, arith::SelectOp, math::FmaOp, ScaleOp,
                   tensor::CastOp, tensor::CollapseShapeOp, tensor::ConcatOp, tensor::ExpandShapeOp,
                   tensor::ExtractOp, tensor::ExtractSliceOp, tensor::FromElementsOp,
                   tensor::InsertOp, tensor::InsertSliceOp, tensor::ReshapeOp>(op);
    }
    return passes && llvm::all_of(op->getResultTypes(), isDifferentiable);
  }

  /// Ends the sweep, so that `end` and the ops after it see right values.
  void finishBefore(Operation *end) {
    auto isLater = [&](OpOperand &use) {
      return !end->getBlock()->findAncestorOpInBlock(*use.getOwner())->isBeforeInBlock(end);
    };
    SmallVector<Value> results;
    for (Operation *op : sweep)
      for (Value result : op->getResults())
        if (llvm::any_of(result.getUses(), isLater))
          results.push_back(result);

    // A derivative that may meet a pole has such a test already.
    auto isTested = [&](OpOperand &use) {
      Operation *user = use.getOwner();
      auto branch = dyn_cast<scf::IfOp>(user->getParentOp());
      return !isLater(use) || user == end ||
             (branch && branch.getCondition().getDefiningOp() == end &&
              user == branch.elseYield() && llvm::is_contained(end->getOperands(), use.get()));
    };
    bool hasTest =
        isa<NeedsRetryOp>(end) && llvm::all_of(end->getUsers(), isRetry) &&
        llvm::all_of(results, [&](Value v) { return llvm::all_of(v.getUses(), isTested); });
    if (!hasTest && !results.empty()) {
      SmallVector<SmallVector<OpOperand *>> uses;
      for (Value result : results)
        uses.emplace_back(
            llvm::make_pointer_range(llvm::make_filter_range(result.getUses(), isLater)));
      for (auto [later, right] : llvm::zip_equal(uses, createRetry(end, results)))
        for (OpOperand *use : later)
          use->set(right);
    }
    for (Operation *op : sweep) {
      if (ScaleOp product = findProduct(op)) {
        ImplicitLocOpBuilder b(product.getLoc(), product);
        replaceOp(product,
                  arith::MulFOp::create(b, product.getLhs(), product.getRhs()).getResult());
      }
    }
    sweep.clear();
    suspects.clear();
  }

  ValueRange createRetry(Operation *end, ValueRange results) {
    ImplicitLocOpBuilder b(sweep.front()->getLoc(), end);
    auto repeat = [&](OpBuilder &, Location) {
      IRMapping mapping;
      for (Operation *op : sweep)
        b.clone(*op, mapping);
      scf::YieldOp::create(
          b, llvm::map_to_vector(results, [&](Value v) { return mapping.lookup(v); }));
    };
    return scf::IfOp::create(b, NeedsRetryOp::create(b, results, /*forward=*/false), repeat,
                             [&](OpBuilder &, Location) { scf::YieldOp::create(b, results); })
        .getResults();
  }

  CallGraph &calls;
  /// The products so far, and the ops that depend on them.
  SetVector<Operation *> sweep;
  /// The values that may be NaN for want of a guard.
  DenseSet<Value> suspects;
};

} // namespace

void ad::unguardProducts(func::FuncOp function, CallGraph &calls) {
  if (function.getBody().hasOneBlock())
    Unguarder(calls).run(function.front());
}

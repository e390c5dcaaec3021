// A linear function only adds, scales, selects and moves its seeds. With every sign dropped and
// every factor that may be nonzero replaced by 1, its matrix has the pattern and is not negative.

#include "AD/Jacobians/Sparsity.h"

#include "AD/Analysis/Flow.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Jacobians/Normalize.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

class DependenceRewriter {
public:
  DependenceRewriter(Reached linear, Reached unknown)
      : linear(std::move(linear)), unknown(std::move(unknown)) {}

  /// Nested ops come first. Replaced ops stay, unused, so that no value is freed meanwhile.
  LogicalResult rewrite(Operation *op) {
    SmallVector<Value> results = getLinear(op->getResults());
    if (results.empty())
      return success();
    if (!llvm::all_of(results, [](Value result) {
          return !isa<VectorType>(result.getType()) && isa<FloatType>(getElementTypeOrSelf(result));
        }))
      return op->emitError("a sparsity pattern is found only through real scalars and tensors");
    ImplicitLocOpBuilder builder(op->getLoc(), op->getContext());
    builder.setInsertionPointAfter(op);

    if (isa<arith::SubFOp>(op) || (isa<arith::SelectOp>(op) && isUnknown(op->getOperand(0)))) {
      ValueRange terms = op->getOperands().take_back(2);
      replace(results[0], arith::AddFOp::create(builder, terms[0], terms[1]));
    } else if (isa<arith::NegFOp>(op)) {
      replace(results[0], op->getOperand(0));
    } else if (isa<arith::MulFOp, arith::DivFOp, ScaleOp>(op)) {
      replace(results[0], scale(builder, op));
    } else if (isa<scf::IfOp, scf::IndexSwitchOp>(op)) {
      if (isUnknown(op->getOperand(0)))
        takeEveryBranch(builder, op);
    } else if (!isTransparent(op)) {
      connectAll(builder, op);
    }
    return success();
  }

private:
  bool isUnknown(Value value) const { return unknown.contains(value); }

  SmallVector<Value> getLinear(ValueRange values) const {
    return llvm::filter_to_vector(SmallVector<Value>(values),
                                  [&](Value value) { return linear.contains(value); });
  }

  void replace(Value old, Value replacement) {
    linear.try_emplace(replacement, replacement);
    old.replaceUsesWithIf(replacement,
                          [](OpOperand &use) { return !isa<tensor::DimOp>(use.getOwner()); });
  }

  /// Whether the op only adds or moves values, in a pattern that no unknown value decides.
  bool isTransparent(Operation *op) const {
    auto isUnknownIndex = [&](Value value) {
      return value.getType().isIntOrIndex() && isUnknown(value);
    };
    if (isa<ScatterAddOp, ScatterOp>(op))
      return llvm::none_of(op->getRegion(0).front().back().getOperands(), isUnknownIndex);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      return !isUnknown(loop.getConditionOp().getCondition());
    if (isa<scf::ForOp>(op))
      return llvm::none_of(op->getOperands().take_front(3), isUnknownIndex);
    if (isa<tensor::TensorDialect>(op->getDialect()) &&
        !isa<tensor::GatherOp, tensor::ScatterOp>(op))
      return llvm::none_of(op->getOperands(), isUnknownIndex);
    return isa<linalg::GenericOp, arith::AddFOp, arith::SelectOp, arith::ExtFOp, arith::TruncFOp,
               BarrierOp>(op);
  }

  Value scale(ImplicitLocOpBuilder &builder, Operation *op) const {
    bool isLeft = linear.contains(op->getOperand(0));
    Scalar seed(builder, op->getOperand(!isLeft)), factor(builder, op->getOperand(isLeft));
    bool divides = isa<arith::DivFOp>(op) || (isa<ScaleOp>(op) && cast<ScaleOp>(op).getDivide());
    if (divides || isUnknown(factor.getValue()))
      return seed.getValue();
    return where(factor == factor.like(0), seed.like(0), seed).getValue();
  }

  void takeEveryBranch(ImplicitLocOpBuilder &builder, Operation *op) {
    SmallVector<Value> sums(op->getNumResults());
    Operation *copy = builder.clone(*op);
    for (Region &branch : copy->getRegions()) {
      SmallVector<Value> yielded = inlineBlock(builder, branch.front(), {});
      for (auto [result, sum, value] : llvm::zip_equal(op->getResults(), sums, yielded))
        if (linear.contains(result))
          sum = createSum(builder, sum, value);
    }
    copy->erase();
    for (auto [result, sum] : llvm::zip_equal(op->getResults(), sums))
      if (sum)
        replace(result, sum);
  }

  /// It is emitted where the value is defined, which is outside any loop that only reads it.
  static Value sumElements(ImplicitLocOpBuilder &builder, Value value) {
    if (!isa<RankedTensorType>(value.getType()))
      return value;
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfterValue(value);
    GenericBuilder nest(builder, getSizes(builder, value));
    AffineMap all = nest.getIdentity();
    Value sum = nest.accumulate(nest.read(value, all),
                                {nullptr, getTensorType({}, getElementTypeOrSelf(value)), {}},
                                all.getSubMap({}));
    return tensor::ExtractOp::create(builder, sum, ValueRange());
  }

  void connectAll(ImplicitLocOpBuilder &builder, Operation *op) {
    SetVector<Value> inputs(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);
    Value total;
    for (Value input : getLinear(inputs.getArrayRef()))
      total =
          createSum(builder, total,
                    convertElements(builder, sumElements(builder, input), builder.getF64Type()));
    for (Value result : getLinear(op->getResults())) {
      Value element = convertElements(builder, total, getElementTypeOrSelf(result));
      replace(result,
              isa<TensorType>(result.getType())
                  ? createFilled(builder, result.getType(), getSizes(builder, result), element)
                  : element);
    }
  }

  Reached linear, unknown;
};

} // namespace

LogicalResult ad::convertToDependence(func::FuncOp function, ArrayRef<int64_t> linear,
                                      ArrayRef<int64_t> unknown) {
  auto module = function->getParentOfType<ModuleOp>();
  if (failed(normalize(module)))
    return failure();
  // Both sides of a branch will run, and what they print or assert is not the pattern's concern.
  function.walk([](Operation *op) {
    if (isa<cf::AssertOp, func::CallOp>(op) && op->getNumResults() == 0)
      op->erase();
  });
  SymbolTable symbols(module);
  FlowAnalysis flow(symbols);
  DependenceRewriter rewriter(flow.findDependents(function, linear, Flow::Derivative),
                              flow.findDependents(function, unknown, Flow::Any));
  SmallVector<Operation *> ops;
  function.getBody().walk([&](Operation *op) { ops.push_back(op); });
  return success(llvm::all_of(ops, [&](Operation *op) { return succeeded(rewriter.rewrite(op)); }));
}

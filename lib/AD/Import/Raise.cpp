// Reduces control flow and accesses to the few forms whose buffers can be replaced.

#include "AD/Import/Raise.h"

#include "AD/Builders/Inline.h"
#include "AD/Import/Calls.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Transforms/CFGToSCF.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::ad;

void ad::registerRaiseDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect, complex::ComplexDialect,
                  linalg::LinalgDialect, memref::MemRefDialect, ml_program::MLProgramDialect,
                  scf::SCFDialect, tensor::TensorDialect, ub::UBDialect, vector::VectorDialect>();
}

static bool hasBuffer(TypeRange types) {
  return llvm::any_of(types, llvm::IsaPred<BaseMemRefType>);
}

static bool hasBuffer(Operation *op) {
  return hasBuffer(op->getOperandTypes()) || hasBuffer(op->getResultTypes());
}

static bool anyOp(Operation *root, function_ref<bool(Operation *)> test) {
  return root->walk([&](Operation *op) -> WalkResult { return failure(test(op)); })
      .wasInterrupted();
}

static bool hasBranches(func::FuncOp function) {
  return anyOp(function, [](Operation *op) {
    return llvm::any_of(op->getRegions(), [](Region &r) { return r.getBlocks().size() > 1; });
  });
}

static bool needsRaising(func::FuncOp function) {
  return !function.isExternal() &&
         (hasBuffer(function.getArgumentTypes()) || anyOp(function, [](Operation *op) {
            return hasBuffer(op) ||
                   isa<affine::AffineForOp, affine::AffineIfOp, affine::AffineParallelOp>(op);
          }));
}

static LogicalResult liftBranches(func::FuncOp function) {
  IRRewriter rewriter(function);
  (void)eraseUnreachableBlocks(rewriter, function.getBody());
  ControlFlowToSCFTransformation transformation;
  WalkResult result = function.walk([&](Operation *op) -> WalkResult {
    for (Region &region : op->getRegions()) {
      DominanceInfo dominance;
      if (failed(transformCFGToSCF(region, transformation, dominance)))
        return failure();
    }
    return success();
  });
  if (result.wasInterrupted())
    return failure();
  if (hasBranches(function))
    return emitError(function.getLoc())
           << "cannot raise '@" << function.getName()
           << "': some path through it never returns; use 'cf.assert' to stop there instead";
  return success();
}

/// Upstream has this only for loops that reduce nothing.
static void makeSequential(scf::ParallelOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto reduce = cast<scf::ReduceOp>(op.getBody()->getTerminator());
  scf::LoopNest nest = scf::buildLoopNest(
      b, op.getLoc(), op.getLowerBound(), op.getUpperBound(), op.getStep(), op.getInitVals(),
      [&](OpBuilder &inner, Location, ValueRange indices, ValueRange carries) {
        SmallVector<std::unique_ptr<Region>> combiners;
        for (Region &region : reduce.getReductions())
          combiners.emplace_back(std::make_unique<Region>())->takeBody(region);
        SmallVector<Value> terms = inlineBlock(inner, *op.getBody(), indices);
        scf::ValueVector next;
        for (auto [combiner, carry, term] : llvm::zip_equal(combiners, carries, terms))
          next.push_back(inlineBlock(inner, combiner->front(), {carry, term})[0]);
        return next;
      });
  replaceOp(op, nest.results);
}

/// Whether a structured op on memrefs may read what it has written, other than as a running value.
static bool mayReadOwnWrites(linalg::LinalgOp op) {
  return llvm::any_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
    auto isSameBuffer = [&](Value value) {
      return getViewedBuffer(value) == getViewedBuffer(init.get());
    };
    for (OpOperand &other : op->getOpOperands()) {
      AffineMap map = op.getMatchingIndexingMap(&other);
      bool isSameElement = other.get() == init.get() && map.isPermutation() &&
                           map == op.getMatchingIndexingMap(&init) && op.isDpsInput(&other);
      if (&other != &init && !isSameElement && isSameBuffer(other.get()))
        return true;
    }
    return anyOp(op, [&](Operation *nested) {
      return nested != op && (llvm::any_of(nested->getOperands(), isSameBuffer) ||
                              hasEffect<MemoryEffects::Write>(nested));
    });
  });
}

/// A counted loop knows the length of its tape. MLIR 22 makes one of an `scf.while`, but gives the
/// counter's value in the last step for its value after the loop.
static bool hasUnusedCounter(scf::WhileOp loop) {
  auto test = loop.getConditionOp().getCondition().getDefiningOp<arith::CmpIOp>();
  return test && llvm::all_of_zip(loop.getConditionOp().getArgs(), loop.getResults(),
                                  [&](Value passed, Value result) {
                                    return result.use_empty() ||
                                           !llvm::is_contained(test->getOperands(), passed);
                                  });
}

/// Leaves the ops that `raiseBuffers` knows in the place of some that it does not.
static void expandOps(func::FuncOp function) {
  IRRewriter rewriter(function);
  function.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](scf::ParallelOp loop) {
          if (anyOp(loop, [](Operation *nested) { return hasBuffer(nested); }))
            makeSequential(loop);
        })
        .Case([&](scf::WhileOp loop) {
          if (hasUnusedCounter(loop))
            (void)scf::upliftWhileToForLoop(rewriter, loop);
        })
        .Case([&](scf::ForallOp loop) {
          if (loop.getNumResults() == 0)
            (void)scf::forallToForLoop(rewriter, loop);
        })
        .Case([&](memref::AllocaScopeOp scope) {
          replaceOp(scope, inlineBlock(rewriter, scope.getBodyRegion().front(), {}));
        })
        .Case([&](vector::LoadOp load) {
          SmallVector<bool> inBounds(load.getVectorType().getRank(), true);
          rewriter.replaceOpWithNewOp<vector::TransferReadOp>(load, load.getVectorType(),
                                                              load.getBase(), load.getIndices(),
                                                              std::nullopt, inBounds);
        })
        .Case([&](vector::StoreOp store) {
          SmallVector<bool> inBounds(store.getVectorType().getRank(), true);
          rewriter.replaceOpWithNewOp<vector::TransferWriteOp>(
              store, store.getValueToStore(), store.getBase(), store.getIndices(), inBounds);
        });
  });
}

static LogicalResult lowerAffine(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  RewritePatternSet patterns(context);
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  affine::populateAffineExpandIndexOpsPatterns(patterns);
  ConversionTarget target(*context);
  target.addLegalDialect<arith::ArithDialect, memref::MemRefDialect, scf::SCFDialect,
                         vector::VectorDialect>();
  return applyPartialConversion(function, target, std::move(patterns));
}

static LogicalResult raiseFunction(func::FuncOp function, bool findsStructure,
                                   function_ref<LogicalResult(func::FuncOp)> simplify) {
  // This also drops the memrefs that a loop or a branch only passes on.
  if (failed(simplify(function)))
    return failure();
  IRRewriter rewriter(function);
  function.walk([&](linalg::LinalgOp op) {
    rewriter.setInsertionPoint(op);
    if (op.hasPureBufferSemantics() && mayReadOwnWrites(op) &&
        succeeded(linalg::linalgOpToLoops(rewriter, op)))
      op.erase();
  });
  // Dependences say nothing of a memref that may alias, but `raiseBuffers` refuses those.
  if (findsStructure)
    raiseNests(function);
  if (failed(lowerAffine(function)))
    return failure();

  // An access through a view would otherwise take the whole view out, and put it back.
  RewritePatternSet patterns(function.getContext());
  memref::populateFoldMemRefAliasOpPatterns(patterns);
  (void)applyPatternsGreedily(function, std::move(patterns));
  if (failed(lowerAffine(function)))
    return failure();
  expandOps(function);
  if (failed(raiseBuffers(function)) || failed(simplify(function)))
    return failure();
  if (findsStructure)
    separateFactors(function);
  return success();
}

/// Replaces each `memref.global` that the raised functions use.
static LogicalResult raiseGlobals(ModuleOp module) {
  DenseMap<Attribute, Operation *> asTensor, asMemref;
  module.walk([&](Operation *op) {
    if (isa<ml_program::GlobalLoadOp, ml_program::GlobalStoreOp>(op))
      asTensor[op->getAttrOfType<SymbolRefAttr>("global").getLeafReference()] = op;
    else if (auto get = dyn_cast<memref::GetGlobalOp>(op))
      asMemref[get.getNameAttr().getAttr()] = op;
  });
  for (auto global : llvm::make_early_inc_range(module.getOps<memref::GlobalOp>())) {
    if (!asTensor.contains(global.getSymNameAttr()))
      continue;
    if (Operation *user = asMemref.lookup(global.getSymNameAttr()))
      return emitError(user->getLoc())
             << "cannot raise '@" << global.getName()
             << "' to a tensor while this function uses it as a memref; raise all functions, by "
                "leaving out func=";
    ImplicitLocOpBuilder b(global.getLoc(), global);
    auto type =
        RankedTensorType::get(global.getType().getShape(), global.getType().getElementType());
    Attribute value = global.getInitialValueAttr();
    if (!value)
      value = ml_program::ExternAttr::get(b.getContext(), type);
    else if (global.isUninitialized())
      value = b.getZeroAttr(type);
    ml_program::GlobalOp::create(b, global.getSymName(), type, !global.getConstant(), value,
                                 b.getStringAttr(global.isPublic() ? "public" : "private"));
    global.erase();
  }
  return success();
}

LogicalResult ad::raise(ModuleOp module, func::FuncOp only, bool findsStructure,
                        function_ref<LogicalResult(func::FuncOp)> simplify) {
  SymbolTable symbols(module);
  SetVector<func::FuncOp> reached, lifted;
  if (only)
    reached.insert(only);
  else
    reached.insert_range(module.getOps<func::FuncOp>());
  for (size_t next = 0; next < reached.size(); ++next) {
    func::FuncOp function = reached[next];
    if (hasBranches(function)) {
      lifted.insert(function);
      if (failed(liftBranches(function)) || failed(simplify(function)))
        return failure();
    }
    function.walk([&](Operation *op) {
      if (auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee"))
        if (auto callee = symbols.lookup<func::FuncOp>(name.getAttr()))
          reached.insert(callee);
    });
  }

  // Once calls are inlined, it is plain which memrefs are views of one buffer. A caller that is not
  // raised keeps the old body in this way.
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (failed(inlineCalls(function, "takes or gives a memref",
                           [&](Operation *call, func::FuncOp callee) {
                             return hasBuffer(call) && reached.contains(callee) &&
                                    (reached.contains(function) || !callee.isExternal());
                           })))
      return failure();
  for (func::FuncOp function : reached)
    if (failed(inlineCallsThatReach(function, "uses a 'memref.global'",
                                    llvm::IsaPred<memref::GetGlobalOp>)))
      return failure();
  for (func::FuncOp function : reached)
    if ((lifted.contains(function) || needsRaising(function)) &&
        failed(raiseFunction(function, findsStructure, simplify)))
      return failure();
  return raiseGlobals(module);
}

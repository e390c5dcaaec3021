#include "Simplify/Simplify.h"

#include "AD/IR/ADOps.h"
#include "AD/IR/Limits.h"
#include "AD/Upstream/Aliases.h"
#include "AD/Upstream/Canonicalizer.h"
#include "AD/Upstream/CommonOps.h"
#include "IR/KernelOps.h"
#include "Simplify/Algorithms.h"
#include "Simplify/Rewrites.h"

#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::ad::codegen {
namespace {

bool isSupported(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return !vector.isScalable() && isSupported(vector.getElementType());
  if (auto tensor = dyn_cast<TensorType>(type))
    return tensor.hasRank() && !cast<RankedTensorType>(tensor).getEncoding() &&
           isSupported(tensor.getElementType());
  if (auto complex = dyn_cast<ComplexType>(type))
    return isSupported(complex.getElementType());
  if (isa<FloatType>(type))
    return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
  return !isa<IntegerType>(type) ||
         (type.isSignlessInteger() && type.getIntOrFloatBitWidth() <= 64);
}

LogicalResult checkSupport(ModuleOp module) {
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (isa_and_present<ADDialect>(op->getDialect()) &&
        !isa<ScaleOp, ScatterAddOp, ScatterOp, BarrierOp, YieldOp>(op) && !isAlgorithm(op))
      return op->emitOpError("is not resolved; run --ad-differentiate first, or use --ad-pipeline");
    if (isa_and_present<kernel::KernelDialect>(op->getDialect()))
      return op->emitOpError("is internal to the back end, and cannot be its input");
    if (isa<ModuleOp>(op) && op != module)
      return op->emitError("cannot compile a nested module; move its functions to the top one");
    if (auto narrowing = dyn_cast<arith::TruncFOp>(op)) {
      if (narrowing.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) !=
          arith::RoundingMode::to_nearest_even)
        return op->emitOpError("can only round to the nearest value; drop its rounding mode");
      narrowing.removeRoundingmodeAttr();
    }
    SmallVector<Type> types(op->getResultTypes());
    if (auto function = dyn_cast<func::FuncOp>(op))
      llvm::append_range(types, function.getArgumentTypes());
    for (Type type : types)
      if (!isSupported(type))
        return op->emitError("cannot compile values of type ") << type;
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

/// Entry points get a type of their own, so calls within the module go to a copy.
void separateEntries(ModuleOp module) {
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (function.isPrivate() || function.isDeclaration() || users.useEmpty(function))
      continue;
    StringAttr name = function.getNameAttr();
    (void)tables.getSymbolTable(module).renameToUnique(function, {});
    func::FuncOp entry = function.clone();
    entry.setName(name);
    tables.getSymbolTable(module).insert(entry);
    function.setPrivate();
  }
}

/// Derivatives of a function named `@ad` start as the back end's own functions do.
void vacateGeneratedNames(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (!function.isPrivate() || function.isDeclaration() || !isGenerated(function))
      continue;
    std::string name = function.getName().str();
    do
      name.insert(0, "_");
    while (symbols.lookup(name));
    (void)symbols.rename(function, name);
  }
}

LogicalResult decompose(ModuleOp module) {
  protectSwitches(module);
  IRRewriter rewriter(module.getContext());
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    rewriter.setInsertionPoint(op);
    if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op)) {
      FailureOr<SmallVector<Value>> parts = failure();
      if (softmax.hasPureTensorSemantics())
        parts = softmax.decomposeOperation(rewriter);
      if (failed(parts))
        return op->emitOpError("can be compiled only on tensors");
      rewriter.replaceOp(op, *parts);
    } else if (isa<linalg::PackOp, linalg::UnPackOp, tensor::GatherOp, tensor::ScatterOp>(op)) {
      return op->emitOpError(
          "must be decomposed; run --ad-differentiate first, or use --ad-pipeline");
    }
    return WalkResult::advance();
  });
  RewritePatternSet patterns(module.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  walkAndApplyPatterns(module, std::move(patterns));
  return failure(result.wasInterrupted());
}

LogicalResult convertHostCall(func::CallOp call, IntegerAttr id) {
  OpBuilder builder(call);
  Location loc = call.getLoc();
  auto asTensor = [](Type type) {
    return isa<RankedTensorType>(type) ? cast<RankedTensorType>(type)
                                       : RankedTensorType::get({}, type);
  };
  SmallVector<Value> inputs, outputs;
  for (Value operand : call.getOperands())
    inputs.push_back(
        isa<TensorType>(operand.getType())
            ? operand
            : tensor::FromElementsOp::create(builder, loc, asTensor(operand.getType()), operand));
  for (Type type : call.getResultTypes()) {
    if (!asTensor(type).hasStaticShape())
      return call.emitError("the results of a call to the host need static shapes");
    outputs.push_back(tensor::EmptyOp::create(builder, loc, asTensor(type), ValueRange()));
  }
  auto hostCall =
      kernel::HostCallOp::create(builder, loc, ValueRange(outputs).getTypes(), inputs, outputs, id);
  for (auto [old, result] : llvm::zip(call.getResults(), hostCall.getResults()))
    old.replaceAllUsesWith(old.getType() == result.getType()
                               ? Value(result)
                               : tensor::ExtractOp::create(builder, loc, result, ValueRange()));
  call.erase();
  return success();
}

/// What has no body is either the host's, or a C function on scalars.
LogicalResult resolveDeclarations(ModuleOp module) {
  SymbolTable table(module);
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (isa<func::CallIndirectOp>(op))
      return op->emitError(
          "cannot compile an indirect call; use scf.index_switch over direct ones");
    auto call = dyn_cast<func::CallOp>(op);
    auto callee = call ? table.lookup<func::FuncOp>(call.getCallee()) : nullptr;
    if (!callee || !callee.isDeclaration())
      return WalkResult::advance();
    if (auto id = callee->getAttrOfType<IntegerAttr>("ad.host"))
      return convertHostCall(call, id);
    auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
    if (call.getNumResults() > 1 || !llvm::all_of(call.getOperandTypes(), isScalar) ||
        !llvm::all_of(call.getResultTypes(), isScalar))
      return call.emitError("cannot call '@")
             << call.getCallee()
             << "': a function without a body must take scalars, and return at most one";
    return WalkResult::advance();
  });
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  for (auto function : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (function.isDeclaration() && users.useEmpty(function))
      function.erase();
  return failure(result.wasInterrupted());
}

} // namespace

LogicalResult simplify(ModuleOp module) {
  if (failed(checkNestingAndShapes(module, kMaxNestingToCompile)) || failed(checkSupport(module)))
    return failure();
  bool branches = false, calls = false;
  module.walk([&](Operation *op) {
    branches |= op->getNumSuccessors() > 0;
    calls |= isa<func::CallOp>(op);
  });
  PassManager inlining(module.getContext()), folding(module.getContext());
  inlining.enableVerifier(false);
  folding.enableVerifier(false);
  if (branches)
    inlining.addPass(createLiftControlFlowToSCFPass());
  if (calls)
    inlining.addPass(createInlinerPass({}, [](OpPassManager &) {}));
  inlining.addPass(createSymbolDCEPass());
  folding.addPass(createSoundCanonicalizerPass(
      GreedyRewriteConfig().setUseTopDownTraversal().setMaxIterations(2)));
  if (failed(inlining.run(module)) || failed(inlineGlobals(module)) || failed(decompose(module)) ||
      failed(folding.run(module)))
    return failure();
  protectWhileLoops(module);
  eliminateCommonOps(module);
  // After equal factorizations have been merged, and results that nothing reads have lost their uses.
  if (expandAlgorithms(module)) {
    if (failed(folding.run(module)))
      return failure();
    eliminateCommonOps(module);
  }
  separateEntries(module);
  vacateGeneratedNames(module);
  return resolveDeclarations(module);
}

} // namespace mlir::ad::codegen

#include "AD/Transforms/Passes.h"

#include "AD/IR/Limits.h"
#include "AD/Import/Foreign.h"
#include "AD/Import/Lift.h"
#include "AD/Import/Raise.h"
#include "AD/Rules/Registration.h"
#include "AD/Transforms/Derive.h"
#include "AD/Transforms/Program.h"
#include "AD/Transforms/SelectedUpdates.h"
#include "AD/Upstream/Canonicalizer.h"

#include "mlir/Pass/Pass.h"
#include "llvm/Support/ProgramStack.h"

namespace mlir::ad {
namespace {
#define GEN_PASS_DECL
#include "AD/Transforms/Passes.h.inc"
#define GEN_PASS_DEF_RAISEPASS
#define GEN_PASS_DEF_LIFTCONSTANTSPASS
#define GEN_PASS_DEF_LIFTGLOBALSPASS
#define GEN_PASS_DEF_DERIVEPASS
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#define GEN_PASS_DEF_JVPPASS
#define GEN_PASS_DEF_UNZIPPASS
#define GEN_PASS_DEF_TRANSPOSEPASS
#include "AD/Transforms/Passes.h.inc"

constexpr StringLiteral kIreeDialect = "iree_linalg_ext";

LogicalResult runOnModule(ModuleOp module, RequestStage stage,
                          const DifferentiateOptions &options) {
  FailureOr<llvm::StringMap<int>> orders = countOrders(module);
  if (failed(orders))
    return failure();
  MLIRContext *context = module.getContext();
  if (options.consumer == Consumer::Iree && !context->getLoadedDialect(kIreeDialect) &&
      !context->allowsUnregisteredDialects())
    return emitError(module.getLoc()) << "for=iree needs the dialect '" << kIreeDialect
                                      << "', or --allow-unregistered-dialect";
  importForeignOps(module, /*keepsRegistered=*/true);
  narrowSelectedUpdates(module);
  Program program(module, options, std::move(*orders));
  if (failed(program.resolve(stage)))
    return failure();
  if (stage != RequestStage::All) {
    program.eraseUnusedFunctions();
    return success();
  }
  if (failed(flattenTapes(module)))
    return failure();
  lowerDialect(program);
  return success();
}

/// The transforms recurse over calls, so a module of many functions gets a stack of its own. One
/// level of calls takes a few kilobytes.
constexpr size_t kStackPerFunction = size_t{32} << 10, kOrdinaryStack = size_t{4} << 20,
                 kLargestStack = size_t{1} << 30;

/// Each module is a symbol table, and so a program of its own.
LogicalResult runStage(ModuleOp root, RequestStage stage, const DifferentiateOptions &options) {
  if (failed(checkNestingAndShapes(root, kMaxNestingToCompile)))
    return failure();
  WalkResult walked = root.walk([&](ModuleOp module) -> WalkResult {
    size_t stack = kStackPerFunction * llvm::range_size(module.getOps<func::FuncOp>());
    if (stack < kOrdinaryStack)
      return runOnModule(module, stage, options);
    LogicalResult result = failure();
    llvm::runOnNewStack(std::min(stack + kOrdinaryStack, kLargestStack),
                        [&] { result = runOnModule(module, stage, options); });
    return result;
  });
  return failure(walked.wasInterrupted());
}

struct RaisePass : impl::RaisePassBase<RaisePass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerRaiseDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp only = function.empty() ? nullptr : findFunction(module, function, getArgument());
    OpPassManager cleanup(func::FuncOp::getOperationName());
    cleanup.addPass(createSoundCanonicalizerPass());
    auto simplify = [&](func::FuncOp raised) { return runPipeline(cleanup, raised); };
    if ((!only && !function.empty()) ||
        failed(checkNestingAndShapes(module, kMaxNestingToCompile)) ||
        failed(raise(module, only, findsStructure, simplify)))
      signalPassFailure();
  }
};

struct LiftConstantsPass : impl::LiftConstantsPassBase<LiftConstantsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp found = findFunction(getOperation(), function, getArgument());
    if (!found || failed(liftConstants(found, includesSplats)))
      signalPassFailure();
  }
};

struct LiftGlobalsPass : impl::LiftGlobalsPassBase<LiftGlobalsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp found = findFunction(getOperation(), function, getArgument());
    if (!found || failed(liftGlobals(found)))
      signalPassFailure();
  }
};

struct DerivePass : impl::DerivePassBase<DerivePass> {
  using Base::Base;
  void getDependentDialects(DialectRegistry &registry) const override { registerRules(registry); }
  void runOnOperation() override {
    if (failed(deriveByName(getOperation(), function, mode, wrt,
                            result.hasValue() ? std::optional<int64_t>(result) : std::nullopt)))
      signalPassFailure();
  }
};

struct DifferentiatePass : impl::DifferentiatePassBase<DifferentiatePass> {
  using Base::Base;
  void getDependentDialects(DialectRegistry &registry) const override {
    registerRules(registry);
    if (consumer == Consumer::Iree)
      registry.addExtension(+[](MLIRContext *context, ADDialect *) {
        (void)context->getOrLoadDialect(kIreeDialect);
      });
  }

  void runOnOperation() override {
    if (failed(runStage(getOperation(), RequestStage::All,
                        {ties, strongZero, lowerLinearOps, checkNumerics, avoidsNaN, consumer})))
      signalPassFailure();
  }
};

template <template <typename> typename Base, RequestStage stage>
struct StagePass : Base<StagePass<Base, stage>> {
  using Base<StagePass>::Base;
  void getDependentDialects(DialectRegistry &registry) const override { registerRules(registry); }
  void runOnOperation() override {
    if (failed(runStage(this->getOperation(), stage, {this->ties, this->strongZero})))
      this->signalPassFailure();
  }
};

using JvpPass = StagePass<impl::JvpPassBase, RequestStage::Jvp>;
using UnzipPass = StagePass<impl::UnzipPassBase, RequestStage::Unzip>;
using TransposePass = StagePass<impl::TransposePassBase, RequestStage::Transpose>;

} // namespace

void registerDifferentiation(DialectRegistry &registry) { registerRules(registry); }

void registerDifferentiationPasses() {
  PassRegistration<RaisePass>();
  PassRegistration<LiftConstantsPass>();
  PassRegistration<LiftGlobalsPass>();
  PassRegistration<DerivePass>();
  PassRegistration<DifferentiatePass>();
  PassRegistration<JvpPass>();
  PassRegistration<UnzipPass>();
  PassRegistration<TransposePass>();
}

void buildDifferentiatePipeline(OpPassManager &manager, const DifferentiateOptions &options) {
  manager.addPass(std::make_unique<DifferentiatePass>(
      DifferentiatePassOptions{options.ties, options.strongZero, options.checkNumerics,
                               options.lowerLinearOps, options.avoidsNaN, options.consumer}));
}

} // namespace mlir::ad

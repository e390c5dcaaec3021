#include "AD/Transforms/Passes.h"

#include "AD/Rules/Registration.h"
#include "AD/Transforms/Derive.h"
#include "AD/Transforms/Program.h"

#include "mlir/Pass/Pass.h"

namespace mlir::ad {
namespace {
#define GEN_PASS_DECL
#include "AD/Transforms/Passes.h.inc"
#define GEN_PASS_DEF_DERIVEPASS
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#define GEN_PASS_DEF_JVPPASS
#define GEN_PASS_DEF_UNZIPPASS
#define GEN_PASS_DEF_TRANSPOSEPASS
#include "AD/Transforms/Passes.h.inc"

/// Each module is a symbol table, and so a program of its own.
LogicalResult runStage(ModuleOp root, Stage stage, const DifferentiateOptions &options) {
  WalkResult result = root.walk([&](ModuleOp module) -> WalkResult {
    Program program(module, options);
    if (failed(program.resolve(stage)))
      return failure();
    if (stage != Stage::All) {
      program.eraseUnusedFunctions();
      return success();
    }
    if (failed(flattenTapes(module)))
      return failure();
    lowerDialect(program);
    return success();
  });
  return failure(result.wasInterrupted());
}

struct DerivePass : impl::DerivePassBase<DerivePass> {
  using Base::Base;
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<ADDialect>();
  }
  void runOnOperation() override {
    SmallVector<int64_t> positions(wrt.begin(), wrt.end());
    if (failed(deriveByName(getOperation(), function, mode,
                            positions.empty() ? std::nullopt : std::optional(ArrayRef(positions)))))
      signalPassFailure();
  }
};

struct DifferentiatePass : impl::DifferentiatePassBase<DifferentiatePass> {
  using Base::Base;
  void getDependentDialects(DialectRegistry &registry) const override { registerRules(registry); }
  void runOnOperation() override {
    if (failed(runStage(getOperation(), Stage::All,
                        {ties, strongZero, lowerLinearOps, checkNumerics})))
      signalPassFailure();
  }
};

template <template <typename> typename Base, Stage stage>
struct StagePass : Base<StagePass<Base, stage>> {
  using Base<StagePass>::Base;
  void getDependentDialects(DialectRegistry &registry) const override { registerRules(registry); }
  void runOnOperation() override {
    if (failed(runStage(this->getOperation(), stage, {this->ties, this->strongZero})))
      this->signalPassFailure();
  }
};

using JvpPass = StagePass<impl::JvpPassBase, Stage::Jvp>;
using UnzipPass = StagePass<impl::UnzipPassBase, Stage::Unzip>;
using TransposePass = StagePass<impl::TransposePassBase, Stage::Transpose>;

} // namespace

void registerDifferentiation(DialectRegistry &registry) { registerRules(registry); }

void registerDifferentiationPasses() {
  PassRegistration<DerivePass>();
  PassRegistration<DifferentiatePass>();
  PassRegistration<JvpPass>();
  PassRegistration<UnzipPass>();
  PassRegistration<TransposePass>();
}

void buildDifferentiatePipeline(OpPassManager &manager, const DifferentiateOptions &options) {
  manager.addPass(std::make_unique<DifferentiatePass>(DifferentiatePassOptions{
      options.ties, options.strongZero, options.checkNumerics, options.lowerLinearOps}));
}

} // namespace mlir::ad

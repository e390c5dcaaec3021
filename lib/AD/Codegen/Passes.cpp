#include "AD/Codegen/Passes.h"

#include "Bufferize.h"
#include "Emit/Host.h"
#include "Fusion/FormKernels.h"
#include "Lower/Leftovers.h"
#include "Lower/ToLLVM.h"
#include "Model/Forall.h"
#include "Model/ScheduleIR.h"
#include "Simplify/Rewrites.h"
#include "Simplify/Simplify.h"
#include "Steps.h"

#include "mlir/Pass/PassManager.h"

namespace mlir::ad::codegen {
namespace {

#define GEN_PASS_DECL
#include "AD/Codegen/Passes.h.inc"
#define GEN_PASS_DEF_LOWERTOLLVMPASS
#define GEN_PASS_DEF_SIMPLIFYPASS
#define GEN_PASS_DEF_PREPARELOOPSPASS
#define GEN_PASS_DEF_FORMKERNELSPASS
#define GEN_PASS_DEF_SCHEDULEKERNELSPASS
#define GEN_PASS_DEF_BUFFERIZEPASS
#define GEN_PASS_DEF_EMITKERNELSPASS
#define GEN_PASS_DEF_LOWERLEFTOVERSPASS
#define GEN_PASS_DEF_CONVERTTOLLVMPASS
#include "AD/Codegen/Passes.h.inc"

constexpr StringLiteral afterAttrName = "ad_kernel.after";
constexpr StringLiteral stepNames[] = {
    "ad-simplify",  "ad-prepare-loops", "ad-form-kernels",    "ad-schedule-kernels",
    "ad-bufferize", "ad-emit-kernels",  "ad-lower-leftovers", "ad-convert-to-llvm"};

/// The step after the one that the module names, or else the first.
Step getNextStep(ModuleOp module) {
  auto after = module->getAttrOfType<StringAttr>(afterAttrName);
  ArrayRef<StringLiteral> names = ArrayRef(stepNames).drop_back();
  const auto *last = llvm::find(names, after ? after.getValue() : "");
  return last == names.end() ? Step::Simplify : Step(last - names.begin() + 1);
}

/// Each step counts on those before it, and so refuses a module that is elsewhere.
template <typename Base, Step step>
struct StepPass : Base {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override { registerCodegen(registry); }

  void runOnOperation() final {
    ModuleOp module = this->getOperation();
    if (Step next = getNextStep(module); next != step) {
      emitError(module.getLoc(), "cannot run --")
          << stepNames[int(step)] << ", since this module needs --" << stepNames[int(next)]
          << " next";
      return this->signalPassFailure();
    }
    if (failed(runStep(module)))
      return this->signalPassFailure();
    if (step == Step::ConvertToLLVM)
      module->removeAttr(afterAttrName);
    else
      module->setAttr(afterAttrName, StringAttr::get(module.getContext(), stepNames[int(step)]));
  }

  virtual LogicalResult runStep(ModuleOp module) = 0;
};

/// A step that has the options of a target.
template <typename Base, Step step>
struct TargetStepPass : StepPass<Base, step> {
  using StepPass<Base, step>::StepPass;

  LogicalResult runStep(ModuleOp module) final {
    llvm::Expected<Target> target = Target::get({this->triple, this->cpu, this->threads});
    if (!target)
      return emitError(module.getLoc(), toString(target.takeError()));
    return runFor(module, *target);
  }

  virtual LogicalResult runFor(ModuleOp module, const Target &target) = 0;
};

struct SimplifyPass : StepPass<impl::SimplifyPassBase<SimplifyPass>, Step::Simplify> {
  LogicalResult runStep(ModuleOp module) override { return simplify(module); }
};

struct PrepareLoopsPass
    : StepPass<impl::PrepareLoopsPassBase<PrepareLoopsPass>, Step::PrepareLoops> {
  using StepPass::StepPass;
  LogicalResult runStep(ModuleOp module) override {
    if (optimize && failed(splitComplex(module)))
      return failure();
    prepareLoops(module, optimize);
    return success();
  }
};

struct FormKernelsPass
    : TargetStepPass<impl::FormKernelsPassBase<FormKernelsPass>, Step::FormKernels> {
  using TargetStepPass::TargetStepPass;
  LogicalResult runFor(ModuleOp module, const Target &target) override {
    formKernels(module, target, optimize);
    return success();
  }
};

struct ScheduleKernelsPass
    : TargetStepPass<impl::ScheduleKernelsPassBase<ScheduleKernelsPass>, Step::ScheduleKernels> {
  using TargetStepPass::TargetStepPass;
  LogicalResult runFor(ModuleOp module, const Target &target) override {
    module.walk([&](kernel::LaunchOp launch) { scheduleKernel(launch, target); });
    module.walk([&](kernel::ForallOp forall) { scheduleForall(forall, target); });
    return success();
  }
};

struct BufferizePass : StepPass<impl::BufferizePassBase<BufferizePass>, Step::Bufferize> {
  LogicalResult runStep(ModuleOp module) override { return bufferize(module); }
};

struct EmitKernelsPass
    : TargetStepPass<impl::EmitKernelsPassBase<EmitKernelsPass>, Step::EmitKernels> {
  using TargetStepPass::TargetStepPass;
  LogicalResult runFor(ModuleOp module, const Target &target) override {
    return emitCode(module, target, profile);
  }
};

struct LowerLeftoversPass
    : StepPass<impl::LowerLeftoversPassBase<LowerLeftoversPass>, Step::LowerLeftovers> {
  LogicalResult runStep(ModuleOp module) override { return lowerLeftovers(module); }
};

struct ConvertToLLVMPass
    : TargetStepPass<impl::ConvertToLLVMPassBase<ConvertToLLVMPass>, Step::ConvertToLLVM> {
  using TargetStepPass::TargetStepPass;
  LogicalResult runFor(ModuleOp module, const Target &target) override {
    return lowerToLLVM(module, target, checkNaN);
  }
};

std::unique_ptr<Pass> createStepPass(Step step, const CodegenOptions &options) {
  const auto &[triple, cpu, threads, optimize, profile, checkNaN] = options;
  // A kernel computes lanes and branches that the program does not, and they may be NaN.
  bool fuses = optimize && !checkNaN;
  switch (step) {
  case Step::Simplify:
    return createSimplifyPass();
  case Step::PrepareLoops:
    return createPrepareLoopsPass({fuses});
  case Step::FormKernels:
    return createFormKernelsPass({triple, cpu, threads, fuses});
  case Step::ScheduleKernels:
    return createScheduleKernelsPass({triple, cpu, threads});
  case Step::Bufferize:
    return createBufferizePass();
  case Step::EmitKernels:
    return createEmitKernelsPass({triple, cpu, threads, profile});
  case Step::LowerLeftovers:
    return createLowerLeftoversPass();
  case Step::ConvertToLLVM:
    return createConvertToLLVMPass({triple, cpu, threads, checkNaN});
  }
  llvm_unreachable("every step has a pass");
}

void addSteps(OpPassManager &manager, Step first, Step last, const CodegenOptions &options) {
  for (int step = int(first); step <= int(last); ++step)
    manager.addPass(createStepPass(Step(step), options));
}

struct LowerToLLVMPass : impl::LowerToLLVMPassBase<LowerToLLVMPass> {
  using Base::Base;
  void getDependentDialects(DialectRegistry &registry) const override { registerCodegen(registry); }
  void runOnOperation() override {
    OpPassManager steps(ModuleOp::getOperationName());
    addSteps(steps, getNextStep(getOperation()), until,
             {triple, cpu, threads, optimize, profile, checkNaN});
    if (failed(runPipeline(steps, getOperation())))
      signalPassFailure();
  }
};

#define GEN_PASS_REGISTRATION
#include "AD/Codegen/Passes.h.inc"

} // namespace

LogicalResult runSteps(ModuleOp module, const CodegenOptions &options, Step last) {
  PassManager manager(module.getContext());
  // Verifying after each step would add much to the time of a small compilation.
  manager.enableVerifier(false);
  addSteps(manager, Step::Simplify, last, options);
  return manager.run(module);
}

} // namespace mlir::ad::codegen

namespace mlir::ad {

void registerCodegenPasses() { codegen::registerStepsPasses(); }

std::unique_ptr<Pass> createLowerToLLVMPass(const CodegenOptions &options) {
  const auto &[triple, cpu, threads, optimize, profile, checkNaN] = options;
  return codegen::createLowerToLLVMPass(
      {triple, cpu, threads, optimize, profile, checkNaN, codegen::Step::ConvertToLLVM});
}

} // namespace mlir::ad

#include "AD/Codegen/Passes.h"

#include "AD/IR/ADOps.h"
#include "AD/IR/Limits.h"
#include "IR/KernelOps.h"
#include "Steps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Transforms/BufferViewFlowOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/FuncBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Vector/Transforms/SubsetOpInterfaceImpl.h"

namespace mlir::ad::codegen {
namespace {

class LowerToLLVMPass : public PassWrapper<LowerToLLVMPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerToLLVMPass)

  explicit LowerToLLVMPass(const CodegenOptions &options = {}) {
    triple = options.triple;
    cpu = options.cpu;
    threads = options.threads;
    optimize = options.optimize;
    profile = options.profile;
    checkNaN = options.checkNaN;
  }
  LowerToLLVMPass(const LowerToLLVMPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "ad-lower-to-llvm"; }
  StringRef getDescription() const override {
    return "Fuse, vectorize, thread and lower to the LLVM dialect";
  }
  void getDependentDialects(DialectRegistry &registry) const override { registerCodegen(registry); }

  void runOnOperation() override {
    CodegenOptions options{triple, cpu, threads, optimize, profile, checkNaN};
    llvm::Expected<Target> target = Target::get(options);
    if (!target) {
      emitError(getOperation().getLoc(), toString(target.takeError()));
      return signalPassFailure();
    }
    if (failed(runSteps(getOperation(), *target, options, until)))
      signalPassFailure();
  }

private:
  Option<std::string> triple{*this, "triple", llvm::cl::desc("The target; the host's by default")};
  Option<std::string> cpu{*this, "cpu", llvm::cl::desc("The CPU; the host's by default")};
  Option<int> threads{*this, "threads", llvm::cl::desc("The threads to balance tiles for")};
  Option<bool> optimize{*this, "optimize", llvm::cl::desc("If false, emit plain serial loops")};
  Option<bool> profile{*this, "profile", llvm::cl::desc("Report each kernel to the context")};
  Option<bool> checkNaN{*this, "check-nan", llvm::cl::desc("Fail a call at its first NaN")};
  Option<Step> until{
      *this, "until", llvm::cl::desc("Stop early, to read the IR"),
      llvm::cl::init(Step::LowerToLLVM),
      llvm::cl::values(clEnumValN(Step::Simplify, "simplified", "inlined and folded"),
                       clEnumValN(Step::FormKernels, "kernels", "fused, on tensors"),
                       clEnumValN(Step::Bufferize, "buffers", "fused, on memrefs"),
                       clEnumValN(Step::EmitCode, "vectorized", "as vector loops"),
                       clEnumValN(Step::LowerToLLVM, "llvm", "in the LLVM dialect"))};
};

} // namespace

LogicalResult runSteps(ModuleOp module, const Target &target, const CodegenOptions &options,
                       Step last) {
  if (failed(checkNestingAndShapes(module, kMaxNestingToCompile)) || failed(simplify(module)))
    return failure();
  // A kernel computes lanes and branches that the program does not, and they may be NaN.
  if (last >= Step::FormKernels)
    formKernels(module, target, options.optimize && !options.checkNaN);
  return failure((last >= Step::Bufferize && failed(bufferize(module))) ||
                 (last >= Step::EmitCode && failed(emitCode(module, target, options.profile))) ||
                 (last >= Step::LowerToLLVM && failed(lowerToLLVM(module, target, options.checkNaN))));
}

void loadCodegenDialects(MLIRContext &context) {
  DialectRegistry registry;
  registerCodegen(registry);
  if (!context.getLoadedDialect<kernel::KernelDialect>())
    context.appendDialectRegistry(registry);
  for (StringRef name : registry.getDialectNames())
    context.getOrLoadDialect(name);
}

} // namespace mlir::ad::codegen

namespace mlir::ad {

void registerCodegen(DialectRegistry &registry) {
  registry
      .insert<ADDialect, kernel::KernelDialect, affine::AffineDialect, arith::ArithDialect,
              bufferization::BufferizationDialect, cf::ControlFlowDialect, complex::ComplexDialect,
              func::FuncDialect, index::IndexDialect, linalg::LinalgDialect, LLVM::LLVMDialect,
              math::MathDialect, memref::MemRefDialect, scf::SCFDialect, tensor::TensorDialect,
              ub::UBDialect, vector::VectorDialect>();
  arith::registerBufferizableOpInterfaceExternalModels(registry);
  arith::registerBufferViewFlowOpInterfaceExternalModels(registry);
  bufferization::func_ext::registerBufferizableOpInterfaceExternalModels(registry);
  func::registerInlinerExtension(registry);
  linalg::registerBufferizableOpInterfaceExternalModels(registry);
  linalg::registerSubsetOpInterfaceExternalModels(registry);
  scf::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  tensor::registerSubsetOpInterfaceExternalModels(registry);
  vector::registerBufferizableOpInterfaceExternalModels(registry);
  vector::registerSubsetOpInterfaceExternalModels(registry);
}

void registerCodegenPasses() { PassRegistration<codegen::LowerToLLVMPass>(); }

std::unique_ptr<Pass> createLowerToLLVMPass(const CodegenOptions &options) {
  return std::make_unique<codegen::LowerToLLVMPass>(options);
}

} // namespace mlir::ad

// A plugin for mlir-opt, whose pass gives every use of a tensor a copy of its own. No mistake of
// bufferization's analysis can then show, so the tests take their expected values from such code.
//
// Upstream's `copy-before-write` is meant for this. But at each call it reads an analysis that it
// never made, and so crashes or never ends, depending on what lies in that memory.

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

namespace {

struct CopyOperands : PassWrapper<CopyOperands, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CopyOperands)

  StringRef getArgument() const override { return "copy-operands"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<bufferization::BufferizationDialect>();
  }

  void runOnOperation() override {
    getOperation()->walk([](Operation *op) {
      if (isa<tensor::DimOp, tensor::ExtractOp, tensor::ParallelInsertSliceOp>(op))
        return;
      OpBuilder builder(op);
      for (OpOperand &operand : op->getOpOperands())
        if (auto type = dyn_cast<RankedTensorType>(operand.get().getType()))
          operand.set(
              bufferization::AllocTensorOp::create(builder, op->getLoc(), type, {}, operand.get()));
    });
  }
};

} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "copy-operands", LLVM_VERSION_STRING,
          [] { PassRegistration<CopyOperands>(); }};
}

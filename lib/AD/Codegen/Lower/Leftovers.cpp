// Upstream's passes, each run only if the module has an op for it.

#include "Lower/Leftovers.h"

#include "IR/KernelOps.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::ad::codegen {
namespace {

/// False for what our own emitters make.
bool needsVectorPasses(Operation *op) {
  if (!isa<vector::VectorDialect>(op->getDialect()))
    return false;
  auto isFlat = [](Type type) {
    return !isa<VectorType>(type) || cast<VectorType>(type).getRank() == 1;
  };
  return !isa<vector::BroadcastOp, vector::ShuffleOp, vector::ExtractOp, vector::InsertOp,
              vector::FMAOp, vector::FromElementsOp, vector::ReductionOp>(op) ||
         !llvm::all_of(op->getOperandTypes(), isFlat) ||
         !llvm::all_of(op->getResultTypes(), isFlat);
}

bool needsMetadata(Operation *op) {
  return isa<memref::SubViewOp, memref::ExpandShapeOp, memref::CollapseShapeOp>(op);
}

template <typename DialectType>
bool isOf(Operation *op) {
  return isa<DialectType>(op->getDialect());
}

} // namespace

LogicalResult lowerLeftovers(ModuleOp module) {
  using AddPasses = void (*)(OpPassManager &);
  constexpr std::pair<bool (*)(Operation *), AddPasses> steps[] = {
      {isOf<linalg::LinalgDialect>,
       [](OpPassManager &passes) { passes.addPass(createConvertLinalgToLoopsPass()); }},
      {needsVectorPasses,
       [](OpPassManager &passes) {
         passes.addPass(vector::createLowerVectorMaskPass());
         passes.addPass(vector::createLowerVectorMultiReductionPass());
         passes.addPass(
             createConvertVectorToSCFPass(VectorTransferToSCFOptions().enableFullUnroll()));
       }},
      {isOf<complex::ComplexDialect>,
       [](OpPassManager &passes) { passes.addPass(createConvertComplexToStandardPass()); }},
      {needsMetadata,
       [](OpPassManager &passes) { passes.addPass(memref::createExpandStridedMetadataPass()); }},
      {needsVectorPasses,
       [](OpPassManager &passes) { passes.addPass(createConvertVectorToLLVMPass()); }},
      {isOf<affine::AffineDialect>,
       [](OpPassManager &passes) { passes.addPass(createLowerAffinePass()); }},
  };
  for (auto function : module.getOps<func::FuncOp>()) {
    // Kernels have none of these ops.
    if (isGenerated(function))
      continue;
    for (auto [isNeeded, addPasses] : steps) {
      if (!function
               .walk([&](Operation *op) {
                 return isNeeded(op) ? WalkResult::interrupt() : WalkResult::advance();
               })
               .wasInterrupted())
        continue;
      auto passes = PassManager::on<func::FuncOp>(module.getContext());
      passes.enableVerifier(false);
      addPasses(passes);
      if (failed(passes.run(function)))
        return failure();
    }
  }
  return success();
}

} // namespace mlir::ad::codegen

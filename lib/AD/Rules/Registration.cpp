#include "AD/Rules/Registration.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

template <typename... Dialects>
struct RulesExtension : DialectExtension<RulesExtension<Dialects...>, ADDialect, Dialects...> {
  static void addTo(DialectRegistry &registry) {
    registry.insert<ADDialect, Dialects...>();
    registry.addExtensions<RulesExtension>();
  }

  void apply(MLIRContext *context, ADDialect *, Dialects *...) const override {
    // Of two rules for one op the first counts, so the general ones come last.
    for (auto attach : {attachArithRules,
                        attachBufferizationRules,
                        attachComplexRules,
                        attachDialectRules,
                        attachMathRules,
                        attachFactorizationRules,
                        attachFourierRules,
                        attachScatterRules,
                        attachSolveRules,
                        attachSortingRules,
                        attachVectorDecomposeRules,
                        attachVectorRules,
                        attachLinalgBatchRules,
                        attachLinalgDecomposeRules,
                        attachLinalgJvpRules,
                        attachLinalgTransposeRules,
                        attachRelayoutRules,
                        attachScfBranchRules,
                        attachScfDecomposeRules,
                        attachScfForallDecomposeRules,
                        attachScfForallRules,
                        attachScfLoopRules,
                        attachScfTransposeRules,
                        attachTensorBatchRules,
                        attachTensorDecomposeRules,
                        attachTensorRules,
                        attachElementwiseRules})
      attach(context);
  }
};

} // namespace

void ad::registerRules(DialectRegistry &registry) {
  RulesExtension<affine::AffineDialect, arith::ArithDialect, bufferization::BufferizationDialect,
                 cf::ControlFlowDialect, complex::ComplexDialect, func::FuncDialect,
                 linalg::LinalgDialect, math::MathDialect, scf::SCFDialect, tensor::TensorDialect,
                 vector::VectorDialect>::addTo(registry);
}

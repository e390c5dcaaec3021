// A compiler with a dialect of two ops, which joins differentiation by attaching rules to them.

#include "AD/IR/ADOps.h"
#include "AD/IR/Rules.h"
#include "AD/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

namespace toy {

// A real dialect would generate these classes with TableGen.
template <typename Concrete>
struct UnaryOp
    : Op<Concrete, OpTrait::OneOperand, OpTrait::OneResult, OpTrait::OneTypedResult<Type>::Impl,
         OpTrait::SameOperandsAndResultType, MemoryEffectOpInterface::Trait> {
  using UnaryOp::Op::Op;
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
  static Value create(ImplicitLocOpBuilder &b, Value operand) {
    OperationState state(b.getLoc(), Concrete::getOperationName(), operand, operand.getType());
    return b.insert(Operation::create(state))->getResult(0);
  }
  void getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &) {}
};

/// x * x
struct SquareOp : UnaryOp<SquareOp> {
  using UnaryOp::UnaryOp;
  static StringRef getOperationName() { return "toy.square"; }
};

/// x + x
struct DoubleOp : UnaryOp<DoubleOp> {
  using UnaryOp::UnaryOp;
  static StringRef getOperationName() { return "toy.double"; }
};

struct ToyDialect : Dialect {
  explicit ToyDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<ToyDialect>()) {
    addOperations<SquareOp, DoubleOp>();
  }
  static StringRef getDialectNamespace() { return "toy"; }
};

// An op that is not linear needs only a JVP.
static LogicalResult differentiateSquare(SquareOp op, ad::JvpBuilder &b) {
  b.copy(op);
  if (Value dx = b.getTangent(op.getOperand())) {
    Value scaled = ad::ScaleOp::create(b, dx, b.lookup(op.getOperand()));
    b.setTangent(op.getResult(), DoubleOp::create(b, scaled));
  }
  return success();
}

// An op that a JVP applies to tangents also needs a transpose.
static LogicalResult transposeDouble(DoubleOp op, ad::TransposeBuilder &b) {
  b.addCotangent(op.getOperand(), DoubleOp::create(b, b.getCotangent(op.getResult())));
  return success();
}

static void attachRules(MLIRContext *context, ToyDialect *) {
  ad::attachRule<differentiateSquare>(context);
  ad::attachRule<ad::applyToTangents>(*RegisteredOperationName::lookup("toy.double", context));
  ad::attachRule<transposeDouble, ad::requireLinearOperands>(context);
}

struct LowerPass : PassWrapper<LowerPass, OperationPass<ModuleOp>> {
  StringRef getArgument() const override { return "toy-to-arith"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect>();
  }
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](Operation *op) {
      rewriter.setInsertionPoint(op);
      if (isa<SquareOp>(op))
        rewriter.replaceOpWithNewOp<arith::MulFOp>(op, op->getOperand(0), op->getOperand(0));
      else if (isa<DoubleOp>(op))
        rewriter.replaceOpWithNewOp<arith::AddFOp>(op, op->getOperand(0), op->getOperand(0));
    });
  }
};

} // namespace toy

int main(int argc, char **argv) {
  DialectRegistry registry;
  registry.insert<toy::ToyDialect>();
  registry.addExtension(toy::attachRules);
  ad::registerDifferentiation(registry);
  ad::registerDifferentiationPasses();
  PassRegistration<toy::LowerPass>();
  return asMainReturnCode(MlirOptMain(argc, argv, "A toy compiler\n", registry));
}

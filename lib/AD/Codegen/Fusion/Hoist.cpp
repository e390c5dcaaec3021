// Moves work out of loops.

#include "Fusion/Registers.h"

#include "AD/Upstream/Speculation.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {
namespace {

/// A part of a nest that takes fewer cycles is no dearer than the load that would replace it.
constexpr double cyclesWorthStoring = 4;
/// A part that is larger than all that it reads is stored only if it stays in cache.
constexpr double mostExpandedElements = 16384;

class Hoister {
public:
  Hoister(NestProgram &program, Block &block)
      : program(program), block(block), loop(block.getParentOp()),
        overwritten(llvm::from_range, block.getTerminator()->getOperands()) {
    loop->walk([&](Operation *op) { overwritten.insert_range(program.updatedBy(op)); });
  }

  void run() {
    DenseSet<Nest *> seen;
    for (Operation *op :
         SmallVector<Operation *>(llvm::make_pointer_range(block.without_terminator()))) {
      Nest *nest = program.nestAt(op);
      if (!nest)
        hoistOp(op);
      else if (seen.insert(nest).second && !hoistNest(*nest))
        hoistParts(*nest);
    }
  }

private:
  bool isOutside(Value value) const { return value.getParentBlock() != &block; }
  bool areOutside(ValueRange values) const {
    return llvm::all_of(values, [&](Value value) { return isOutside(value); });
  }

  /// True if the op stays within its arrays whichever checks have run.
  static bool isSafeEarlier(Operation *op) {
    auto isBelow = [](Value index, int64_t limit) {
      return limit > 0 && uint64_t(getConstantIntValue(index).value_or(-1)) < uint64_t(limit);
    };
    if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      return llvm::equal(extract.getIndices(), extract.getTensor().getType().getShape(), isBelow);
    if (auto load = dyn_cast<kernel::LoadOp>(op)) {
      auto type = cast<ShapedType>(load.getArray().getType());
      return type.hasStaticShape() &&
             isBelow(load.getOffset(), type.getNumElements() - load.getType().getNumElements() + 1);
    }
    return op->getNumRegions() == 0 && isSafeToSpeculate(op) &&
           llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType, BaseMemRefType>);
  }

  void hoistOp(Operation *op) {
    // What a step overwrites must be made anew in each.
    if (op->getNumResults() == 0 ||
        (overwritten.contains(op->getResult(0)) && isa<TensorType>(op->getResult(0).getType())))
      return;
    if (auto store = dyn_cast<kernel::StoreOp>(op)) {
      auto empty = store.getArray().getDefiningOp<tensor::EmptyOp>();
      if (!empty || !heldVectorOf(store.getResult()) ||
          !areOutside({store.getVector(), store.getOffset()}))
        return;
      if (!isOutside(empty))
        empty->moveBefore(loop);
    } else if (!areOutside(op->getOperands()) ||
               !(isSafeEarlier(op) || isa<tensor::FromElementsOp>(op))) {
      return;
    }
    op->moveBefore(loop);
  }

  bool canRunBefore(const Nest &nest) {
    return areOutside(program.valuesUsedBy(nest)) && program.isSpeculatable(nest) &&
           (product(nest.sizes).isStatic() || !nest.inputs().empty());
  }

  bool hoistNest(const Nest &nest) {
    SmallVector<Value> outputs = nest.outputs();
    if (llvm::any_of(
            outputs,
            [&](Value v) { return overwritten.contains(v) || program.destinationOf(v); }) ||
        !canRunBefore(nest))
      return false;
    for (Value array : outputs)
      array.getDefiningOp()->moveBefore(loop);
    return true;
  }

  bool isWorthStoring(const Nest &nest, Expr part) {
    SmallVector<Expr> all = subexpressions(part);
    double cycles = 0, elements = 1;
    bool expands = true;
    for (Expr expr : all) {
      cycles += expr->loops ? cyclesOf(expr) : 0;
      expands &= !expr->is(ExprNode::Kind::Read) || expr->loops != part->loops;
    }
    for (unsigned own : loopsIn(part->loops))
      elements *= nest.sizes[own].isStatic() ? nest.sizes[own].estimate() : INFINITY;
    return cycles >= cyclesWorthStoring && (!expands || elements <= mostExpandedElements);
  }

  /// Inlining has put them into a nest that varies.
  void hoistParts(Nest &nest) {
    DenseSet<Expr> varying;
    SetVector<Expr> parts;
    for (Expr expr : nest.expressions()) {
      if ((!expr->value || isOutside(expr->value)) &&
          llvm::none_of(expr->operands, [&](Expr operand) { return varying.contains(operand); }))
        continue;
      varying.insert(expr);
      parts.insert_range(expr->operands);
    }
    parts.insert_range(nest.roots());
    DenseMap<Expr, Expr> stored;
    OpBuilder builder(loop);
    for (Expr part : parts) {
      if (!varying.contains(part) && part->loops && isWorthStoring(nest, part) &&
          canRunBefore({nest.loc, nest.sizes, {{nullptr, {}, part}}}))
        stored[part] = program.materialize(builder, nest, part, loopsIn(part->loops));
    }
    nest.replace(program.pool, stored);
  }

  NestProgram &program;
  Block &block;
  Operation *loop;
  DenseSet<Value> overwritten;
};

} // namespace

void hoistFromLoop(NestProgram &program, Block &block) {
  if (isa<scf::ForOp, scf::WhileOp>(block.getParentOp()))
    Hoister(program, block).run();
}

} // namespace mlir::ad::codegen

// `x + scatter(zeros)` becomes `scatter(x)`, which spares a fill and a pass over memory.

#include "Fusion/Inline.h"
#include "Fusion/Reads.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ad::codegen {
namespace {

/// `sum` without `term`, or null if that is not one of its terms.
Expr withoutTerm(ExprPool &pool, Expr sum, Expr term, int depth = 4) {
  if (!sum->isOp<arith::AddFOp>() || depth == 0)
    return nullptr;
  for (int side : {0, 1}) {
    Expr other = sum->operands[1 - side];
    if (sum->operands[side] == term)
      return other;
    if (Expr rest = withoutTerm(pool, sum->operands[side], term, depth - 1))
      return pool.apply<arith::AddFOp>({rest, other}, sum->loc);
  }
  return nullptr;
}

class Accumulator {
public:
  Accumulator(NestProgram &program, Block &block)
      : program(program), users(program.usersIn(block)), updates(program, block) {}

  void visit(Nest &sum) {
    if (!program.isMap(sum))
      return;
    for (Expr term : sum.reads())
      if (isWhole(sum, term) && tryAccumulate(sum, term))
        return;
  }

private:
  /// True if `read` is the only use of a tensor like the result of `sum`, element for element.
  bool isWhole(const Nest &sum, Expr read) {
    const Write &write = sum.writes[0];
    return read->is(ExprNode::Kind::Read) && ArrayRef(read->operands) == ArrayRef(write.indices) &&
           read->value.getType() == write.array.getType() && !escapes(read->value) &&
           Value(read->value).getParentBlock() == Value(write.array).getParentBlock() &&
           users.lookup(read->value).size() == 1 &&
           program.shapes.of(read->value) == program.shapes.of(write.array);
  }

  bool startsAtZero(const Write &write) {
    if (write.init)
      return program.pool.constant(write.init)->isZero();
    Nest *fill = program.producerOf(program.destinationOf(write.array));
    return fill && program.isMap(*fill) && fill->writes[0].value->isZero();
  }

  bool tryAccumulate(Nest &sum, Expr term) {
    Nest *addend = program.producerOf(term->value);
    if (!addend || addend->writes.size() != 1 || addend->writes[0].combiner != Combiner::addf ||
        !startsAtZero(addend->writes[0]) || !updates.allowReads(sum, addend->inputs()))
      return false;
    Expr rest = withoutTerm(program.pool, sum.writes[0].value, term);
    if (!rest ||
        llvm::any_of(subexpressions(rest), [&](Expr e) { return e->value == term->value; }))
      return false;

    Value result = sum.writes[0].array, start;
    auto argument = dyn_cast_if_present<BlockArgument>(rest->value);
    if (isWhole(sum, rest) &&
        !(argument && isa<func::FuncOp>(argument.getOwner()->getParentOp()))) {
      start = rest->value;
    } else if (addend->writes[0].init) {
      return false;
    } else {
      OpBuilder builder(result.getDefiningOp());
      start = program.addArray(builder, sum.loc, result.getType(), program.shapes.of(result));
      program.define({sum.loc, sum.sizes, {{start, sum.writes[0].indices, rest}}});
    }
    sum = *addend;
    sum.writes[0].array = result;
    sum.writes[0].init = {};
    program.setDestination(result, start);
    return true;
  }

  NestProgram &program;
  DenseMap<Value, SmallVector<Nest *, 2>> users;
  InPlaceUpdates updates;
};

} // namespace

void accumulateInPlace(NestProgram &program, Block &block) {
  Accumulator accumulator(program, block);
  for (Nest *nest : program.nestsIn(block))
    accumulator.visit(*nest);
  program.eraseDeadCode(block);
}

} // namespace mlir::ad::codegen

// The rules of the solves. Each is linear in its right side, and dX = A⁻¹ (dB - dA X).

#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Matrices.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

using Predicate = arith::CmpIPredicate;
using E = const Element &;

/// The same solve, with another right side. `lookup` gives its other operands.
template <typename Op>
static Op solveAgain(Op op, RuleBuilder &b, Value rhs) {
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands())
    operands.push_back(&operand == &op.getRhsMutable() ? rhs : b.lookup(operand.get()));
  auto again = cast<Op>(b.copyWith(op, operands));
  again.getSolution().setType(cast<RankedTensorType>(rhs.getType()));
  return again;
}

/// `change` is dA X, or null.
template <typename Op>
static LogicalResult finishJvp(Op op, JvpBuilder &b, Value change) {
  Value rhs = b.getTangent(op.getRhs());
  if (change)
    rhs = mapTangent(b, b.lookup(op), [&](E e) {
      Tangent given = e.tangent(rhs);
      return given - e.tangent(change);
    });
  if (!rhs)
    return success();
  Op tangent = solveAgain(op, b, rhs);
  // Where the matrix is singular the primal is NaN, so only an exact zero can follow.
  tangent.setStrongZero(true);
  b.setTangent(op, castTo(b, tangent, op.getType()));
  return success();
}

template <typename Op>
static Value multiplyBySolution(Op op, JvpBuilder &b, const Matrix &da) {
  return multiplyTangent(b, op.getTransposed() ? da.transposed() : da, b.lookup(op));
}

static LogicalResult differentiateSolve(SolveOp op, JvpBuilder &b) {
  b.copy(op);
  return finishJvp(op, b, multiplyBySolution(op, b, b.getTangent(op.getMatrix())));
}

static LogicalResult differentiateTriangularSolve(TriangularSolveOp op, JvpBuilder &b) {
  b.copy(op);
  Value da = mapTangent(b, b.lookup(op.getMatrix()), [&](E e) {
    Index row = e.getRow(), column = e.getColumn();
    Scalar isRead = e.compare(op.getUnitDiagonal() ? Predicate::sgt : Predicate::sge,
                              op.getUpper() ? column : row, op.getUpper() ? row : column);
    return where(isRead, e.tangent(b.getTangent(op.getMatrix())));
  });
  return finishJvp(op, b, multiplyBySolution(op, b, da));
}

static LogicalResult differentiateTridiagonalSolve(TridiagonalSolveOp op, JvpBuilder &b) {
  b.copy(op);
  Value x = b.lookup(op);
  Sizes sizes = getSizes(b, x);
  Value change = mapTangent(b, x, [&](E e) {
    Tangent sum(b, nullptr);
    for (auto [diagonal, offset] :
         {std::pair{op.getBelow(), -1}, {op.getDiagonal(), 0}, {op.getAbove(), 1}}) {
      Index row = e.getRow() + offset;
      Index inside = row.min(Index(b, sizes[sizes.size() - 2]) - 1).max(0);
      Scalar neighbour(b, e.at(x, inside, e.getColumn()));
      Tangent term = Tangent(b, e.ofRow(b.getTangent(diagonal))) * neighbour;
      sum = sum + where(e.compare(Predicate::eq, row, inside), term);
    }
    return sum;
  });
  return finishJvp(op, b, change);
}

template <typename Op>
static void checkSolve(Op op, LinearityCheck &check) {
  for (OpOperand &operand : op->getOpOperands())
    &operand == &op.getRhsMutable() ? check.requireTerms(operand.get())
                                    : check.requireResidual(operand.get());
}

template <typename Op>
static LogicalResult transposeSolve(Op op, TransposeBuilder &b) {
  Op transposed = solveAgain(op, b, b.getCotangent(op));
  transposed.setTransposed(!op.getTransposed());
  b.addCotangent(op.getRhs(), castTo(b, transposed, op.getRhs().getType()));
  return success();
}

/// Element i is element i + `offset` of the vectors, or else the nearest one.
static Value shift(ImplicitLocOpBuilder &b, Value vectors, int64_t offset) {
  Sizes sizes = getSizes(b, vectors);
  GenericBuilder nest(b, sizes);
  SmallVector<Value> position = nest.getIndices();
  Index last = Index(b, sizes.back()) - 1;
  position.back() = (Index(b, position.back()) + offset).min(last).max(0).getValue();
  return nest.collect(tensor::ExtractOp::create(b, vectors, position));
}

static LogicalResult transposeTridiagonalSolve(TridiagonalSolveOp op, TransposeBuilder &b) {
  Value below = shift(b, b.lookup(op.getAbove()), -1), above = shift(b, b.lookup(op.getBelow()), 1);
  TridiagonalSolveOp transposed = solveAgain(op, b, b.getCotangent(op));
  transposed.getBelowMutable().assign(below);
  transposed.getAboveMutable().assign(above);
  b.addCotangent(op.getRhs(), castTo(b, transposed, op.getRhs().getType()));
  return success();
}

/// The right sides of a batch that shares its matrix become the columns of one solve.
template <typename Op>
static LogicalResult batchSolve(Op op, BatchBuilder &b) {
  if (llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
        return &operand != &op.getRhsMutable() && b.isBatched(operand.get());
      }))
    return batchAlgorithm(op, b);
  int64_t rank = op.getType().getRank();
  auto order = llvm::to_vector(llvm::seq<int64_t>(1, rank + 1));
  order.push_back(0);
  Value rhs = permute(b, b.getBatched(op.getRhs()), order);
  Sizes apart = getSizes(b, rhs), joined = apart;
  OpFoldResult count = joined.pop_back_val();
  joined.back() = Index(b, joined.back()) * count;
  Type element = op.getType().getElementType();
  Value x = solveAgain(op, b, createReshape(b, rhs, getTensorType(joined, element), joined));
  b.map(op, moveToFront(b, createReshape(b, x, getTensorType(apart, element), apart), rank));
  return success();
}

static void addSolveFlows(SolveOp op, FlowGraph &graph) {
  graph.addData(op.getMatrix(), op);
  graph.addData(op.getRhs(), op);
  graph.addControl(op.getFactors(), op);
  graph.addControl(op.getPermutation(), op);
}

void ad::attachSolveRules(MLIRContext *context) {
  attachRule<addSolveFlows>(context);
  attachRule<differentiateSolve>(context);
  attachRule<differentiateTriangularSolve>(context);
  attachRule<differentiateTridiagonalSolve>(context);
  attachRule<transposeSolve<SolveOp>, checkSolve<SolveOp>>(context);
  attachRule<transposeSolve<TriangularSolveOp>, checkSolve<TriangularSolveOp>>(context);
  attachRule<transposeTridiagonalSolve, checkSolve<TridiagonalSolveOp>>(context);
  attachRule<batchSolve<SolveOp>>(context);
  attachRule<batchSolve<TriangularSolveOp>>(context);
  attachRule<batchSolve<TridiagonalSolveOp>>(context);
}

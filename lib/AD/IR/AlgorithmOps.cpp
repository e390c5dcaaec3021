// The verifiers of the ops of AlgorithmOps.td.

#include "AD/IR/ADOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

constexpr int64_t kDynamic = ShapedType::kDynamic;

Type getRealType(Type number) {
  auto complex = dyn_cast<ComplexType>(number);
  return complex ? complex.getElementType() : number;
}

int64_t getShorter(int64_t a, int64_t b) {
  return a == kDynamic || b == kDynamic ? kDynamic : std::min(a, b);
}

/// Compares the types of an op with those that one of its operands calls for.
class Shapes {
public:
  Shapes(Operation *op, Value model, int64_t coreRank)
      : op(op), model(cast<RankedTensorType>(model.getType())), coreRank(coreRank),
        element(this->model.getElementType()) {
    if (this->model.getRank() < coreRank)
      result = op->emitOpError("needs an operand of rank ")
               << coreRank << " or more, but got " << model.getType();
  }

  /// Counts from the end.
  int64_t getSize(int64_t dim) const {
    return failed(result) ? kDynamic : model.getDimSize(model.getRank() + dim);
  }

  Shapes &expect(StringRef name, Value value, ArrayRef<int64_t> core, Type ownElement = nullptr) {
    if (failed(result))
      return *this;
    SmallVector<int64_t> shape(model.getShape().drop_back(coreRank));
    llvm::append_range(shape, core);
    auto wanted = RankedTensorType::get(shape, ownElement ? ownElement : element);
    auto given = cast<RankedTensorType>(value.getType());
    if (given.getEncoding() || given.getElementType() != wanted.getElementType() ||
        failed(verifyCompatibleShape(given, wanted)))
      result = op->emitOpError("needs ")
               << wanted << " as its " << name << ", but got " << value.getType();
    return *this;
  }

  operator LogicalResult() const { return result; }

private:
  Operation *op;
  RankedTensorType model;
  int64_t coreRank;
  Type element;
  LogicalResult result = success();
};

/// The side of a square matrix, as far as either of its sizes tells.
int64_t getSide(const Shapes &shapes) { return std::max(shapes.getSize(-2), shapes.getSize(-1)); }

template <typename Op>
Shapes &expectSides(Shapes &shapes, Op op, int64_t side) {
  ArrayRef<int64_t> sizes = op.getRhs().getType().getShape();
  int64_t columns = sizes.empty() ? kDynamic : sizes.back();
  return shapes.expect("right side", op.getRhs(), {side, columns})
      .expect("solution", op.getSolution(), {side, columns});
}

} // namespace

bool ad::isAlgorithm(Operation *op) {
  return isa<CholeskyOp, LuOp, SolveOp, TriangularSolveOp, TridiagonalSolveOp, QrOp, EighOp, SvdOp,
             FftOp, SortOp>(op);
}

LogicalResult CholeskyOp::verify() {
  Shapes shapes(*this, getMatrix(), 2);
  int64_t n = getSide(shapes);
  return shapes.expect("matrix", getMatrix(), {n, n}).expect("factor", getFactor(), {n, n});
}

LogicalResult LuOp::verify() {
  Shapes shapes(*this, getMatrix(), 2);
  int64_t m = shapes.getSize(-2), n = shapes.getSize(-1);
  Type row = IntegerType::get(getContext(), 32);
  return shapes.expect("factors", getFactors(), {m, n})
      .expect("pivots", getPivots(), {getShorter(m, n)}, row)
      .expect("permutation", getPermutation(), {m}, row);
}

LogicalResult SolveOp::verify() {
  Shapes shapes(*this, getMatrix(), 2);
  int64_t n = getSide(shapes);
  shapes.expect("matrix", getMatrix(), {n, n})
      .expect("factors", getFactors(), {n, n})
      .expect("permutation", getPermutation(), {n}, IntegerType::get(getContext(), 32));
  return expectSides(shapes, *this, n);
}

LogicalResult TriangularSolveOp::verify() {
  Shapes shapes(*this, getMatrix(), 2);
  int64_t n = getSide(shapes);
  return expectSides(shapes.expect("matrix", getMatrix(), {n, n}), *this, n);
}

LogicalResult TridiagonalSolveOp::verify() {
  Shapes shapes(*this, getDiagonal(), 1);
  int64_t n = shapes.getSize(-1);
  shapes.expect("lower diagonal", getBelow(), {n}).expect("upper diagonal", getAbove(), {n});
  return expectSides(shapes, *this, n);
}

LogicalResult QrOp::verify() {
  Shapes shapes(*this, getMatrix(), 2);
  int64_t m = shapes.getSize(-2), n = shapes.getSize(-1), inner = getFull() ? m : getShorter(m, n);
  return shapes.expect("Q", getQ(), {m, inner}).expect("R", getR(), {inner, n});
}

LogicalResult EighOp::verify() {
  Shapes shapes(*this, getMatrix(), 2);
  int64_t n = getSide(shapes);
  return shapes.expect("matrix", getMatrix(), {n, n})
      .expect("values", getValues(), {n}, getRealType(getElementTypeOrSelf(getMatrix())))
      .expect("vectors", getVectors(), {n, n});
}

LogicalResult SvdOp::verify() {
  Shapes shapes(*this, getMatrix(), 2);
  int64_t m = shapes.getSize(-2), n = shapes.getSize(-1), rank = getShorter(m, n);
  return shapes.expect("U", getU(), {m, getFull() ? m : rank})
      .expect("values", getValues(), {rank}, getRealType(getElementTypeOrSelf(getMatrix())))
      .expect("Vh", getVh(), {getFull() ? n : rank, n});
}

LogicalResult FftOp::verify() {
  Type from = getElementTypeOrSelf(getInput()), real = getRealType(from);
  bool givesReals = isa<FloatType>(getType().getElementType());
  if (from == real && (givesReals || getInverse()))
    return emitOpError("transforms a real input only forward, and to complex numbers");
  if (givesReals != bool(getLength()) || (givesReals && !getInverse()))
    return emitOpError("gives a real result just if it has both 'inverse' and a 'length'");
  if (Shapes axes(*this, getInput(), int64_t(getAxes())); failed(LogicalResult(axes)))
    return failure();
  Shapes shapes(*this, getInput(), 1);
  auto getHalf = [](int64_t n) { return n == kDynamic ? n : n / 2 + 1; };
  int64_t n = shapes.getSize(-1);
  if (!givesReals)
    return shapes.expect("result", getOutput(), {from == real ? getHalf(n) : n},
                         ComplexType::get(real));
  if (failed(LogicalResult(shapes.expect("result", getOutput(), {kDynamic}, real))))
    return failure();
  return shapes.expect("input", getInput(), {getHalf(getType().getShape().back())});
}

LogicalResult SortOp::verify() {
  if (getKeys() > getInputs().size() || getSorted().size() != getInputs().size())
    return emitOpError("needs an operand for each key, and after the order a result for each "
                       "operand");
  Shapes shapes(*this, getInputs().front(), 1);
  int64_t n = shapes.getSize(-1), kept = int64_t(getFirst().value_or(n));
  if (n != kDynamic && kept > n)
    return emitOpError("cannot take the first ") << kept << " of " << n << " elements";
  for (auto [position, input, sorted] : llvm::enumerate(getInputs(), getSorted())) {
    Type element = getElementTypeOrSelf(input);
    bool isKey = element.isSignlessIntOrFloat() && element.getIntOrFloatBitWidth() <= 64;
    if (position < getKeys() && !isKey)
      return emitOpError("cannot sort by keys of type ") << element;
    shapes.expect("operand", input, {n}, element).expect("result", sorted, {kept}, element);
  }
  return shapes.expect("order", getOrder(), {kept}, IntegerType::get(getContext(), 64));
}

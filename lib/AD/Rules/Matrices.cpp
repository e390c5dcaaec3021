#include "AD/Rules/Matrices.h"

#include "AD/Builders/Values.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ad;

using Predicate = arith::CmpIPredicate;

static bool isComplex(Tangent x) {
  return x.getValue() && isa<ComplexType>(x.getValue().getType());
}
static Tangent zeroLike(Tangent x) { return {x.getBuilder(), nullptr}; }

Scalar ad::conjugate(Scalar x) { return x.isComplex() ? x.apply<complex::ConjOp>() : x; }

Tangent ad::conjugate(Tangent x) {
  return x.map([](Scalar value) { return conjugate(value); });
}

Tangent ad::keepRealPart(Tangent x) { return isComplex(x) ? makeComplex(re(x), zeroLike(x)) : x; }

Tangent ad::keepImaginaryPart(Tangent x) {
  return isComplex(x) ? makeComplex(zeroLike(x), im(x)) : zeroLike(x);
}

static Tangent mapParts(Tangent x, function_ref<Tangent(Tangent)> function) {
  if (!isComplex(x))
    return function(x);
  Tangent real = function(re(x));
  return makeComplex(real, function(im(x)));
}

Tangent ad::multiplyByReal(Tangent x, Scalar real) {
  return mapParts(x, [&](Tangent part) { return part * real; });
}

Tangent ad::divideByReal(Tangent x, Scalar real) {
  return mapParts(x, [&](Tangent part) { return part / real; });
}

Matrix Matrix::transposed() const {
  Matrix view = *this;
  view.isTransposed = !isTransposed;
  return view;
}

Matrix Matrix::conjugated() const {
  Matrix view = *this;
  view.isConjugated = !isConjugated && tensor && isa<ComplexType>(getElementTypeOrSelf(tensor));
  return view;
}

Sizes Matrix::getSizes(OpBuilder &builder) const {
  Sizes sizes = ad::getSizes(builder, tensor);
  if (isTransposed)
    std::swap(sizes.back(), sizes[sizes.size() - 2]);
  return sizes;
}

/// Reads the batch with the first loops.
static AffineMap getMap(MLIRContext *context, unsigned loops, unsigned batch,
                        ArrayRef<unsigned> lastLoops) {
  auto targets = llvm::to_vector(llvm::seq(batch));
  llvm::append_range(targets, lastLoops);
  return AffineMap::getMultiDimMapWithTargets(loops, targets, context);
}

static Scalar readMatrix(ImplicitLocOpBuilder &b, GenericBuilder &nest, const Matrix &matrix,
                         unsigned row, unsigned column) {
  if (matrix.isTransposed)
    std::swap(row, column);
  unsigned batch = cast<ShapedType>(matrix.tensor.getType()).getRank() - 2;
  Scalar element(b, nest.read(matrix.tensor, getMap(b.getContext(), nest.getIdentity().getNumDims(),
                                                    batch, {row, column})));
  return matrix.isConjugated ? conjugate(element) : element;
}

Value Element::read(Value tensor, ArrayRef<unsigned> lastLoops) const {
  return tensor ? nest.read(tensor, getMap(builder.getContext(), rank, rank - 2, lastLoops))
                : nullptr;
}

Scalar Element::primal(const Matrix &matrix) const {
  return readMatrix(builder, nest, matrix, rank - 2, rank - 1);
}

Tangent Element::tangent(const Matrix &matrix) const {
  return {builder, matrix.tensor ? primal(matrix).getValue() : nullptr};
}

Value Element::ofRow(Value vectors) const { return read(vectors, rank - 2); }
Value Element::ofColumn(Value vectors) const { return read(vectors, rank - 1); }

Value Element::at(Value matrices, Index row, Index column) const {
  SmallVector<Value> position = nest.getIndices();
  position[rank - 2] = row.getValue();
  position[rank - 1] = column.getValue();
  return tensor::ExtractOp::create(builder, matrices, position);
}

Scalar Element::compare(Predicate predicate, Index a, Index b) const {
  Value left = a.getValue();
  return {builder, builder.createOrFold<arith::CmpIOp>(predicate, left, b.getValue())};
}

Scalar Element::isOnDiagonal() const { return compare(Predicate::eq, getRow(), getColumn()); }
Scalar Element::isBelowDiagonal() const { return compare(Predicate::sgt, getRow(), getColumn()); }
Scalar Element::isAboveDiagonal() const { return compare(Predicate::slt, getRow(), getColumn()); }

Value ad::createMatrices(ImplicitLocOpBuilder &b, Sizes sizes,
                         function_ref<Value(const Element &)> getElement) {
  unsigned rank = sizes.size();
  GenericBuilder nest(b, std::move(sizes));
  Value element = getElement({b, nest, rank});
  return element ? nest.collect(element) : nullptr;
}

Value ad::mapTangent(ImplicitLocOpBuilder &b, const Matrix &like,
                     function_ref<Tangent(const Element &)> formula) {
  return createMatrices(b, like.getSizes(b),
                        [&](const Element &e) { return formula(e).getValue(); });
}

Value ad::materialize(ImplicitLocOpBuilder &b, const Matrix &matrix) {
  if (!matrix.isTransposed && !matrix.isConjugated)
    return matrix.tensor;
  return mapTangent(b, matrix, [&](const Element &e) { return e.tangent(matrix); });
}

static Value multiply(ImplicitLocOpBuilder &b, const Matrix &left, const Matrix &right,
                      function_ref<Tangent(Scalar, Scalar)> getTerm) {
  if (!left.tensor || !right.tensor)
    return nullptr;
  Sizes sizes = left.getSizes(b), loops = sizes;
  sizes.back() = right.getSizes(b).back();
  loops.insert(loops.end() - 1, sizes.back());
  unsigned row = sizes.size() - 2, column = row + 1, inner = row + 2;
  GenericBuilder nest(b, loops);
  Scalar x = readMatrix(b, nest, left, row, inner), y = readMatrix(b, nest, right, inner, column);
  Destination zeros{nullptr, getTensorType(sizes, x.getValue().getType()), sizes};
  Value term = getTerm(x, y).getValue();
  return term ? nest.accumulate(term, zeros, nest.getIdentity().dropResult(inner)) : nullptr;
}

Value ad::multiplyByTangent(ImplicitLocOpBuilder &b, const Matrix &primal, const Matrix &tangent) {
  return multiply(b, primal, tangent,
                  [&](Scalar x, Scalar y) { return Tangent(b, y.getValue()) * x; });
}

Value ad::multiplyTangent(ImplicitLocOpBuilder &b, const Matrix &tangent, const Matrix &primal) {
  return multiply(b, tangent, primal,
                  [&](Scalar x, Scalar y) { return Tangent(b, x.getValue()) * y; });
}

static Scalar replaceNaN(Scalar x) {
  Scalar part = x.isComplex() ? re(x) : x, isNumber = part == part;
  return where(isNumber, x, x.like(1));
}

Value ad::multiplyByVectors(ImplicitLocOpBuilder &b, const Matrix &tangent, const Matrix &vectors,
                            Value values) {
  Value safe = createMatrices(b, vectors.getSizes(b), [&](const Element &e) {
    return replaceNaN(e.primal(vectors)).getValue();
  });
  Value product = multiply(b, tangent, safe,
                           [&](Scalar x, Scalar y) { return Tangent(b, (x * y).getValue()); });
  return mapTangent(b, product, [&](const Element &e) {
    Scalar value(b, e.ofColumn(values)), one = value.like(1), nan = value.like(NAN);
    Scalar factor = where(value == value, one, nan);
    return multiplyByReal(e.tangent(product), factor);
  });
}

Value ad::getRealColumnDots(ImplicitLocOpBuilder &b, Value primal, Value tangent) {
  Sizes sizes = getSizes(b, primal);
  unsigned row = sizes.size() - 2;
  GenericBuilder nest(b, sizes);
  AffineMap all = nest.getIdentity();
  Scalar x = replaceNaN({b, nest.read(primal, all)}), dy(b, nest.read(tangent, all));
  Scalar term = x.isComplex() ? re(dy * conjugate(x)) : dy * x;
  sizes.erase(sizes.begin() + row);
  return nest.accumulate(term.getValue(),
                         {nullptr, getTensorType(sizes, term.getValue().getType()), sizes},
                         all.dropResult(row));
}

LogicalResult ad::batchAlgorithm(Operation *op, BatchBuilder &b) {
  Operation *batched = b.copyWith(op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                                    return isa<TensorType>(operand.getType())
                                               ? b.getBatched(operand)
                                               : b.lookup(operand);
                                  }));
  for (auto [source, result] : llvm::zip_equal(op->getResults(), batched->getResults()))
    result.setType(b.getEmittedType(source));
  b.map(op->getResults(), batched->getResults());
  return success();
}

// Lets a rule on batches of matrices read like its formula.

#ifndef AD_RULES_MATRICES_H
#define AD_RULES_MATRICES_H

#include "AD/Builders/Generic.h"
#include "AD/Builders/Scalars.h"
#include "AD/IR/Rules.h"

namespace mlir::ad {

/// A batch of matrices, perhaps seen transposed or conjugated.
struct Matrix {
  Matrix(Value tensor) : tensor(tensor) {}

  Matrix transposed() const;
  Matrix conjugated() const;
  Matrix adjoint() const { return transposed().conjugated(); }
  Sizes getSizes(OpBuilder &builder) const;

  Value tensor;
  bool isTransposed = false, isConjugated = false;
};

/// One element of a batch of matrices that is being made. Rows and columns are its last two loops.
class Element {
public:
  Element(ImplicitLocOpBuilder &builder, GenericBuilder &nest, unsigned rank)
      : builder(builder), nest(nest), rank(rank) {}

  Scalar primal(const Matrix &matrix) const;
  /// A null tensor gives a null tangent.
  Tangent tangent(const Matrix &matrix) const;
  /// The element of a batch of vectors that the row or the column picks.
  Value ofRow(Value vectors) const;
  Value ofColumn(Value vectors) const;
  /// The element at any place in the same matrix of the batch.
  Value at(Value matrices, Index row, Index column) const;

  Index getRow() const { return {builder, nest.getIndex(rank - 2)}; }
  Index getColumn() const { return {builder, nest.getIndex(rank - 1)}; }
  Scalar compare(arith::CmpIPredicate predicate, Index a, Index b) const;
  Scalar isOnDiagonal() const;
  Scalar isBelowDiagonal() const;
  Scalar isAboveDiagonal() const;

private:
  Value read(Value tensor, ArrayRef<unsigned> lastLoops) const;

  ImplicitLocOpBuilder &builder;
  GenericBuilder &nest;
  unsigned rank;
};

Value createMatrices(ImplicitLocOpBuilder &builder, Sizes sizes,
                     function_ref<Value(const Element &)> getElement);

/// A tangent with the sizes of `like`.
Value mapTangent(ImplicitLocOpBuilder &builder, const Matrix &like,
                 function_ref<Tangent(const Element &)> formula);

/// The tensor that holds a view.
Value materialize(ImplicitLocOpBuilder &builder, const Matrix &matrix);

// The products of a primal and a tangent, which have the strong zero.
Value multiplyByTangent(ImplicitLocOpBuilder &builder, const Matrix &primal, const Matrix &tangent);
Value multiplyTangent(ImplicitLocOpBuilder &builder, const Matrix &tangent, const Matrix &primal);

// The tangents of eigenvalues and singular values are made of the next two. A function of equal
// values can have a slope of 0 that hides the pole of their vectors from a second derivative. That
// derivative takes the zeros of a guarded product for exact, so these products are plain.

/// `tangent` times `vectors`, which are NaN just where `values` are. A zero still absorbs that NaN.
Value multiplyByVectors(ImplicitLocOpBuilder &builder, const Matrix &tangent, const Matrix &vectors,
                        Value values);
/// The real part of the diagonal of `primal`ᴴ `tangent`, with 1 for a NaN in `primal`.
Value getRealColumnDots(ImplicitLocOpBuilder &builder, Value primal, Value tangent);

/// The batch rule of an op that takes any number of batch dimensions already.
LogicalResult batchAlgorithm(Operation *op, BatchBuilder &builder);

// These leave a real number as it is, or take it for a complex one.
Scalar conjugate(Scalar x);
Tangent conjugate(Tangent x);
Tangent keepRealPart(Tangent x);
Tangent keepImaginaryPart(Tangent x);
Tangent multiplyByReal(Tangent x, Scalar real);
Tangent divideByReal(Tangent x, Scalar real);

} // namespace mlir::ad

#endif // AD_RULES_MATRICES_H

// Lets an algorithm be written with variables, arrays and loops, and emits it as `scf` on values.
//
// The algorithms have no branch, and index arrays only by their loops where they can. So a batch
// of them runs across the lanes of a vector.

#ifndef AD_ALGORITHMS_PROCEDURE_H
#define AD_ALGORITHMS_PROCEDURE_H

#include "AD/Algorithms/Number.h"
#include "AD/Builders/Sizes.h"

namespace mlir::ad {

class Procedure {
public:
  /// If it `unrolls`, all bounds must be constants. Every element of an array is then a scalar.
  Procedure(ImplicitLocOpBuilder &builder, bool unrolls) : builder(builder), unrolls(unrolls) {}

  Index index(int64_t value) const { return {builder, value}; }
  Scalar constant(Type type, double value) const;
  Scalar truth(bool value) const { return constant(builder.getI1Type(), value ? -1 : 0); }
  Scalar compare(arith::CmpIPredicate predicate, Index a, Index b) const;
  Scalar toInteger(Index index, Type type) const;

  void loop(Index from, Index to, function_ref<void(Index)> body);
  void loop(Index count, function_ref<void(Index)> body) { loop(index(0), count, body); }
  void loopBackward(Index count, function_ref<void(Index)> body);
  void loop(Index rows, Index columns, function_ref<void(Index, Index)> body);
  /// Runs the body while `first`, and then what the body returns, is true.
  void repeat(Scalar first, function_ref<Scalar()> body);

  ImplicitLocOpBuilder &builder;

private:
  friend class Array;
  friend class Variable;

  /// Emits `body` into `block`, which gets an argument for each slot that the body changes. Returns
  /// those slots, and appends their last values to `yielded`.
  SmallVector<size_t> emitBody(Block &block, function_ref<void()> body, SmallVector<Value> &yielded);

  bool unrolls;
  /// The current value of each variable and array.
  SmallVector<Value> slots;
};

/// It lasts until the end of the loop body that declares it.
class Variable {
public:
  Variable(Procedure &procedure, Scalar initial);
  Scalar operator*() const { return {procedure.builder, procedure.slots[slot]}; }
  void set(Scalar value) { procedure.slots[slot] = value.getValue(); }

private:
  Procedure &procedure;
  size_t slot;
};

/// A vector or a matrix. A vector takes 0 as its column.
class Array {
public:
  /// Its elements must be set before they are read.
  Array(Procedure &procedure, ArrayRef<Index> shape, Type element);
  /// A view, which cannot be set, of the last dimensions of a tensor.
  Array(Procedure &procedure, Value tensor, ValueRange leading);

  Index getRows() const { return shape.front(); }
  Index getColumns() const { return shape.size() > 1 ? shape.back() : procedure->index(1); }
  Type getElement() const { return element; }
  Type getRealType() const;

  Scalar get(Index row, Index column) const;
  Scalar get(Index row) const { return get(row, procedure->index(0)); }
  Number operator()(Index row, Index column) const { return Number::split(get(row, column)); }
  Number operator()(Index row) const { return Number::split(get(row)); }
  void set(Index row, Index column, const Number &value);
  void set(Index row, const Number &value) { set(row, procedure->index(0), value); }
  void fill(function_ref<Number(Index, Index)> getElement);

  /// An array of the same shape, which can be set.
  Array copy() const;
  Scalar isAllFinite() const;
  /// Makes all elements NaN, unless the condition holds.
  void require(Scalar condition);
  void swapRowsIf(Scalar condition, Index first, Index second);
  void swapColumnsIf(Scalar condition, Index first, Index second);

  Value toTensor() const;

private:
  SmallVector<Value> getPosition(Index row, Index column) const;
  Value &getScalar(Index row, Index column) const;

  Procedure *procedure;
  SmallVector<Index, 2> shape;
  Type element;
  size_t slot = 0;
  Value source;
  SmallVector<Value> leading;
};

/// Subtracts `term(i)` for `from <= i < to`. `start` must be complex if the terms are.
Number subtractTerms(Procedure &procedure, const Number &start, Index from, Index to,
                     function_ref<Number(Index)> term);
Number sumTerms(Procedure &procedure, Type element, Index from, Index to,
                function_ref<Number(Index)> term);

} // namespace mlir::ad

#endif // AD_ALGORITHMS_PROCEDURE_H

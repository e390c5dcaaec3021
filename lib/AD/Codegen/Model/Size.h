// Sizes, strides and offsets as polynomials in SSA values.

#ifndef AD_CODEGEN_MODEL_SIZE_H
#define AD_CODEGEN_MODEL_SIZE_H

#include "mlir/IR/Builders.h"

#include <optional>

namespace mlir::ad::codegen {

/// A static size is one without values. Equal polynomials compare equal however they were built,
/// which lets dynamic shapes fuse and their loops coalesce as static ones do.
class Size {
public:
  struct Term {
    int64_t coefficient;
    SmallVector<Value, 1> factors;
  };

  Size(int64_t constant = 0) : offset(constant) {}
  Size(int constant) : offset(constant) {}
  /// An integer of type index or i64, taken as an unknown unless it is a constant.
  explicit Size(Value value);
  /// Looks through the index arithmetic that defines `value`.
  static Size parse(OpFoldResult value);

  std::optional<int64_t> constant() const {
    return terms.empty() ? std::optional(offset) : std::nullopt;
  }
  bool isStatic() const { return terms.empty(); }
  /// For a type's shape: the constant, or the mark of a dynamic size.
  int64_t staticOrDynamic() const { return constant().value_or(ShapedType::kDynamic); }
  /// The value, if this is nothing but one value.
  Value asValue() const;
  int64_t getOffset() const { return offset; }
  ArrayRef<Term> getTerms() const { return terms; }
  /// For cost models: the magnitude when each unknown has a typical value.
  double estimate() const;

  Size substitute(function_ref<Size(Value)> replacement) const;
  /// Emits the polynomial, as an index or an i64.
  Value materialize(OpBuilder &builder, Location loc, Type type) const;

  friend Size operator+(Size a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);
  friend Size operator-(const Size &a, const Size &b) { return a + b * -1; }
  friend bool operator==(const Size &a, const Size &b);
  Size &operator+=(const Size &other) { return *this = *this + other; }
  Size &operator*=(const Size &other) { return *this = *this * other; }

private:
  void add(const Term &term);

  int64_t offset = 0;
  SmallVector<Term, 0> terms;
};

using Shape = SmallVector<Size, 4>;

Size product(ArrayRef<Size> sizes);
Shape rowMajorStrides(ArrayRef<Size> sizes);
/// The shape of `type`, given its dynamic sizes in order.
Shape shapeWith(ShapedType type, ArrayRef<Size> dynamicSizes);
/// Emits, as indices, the sizes that are dynamic in `type`.
SmallVector<Value> materializeDynamicSizes(OpBuilder &builder, Location loc, ShapedType type,
                                           ArrayRef<Size> shape);

/// The bytes from one element to the next in memory.
int64_t elementBytes(Type element);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_SIZE_H

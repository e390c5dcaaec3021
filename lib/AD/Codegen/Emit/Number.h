// Lets emitted arithmetic read like its formula.

#ifndef AD_CODEGEN_EMIT_NUMBER_H
#define AD_CODEGEN_EMIT_NUMBER_H

#include "Emit/Code.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::ad::codegen {

/// A float, an integer or a truth value, scalar or vector. Comparisons of floats are C's.
class Number {
public:
  /// A number, or a literal that takes the type of the number beside it.
  struct Operand {
    Operand(const Number &number) : value(number.value) {}
    Operand(double literal) : literal(literal) {}
    Value value;
    double literal = 0;
  };

  Number(Code &code, Value value) : code(&code), value(value) {}

  Type type() const { return value.getType(); }
  Type element() const { return getElementTypeOrSelf(value); }
  bool isFloat() const { return isa<FloatType>(element()); }
  template <typename T>
  T byWidth(T f32, T f64) const {
    return element().isF32() ? f32 : f64;
  }
  Number like(Operand operand) const {
    if (operand.value)
      return {*code, operand.value};
    return {*code, isFloat() ? code->real(type(), operand.literal)
                             : code->integer(type(), int64_t(operand.literal))};
  }
  template <typename OpType, typename... Operands>
  Number apply(Operands... others) const {
    return {*code, code->make<OpType>(value, like(others).value...)};
  }
  template <typename OpType>
  Number convert(Type to) const {
    return {*code, code->make<OpType>(shapedLike(type(), to), value)};
  }
  Number bits() const {
    return convert<arith::BitcastOp>(code->getIntegerType(element().getIntOrFloatBitWidth()));
  }
  Number asFloat() const {
    return convert<arith::BitcastOp>(element().isInteger(32) ? code->getF32Type()
                                                             : code->getF64Type());
  }

  Number operator+(Operand b) const {
    return isFloat() ? apply<arith::AddFOp>(b) : apply<arith::AddIOp>(b);
  }
  Number operator-(Operand b) const {
    return isFloat() ? apply<arith::SubFOp>(b) : apply<arith::SubIOp>(b);
  }
  Number operator*(Operand b) const {
    return isFloat() ? apply<arith::MulFOp>(b) : apply<arith::MulIOp>(b);
  }
  Number operator/(Operand b) const { return apply<arith::DivFOp>(b); }
  Number operator-() const { return apply<arith::NegFOp>(); }
  Number operator&(Operand b) const { return apply<arith::AndIOp>(b); }
  Number operator|(Operand b) const { return apply<arith::OrIOp>(b); }
  Number operator^(Operand b) const { return apply<arith::XOrIOp>(b); }
  Number operator<<(Operand b) const { return apply<arith::ShLIOp>(b); }
  Number operator>>(Operand b) const { return apply<arith::ShRSIOp>(b); }
  Number operator!() const { return *this ^ 1; }
  Number operator<(Operand b) const {
    return compare(arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt, b);
  }
  Number operator>(Operand b) const {
    return compare(arith::CmpFPredicate::OGT, arith::CmpIPredicate::sgt, b);
  }
  Number equals(Operand b) const {
    return compare(arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq, b);
  }
  Number differs(Operand b) const {
    return compare(arith::CmpFPredicate::UNE, arith::CmpIPredicate::ne, b);
  }
  Number isNaN() const { return differs(*this); }
  Number isInfinite() const { return abs().equals(INFINITY); }

  Number abs() const { return apply<math::AbsFOp>(); }
  Number withSignOf(Operand b) const { return apply<math::CopySignOp>(b); }
  /// `this * b + c`, rounded once.
  Number fma(Operand b, Operand c) const { return apply<math::FmaOp>(b, c); }
  /// `replacement` where `condition` holds.
  Number unless(const Number &condition, Operand replacement) const {
    return {*code, code->make<arith::SelectOp>(condition.value, like(replacement).value, value)};
  }

  Code *code;
  Value value;

private:
  Number compare(arith::CmpFPredicate onFloats, arith::CmpIPredicate onIntegers, Operand b) const {
    if (isFloat())
      return {*code, code->make<arith::CmpFOp>(onFloats, value, like(b).value)};
    return {*code, code->make<arith::CmpIOp>(onIntegers, value, like(b).value)};
  }
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_NUMBER_H

// A dialect with a type and a loop of its own. A real one would generate these classes with
// TableGen. Nothing here knows of differentiation.

#ifndef TOY_DIALECT_H
#define TOY_DIALECT_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace toy {

using namespace mlir;

/// `!toy.pair` holds two numbers.
struct PairType : Type::TypeBase<PairType, Type, TypeStorage> {
  using Base::Base;
  static constexpr StringLiteral name = "toy.pair";
  static Type getTensorType(MLIRContext *context) {
    return RankedTensorType::get({2}, Float64Type::get(context));
  }
};

/// An op without side effects, whose result has the type of its operands unless it says otherwise.
template <typename Concrete, unsigned Operands>
struct PureOp : Op<Concrete, OpTrait::AtLeastNOperands<Operands>::template Impl, OpTrait::OneResult,
                   OpTrait::OneTypedResult<Type>::Impl, MemoryEffectOpInterface::Trait> {
  using PureOp::Op::Op;
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
  static Type getResultType(Type operand) { return operand; }
  static Value create(ImplicitLocOpBuilder &b, ValueRange operands) {
    OperationState state(b.getLoc(), Concrete::getOperationName(), operands,
                         Concrete::getResultType(operands[0].getType()));
    return b.insert(Operation::create(state))->getResult(0);
  }
  void getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &) {}
};

/// x * x, of a float.
struct SquareOp : PureOp<SquareOp, 1> {
  using PureOp::PureOp;
  static StringRef getOperationName() { return "toy.square"; }
};

/// x + x, of a float.
struct DoubleOp : PureOp<DoubleOp, 1> {
  using PureOp::PureOp;
  static StringRef getOperationName() { return "toy.double"; }
};

/// Adds two pairs.
struct AddOp : PureOp<AddOp, 2> {
  using PureOp::PureOp;
  static StringRef getOperationName() { return "toy.add"; }
};

/// Multiplies two pairs, number by number.
struct MulOp : PureOp<MulOp, 2> {
  using PureOp::PureOp;
  static StringRef getOperationName() { return "toy.mul"; }
};

/// Makes a pair of a `tensor<2xf64>`.
struct PackOp : PureOp<PackOp, 1> {
  using PureOp::PureOp;
  static StringRef getOperationName() { return "toy.pack"; }
  static Type getResultType(Type tensor) { return PairType::get(tensor.getContext()); }
};

/// Makes such a tensor of a pair.
struct UnpackOp : PureOp<UnpackOp, 1> {
  using PureOp::PureOp;
  static StringRef getOperationName() { return "toy.unpack"; }
  static Type getResultType(Type pair) { return PairType::getTensorType(pair.getContext()); }
};

/// Ends a step, with the next carries.
struct YieldOp : Op<YieldOp, OpTrait::ZeroResults, OpTrait::VariadicOperands, OpTrait::IsTerminator,
                    MemoryEffectOpInterface::Trait> {
  using Op::Op;
  static StringRef getOperationName() { return "toy.yield"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
  static void create(ImplicitLocOpBuilder &b, ValueRange carries) {
    b.insert(Operation::create(OperationState(b.getLoc(), getOperationName(), carries, {})));
  }
  void getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &) {}
};

/// Takes a count and the first carries. Its body takes the number of the step and the carries.
struct RepeatOp : Op<RepeatOp, OpTrait::OneRegion, OpTrait::VariadicResults,
                     OpTrait::AtLeastNOperands<1>::Impl, OpTrait::HasRecursiveMemoryEffects> {
  using Op::Op;
  static StringRef getOperationName() { return "toy.repeat"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }

  /// The body is still empty.
  static RepeatOp create(ImplicitLocOpBuilder &b, Value count, ValueRange inits) {
    OperationState state(b.getLoc(), getOperationName(), count, inits.getTypes());
    state.addOperands(inits);
    Block &body = state.addRegion()->emplaceBlock();
    for (Value operand : state.operands)
      body.addArgument(operand.getType(), b.getLoc());
    return cast<RepeatOp>(b.insert(Operation::create(state)));
  }

  Block &getBody() { return getRegion().front(); }
  Value getCount() { return getOperand(0); }
  Value getStep() { return getBody().getArgument(0); }
  ValueRange getInits() { return getOperands().drop_front(); }
  ValueRange getCarries() { return getBody().getArguments().drop_front(); }
  ValueRange getYielded() { return getBody().back().getOperands(); }
};

struct ToyDialect : Dialect {
  explicit ToyDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<ToyDialect>()) {
    addTypes<PairType>();
    addOperations<SquareOp, DoubleOp, AddOp, MulOp, PackOp, UnpackOp, YieldOp, RepeatOp>();
  }
  static StringRef getDialectNamespace() { return "toy"; }
  Type parseType(DialectAsmParser &parser) const override {
    return parser.parseKeyword("pair") ? Type() : PairType::get(getContext());
  }
  void printType(Type, DialectAsmPrinter &printer) const override { printer << "pair"; }
};

/// Lets the type and the ops join differentiation.
void attachRules(MLIRContext *context, ToyDialect *);

} // namespace toy

#endif // TOY_DIALECT_H

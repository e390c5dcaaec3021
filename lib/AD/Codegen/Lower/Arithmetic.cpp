#include "Lower/Arithmetic.h"

#include "AD/Builders/Decay.h"
#include "AD/Builders/Inline.h"
#include "AD/IR/ADOps.h"
#include "Emit/Lanes.h"
#include "Lower/Elementary.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ad::codegen {
namespace {

/// Each inlined formula takes LLVM a millisecond or two, and a function with more spills anyway.
constexpr size_t mostInlinedFormulas = 24;
/// Each branch is two more blocks to compile.
constexpr size_t mostBranchingGuards = 100;

bool isArithmetic(Operation *op) {
  return (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) || isa<ScaleOp>(op)) &&
         !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op);
}

void forEachArithmeticOp(func::FuncOp function, function_ref<void(Code &, Operation *)> visit) {
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (isArithmetic(op))
      ops.push_back(op);
  });
  Code code(function);
  for (Operation *op : ops) {
    code.setInsertionPoint(op);
    code.setLoc(op->getLoc());
    visit(code, op);
  }
}

SmallVector<Number> numbers(Code &code, ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return Number(code, value); });
}

bool isHalf(Type type) { return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(type)); }

/// Whether the magnitude of `x` is finite, and no less than `least`.
Number isAtLeast(Number x, double least) { return (x.abs() < INFINITY) & !(x.abs() < least); }

Number strongProduct(ScaleOp op, Number a, Number b) {
  if (op.getDivide())
    return a.like(0).unless(a.differs(0) & b.abs().differs(INFINITY), a / b);
  return a.like(0).unless(a.differs(0) & b.differs(0), a * b);
}

/// The one quotient that overflows wraps around, where the processor would trap.
void guardDivision(Code &code, Operation *op) {
  if (APInt known; matchPattern(op->getOperand(1), m_ConstantInt(&known)) && !known.isZero() &&
                   !known.isAllOnes())
    return;
  Number a(code, op->getOperand(0)), b(code, op->getOperand(1));
  code.check(allLanes(code, b.differs(0).value), AD_ERROR_DIVISION_BY_ZERO,
             "an integer is divided by zero");
  if (isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    return;
  Number negates = b.equals(-1);
  op->setOperands({a.unless(negates, a.like(0) - a).value, b.unless(negates, 1).value});
}

/// Exponents whose few products are as accurate as `pow`.
std::optional<Number> smallPower(Number x, Value exponent) {
  APInt integer;
  APFloat real(0.0);
  double n = matchPattern(exponent, m_ConstantInt(&integer))  ? double(integer.getSExtValue())
             : matchPattern(exponent, m_ConstantFloat(&real)) ? real.convertToDouble()
                                                              : NAN;
  if (n != std::trunc(n) || n < -2 || n > 4)
    return std::nullopt;
  Number base = n < 0 ? x.like(1) / x : x, result = n == 0 ? x.like(1) : base;
  for (int factors = 1; factors < std::abs(n); ++factors)
    result = result * base;
  return result;
}

Number powerByInteger(Number x, Number n) {
  Type wide = x.code->getF64Type();
  Number base = x.element() == wide ? x.abs() : x.abs().convert<arith::ExtFOp>(wide);
  Number result = elementary::pow(base, n.convert<arith::SIToFPOp>(wide));
  if (x.element() != wide)
    result = result.convert<arith::TruncFOp>(x.element());
  return result.unless((n & 1).differs(0), result.withSignOf(x));
}

Number integerPower(Number x, Number n) {
  Code &code = *x.code;
  int64_t width = 8 * elementBytes(x.element());
  Code::Values last =
      code.loop(0, width, 1, {x.like(1).value, x.value, n.value}, [&](Size, ValueRange state) {
        Number result(code, state[0]), base(code, state[1]), rest(code, state[2]);
        return Code::Values{result.unless((rest & 1).differs(0), result * base).value,
                            (base * base).value, (rest >> 1).value};
      });
  return Number(code, last[0]).unless((n < 0) & x.differs(1) & x.differs(-1), 0);
}

/// Null for an op that LLVM's own lowering serves.
std::optional<Number> expandSimple(Operation *op, ArrayRef<Number> operands, bool isInlined) {
  Number x = operands[0];
  return llvm::TypeSwitch<Operation *, std::optional<Number>>(op)
      .Case([&](ScaleOp scale) { return strongProduct(scale, x, operands[1]); })
      .Case([&](math::ExpOp) {
        Value inner = isInlined ? matchDecay(op) : nullptr;
        return inner ? std::optional(elementary::decay(x.like(Number(*x.code, inner))))
                     : std::nullopt;
      })
      .Case([&](math::RsqrtOp) { return x.like(1) / x.apply<math::SqrtOp>(); })
      .Case([&](math::ClampFOp) {
        return x.apply<arith::MaximumFOp>(operands[1]).apply<arith::MinimumFOp>(operands[2]);
      })
      .Case([&](math::IsNaNOp) { return x.isNaN(); })
      .Case([&](math::IsInfOp) { return x.isInfinite(); })
      .Case([&](math::IsFiniteOp) { return x.abs() < INFINITY; })
      .Case([&](math::IsNormalOp) { return isAtLeast(x, x.byWidth(0x1p-126, 0x1p-1022)); })
      .Case([&](math::IPowIOp) { return integerPower(x, operands[1]); })
      .Case<math::PowFOp, math::FPowIOp>([&](auto) { return smallPower(x, op->getOperand(1)); })
      .Default(std::optional<Number>());
}

using Formula = Number (*)(ArrayRef<Number>);

template <Number (*Function)(Number)>
Number unary(ArrayRef<Number> operands) {
  return Function(operands[0]);
}

template <Number (*Function)(Number, Number)>
Number binary(ArrayRef<Number> operands) {
  return Function(operands[0], operands[1]);
}

Formula formulaOf(StringRef name) {
  return llvm::StringSwitch<Formula>(name)
      .Case("math.exp", unary<elementary::exp>)
      .Case("math.exp2", unary<elementary::exp2>)
      .Case("math.expm1", unary<elementary::expm1>)
      .Case("math.tanh", unary<elementary::tanh>)
      .Case("math.sinh", unary<elementary::sinh>)
      .Case("math.cosh", unary<elementary::cosh>)
      .Case("math.log", unary<elementary::log>)
      .Case("math.log2", unary<elementary::log2>)
      .Case("math.log10", unary<elementary::log10>)
      .Case("math.log1p", unary<elementary::log1p>)
      .Case("math.erf", unary<elementary::erf>)
      .Case("math.sin", unary<elementary::sin>)
      .Case("math.cos", unary<elementary::cos>)
      .Case("math.tan", unary<elementary::tan>)
      .Case("math.asin", unary<elementary::asin>)
      .Case("math.acos", unary<elementary::acos>)
      .Case("math.atan", unary<elementary::atan>)
      .Case("math.asinh", unary<elementary::asinh>)
      .Case("math.acosh", unary<elementary::acosh>)
      .Case("math.atanh", unary<elementary::atanh>)
      .Case("math.erfc", unary<elementary::erfc>)
      .Case("math.cbrt", unary<elementary::cbrt>)
      .Case("math.atan2", binary<elementary::atan2>)
      .Case("math.powf", binary<elementary::pow>)
      .Case("math.fpowi", binary<powerByInteger>)
      .Default(nullptr);
}

/// A function that all uses of one formula and type share.
Value callFormula(Code &code, Library &library, StringRef name, ValueRange operands) {
  // Only whole registers are passed as registers.
  auto vector = dyn_cast<VectorType>(operands[0].getType());
  int64_t lanes = vector && vector.getRank() == 1 ? vector.getNumElements() : 1;
  auto resize = [&](Value value, int64_t count) -> Value {
    if (llvm::isPowerOf2_64(lanes))
      return value;
    return code.make<vector::ShuffleOp>(
        value, value,
        llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) { return lane % lanes; }));
  };
  auto whole = llvm::map_to_vector(
      operands, [&](Value operand) { return resize(operand, int64_t(llvm::PowerOf2Ceil(lanes))); });
  Value result = library.call(
      code, name + "." + nameOf(whole.front().getType()) + "." + nameOf(whole.back().getType()),
      whole, whole[0].getType(), [&](Code &inside) {
        auto arguments = llvm::map_to_vector(llvm::seq<unsigned>(whole.size()), [&](unsigned i) {
          return Number(inside, inside.argument(i));
        });
        return Code::Values{formulaOf(name)(arguments).value};
      })[0];
  return resize(result, lanes);
}

/// The ops that `selects` accepts and that run again and again, or none if they are over `most`.
DenseSet<Operation *> findHotOps(func::FuncOp function, size_t most,
                                 function_ref<bool(Operation *)> selects) {
  DenseSet<Operation *> ops;
  if (!function->hasAttr(briefAttrName))
    function.walk([&](Operation *op) {
      if (selects(op) && (isGenerated(function) || op->getParentOfType<LoopLikeOpInterface>()))
        ops.insert(op);
    });
  return ops.size() <= most ? ops : DenseSet<Operation *>();
}

/// A guard would lengthen a chain of scalar ops, where a branch that is never taken does not.
Number guardAfterwards(ScaleOp op, Number a, Number b) {
  Code &code = *a.code;
  Number plain = op.getDivide() ? a / b : a * b;
  return {code, code.choose(
                    code.make<LLVM::ExpectOp>(plain.isNaN().value, code.integer(code.getI1Type(), 0)),
                    [&] { return Code::Values{strongProduct(op, a, b).value}; },
                    [&] { return Code::Values{plain.value}; })[0]};
}

} // namespace

void widenHalves(func::FuncOp function) {
  forEachArithmeticOp(function, [](Code &code, Operation *op) {
    Type single = code.getF32Type();
    auto isSingle = [&](Type type) { return getElementTypeOrSelf(type) == single; };
    if (isa<math::IsNormalOp>(op) && getElementTypeOrSelf(op->getOperand(0)).isF16()) {
      Number wide = Number(code, op->getOperand(0)).convert<arith::ExtFOp>(single);
      return replaceOp(op, isAtLeast(wide, 0x1p-14).value);
    }
    bool converts = isa<arith::ExtFOp, arith::TruncFOp>(op);
    if (converts && (isSingle(op->getOperand(0).getType()) || isSingle(op->getResult(0).getType())))
      return;
    // LLVM rounds f64 to f16 in one step.
    if (converts && getElementTypeOrSelf(op->getResult(0)).isF16())
      return;
    for (OpOperand &operand : op->getOpOperands())
      if (isHalf(operand.get().getType()))
        operand.set(Number(code, operand.get()).convert<arith::ExtFOp>(single).value);
    code.setInsertionPointAfter(op);
    for (OpResult result : op->getResults()) {
      Type narrow = result.getType();
      if (!isHalf(narrow))
        continue;
      result.setType(shapedLike(narrow, single));
      auto narrowed = code.make<arith::TruncFOp>(narrow, result);
      result.replaceAllUsesExcept(narrowed, narrowed);
    }
  });
}

void insertNaNChecks(func::FuncOp function) {
  forEachArithmeticOp(function, [](Code &code, Operation *op) {
    Number result(code, op->getResult(0)), first(code, op->getOperand(0));
    if (!result.isFloat() || !first.isFloat() || isa<arith::ExtFOp, arith::TruncFOp>(op))
      return;
    code.setInsertionPointAfter(op);
    Number isFine = !result.isNaN();
    for (const Number &operand : numbers(code, op->getOperands()))
      if (operand.isFloat())
        isFine = isFine | operand.isNaN();
    code.check(allLanes(code, isFine.value), AD_ERROR_NAN,
               "'" + op->getName().getStringRef().str() + "' makes a NaN");
    if (auto scale = dyn_cast<ScaleOp>(op)) {
      Number second(code, scale.getRhs()),
          plain = scale.getDivide() ? first / second : first * second;
      code.check(allLanes(code, ((!plain.isNaN()) | result.isNaN()).value), AD_ERROR_NAN,
                 "a zero in the chain rule absorbs a slope that is not finite");
    }
  });
}

void expandArithmetic(func::FuncOp function, Library &library) {
  // Scalar formulas would gain little from being inlined.
  DenseSet<Operation *> inlined = findHotOps(function, mostInlinedFormulas, [](Operation *op) {
    return (formulaOf(op->getName().getStringRef()) || isa<math::SincosOp>(op)) &&
           isa<VectorType>(op->getResult(0).getType());
  });
  DenseSet<Operation *> branching = findHotOps(function, mostBranchingGuards, [](Operation *op) {
    return isa<ScaleOp>(op) && isa<FloatType>(op->getResult(0).getType());
  });
  forEachArithmeticOp(function, [&](Code &code, Operation *op) {
    if (dividesIntegers(op->getName()))
      return guardDivision(code, op);
    SmallVector<Number> operands = numbers(code, op->getOperands());
    bool isInlined = inlined.erase(op);
    auto apply = [&](StringRef name) {
      return isInlined ? formulaOf(name)(operands).value
                       : callFormula(code, library, name, op->getOperands());
    };
    StringRef name = op->getName().getStringRef();
    Code::Values results;
    if (branching.erase(op))
      results = {guardAfterwards(cast<ScaleOp>(op), operands[0], operands[1]).value};
    else if (std::optional<Number> simple = expandSimple(op, operands, isInlined))
      results = {simple->value};
    else if (isa<math::SincosOp>(op))
      results = {apply("math.sin"), apply("math.cos")};
    else if (formulaOf(name))
      results = {apply(name)};
    else
      return;
    op->replaceAllUsesWith(results);
    op->erase();
  });
}

} // namespace mlir::ad::codegen

// Rewrites the products of a JVP that `PoleAnalysis` found.

#include "AD/Analysis/Products.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/Derivation.h"
#include "AD/Transforms/Singularities.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ad;

namespace {

/// One element of a product of a tangent and a factor.
struct Product {
  Hazards hazards;
  bool divides, isGuarded;
  Scalar tangent, factor, result;
  /// The last argument of the function, if it was given one.
  Value extra;

  Tangent linear(Scalar value) const { return {value.getBuilder(), value.getValue()}; }
  Scalar toScalar(Tangent value) const { return {value.getBuilder(), value.getValue()}; }
};

/// Copies the functions that tangents pass through, and replaces the results of their products.
class Rewriter {
public:
  Rewriter(Program &program, StringRef suffix, Type extra, function_ref<Scalar(Product)> replace)
      : program(program), suffix(suffix), extra(extra), replace(replace) {}

  func::FuncOp rewrite(const PoleContext &context) {
    if (func::FuncOp known = copies.lookup(&context))
      return known;
    IRMapping mapping;
    func::FuncOp copy = copies[&context] =
        program.cloneFunction(context.function, suffix, &mapping);
    Value argument;
    if (extra) {
      (void)copy.insertArgument(copy.getNumArguments(), extra, {}, copy.getLoc());
      argument = copy.getArguments().back();
    }
    for (auto [original, callee] : context.calls) {
      Operation *call = mapping.lookup(original);
      call->setAttr("callee", SymbolRefAttr::get(rewrite(*callee)));
      if (extra)
        call->insertOperands(call->getNumOperands(), argument);
    }
    for (auto [original, hazards] : context.products)
      rewriteProduct(mapping.lookup(original), hazards, argument);
    return copy;
  }

  llvm::MapVector<const PoleContext *, func::FuncOp> copies;

private:
  void rewriteProduct(Operation *op, Hazards hazards, Value argument) {
    // The body of a named op is implied by its name.
    if (auto named = dyn_cast<linalg::LinalgOp>(op->getParentOp())) {
      IRRewriter rewriter(named);
      (void)linalg::generalizeNamedOp(rewriter, named);
    }
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value result = b.clone(*op)->getResult(0);
    SmallVector<Value> operands{op->getOperand(hazards.isSecond), op->getOperand(!hazards.isSecond),
                                result};
    replaceOp(op, mapElements(b, operands, result.getType(), [&](ValueRange elements) {
                return SmallVector{
                    replace({hazards, isQuotient(op), isa<ScaleOp>(op), Scalar(b, elements[0]),
                             Scalar(b, elements[1]), Scalar(b, elements[2]), argument})
                        .getValue()};
              }));
  }

  Program &program;
  StringRef suffix;
  Type extra;
  function_ref<Scalar(Product)> replace;
};

} // namespace

static Scalar replaceZero(Scalar x, double atZero, Scalar elsewhere) {
  return where(isZero(x), x.like(atZero), elsewhere);
}

// Forward, a pole's infinity must survive the inexact zeros after it. In reverse those zeros come
// first, so the pole must turn every zero into NaN. A zero before the pole still absorbs that.
func::FuncOp ad::makeWary(Program &program, const PoleContext &jvp, Sweeps sweeps) {
  auto replace = [&](Product p) {
    if (p.hazards.isKink) {
      Scalar slope = replaceZero(p.factor, NAN, p.factor);
      return sweeps == Sweeps::Forward && !p.hazards.isInexact
                 ? p.toScalar(p.linear(p.tangent) * slope)
                 : p.tangent * slope;
    }
    if (p.isGuarded && p.hazards.isInexact && sweeps != Sweeps::Reverse)
      return p.divides ? p.tangent / p.factor : p.tangent * p.factor;
    if (p.isGuarded && p.hazards.isPole && sweeps != Sweeps::Forward)
      return p.result * replaceZero(p.factor, INFINITY, p.factor.like(1));
    return p.result;
  };
  return Rewriter(program, "wary", nullptr, replace).rewrite(jvp);
}

/// An f32 in each element of a scalar or a vector of the model's type.
static Scalar convertLike(Value number, Scalar model) {
  ImplicitLocOpBuilder &b = model.getBuilder();
  if (model.isComplex()) {
    Scalar real = convertLike(number, re(model));
    return makeComplex(real, real.like(0));
  }
  Type type = model.getValue().getType();
  number = convertElements(b, number, getElementTypeOrSelf(type));
  return {b, isa<VectorType>(type) ? vector::BroadcastOp::create(b, type, number) : number};
}

static Scalar withTangentOf(Scalar value, Value carrier) {
  ImplicitLocOpBuilder &b = value.getBuilder();
  return {b, WithTangentOfOp::create(b, value.getValue(), carrier)};
}

/// The same value. Its derivative by `extra`, where that is 0, is the singular part of the product.
static Scalar emitCarrier(Product p) {
  Tangent carrier = p.linear(p.result);
  if (p.isGuarded && p.hazards.isInexact) {
    Scalar absorbs = p.divides ? isZero(1 / p.factor) : isZero(p.factor);
    // Only its sign counts, so no higher derivative needs to follow it.
    Scalar factor = where(absorbs, p.factor.like(NAN), p.factor).apply<StopGradientOp>();
    carrier = p.divides ? p.linear(p.tangent) / factor : p.linear(p.tangent) * factor;
  }
  if (p.hazards.isPole || p.hazards.isKink) {
    Scalar slope = p.hazards.isPole ? 1 / p.factor : p.factor.like(NAN);
    slope = where(isZero(p.factor), slope, slope.like(0));
    Scalar source = withTangentOf(p.toScalar(p.linear(p.tangent) * slope), slope.getValue());
    carrier = carrier + p.linear(source) * convertLike(p.extra, source);
  }
  return withTangentOf(p.result, carrier.getValue());
}

static Tangent magnify(Tangent tangent) {
  if (isa<ComplexType>(tangent.getValue().getType()))
    return makeComplex(re(tangent) * INFINITY, im(tangent) * INFINITY);
  return tangent * INFINITY;
}

// The singular part is a second tangent, which starts at each pole that is met, and is 0, infinite
// or NaN. An inexact zero turns it into NaN, and so does a sum that cancels. It is magnified at the
// end so that its transpose starts infinite, and has those two properties as well.
//
// It is emitted as a JVP of the JVP, which takes it through every loop, call and linear op.
func::FuncOp ad::addSingularPart(Program &program, const PoleContext &jvp, size_t count) {
  func::FuncOp plain = jvp.function;
  Type trigger = Float32Type::get(plain.getContext());
  Rewriter rewriter(program, "carried", trigger, emitCarrier);
  func::FuncOp carried = rewriter.rewrite(jvp);
  Derivation derivation(program);
  derivation.keepsMarkers = true;
  Positions tangents =
      llvm::to_vector(llvm::seq<int64_t>(plain.getNumResults() - count, plain.getNumResults()));
  func::FuncOp both = derivation.jvp(carried, {plain.getNumArguments()}, tangents);
  if (!both)
    return nullptr;
  for (Operation *used : program.findUsed(both)) {
    bool isChanged = false;
    used->walk([&](WithTangentOfOp op) {
      replaceOp(op, op.getValue());
      isChanged = true;
    });
    if (isChanged)
      simplifyDerived(cast<func::FuncOp>(used), derivation.calls);
  }

  func::FuncOp exact = program.cloneFunction(both, "exact");
  Block &body = exact.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(plain.getLoc(), &body);
  // The trigger is 0, and its tangent 1.
  for (auto [value, argument] : llvm::enumerate(body.getArguments().take_back(2)))
    BlockArgument(argument).replaceAllUsesWith(createConstant(b, trigger, double(value)));
  body.eraseArguments(plain.getNumArguments(), 2);
  SmallVector<Value> returned(body.back().getOperands());
  body.back().erase();
  b.setInsertionPointToEnd(&body);
  ValueRange values = returned;
  SmallVector<Value> results(values.drop_back(count));
  for (auto [position, part] : llvm::zip_equal(tangents, values.take_back(count)))
    results[position] =
        mapElements(b, {results[position], part}, part.getType(), [&](ValueRange elements) {
          return SmallVector{(Tangent(b, elements[0]) + magnify({b, elements[1]})).getValue()};
        })[0];
  finishFunction(exact, results);
  simplifyDerived(exact, derivation.calls);
  return exact;
}

// The signatures of call-like ops, and their verifiers.

#include "AD/IR/Signatures.h"
#include "AD/IR/ADOps.h"
#include "AD/IR/Types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

using Types = SmallVector<Type>;
using EmitError = function_ref<InFlightDiagnostic()>;

static Types join(TypeRange first, TypeRange second) {
  Types types(first);
  llvm::append_range(types, second);
  return types;
}

static Types getFloatResults(FunctionType function) {
  return llvm::filter_to_vector(function.getResults(), isDifferentiable);
}

static Types getWrtTypes(FunctionType function, ArrayRef<int64_t> wrt) {
  return llvm::map_to_vector(wrt, [&](int64_t position) { return function.getInput(position); });
}

static Types getOtherTypes(FunctionType function, ArrayRef<int64_t> wrt) {
  llvm::SmallDenseSet<int64_t> chosen(wrt.begin(), wrt.end());
  Types types;
  for (auto [position, type] : llvm::enumerate(function.getInputs()))
    if (!chosen.contains(position))
      types.push_back(type);
  return types;
}

static void explainType(InFlightDiagnostic &error, Type type) {
  if (isa<BaseMemRefType>(type))
    error << "; turn memrefs into tensors first, with --ad-raise";
  else if (isSparse(type))
    error << "; convert it to a dense tensor";
  else if (isa<OpaqueType>(type) || !isa<BuiltinDialect>(type.getDialect()))
    error << "; a type joins differentiation by the interface 'DifferentiableType'";
}

static LogicalResult verifyNoTapes(FlatSymbolRefAttr name, FunctionType function,
                                   EmitError emitError) {
  if (llvm::any_of(join(function.getInputs(), function.getResults()),
                   llvm::IsaPred<TapeType, TapeOfType>))
    return emitError() << "cannot transform '" << name << "': it takes or returns a tape";
  return success();
}

static LogicalResult verifyWrt(FlatSymbolRefAttr name, FunctionType function, ArrayRef<int64_t> wrt,
                               EmitError emitError) {
  llvm::SmallDenseSet<int64_t> seen;
  for (int64_t position : wrt) {
    if (position < 0 || position >= function.getNumInputs())
      return emitError() << "'wrt' names argument " << position << ", but '" << name << "' has "
                         << function.getNumInputs() << " argument(s)";
    if (!seen.insert(position).second)
      return emitError() << "'wrt' names argument " << position << " of '" << name << "' twice";
    Type type = function.getInput(position);
    if (!isDifferentiable(type)) {
      InFlightDiagnostic error = emitError();
      error << "'wrt' names argument " << position << " of '" << name << "', whose type " << type
            << " has no derivative";
      explainType(error, type);
      return error;
    }
  }
  // Such a result would get no tangent, although it holds floats.
  for (auto [position, type] : llvm::enumerate(function.getResults())) {
    if (isDifferentiable(type) || !isDifferentiable(getElementTypeOrSelf(type)))
      continue;
    InFlightDiagnostic error = emitError();
    error << "cannot differentiate result " << position << " of '" << name << "', of type " << type;
    explainType(error, type);
    return error;
  }
  return verifyNoTapes(name, function, emitError);
}

static bool isRealScalar(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type); tensor && tensor.getRank() == 0)
    type = tensor.getElementType();
  return isa<FloatType>(type);
}

FunctionType ad::getRequestType(Mode mode, FlatSymbolRefAttr name, FunctionType function,
                                ArrayRef<int64_t> wrt, EmitError emitError) {
  if (failed(verifyWrt(name, function, wrt, emitError)))
    return {};
  MLIRContext *context = function.getContext();
  auto type = [&](TypeRange from, TypeRange to) { return FunctionType::get(context, from, to); };
  TypeRange inputs = function.getInputs(), results = function.getResults();
  Types chosen = getWrtTypes(function, wrt), floats = getFloatResults(function);
  Type tape = TapeOfType::get(context, name, DenseI64ArrayAttr::get(context, wrt));
  switch (mode) {
  case Mode::Jvp:
    return type(join(inputs, chosen), join(results, floats));
  case Mode::Vjp:
    return type(join(inputs, floats), join(results, chosen));
  case Mode::Grad:
  case Mode::ValueAndGrad:
    if (floats.size() != 1 || !isRealScalar(floats.front())) {
      emitError() << "a gradient needs one float result that is a real scalar, but '" << name
                  << "' has type " << function << "; use a VJP"
                  << (floats.size() > 1 ? ", or pick one with result= in --ad-derive" : "");
      return {};
    }
    return type(inputs, mode == Mode::Grad ? chosen : join(results, chosen));
  case Mode::Linearize:
    return type(inputs, join(results, tape));
  case Mode::Pushforward:
    return type(join(tape, chosen), floats);
  case Mode::Pullback:
    return type(join(tape, floats), chosen);
  case Mode::Transpose: {
    Types others = getOtherTypes(function, wrt);
    for (Type linear : chosen)
      if (auto tensor = dyn_cast<RankedTensorType>(linear))
        others.append(tensor.getNumDynamicDims(), IndexType::get(context));
    return type(join(others, floats), chosen);
  }
  }
  llvm_unreachable("unknown mode");
}

RankedTensorType ad::getBatchType(Type type, int64_t size, int64_t axis) {
  SmallVector<int64_t> shape;
  if (auto shaped = dyn_cast<ShapedType>(type))
    llvm::append_range(shape, shaped.getShape());
  shape.insert(shape.begin() + axis, size);
  return RankedTensorType::get(shape, getElementTypeOrSelf(type));
}

/// The type of a function that `op` names, or null after an error.
static FunctionType lookUp(Operation *op, FlatSymbolRefAttr name, SymbolTableCollection &symbols) {
  auto function = symbols.lookupNearestSymbolFrom<func::FuncOp>(op, name);
  if (function)
    return function.getFunctionType();
  op->emitOpError() << "names '" << name << "', which is not a function of this module";
  return {};
}

static LogicalResult verifyOpType(Operation *op, FunctionType expected) {
  auto actual = FunctionType::get(op->getContext(), op->getOperandTypes(), op->getResultTypes());
  if (actual != expected)
    return op->emitOpError() << "must have type " << expected << ", but has " << actual;
  return success();
}

static LogicalResult verifyFunctionType(Operation *op, FlatSymbolRefAttr name, TypeRange inputs,
                                        TypeRange results, SymbolTableCollection &symbols) {
  FunctionType actual = lookUp(op, name, symbols);
  if (!actual)
    return failure();
  auto expected = FunctionType::get(op->getContext(), inputs, results);
  if (actual != expected)
    return op->emitOpError() << "needs '" << name << "' to have type " << expected
                             << ", but it has " << actual;
  return success();
}

static LogicalResult verifyJvpType(Operation *op, FlatSymbolRefAttr name, FunctionType primal,
                                   ArrayRef<int64_t> wrt, SymbolTableCollection &symbols) {
  return verifyFunctionType(op, name, join(primal.getInputs(), getWrtTypes(primal, wrt)),
                            join(primal.getResults(), getFloatResults(primal)), symbols);
}

template <typename Request>
static LogicalResult verifyRequest(Request op, Mode mode, SymbolTableCollection &symbols) {
  FunctionType function = lookUp(op, op.getCalleeAttr(), symbols);
  if (!function)
    return failure();
  FunctionType expected = getRequestType(mode, op.getCalleeAttr(), function, op.getWrt(),
                                         [&] { return op.emitOpError(); });
  if (!expected || failed(verifyOpType(op, expected)))
    return failure();
  if constexpr (requires { op.getJvpAttr(); })
    if (op.getJvpAttr())
      return verifyJvpType(op, op.getJvpAttr(), function, op.getWrt(), symbols);
  return success();
}

LogicalResult JvpOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRequest(*this, Mode::Jvp, symbols);
}

LogicalResult VjpOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRequest(*this, Mode::Vjp, symbols);
}

LogicalResult GradOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRequest(*this, getWithValue() ? Mode::ValueAndGrad : Mode::Grad, symbols);
}

LogicalResult LinearizeOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRequest(*this, Mode::Linearize, symbols);
}

LogicalResult PushforwardOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRequest(*this, Mode::Pushforward, symbols);
}

LogicalResult PullbackOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRequest(*this, Mode::Pullback, symbols);
}

LogicalResult TransposeOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRequest(*this, Mode::Transpose, symbols);
}

bool ad::isBatchable(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return !vector.isScalable();
  return isa<RankedTensorType, ComplexType>(type) || type.isIntOrIndexOrFloat();
}

LogicalResult BatchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FunctionType function = lookUp(*this, getCalleeAttr(), symbols);
  if (!function || failed(verifyNoTapes(getCalleeAttr(), function, [&] { return emitOpError(); })))
    return failure();
  if (getAxes().size() != function.getNumInputs() || getNumOperands() != function.getNumInputs())
    return emitOpError() << "needs an operand and an axis for each of the "
                         << function.getNumInputs() << " argument(s) of '" << getCalleeAttr()
                         << "'";
  std::optional<int64_t> size;
  Types inputs(function.getInputs()), results;
  for (auto [position, axis] : llvm::enumerate(getAxes())) {
    if (axis == -1)
      continue;
    Type element = inputs[position];
    auto operand = dyn_cast<RankedTensorType>(getOperand(position).getType());
    int64_t rank =
        isa<RankedTensorType, VectorType>(element) ? cast<ShapedType>(element).getRank() : 0;
    if (!operand || !isBatchable(element) || axis < 0 || axis > rank || axis >= operand.getRank())
      return emitOpError() << "cannot take values of type " << element << " along axis " << axis
                           << " of operand " << position;
    size = size.value_or(operand.getDimSize(axis));
    inputs[position] = getBatchType(element, *size, axis);
  }
  if (!size)
    return emitOpError() << "needs an operand with a batch axis";
  for (Type type : function.getResults()) {
    if (!isBatchable(type))
      return emitOpError() << "cannot make a batch of results of type " << type;
    results.push_back(getBatchType(type, *size));
  }
  return verifyOpType(*this, FunctionType::get(getContext(), inputs, results));
}

static LogicalResult verifyCall(Operation *op, FlatSymbolRefAttr name,
                                SymbolTableCollection &symbols) {
  FunctionType function = lookUp(op, name, symbols);
  return success(function && succeeded(verifyOpType(op, function)) &&
                 succeeded(verifyNoTapes(name, function, [&] { return op->emitOpError(); })));
}

LogicalResult CheckpointOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCall(*this, getCalleeAttr(), symbols);
}

LogicalResult OneSidedOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCall(*this, getCalleeAttr(), symbols);
}

/// The type of the function that a custom rule calls, or null after an error.
template <typename Custom>
static FunctionType verifyCustomCall(Custom op, SymbolTableCollection &symbols) {
  FunctionType function = lookUp(op, op.getCalleeAttr(), symbols);
  if (!function || failed(verifyOpType(op, function)) ||
      failed(
          verifyWrt(op.getCalleeAttr(), function, op.getWrt(), [&] { return op.emitOpError(); })))
    return {};
  return function;
}

LogicalResult CustomJvpOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FunctionType function = verifyCustomCall(*this, symbols);
  return function ? verifyJvpType(*this, getRuleAttr(), function, getWrt(), symbols) : failure();
}

LogicalResult CustomVjpOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FunctionType function = verifyCustomCall(*this, symbols);
  FunctionType forward = function ? lookUp(*this, getForwardAttr(), symbols) : nullptr;
  if (!forward || failed(verifyNoTapes(getForwardAttr(), forward, [&] { return emitOpError(); })))
    return failure();
  TypeRange residuals =
      forward.getResults().drop_front(std::min(function.getNumResults(), forward.getNumResults()));
  if (failed(verifyFunctionType(*this, getForwardAttr(), function.getInputs(),
                                join(function.getResults(), residuals), symbols)))
    return failure();
  return verifyFunctionType(*this, getBackwardAttr(), join(residuals, getFloatResults(function)),
                            getWrtTypes(function, getWrt()), symbols);
}

LogicalResult CustomPartialsOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FunctionType function = verifyCustomCall(*this, symbols);
  if (!function)
    return failure();
  Types partials = getWrtTypes(function, getWrt());
  if (function.getNumResults() != 1 || !llvm::all_equal(join(partials, function.getResults())))
    return emitOpError() << "needs one result, of the same type as each argument in 'wrt'";
  return verifyFunctionType(*this, getRuleAttr(), function.getInputs(), partials, symbols);
}

LogicalResult CustomTransposeOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FunctionType function = verifyCustomCall(*this, symbols);
  if (!function)
    return failure();
  int64_t count = function.getNumInputs();
  if (!llvm::equal(getWrt(), llvm::seq<int64_t>(count - getWrt().size(), count)) ||
      !llvm::all_of(function.getResults(), isDifferentiable))
    return emitOpError() << "needs 'wrt' to be the last arguments in order, and only float results";
  return verifyFunctionType(*this, getRuleAttr(),
                            join(getOtherTypes(function, getWrt()), function.getResults()),
                            getWrtTypes(function, getWrt()), symbols);
}

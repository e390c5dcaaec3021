// Adds a public function that holds one request.

#include "AD/Transforms/Derive.h"

#include "AD/Transforms/Derivation.h"

using namespace mlir;
using namespace mlir::ad;

static constexpr std::array<StringLiteral, 8> kModeNames = {
    "jvp", "vjp", "grad", "value_and_grad", "linearize", "pushforward", "pullback", "transpose"};

static Operation *createRequest(ImplicitLocOpBuilder &b, Mode mode, FlatSymbolRefAttr callee,
                                func::FuncOp holder, ArrayRef<int64_t> positions) {
  TypeRange results = holder.getResultTypes();
  ValueRange inputs = holder.getArguments();
  DenseI64ArrayAttr wrt = b.getDenseI64ArrayAttr(positions);
  FlatSymbolRefAttr noJvp;
  switch (mode) {
  case Mode::Jvp:
    return JvpOp::create(b, results, callee, inputs, wrt);
  case Mode::Vjp:
    return VjpOp::create(b, results, callee, inputs, wrt, noJvp);
  case Mode::Grad:
    return GradOp::create(b, results, callee, inputs, wrt, noJvp, UnitAttr());
  case Mode::ValueAndGrad:
    return GradOp::create(b, results, callee, inputs, wrt, noJvp, b.getUnitAttr());
  case Mode::Linearize:
    return LinearizeOp::create(b, results, callee, inputs, wrt, noJvp);
  case Mode::Pushforward:
    return PushforwardOp::create(b, results, callee, inputs, wrt, noJvp);
  case Mode::Pullback:
    return PullbackOp::create(b, results, callee, inputs, wrt, noJvp);
  case Mode::Transpose:
    return TransposeOp::create(b, results, callee, inputs, wrt);
  }
  llvm_unreachable("unknown mode");
}

FailureOr<func::FuncOp> ad::derive(func::FuncOp function, Mode mode,
                                   std::optional<ArrayRef<int64_t>> wrt) {
  function.getContext()->getOrLoadDialect<ADDialect>();
  auto emitError = [&] { return mlir::emitError(function.getLoc()); };
  Positions positions = wrt ? Positions(*wrt) : getFloats(function.getArgumentTypes());
  // A buffer of floats is an error, rather than an argument that silently gets no derivative.
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes()))
    if (!wrt && !isDifferentiable(type) && isDifferentiable(getElementTypeOrSelf(type)))
      positions.push_back(position);
  if (!wrt && positions.empty())
    return emitError() << "'@" << function.getName() << "' has no float argument to differentiate";
  if (getFloats(function.getResultTypes()).empty() &&
      llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<BaseMemRefType>))
    return emitError() << "'@" << function.getName()
                       << "' has no float result, and what it writes to memory has no derivative; "
                          "differentiate before bufferization";
  auto callee = FlatSymbolRefAttr::get(function.getSymNameAttr());
  FunctionType type =
      getRequestType(mode, callee, function.getFunctionType(), positions, emitError);
  if (!type)
    return failure();
  std::string name = (function.getName() + "_" + kModeNames[static_cast<size_t>(mode)]).str();
  if (SymbolTable::lookupSymbolIn(function->getParentOp(), name))
    return emitError() << "cannot add '@" << name << "': the module already has that name";

  ImplicitLocOpBuilder b(function.getLoc(), function.getContext());
  b.setInsertionPointAfter(function);
  auto holder = func::FuncOp::create(b, name, type);
  b.setInsertionPointToEnd(holder.addEntryBlock());
  func::ReturnOp::create(b, createRequest(b, mode, callee, holder, positions)->getResults());
  return holder;
}

LogicalResult ad::deriveByName(ModuleOp module, StringRef name, StringRef mode,
                               std::optional<ArrayRef<int64_t>> wrt) {
  const auto *known = llvm::find(kModeNames, mode);
  if (known == kModeNames.end())
    return emitError(module.getLoc())
           << "unknown mode '" << mode << "'; the modes are " << llvm::join(kModeNames, ", ");
  name.consume_front("@");
  if (auto function = module.lookupSymbol<func::FuncOp>(name))
    return derive(function, static_cast<Mode>(known - kModeNames.begin()), wrt);
  InFlightDiagnostic error = emitError(module.getLoc());
  if (name.empty())
    error << "--ad-derive needs a function, as in func=f";
  else
    error << "the module has no function '@" << name << "'";
  constexpr size_t kNamesShown = 8;
  size_t shown = 0;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (shown++ < kNamesShown)
      error << (shown == 1 ? "; it has '@" : ", '@") << function.getName() << "'";
  return error;
}

// Adds a public function that holds one request.

#include "AD/Transforms/Derive.h"

#include "AD/Builders/Values.h"
#include "AD/Import/Lift.h"
#include "AD/Transforms/Derivation.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinDialect.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;
using namespace mlir::ad;

static constexpr std::array<StringLiteral, 8> kModeNames = {
    "jvp", "vjp", "grad", "value_and_grad", "linearize", "pushforward", "pullback", "transpose"};

static Operation *createRequest(ImplicitLocOpBuilder &b, Mode mode, FlatSymbolRefAttr callee,
                                TypeRange results, ValueRange inputs, ArrayRef<int64_t> positions) {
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

namespace {

/// Something to differentiate by: a global, or else the argument at a position.
struct Variable {
  int64_t position;
  ml_program::GlobalOp global;
};

/// Where globals or one result are chosen, the request is on a private copy of the function. That
/// copy takes the globals as arguments, and stops the gradients of the other results.
class Deriver {
public:
  Deriver(func::FuncOp function, Mode mode, std::optional<int64_t> result)
      : function(function), mode(mode), result(result),
        b(function.getLoc(), function.getContext()) {}

  FailureOr<func::FuncOp> derive(ArrayRef<Variable> wrt) {
    b.getContext()->loadDialect<ADDialect, arith::ArithDialect, tensor::TensorDialect>();
    std::string name = (function.getName() + "_" + kModeNames[static_cast<size_t>(mode)]).str();
    if (failed(checkResults()) || failed(findPositions(wrt)))
      return failure();
    FunctionType type = getHolderType();
    if (!type)
      return failure();
    if (SymbolTable::lookupSymbolIn(function->getParentOp(), name))
      return refuse() << "cannot add '@" << name << "': the module already has that name";
    func::FuncOp callee = globals.empty() && !result ? function : createCopy();
    if (!callee)
      return failure();
    b.setInsertionPointAfter(function);
    auto holder = func::FuncOp::create(b, name, type);
    b.setInsertionPointToEnd(holder.addEntryBlock());
    func::ReturnOp::create(b, emitRequest(callee, holder.getArguments()));
    return holder;
  }

private:
  InFlightDiagnostic refuse() { return emitError(function.getLoc()); }

  LogicalResult checkResults() {
    if (getFloats(function.getResultTypes()).empty() &&
        llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<BaseMemRefType>))
      return refuse() << "'@" << function.getName()
                      << "' has no float result, and what it writes to memory has no "
                         "derivative; turn memrefs into tensors first, with --ad-raise";
    if (!result)
      return success();
    if (!llvm::is_contained({Mode::Jvp, Mode::Vjp, Mode::Grad, Mode::ValueAndGrad}, mode))
      return refuse() << "'result' is for the modes jvp, vjp, grad and value_and_grad";
    if (*result < 0 || *result >= function.getNumResults())
      return refuse() << "'result' is " << *result << ", but '@" << function.getName() << "' has "
                      << function.getNumResults() << " result(s)";
    if (Type type = function.getResultTypes()[*result]; !isDifferentiable(type))
      return refuse() << "result " << *result << " of '@" << function.getName() << "' has the type "
                      << type << ", which has no derivative";
    return success();
  }

  LogicalResult findPositions(ArrayRef<Variable> wrt) {
    for (auto [position, global] : wrt) {
      if (!global && (position < 0 || position >= function.getNumArguments()))
        return refuse() << "'wrt' names argument " << position << ", but '@" << function.getName()
                        << "' has " << function.getNumArguments() << " argument(s)";
      positions.push_back(global ? int64_t(function.getNumArguments() + globals.size()) : position);
      if (global && !globals.insert(global))
        return refuse() << "'wrt' names '@" << global.getSymName() << "' twice";
    }
    // A tape is typed by the function that made it, and each pass would make a copy of its own.
    if (!globals.empty() &&
        !llvm::is_contained({Mode::Jvp, Mode::Vjp, Mode::Grad, Mode::ValueAndGrad}, mode))
      return refuse() << "a global in 'wrt' needs the mode jvp, vjp, grad or value_and_grad; for "
                         "the others, make it an argument with --ad-lift-globals";
    return success();
  }

  FunctionType getType(Mode requested, FunctionType callee) {
    return getRequestType(requested, SymbolRefAttr::get(function), callee, positions,
                          [&] { return refuse(); });
  }

  /// Null after an error.
  FunctionType getHolderType() {
    SmallVector<Type> inputs(function.getArgumentTypes());
    for (ml_program::GlobalOp global : globals)
      inputs.push_back(global.getType());
    ArrayRef<Type> outputs = function.getResultTypes();
    FunctionType request =
        getType(mode, b.getFunctionType(inputs, result ? outputs.slice(*result, 1) : outputs));
    if (!request || (result && !getType(Mode::Vjp, b.getFunctionType(inputs, outputs))))
      return {};
    inputs.assign(request.getInputs().begin(), request.getInputs().end());
    if (!globals.empty())
      inputs.erase(inputs.begin() + function.getNumArguments(),
                   inputs.begin() + function.getNumArguments() + globals.size());
    if (!result || mode == Mode::Grad)
      return b.getFunctionType(inputs, request.getResults());
    return b.getFunctionType(inputs, join<Type>(outputs, request.getResults().drop_front()));
  }

  /// Null after an error.
  func::FuncOp createCopy() {
    if (function.isExternal()) {
      refuse() << "cannot differentiate '@" << function.getName() << "': it has no body";
      return nullptr;
    }
    func::FuncOp copy = function.clone();
    copy.setName((function.getName() + ".copy").str());
    copy.setPrivate();
    SymbolTable(function->getParentOp()).insert(copy, std::next(function->getIterator()));
    if (!globals.empty() && failed(readGlobalsFromArguments(copy, globals.getArrayRef())))
      return nullptr;
    for (func::ReturnOp exit : copy.getOps<func::ReturnOp>()) {
      b.setInsertionPoint(exit);
      for (OpOperand &use : exit->getOpOperands())
        if (result && use.getOperandNumber() != *result && isDifferentiable(use.get().getType()))
          use.set(StopGradientOp::create(b, use.get()));
    }
    return copy;
  }

  /// The cotangent of a result whose gradient is stopped is never read, so any sizes will do.
  Value createUnreadSeed(Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor ? createEmpty(b, type, Sizes(tensor.getRank(), b.getIndexAttr(0)))
                  : createZero(b, type);
  }

  SmallVector<Value> emitRequest(func::FuncOp callee, ValueRange arguments) {
    SmallVector<Value> inputs(arguments);
    for (auto [number, global] : llvm::enumerate(globals))
      inputs.insert(inputs.begin() + function.getNumArguments() + number, loadGlobal(b, global));
    Positions floats = getFloats(callee.getResultTypes());
    Mode requested = result && mode != Mode::Jvp ? Mode::Vjp : mode;
    if (result && mode != Mode::Jvp) {
      ArrayRef<Type> types = callee.getResultTypes();
      Value seed = mode == Mode::Vjp ? inputs.pop_back_val() : createConstant(b, types[*result], 1);
      for (int64_t position : floats)
        inputs.push_back(position == *result ? seed : createUnreadSeed(types[position]));
    }
    auto name = SymbolRefAttr::get(callee);
    FunctionType type = getRequestType(requested, name, callee.getFunctionType(), positions,
                                       [&] { return refuse(); });
    ValueRange values =
        createRequest(b, requested, name, type.getResults(), inputs, positions)->getResults();
    size_t count = callee.getNumResults();
    if (result && mode == Mode::Jvp)
      return join<Value>(values.take_front(count),
                         values.slice(count + (llvm::find(floats, *result) - floats.begin()), 1));
    return result && mode == Mode::Grad ? values.drop_front(count) : values;
  }

  func::FuncOp function;
  Mode mode;
  std::optional<int64_t> result;
  ImplicitLocOpBuilder b;
  Positions positions;
  SetVector<ml_program::GlobalOp> globals;
};

} // namespace

static FailureOr<SmallVector<Variable>> getDefaultWrt(func::FuncOp function) {
  SmallVector<Variable> wrt;
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes())) {
    // A buffer of floats is an error, rather than an argument that silently gets no derivative.
    if (isDifferentiable(type) || isDifferentiable(getElementTypeOrSelf(type)))
      wrt.push_back({int64_t(position), nullptr});
    else if (Type element = getElementTypeOrSelf(type);
             !isa<BuiltinDialect>(element.getDialect()) || isa<OpaqueType, TupleType>(element))
      emitWarning(function.getLoc())
          << "argument " << position << " of '@" << function.getName()
          << "' gets no derivative, since its type " << type
          << " is no 'DifferentiableType'; if that is meant, list the others in 'wrt'";
  }
  if (!wrt.empty())
    return wrt;
  return emitError(function.getLoc())
         << "'@" << function.getName()
         << "' has no float argument to differentiate; name its globals in 'wrt', or make "
            "arguments of its constants with --ad-lift-constants";
}

FailureOr<func::FuncOp> ad::derive(func::FuncOp function, Mode mode,
                                   std::optional<ArrayRef<int64_t>> wrt,
                                   std::optional<int64_t> result) {
  FailureOr<SmallVector<Variable>> variables =
      wrt ? FailureOr<SmallVector<Variable>>(SmallVector<Variable>()) : getDefaultWrt(function);
  if (failed(variables))
    return failure();
  for (int64_t position : wrt.value_or(ArrayRef<int64_t>()))
    variables->push_back({position, nullptr});
  return Deriver(function, mode, result).derive(*variables);
}

/// A name of the module stands for itself, whatever characters it has. Any other is a pattern.
static LogicalResult addGlobals(func::FuncOp function, StringRef name, SmallVector<Variable> &wrt) {
  auto refuse = [&] { return emitError(function.getLoc()) << "'wrt' names '@" << name << "', "; };
  if (Operation *symbol = SymbolTable::lookupSymbolIn(function->getParentOp(), name)) {
    auto global = dyn_cast<ml_program::GlobalOp>(symbol);
    if (!global)
      return refuse() << "which is no 'ml_program.global'"
                      << (isa<memref::GlobalOp>(symbol) ? "; run --ad-raise first" : "");
    if (!isDifferentiable(global.getType()))
      return refuse() << "whose type " << global.getType() << " has no derivative";
    wrt.push_back({0, global});
    return success();
  }
  llvm::Expected<llvm::GlobPattern> pattern = llvm::GlobPattern::create(name);
  if (!pattern)
    return refuse() << "which is no valid pattern: " << toString(pattern.takeError());
  size_t before = wrt.size();
  for (ml_program::GlobalOp global : findUsedGlobals(function))
    if (isDifferentiable(global.getType()) && pattern->match(global.getSymName()))
      wrt.push_back({0, global});
  if (wrt.size() == before)
    return refuse() << "but '@" << function.getName() << "' uses no such global of floats";
  return success();
}

static FailureOr<SmallVector<Variable>> parseWrt(func::FuncOp function,
                                                 ArrayRef<std::string> entries) {
  SmallVector<Variable> wrt;
  for (StringRef entry : entries) {
    if (entry.consume_front("@")) {
      if (failed(addGlobals(function, entry.trim('"'), wrt)))
        return failure();
      continue;
    }
    auto [from, to] = entry.contains("..") ? entry.split("..") : std::pair(entry, entry);
    int64_t first = 0, last = 0;
    if (from.getAsInteger(10, first) || to.getAsInteger(10, last) || first > last)
      return emitError(function.getLoc())
             << "'wrt' holds '" << entry
             << "', which is no position, ascending range or global, as in wrt=0,2..5,@w";
    // Of a range that does not fit, only the end that is reported is kept.
    if (first < 0 || last >= function.getNumArguments())
      first = last = first < 0 ? first : last;
    for (int64_t offset : llvm::seq_inclusive<int64_t>(0, last - first))
      wrt.push_back({first + offset, nullptr});
  }
  return wrt;
}

func::FuncOp ad::findFunction(ModuleOp module, StringRef name, StringRef pass) {
  name.consume_front("@");
  if (auto function = module.lookupSymbol<func::FuncOp>(name))
    return function;
  InFlightDiagnostic error = emitError(module.getLoc());
  if (name.empty())
    error << "--" << pass << " needs a function, as in func=f";
  else
    error << "the module has no function '@" << name << "'";
  constexpr size_t kNamesShown = 8;
  size_t shown = 0;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (shown++ < kNamesShown)
      error << (shown == 1 ? "; it has '@" : ", '@") << function.getName() << "'";
  return nullptr;
}

LogicalResult ad::deriveByName(ModuleOp module, StringRef name, StringRef mode,
                               ArrayRef<std::string> wrt, std::optional<int64_t> result) {
  const auto *known = llvm::find(kModeNames, mode);
  if (known == kModeNames.end())
    return emitError(module.getLoc())
           << "unknown mode '" << mode << "'; the modes are " << llvm::join(kModeNames, ", ");
  func::FuncOp function = findFunction(module, name, "ad-derive");
  if (!function)
    return failure();
  FailureOr<SmallVector<Variable>> variables =
      wrt.empty() ? getDefaultWrt(function) : parseWrt(function, wrt);
  if (failed(variables))
    return failure();
  return Deriver(function, static_cast<Mode>(known - kModeNames.begin()), result)
      .derive(*variables);
}

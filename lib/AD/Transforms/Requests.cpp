// Replaces requests by calls of derived functions.

#include "AD/Analysis/Constants.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Rows.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Tape/Packing.h"
#include "AD/Transforms/Derivation.h"
#include "AD/Transforms/Singularities.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

static Positions getRange(int64_t first, int64_t count) {
  return llvm::to_vector(llvm::seq<int64_t>(first, first + count));
}

namespace mlir::ad {

class RequestResolver {
public:
  RequestResolver(Program &program, RequestStage stage)
      : program(program), stage(stage), b(program.module.getLoc(), program.module.getContext()) {}

  LogicalResult resolveAll(Operation *root) {
    if (isFor(RequestStage::Unzip))
      while (TapeOfType tape = findUnresolvedTape(root))
        if (failed(resolveTape(tape, root->getLoc())))
          return failure();
    SmallVector<Operation *> requests;
    root->walk([&](Operation *op) {
      if (isa<JvpOp, VjpOp, GradOp, TransposeOp, BatchOp, OneSidedOp, LinearOp>(op) ||
          (stage == RequestStage::Jvp && isa<LinearizeOp, PushforwardOp, PullbackOp>(op)))
        requests.push_back(op);
    });
    for (Operation *op : requests)
      if (failed(resolve(op)))
        return failure();
    return success();
  }

private:
  using Derived = Program::Derived;

  bool isFor(RequestStage own) const { return stage == own || stage == RequestStage::All; }

  LogicalResult resolve(Operation *op) {
    b.setLoc(op->getLoc());
    b.setInsertionPoint(op);
    return llvm::TypeSwitch<Operation *, LogicalResult>(op)
        .Case([&](JvpOp request) {
          return isFor(RequestStage::Jvp) ? resolveJvp(request) : success();
        })
        .Case<VjpOp, GradOp, LinearizeOp, PushforwardOp, PullbackOp>([&](auto request) {
          if (stage == RequestStage::Jvp)
            return nameJvp(request);
          if constexpr (llvm::is_one_of<decltype(request), VjpOp, GradOp>::value)
            if (isFor(RequestStage::Unzip))
              return resolveReverse(request);
          return success();
        })
        .Case([&](TransposeOp request) {
          return isFor(RequestStage::Transpose) ? resolveTranspose(request) : success();
        })
        .Case([&](BatchOp request) {
          return stage == RequestStage::All ? resolveBatch(request) : success();
        })
        .Case([&](OneSidedOp request) { return resolveOneSided(request); })
        .Case([&](LinearOp region) { return resolveLinear(region); })
        .Default(success());
  }

  static LogicalResult replace(Operation *op, ValueRange values) {
    replaceOp(op, values);
    return success();
  }

  /// Equal requests share their functions.
  Derived &getDerived(TypeID kind, func::FuncOp function, ArrayRef<int64_t> positions) {
    return program.derived[{function, kind.getAsOpaquePointer(), Positions(positions)}];
  }

  /// Derives the JVP, unless that is done. Without `sweeps` it needs no retry.
  LogicalResult deriveJvp(Derived &derived, func::FuncOp function, ArrayRef<int64_t> wrt,
                          std::optional<Sweeps> sweeps) {
    if (derived.jvp)
      return success();
    if (failed(program.prepare(function)))
      return failure();
    Jvps jvps = deriveJvps(program, function, Positions(wrt), sweeps);
    derived.jvp = jvps.first;
    if (jvps.retry) {
      derived.retry = std::make_unique<Derived>();
      derived.retry->jvp = jvps.retry;
    }
    return success(derived.jvp != nullptr);
  }

  /// A retry that shared values with the first run would make that run store them.
  SmallVector<Value> keepApart(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) -> Value {
      return isa<RankedTensorType>(value.getType()) ? BarrierOp::create(b, value) : value;
    });
  }

  /// Gives `tangents`, or those of the careful JVP on `operands` if they have a NaN.
  SmallVector<Value> retryForward(Derived &derived, ValueRange tangents, ValueRange operands) {
    if (!derived.retry)
      return tangents;
    return createRetry(program, b, tangents, /*isForward=*/true, [&]() -> SmallVector<Value> {
      return func::CallOp::create(b, derived.retry->jvp, keepApart(operands))
          .getResults()
          .take_back(tangents.size());
    });
  }

  /// Gives `cotangents`, or those of the careful VJP if they have a NaN. That starts from the
  /// arguments, so that no residual has to outlive the first sweep.
  SmallVector<Value> retryReverse(Derived &derived, ValueRange cotangents, ValueRange arguments,
                                  ValueRange seeds, ArrayRef<int64_t> wrt) {
    if (!derived.retry)
      return cotangents;
    return createRetry(program, b, cotangents, /*isForward=*/false, [&]() -> SmallVector<Value> {
      Unzipped &parts = derived.retry->unzipped;
      auto call = func::CallOp::create(b, parts.primal, keepApart(arguments));
      return pullBack(*derived.retry, getTapeValues(parts, call, wrt), seeds);
    });
  }

  LogicalResult resolveJvp(JvpOp op) {
    func::FuncOp function = program.lookup(op.getCalleeAttr());
    Derived &derived = getDerived(TypeID::get<JvpOp>(), function, op.getWrt());
    if (failed(deriveJvp(derived, function, op.getWrt(), Sweeps::Forward)))
      return failure();
    ValueRange values = func::CallOp::create(b, derived.jvp, op.getInputs()).getResults();
    size_t count = function.getNumResults();
    return replace(op,
                   join<Value>(values.take_front(count),
                               retryForward(derived, values.drop_front(count), op.getInputs())));
  }

  LogicalResult resolveOneSided(OneSidedOp op) {
    func::FuncOp function = program.lookup(op.getCalleeAttr());
    if (failed(program.prepare(function)))
      return failure();
    function = makeOneSided(program, function, op.getLeft() ? -1 : 1);
    return replace(op, func::CallOp::create(b, function, op.getInputs()).getResults());
  }

  template <typename Request>
  LogicalResult nameJvp(Request op) {
    if (op.getJvpAttr())
      return success();
    func::FuncOp function = program.lookup(op.getCalleeAttr());
    Derived &derived = getDerived(TypeID::get<JvpRule>(), function, op.getWrt());
    if (failed(deriveJvp(derived, function, op.getWrt(), std::nullopt)))
      return failure();
    op.setJvp(derived.jvp.getName());
    return success();
  }

  /// Derives what a request needs of the JVP that it names, or else of the function's own.
  LogicalResult linearize(Derived &derived, func::FuncOp function, ArrayRef<int64_t> wrt,
                          FlatSymbolRefAttr jvpName, Sweeps sweeps, bool needsTranspose) {
    if (derived.unzipped.primal)
      return success();
    if (jvpName)
      derived.jvp = program.lookup(jvpName);
    if (jvpName && failed(program.prepare(derived.jvp)))
      return failure();
    if (failed(deriveJvp(derived, function, wrt,
                         stage == RequestStage::All ? std::optional(sweeps) : std::nullopt)) ||
        failed(unzip(derived, function, wrt, needsTranspose)))
      return failure();
    return derived.retry && needsTranspose ? unzip(*derived.retry, function, wrt, true) : success();
  }

  /// Transposes too, if that is needed and this stage does it.
  LogicalResult unzip(Derived &derived, func::FuncOp function, ArrayRef<int64_t> wrt,
                      bool needsTranspose) {
    Derivation derivation(program);
    func::FuncOp jvp = derived.jvp;
    Positions terms =
        getRange(function.getNumResults(), jvp.getNumResults() - function.getNumResults());
    std::optional<Unzipped> parts =
        derivation.unzip(jvp, getRange(function.getNumArguments(), wrt.size()), terms);
    if (!parts)
      return failure();
    if (parts->linearResults != terms)
      return emitError(function.getLoc())
             << "result " << parts->linearResults.front() << " of '@"
             << program.getOriginalName(function)
             << "' depends on a tangent; a custom JVP must compute its primal results without them";
    Positions tangents = getRange(parts->residuals.size(), wrt.size());
    if (needsTranspose && stage == RequestStage::All) {
      derived.transposed = derivation.transpose(parts->linear, tangents, getRange(0, terms.size()));
      if (!derived.transposed)
        return failure();
    } else if (stage == RequestStage::Unzip) {
      wrapInLinearOp(parts->linear, wrt.size());
    }
    derived.unzipped = *parts;
    return success();
  }

  static void wrapInLinearOp(func::FuncOp function, size_t tangents) {
    Block &entry = function.front();
    ValueRange inputs = entry.getArguments().take_back(tangents);
    ImplicitLocOpBuilder inner(function.getLoc(), function.getContext());
    auto op = LinearOp::create(inner, function.getResultTypes(), inputs);
    Block &body = op.getRegion().emplaceBlock();
    body.getOperations().splice(body.end(), entry.getOperations());
    for (Value input : inputs)
      input.replaceAllUsesExcept(body.addArgument(input.getType(), input.getLoc()), op);
    Operation *exit = &body.back();
    inner.setInsertionPoint(exit);
    YieldOp::create(inner, exit->getOperands());
    exit->erase();
    entry.push_back(op);
    finishFunction(function, op.getResults());
  }

  /// What a tape holds: the residuals, then the dynamic sizes of `wrt`.
  SmallVector<Value> getTapeValues(const Unzipped &parts, func::CallOp primalCall,
                                   ArrayRef<int64_t> wrt) {
    SmallVector<Value> values = parts.getResiduals(primalCall);
    for (Value input : select(primalCall.getOperands(), wrt))
      llvm::append_range(values, getDynamicSizes(b, input.getType(), getSizes(b, input)));
    return values;
  }

  Value pack(ValueRange values) {
    return TapeOp::create(b, b.getType<TapeType>(llvm::to_vector(values.getTypes())), values);
  }

  ValueRange unpack(Value tape) {
    return UntapeOp::create(b, cast<TapeType>(tape.getType()).getResiduals(), tape).getResults();
  }

  ValueRange pullBack(Derived &derived, ValueRange tape, ValueRange cotangents) {
    SmallVector<Value> operands = join<Value>(tape, cotangents);
    if (derived.transposed)
      return func::CallOp::create(b, derived.transposed, operands).getResults();
    size_t first = derived.unzipped.residuals.size();
    ArrayRef<Type> types = derived.unzipped.linear.getArgumentTypes().drop_front(first);
    return TransposeOp::create(b, types, derived.unzipped.linear.getName(), operands,
                               getRange(first, types.size()))
        .getResults();
  }

  template <typename Request>
  LogicalResult resolveReverse(Request op) {
    func::FuncOp function = program.lookup(op.getCalleeAttr());
    Derived &derived =
        getDerived(TypeID::get<VjpOp>(),
                   op.getJvpAttr() ? program.lookup(op.getJvpAttr()) : function, op.getWrt());
    if (failed(linearize(derived, function, op.getWrt(), op.getJvpAttr(), Sweeps::Reverse, true)))
      return failure();
    auto primalCall = func::CallOp::create(b, derived.unzipped.primal,
                                           op.getInputs().take_front(function.getNumArguments()));
    SmallVector<Value> results(primalCall.getResults().take_front(function.getNumResults()));
    SmallVector<Value> seeds(op.getInputs().drop_front(function.getNumArguments()));
    if constexpr (std::is_same_v<Request, GradOp>) {
      Type type = function.getResultTypes()[getFloats(function.getResultTypes()).front()];
      seeds.push_back(createConstant(b, type, 1));
      if (!op.getWithValue())
        results.clear();
    }
    SmallVector<Value> tape = getTapeValues(derived.unzipped, primalCall, op.getWrt());
    if (stage == RequestStage::Unzip)
      tape = unpack(pack(tape));
    return replace(
        op, join<Value>(results, retryReverse(derived, pullBack(derived, tape, seeds),
                                              primalCall.getOperands(), seeds, op.getWrt())));
  }

  static TapeOfType findUnresolvedTape(Operation *root) {
    TapeOfType found;
    forEachValue(root, [&](Value value) {
      if (auto tape = dyn_cast<TapeOfType>(value.getType()))
        found = tape;
    });
    return found;
  }

  static void forEachValue(Operation *root, function_ref<void(Value)> action) {
    root->walk([&](Block *block) {
      llvm::for_each(block->getArguments(), action);
      for (Operation &op : *block)
        llvm::for_each(op.getResults(), action);
    });
  }

  /// Resolves every request of the module that makes or uses a tape of this type.
  LogicalResult resolveTape(TapeOfType unresolved, Location location) {
    func::FuncOp function = program.lookup(unresolved.getFunction());
    ArrayRef<int64_t> wrt = unresolved.getWrt();
    auto emitError = [&] { return mlir::emitError(location) << "in " << unresolved << ": "; };
    if (!function)
      return emitError() << "the module has no such function";
    if (!getRequestType(Mode::Linearize, unresolved.getFunction(), function.getFunctionType(), wrt,
                        emitError))
      return failure();
    auto findRequests = [&] {
      SmallVector<Operation *> requests;
      program.module.walk([&](Operation *op) {
        if (isa<LinearizeOp, PushforwardOp, PullbackOp>(op) &&
            op->getParentOfType<ModuleOp>() == program.module &&
            llvm::is_contained(join<Type>(op->getOperandTypes(), op->getResultTypes()), unresolved))
          requests.push_back(op);
      });
      return requests;
    };
    SmallVector<Operation *> requests = findRequests();
    FlatSymbolRefAttr jvp =
        requests.empty() ? nullptr : requests[0]->getAttrOfType<FlatSymbolRefAttr>("jvp");
    Derived &derived = getDerived(TypeID::get<LinearizeOp>(), function, wrt);
    if (failed(linearize(derived, function, wrt, jvp, Sweeps::Both,
                         llvm::any_of(requests, llvm::IsaPred<PullbackOp>))))
      return failure();

    Unzipped &parts = derived.unzipped;
    SmallVector<Type> types(parts.linear.getArgumentTypes().take_front(parts.residuals.size()));
    for (Type type : select(function.getArgumentTypes(), wrt))
      if (auto tensor = dyn_cast<RankedTensorType>(type))
        types.append(tensor.getNumDynamicDims(), b.getIndexType());
    llvm::append_range(types, select(function.getArgumentTypes(), getRetryArguments(derived)));
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](TapeOfType type) -> Type {
      return type == unresolved ? Type(b.getType<TapeType>(types)) : type;
    });
    requests = findRequests();
    for (Operation &op : program.module.getOps())
      if (!isa<ModuleOp>(op))
        replacer.recursivelyReplaceElementsIn(&op, true, false, true);
    for (Operation *op : requests)
      (void)replace(op, emitTapeRequest(op, derived, function, wrt));
    return success();
  }

  /// The arguments that are no residuals, and that a tape ends with because a retry needs them.
  static Positions getRetryArguments(Derived &derived) {
    if (!derived.retry)
      return {};
    int64_t count = derived.unzipped.primal.getNumArguments();
    return getOthers(llvm::filter_to_vector(derived.unzipped.residuals,
                                            [&](int64_t place) { return place < count; }),
                     count);
  }

  SmallVector<Value> emitTapeRequest(Operation *op, Derived &derived, func::FuncOp function,
                                     ArrayRef<int64_t> wrt) {
    b.setLoc(op->getLoc());
    b.setInsertionPoint(op);
    Unzipped &parts = derived.unzipped;
    Positions extra = getRetryArguments(derived);
    if (isa<LinearizeOp>(op)) {
      auto call = func::CallOp::create(b, parts.primal, op->getOperands());
      SmallVector<Value> results(call.getResults().take_front(function.getNumResults()));
      results.push_back(
          pack(join<Value>(getTapeValues(parts, call, wrt), select(op->getOperands(), extra))));
      return results;
    }
    ValueRange tape = unpack(op->getOperand(0)), seeds = op->getOperands().drop_front();
    ValueRange residuals = tape.take_front(parts.residuals.size());
    SmallVector<Value> arguments(function.getNumArguments());
    for (auto [place, value] :
         llvm::zip_equal(join<int64_t>(parts.residuals, extra),
                         join<Value>(residuals, tape.take_back(extra.size()))))
      if (place < function.getNumArguments())
        arguments[place] = value;
    if (isa<PullbackOp>(op))
      return retryReverse(derived, pullBack(derived, tape.drop_back(extra.size()), seeds),
                          arguments, seeds, wrt);
    auto call = func::CallOp::create(b, parts.linear, join<Value>(residuals, seeds));
    return retryForward(derived, call.getResults(), join<Value>(arguments, seeds));
  }

  LogicalResult resolveTranspose(TransposeOp op) {
    func::FuncOp function = program.lookup(op.getCalleeAttr());
    Derived &derived = getDerived(TypeID::get<TransposeOp>(), function, op.getWrt());
    if (!derived.transposed && succeeded(program.prepare(function)))
      derived.transposed = Derivation(program).transpose(function, Positions(op.getWrt()),
                                                         getFloats(function.getResultTypes()));
    if (!derived.transposed)
      return failure();
    return replace(op, func::CallOp::create(b, derived.transposed, op.getInputs()).getResults());
  }

  LogicalResult resolveBatch(BatchOp op) {
    func::FuncOp function = program.lookup(op.getCalleeAttr());
    Positions batched;
    SmallVector<Value> operands(op.getInputs());
    for (auto [position, axis] : llvm::enumerate(op.getAxes())) {
      if (axis < 0)
        continue;
      batched.push_back(position);
      operands[position] = moveToFront(b, operands[position], axis);
    }
    Value first = operands[batched.front()];
    int64_t size = cast<RankedTensorType>(first.getType()).getDimSize(0);
    Derived &derived =
        getDerived(TypeID::get<BatchOp>(), function, join<int64_t>(batched, ArrayRef{size}));
    if (!derived.batched && succeeded(program.prepare(function)))
      derived.batched = Derivation(program).batch(function, batched, size);
    if (!derived.batched)
      return failure();
    SmallVector<Value> results = func::CallOp::create(b, derived.batched, operands).getResults();
    for (auto [result, original] : llvm::zip_equal(results, op.getResults()))
      if (result.getType() != original.getType())
        result =
            repeat(b, result, getSize(b, first, 0), cast<RankedTensorType>(original.getType()));
    return replace(op, results);
  }

  /// Checks an `ad.linear` as a function of its arguments and its captures, then inlines it.
  LogicalResult resolveLinear(LinearOp op) {
    Block &body = *op.getBody();
    SetVector<Value> captures;
    getUsedValuesDefinedAbove(op.getRegion(), captures);
    auto parent = op->getParentOfType<func::FuncOp>();
    if (!parent)
      return op.emitError() << "'ad.linear' must be inside a 'func.func'";
    func::FuncOp outlined = program.createFunction(parent, "region", body.getArgumentTypes(), {});
    auto inner = ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), &outlined.front());
    IRMapping mapping;
    for (auto [from, to] : llvm::zip_equal(body.getArguments(), outlined.getArguments())) {
      to.setLoc(from.getLoc());
      mapping.map(from, to);
    }
    for (Value capture : captures) {
      Value copy = outlined.front().addArgument(capture.getType(), capture.getLoc());
      bool isZero = isDifferentiable(capture.getType()) && isKnownZero(capture);
      mapping.map(capture, isZero ? createZeroLike(inner, copy) : copy);
    }
    for (Operation &nested : body.without_terminator())
      inner.clone(nested, mapping);
    finishFunction(outlined, llvm::map_to_vector(body.back().getOperands(), [&](Value value) {
                     return mapping.lookup(value);
                   }));
    outlined.front().back().setLoc(body.back().getLoc());

    Derivation derivation(program);
    Positions linear = getRange(0, body.getNumArguments());
    func::FuncOp checked = succeeded(program.prepare(outlined))
                               ? derivation.decomposeLinear(outlined, linear)
                               : nullptr;
    if (!checked ||
        failed(Linearity(derivation.flows, checked, select(checked.getArguments(), linear))
                   .verifyTerms(&checked.front().back(), checked.front().back().getOperands())))
      return failure();
    if (stage == RequestStage::All) {
      b.setInsertionPoint(op);
      return replace(op, inlineBlock(b, body, op.getInputs()));
    }
    return success();
  }

  Program &program;
  RequestStage stage;
  ImplicitLocOpBuilder b;
};

} // namespace mlir::ad

LogicalResult ad::resolveRequests(Program &program, Operation *root, RequestStage stage) {
  return RequestResolver(program, stage).resolveAll(root);
}

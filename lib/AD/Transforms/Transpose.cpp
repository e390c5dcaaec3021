// Reverse mode's sweep: visits the linear ops last to first, and sums cotangents.

#include "AD/Analysis/Shapes.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/Derivation.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

/// Keeps one running sum for each linear value, which is null while it is zero. A 16-bit value
/// with several terms is summed in f32, and narrowed when a rule asks for its cotangent.
class Transposer final : public TransposeBuilder {
public:
  Transposer(Derivation &derivation, func::FuncOp source, const Positions &linear)
      : TransposeBuilder(source.getLoc()), derivation(derivation),
        linearity(derivation.flows, source, select(source.getArguments(), linear)) {}

  bool isLinear(Value value) const override { return linearity.isLinear(value); }

  Value getCotangent(Value value) override {
    Value sum = cotangents.lookup(value);
    return sum ? convertElements(*this, sum, getElementTypeOrSelf(value)) : nullptr;
  }

  Value getCotangentOrZero(Value value) override {
    Value cotangent = getCotangent(value);
    return cotangent ? cotangent : createZero(value, getElementTypeOrSelf(value));
  }

  Type getSumElement(Value value) override {
    Type own = getElementTypeOrSelf(value), wide = getAccumulatorType(own);
    return wide != own && hasSeveralTerms(value) ? wide : own;
  }

  Value getSum(Value value) override {
    Value sum = cotangents.lookup(value);
    return sum ? convertElements(*this, sum, getSumElement(value)) : nullptr;
  }

  Value getSumOrZero(Value value) override {
    Value sum = getSum(value);
    return sum ? sum : createZero(value, getSumElement(value));
  }

  void addCotangent(Value value, Value cotangent) override {
    if (isEmptyTensor(value.getType()))
      return;
    if (cotangent && isLinear(value) && hasRightType(value, cotangent))
      cotangents[value] =
          createSum(*this, getSum(value), convertElements(*this, cotangent, getSumElement(value)));
  }

  void setCotangent(Value value, Value cotangent) override {
    if (isLinear(value) && (!cotangent || hasRightType(value, cotangent)))
      cotangents[value] = cotangent;
  }

  Sizes getSizes(Value value) override {
    if (auto given = argumentSizes.find(value); given != argumentSizes.end())
      return given->second;
    FailureOr<Sizes> sizes =
        getLinearSizes(*this, value, linearity, [&](Value known) { return lookup(known); });
    if (succeeded(sizes))
      return *sizes;
    // The error has been reported. Any sizes will do for the rule to finish.
    hasFailed = true;
    ArrayRef<int64_t> shape = cast<RankedTensorType>(value.getType()).getShape();
    return llvm::map_to_vector<6>(shape, [&](int64_t size) -> OpFoldResult {
      return ShapedType::isDynamic(size) ? OpFoldResult(Index(*this, 0).getValue())
                                         : getIndexAttr(size);
    });
  }

  /// A rule may transpose one block several times, so each time starts with no sums.
  void emitResiduals(Block &block) override {
    for (Value argument : block.getArguments())
      cotangents.erase(argument);
    for (Operation &op : block.without_terminator()) {
      for (Value result : op.getResults())
        cotangents.erase(result);
      if (!linearity.touches(&op))
        copy(&op);
    }
  }

  LogicalResult emitTranspose(Block &block, function_ref<bool(Operation *)> isLeaf) override {
    Location outer = getLoc();
    Operation *outerOp = current;
    for (Operation &op : llvm::reverse(block)) {
      if (isa<ZeroOp>(op) || (isLeaf && isLeaf(&op)) ||
          llvm::none_of(op.getResults(), [&](Value result) { return cotangents.lookup(result); }))
        continue;
      setLoc(op.getLoc());
      current = &op;
      // These sums are complete, and the rule may ask for them from within a region.
      for (Value result : op.getResults())
        cotangents[result] = getCotangent(result);
      if (failed(emitOp(&op)) || hasFailed)
        return failure();
    }
    setLoc(outer);
    current = outerOp;
    return success();
  }

  Derivation &derivation;
  Linearity linearity;
  /// A transpose is not given its linear arguments, only their sizes.
  DenseMap<Value, Sizes> argumentSizes;
  bool hasFailed = false;

private:
  /// Whether the value has more than one use, or one in a region that may run again.
  static bool hasSeveralTerms(Value value) {
    auto uses = llvm::filter_to_vector(value.getUsers(), [](Operation *user) {
      return !isa<SizedOp>(user) || !user->use_empty();
    });
    return uses.size() > 1 || (uses.size() == 1 && uses[0]->getBlock() != value.getParentBlock());
  }

  static Type withElement(Type type, Type element) {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped ? shaped.clone(element) : element;
  }

  Value createZero(Value value, Type element) {
    return ZeroOp::create(*this, withElement(value.getType(), element),
                          getDynamicSizes(*this, value.getType(), getSizes(value)));
  }

  bool hasRightType(Value value, Value cotangent) {
    if (value.getType() == cotangent.getType() ||
        withElement(value.getType(), getSumElement(value)) == cotangent.getType())
      return true;
    hasFailed = true;
    emitError() << "the transpose rule of '" << current->getName() << "' gave a cotangent of type "
                << cotangent.getType() << " to a value of type " << value.getType();
    return false;
  }

  LogicalResult emitOp(Operation *op) {
    if (isa<func::CallOp, CheckpointOp>(op))
      return emitCall(op);
    if (auto custom = dyn_cast<CustomTransposeOp>(op))
      return emitCustomTranspose(derivation, custom, *this);
    return cast<TransposeRule>(op).transpose(*this);
  }

  /// Calls the callee's transpose, which is derived for just the results that have cotangents.
  LogicalResult emitCall(Operation *call) {
    Positions linear = linearity.getLinear(call->getOperands()), results;
    if (linear.empty())
      return success();
    SmallVector<Value> operands =
        lookup(select(call->getOperands(), getOthers(linear, call->getNumOperands())));
    for (Value operand : select(call->getOperands(), linear))
      llvm::append_range(operands, getDynamicSizes(*this, operand.getType(), getSizes(operand)));
    for (OpResult result : call->getResults()) {
      if (Value cotangent = getCotangent(result)) {
        results.push_back(result.getResultNumber());
        operands.push_back(cotangent);
      }
    }
    func::FuncOp transposed =
        derivation.transpose(derivation.calls.getCallee(call), linear, results);
    if (!transposed)
      return failure();
    Operation *result = nullptr;
    if (auto checkpoint = dyn_cast<CheckpointOp>(call))
      result = CheckpointOp::create(*this, transposed.getResultTypes(), transposed.getName(),
                                    operands, checkpoint.getRepeats());
    else
      result = func::CallOp::create(*this, transposed, operands);
    for (auto [position, cotangent] : llvm::zip_equal(linear, result->getResults()))
      addCotangent(call->getOperand(position), cotangent);
    return success();
  }

  DenseMap<Value, Value> cotangents;
  Operation *current = nullptr;
};

} // namespace

/// Whether some op gives both linear values and others, as a loop of a user's linear function may.
static bool hasMixedOp(func::FuncOp function, const Linearity &linearity) {
  return function.getBody()
      .walk([&](Operation *op) {
        return linearity.isMixed(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

func::FuncOp Derivation::transpose(func::FuncOp function, const Positions &linear,
                                   const Positions &results) {
  auto [entry, isNew] = transposes.try_emplace({function, linear, results});
  if (!isNew)
    return entry->second;
  func::FuncOp source = decomposeLinear(function, linear);
  if (!source)
    return nullptr;
  Transposer b(*this, source, linear);
  Operation *exit = &source.front().back();
  SmallVector<Value> terms = select(exit->getOperands(), results);
  if (failed(b.linearity.verifyTerms(exit, terms)))
    return nullptr;

  // The transpose takes the other arguments, the dynamic sizes of the linear ones, and cotangents.
  Positions others = getOthers(linear, source.getNumArguments());
  SmallVector<Value> inputs = select(source.getArguments(), linear);
  SmallVector<Type> types = select(source.getArgumentTypes(), others);
  for (Value input : inputs)
    if (auto tensor = dyn_cast<RankedTensorType>(input.getType()))
      types.append(tensor.getNumDynamicDims(), b.getIndexType());
  size_t countBeforeCotangents = types.size();
  llvm::append_range(types, ValueRange(terms).getTypes());
  func::FuncOp transposed =
      program.createFunction(function, "transposed", types, ValueRange(inputs).getTypes());
  ValueRange arguments = transposed.getArguments();
  ValueRange sizes = arguments.take_front(countBeforeCotangents).drop_front(others.size());
  b.setInsertionPointToEnd(&transposed.front());

  // A sweep runs backward, so all that is not linear must be known before it starts. Where that is
  // interwoven with linear work, the function is unzipped: its primal runs, and then the sweep.
  bool needsSizes = !unzipped.contains(function) && !hasResidualSizes(source, linear);
  if (needsSizes || (!unzipped.contains(function) && hasMixedOp(source, b.linearity))) {
    func::FuncOp whole = needsSizes ? addResidualSizes(function, linear) : function;
    std::optional<Unzipped> parts = whole ? unzip(whole, linear, results) : std::nullopt;
    if (!parts)
      return nullptr;
    auto primalCall = func::CallOp::create(
        b, parts->primal, arguments.take_front(needsSizes ? countBeforeCotangents : others.size()));
    Positions seeds = llvm::map_to_vector(results, [&](int64_t result) -> int64_t {
      return llvm::find(parts->linearResults, result) - parts->linearResults.begin();
    });
    int64_t first = parts->residuals.size();
    func::FuncOp sweep = transpose(
        parts->linear, llvm::to_vector(llvm::seq<int64_t>(first, first + linear.size())), seeds);
    if (!sweep)
      return nullptr;
    SmallVector<Value> operands =
        join<Value>(parts->getResiduals(primalCall), arguments.drop_front(others.size()));
    finishFunction(transposed, func::CallOp::create(b, sweep, operands).getResults());
    return entry->second = transposed;
  }

  auto emitting = beginEmitting();
  // Set before the body is emitted, so that a recursive call finds it.
  entry->second = transposed;
  b.map(select(source.getArguments(), others), arguments.take_front(others.size()));
  for (Value input : inputs) {
    if (auto tensor = dyn_cast<RankedTensorType>(input.getType())) {
      b.argumentSizes[input] =
          getMixedValues(tensor.getShape(), sizes.take_front(tensor.getNumDynamicDims()), b);
      sizes = sizes.drop_front(tensor.getNumDynamicDims());
    }
  }
  b.emitResiduals(source.front());
  for (auto [term, cotangent] : llvm::zip_equal(terms, arguments.take_back(terms.size())))
    b.addCotangent(term, cotangent);
  if (failed(b.emitTranspose(source.front(), nullptr)))
    return entry->second = nullptr;
  finish(transposed,
         llvm::map_to_vector(inputs, [&](Value input) { return b.getCotangentOrZero(input); }));
  return transposed;
}

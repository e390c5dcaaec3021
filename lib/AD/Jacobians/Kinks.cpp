#include "AD/Jacobians/Kinks.h"

#include "AD/Analysis/Calls.h"
#include "AD/Analysis/Flow.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Rows.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Scatter.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/IR/Signatures.h"
#include "AD/Jacobians/Normalize.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

/// For a comparison that orders its operands, whether it holds when the first is the larger.
static std::optional<bool> holdsIfPositive(Operation *op) {
  using Predicate = arith::CmpFPredicate;
  if (auto comparison = dyn_cast<arith::CmpFOp>(op)) {
    Predicate predicate = comparison.getPredicate();
    if (llvm::is_contained({Predicate::OGT, Predicate::OGE, Predicate::UGT, Predicate::UGE},
                           predicate))
      return true;
    if (llvm::is_contained({Predicate::OLT, Predicate::OLE, Predicate::ULT, Predicate::ULE},
                           predicate))
      return false;
  }
  return std::nullopt;
}

/// Empty for an op that has no kink.
static StringRef getKind(Operation *op) {
  if (isa<math::AbsFOp>(op))
    return "abs";
  if (isa<arith::MaximumFOp, arith::MaxNumFOp>(op))
    return "max";
  if (isa<arith::MinimumFOp, arith::MinNumFOp>(op))
    return "min";
  return holdsIfPositive(op) && !isa<scf::WhileOp>(op->getParentOp()) ? "comparison" : "";
}

static void splitClamps(ModuleOp module) {
  module.walk([](math::ClampFOp clamp) {
    ImplicitLocOpBuilder builder(clamp.getLoc(), clamp);
    Value raised = arith::MaximumFOp::create(builder, clamp.getValue(), clamp.getMin());
    clamp.replaceAllUsesWith(
        arith::MinimumFOp::create(builder, raised, clamp.getMax()).getResult());
    clamp.erase();
  });
}

namespace {

/// The kinks of one function, and the calls that may hold more.
struct Candidates {
  Candidates(func::FuncOp function, ArrayRef<int64_t> wrt, SymbolTable &symbols) {
    FlowAnalysis flow(symbols);
    Positions results = llvm::to_vector(llvm::seq<int64_t>(function.getNumResults()));
    Reached active = flow.findDependents(function, wrt, Flow::Derivative);
    Reached useful = flow.findSources(function, results, Flow::Derivative);
    Reached needed = flow.findSources(function, results, Flow::Any);
    function.walk([&](Operation *op) {
      Positions operands = getReached(op->getOperands(), active);
      bool isCall = isa<func::CallOp, CheckpointOp, BatchOp, JvpOp, VjpOp, GradOp, LinearizeOp>(op);
      if (operands.empty() || (!isCall && getKind(op).empty()) ||
          getReached(op->getResults(), isa<arith::CmpFOp>(op) || isCall ? needed : useful).empty())
        return;
      activeOperands[op] = operands;
      for (Operation *parent = op; parent != function; parent = parent->getParentOp())
        holders.insert(parent);
    });
  }

  DenseMap<Operation *, Positions> activeOperands;
  /// Those ops, and all that enclose one.
  DenseSet<Operation *> holders;
};

/// The loops and batches around a block.
struct Scope {
  const Candidates *candidates;
  SmallVector<int64_t> shape;
  /// Only when forcing: all the signs, and the row-major position in `shape`.
  Value signs, position;
};

/// Rewrites a function in one of two ways, which meet the sites in the same order.
class KinkRewriter {
public:
  KinkRewriter(SymbolTable &symbols, bool forces) : symbols(symbols), forces(forces) {}

  /// When forcing, the copy takes the signs and, in a batch, its position. Otherwise it also
  /// returns the switching values.
  func::FuncOp rewriteCopy(func::FuncOp original, ArrayRef<int64_t> wrt,
                           SmallVector<int64_t> shape) {
    func::FuncOp function = original.clone();
    function.setName((original.getName() + (forces ? "_forced" : "_switching")).str());
    function.removeResAttrsAttr();
    function.removeArgAttrsAttr();
    symbols.insert(function);
    Candidates candidates(function, wrt, symbols);
    Block &body = function.front();
    auto builder = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body);
    Scope scope{&candidates, std::move(shape), {}, {}};
    if (forces) {
      scope.signs = body.addArgument(
          RankedTensorType::get({ShapedType::kDynamic}, builder.getI8Type()), builder.getLoc());
      scope.position = scope.shape.empty()
                           ? Index(builder, 0).getValue()
                           : body.addArgument(builder.getIndexType(), builder.getLoc());
    }
    if (!function.getBody().hasOneBlock())
      refuse(function, "unstructured control flow");
    appendToTerminator(body, visit(body, scope));
    function.setType(
        builder.getFunctionType(body.getArgumentTypes(), body.back().getOperandTypes()));
    return function;
  }

  SmallVector<KinkSite> sites;
  bool hasFailed = false;

private:
  /// For each site, its switching values. Empty when forcing.
  using Values = SmallVector<Value>;

  Values refuse(Operation *op, StringRef what) {
    if (!std::exchange(hasFailed, true))
      op->emitError("cannot count the kinks inside ") << what;
    return {};
  }

  static void appendToTerminator(Block &block, ValueRange values) {
    block.back().insertOperands(block.back().getNumOperands(), values);
  }

  Values visit(Block &block, const Scope &scope) {
    SmallVector<Operation *> ops;
    for (Operation &op : block)
      if (scope.candidates->holders.contains(&op))
        ops.push_back(&op);
    // `x < 0` and `x > 0` are one kink.
    DenseMap<std::pair<Value, Value>, Value> compared;
    Values values;
    for (Operation *op : ops) {
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      if (!getKind(op).empty())
        values.append(visitKink(builder, op, scope, compared));
      else if (auto generic = dyn_cast<linalg::GenericOp>(op))
        values.append(visitGeneric(builder, generic, scope));
      else if (auto loop = dyn_cast<scf::ForOp>(op))
        values.append(visitLoop(builder, loop, scope));
      else if (isa<scf::IfOp, scf::IndexSwitchOp>(op))
        values.append(visitBranches(op, scope));
      else if (op->getNumRegions() == 0)
        values.append(visitCall(builder, op, scope));
      else
        refuse(op, isa<scf::WhileOp>(op) ? "a while loop; give it a fixed number of steps"
                                         : op->getName().getStringRef());
    }
    return values;
  }

  Values visitKink(ImplicitLocOpBuilder &builder, Operation *op, const Scope &scope,
                   DenseMap<std::pair<Value, Value>, Value> &compared) {
    if (!isa<FloatType>(op->getOperand(0).getType()))
      return refuse(op, "an op on vectors");
    builder.setInsertionPointAfter(op);
    StringRef kind = getKind(op);
    Scalar first(builder, op->getOperand(0));
    Scalar second = kind == "abs" ? first.like(0) : Scalar(builder, op->getOperand(1));
    Value own;
    Value &datum = kind == "comparison" ? compared[{first.getValue(), second.getValue()}] : own;
    bool isNew = !datum;
    if (isNew) {
      auto widen = [&](Scalar x) {
        return Scalar(builder, convertElements(builder, x.getValue(), builder.getF64Type()));
      };
      datum = forces
                  ? tensor::ExtractOp::create(builder, scope.signs,
                                              (Index(builder, scope.position) + count).getValue())
                  : (widen(first) - widen(second)).getValue();
      sites.push_back({kind, op->getLoc(), scope.shape});
      count += ShapedType::getNumElements(scope.shape);
    }
    if (!forces)
      return isNew ? Values{datum} : Values();

    Value zero = arith::ConstantIntOp::create(builder, datum.getType(), 0);
    auto signIs = [&](arith::CmpIPredicate predicate) {
      return Scalar(builder, arith::CmpIOp::create(builder, predicate, datum, zero));
    };
    Scalar isFree = signIs(arith::CmpIPredicate::eq);
    if (std::optional<bool> holds = holdsIfPositive(op)) {
      Scalar forced = signIs(*holds ? arith::CmpIPredicate::sgt : arith::CmpIPredicate::slt);
      Scalar natural(builder, builder.clone(*op)->getResult(0));
      op->getResult(0).replaceAllUsesWith(where(isFree, natural, forced).getValue());
      return {};
    }
    Scalar isPositive = where(isFree, first.compare(arith::CmpFPredicate::UGE, second),
                              signIs(arith::CmpIPredicate::sgt));
    Scalar chosen = kind == "min" ? where(isPositive, second, first)
                                  : where(isPositive, first, kind == "abs" ? -first : second);
    op->getResult(0).replaceAllUsesWith(chosen.getValue());
    return {};
  }

  /// `getIndex` is asked only when forcing.
  Scope enter(ImplicitLocOpBuilder &builder, Scope scope, int64_t size,
              function_ref<Value()> getIndex) const {
    scope.shape.push_back(size);
    if (forces)
      scope.position = (Index(builder, scope.position) * size + getIndex()).getValue();
    return scope;
  }

  Values visitGeneric(ImplicitLocOpBuilder &builder, linalg::GenericOp generic, Scope scope) {
    SmallVector<int64_t> loops = generic.getStaticLoopRanges();
    if (ShapedType::isDynamicShape(loops) || !generic.hasPureTensorSemantics())
      return refuse(generic, "an op of dynamic size");
    Block &body = *generic.getBody();
    builder.setInsertionPointToStart(&body);
    for (auto [loop, size] : llvm::enumerate(loops))
      scope = enter(builder, scope, size, [&] { return linalg::IndexOp::create(builder, loop); });
    Values elements = visit(body, scope);
    if (elements.empty())
      return {};
    if (llvm::any_of(ValueRange(elements).getTypes(), llvm::IsaPred<TensorType>))
      return refuse(generic, "a loop in the body of a structured op");

    builder.setInsertionPoint(generic);
    SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
    for (Value element : elements) {
      generic.getOutputsMutable().append(
          tensor::EmptyOp::create(builder, loops, element.getType()).getResult());
      maps.push_back(builder.getMultiDimIdentityMap(loops.size()));
      body.addArgument(element.getType(), generic.getLoc());
    }
    generic.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
    appendToTerminator(body, elements);
    auto extended =
        linalg::GenericOp::create(builder, generic.getOutputs().getTypes(), generic.getInputs(),
                                  generic.getOutputs(), maps, generic.getIteratorTypesArray());
    extended.getRegion().takeBody(generic.getRegion());
    generic->replaceAllUsesWith(extended.getResults().drop_back(elements.size()));
    generic.erase();
    return extended.getResults().take_back(elements.size());
  }

  Values visitLoop(ImplicitLocOpBuilder &builder, scf::ForOp loop, const Scope &scope) {
    std::optional<APInt> trips = loop.getStaticTripCount();
    if (!trips)
      return refuse(loop, "a loop whose number of steps is not static");
    Block &body = *loop.getBody();
    builder.setInsertionPointToStart(&body);
    LoopBounds bounds{loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
                      loop.getUnsignedCmp()};
    Value step = bounds.getStepNumber(builder, loop.getInductionVar());
    Values rows = visit(body, enter(builder, scope, trips->getZExtValue(), [&] { return step; }));
    Values stacks;
    for (Value row : rows) {
      RankedTensorType type = getBatchType(row.getType(), trips->getZExtValue());
      builder.setInsertionPoint(loop);
      stacks.push_back(tensor::EmptyOp::create(builder, type, ValueRange()));
      builder.setInsertionPoint(&body.back());
      appendToTerminator(body, writeRow(builder, body.addArgument(type, loop.getLoc()), step, row));
    }
    return extendOp(loop, stacks, ValueRange(stacks).getTypes())
        ->getResults()
        .take_back(stacks.size());
  }

  Values visitBranches(Operation *op, const Scope &scope) {
    Values all;
    for (Region &branch : op->getRegions())
      all.append(visit(branch.front(), scope));
    for (Region &branch : op->getRegions()) {
      auto builder = ImplicitLocOpBuilder::atBlockTerminator(op->getLoc(), &branch.front());
      for (Value value : all)
        appendToTerminator(branch.front(), value.getParentRegion() == &branch
                                               ? value
                                               : createConstant(builder, value.getType(), NAN));
    }
    return extendOp(op, {}, ValueRange(all).getTypes())->getResults().take_back(all.size());
  }

  /// Whether a function that cannot be rewritten may hold a kink.
  bool mayHoldKinks(func::FuncOp function, Positions wrt) {
    if (function.isExternal() || !searched.insert({function, wrt}).second)
      return false;
    llvm::erase_if(wrt, [&](int64_t position) { return position >= function.getNumArguments(); });
    return llvm::any_of(Candidates(function, wrt, symbols).activeOperands, [&](const auto &entry) {
      return !getKind(entry.first).empty() || mayHoldKinks(getCallee(entry.first), entry.second);
    });
  }

  func::FuncOp getCallee(Operation *call) const { return CallGraph(symbols).getCallee(call); }

  Values visitCall(ImplicitLocOpBuilder &builder, Operation *call, const Scope &scope) {
    Positions wrt = scope.candidates->activeOperands.lookup(call);
    searched.clear();
    if (!mayHoldKinks(getCallee(call), wrt))
      return {};
    auto batch = dyn_cast<BatchOp>(call);
    if (!batch || CallGraph(symbols).isRecursive(getCallee(call)))
      return refuse(call, "a recursion or a derivative");
    SmallVector<int64_t> axes(batch.getAxes()), shape = scope.shape;
    int64_t size = cast<ShapedType>(call->getResult(0).getType()).getDimSize(0);
    if (ShapedType::isDynamic(size))
      return refuse(call, "a batch of dynamic size");
    shape.push_back(size);
    func::FuncOp callee = rewriteCopy(getCallee(call), wrt, shape);
    batch.setCallee(callee.getName());
    if (forces) {
      GenericBuilder positions(builder, {builder.getIndexAttr(size)});
      Value position = enter(builder, scope, size, [&] { return positions.getIndex(0); }).position;
      batch.getInputsMutable().append({scope.signs, positions.collect(position)});
      axes.append({-1, 0});
      batch.setAxes(axes);
    }
    SmallVector<Type> types;
    for (Type type : callee.getResultTypes().drop_front(call->getNumResults()))
      types.push_back(getBatchType(type, size));
    return extendOp(call, {}, types)->getResults().take_back(types.size());
  }

  SymbolTable &symbols;
  bool forces;
  /// The kinks of all sites so far.
  int64_t count = 0;
  std::set<std::pair<Operation *, Positions>> searched;
};

} // namespace

FailureOr<SmallVector<KinkSite>> ad::exposeKinks(func::FuncOp function, ArrayRef<int64_t> wrt) {
  auto module = function->getParentOfType<ModuleOp>();
  splitClamps(module);
  module.walk([](ScatterOp scatter) { lowerToLoops(scatter); });
  if (failed(normalize(module)))
    return failure();
  SymbolTable symbols(module);
  KinkRewriter reporter(symbols, /*forces=*/false), forcer(symbols, /*forces=*/true);
  func::FuncOp switching = reporter.rewriteCopy(function, wrt, {});
  if (reporter.hasFailed)
    return failure();
  Operation &exit = switching.front().back();
  exit.eraseOperands(0, function.getNumResults());
  switching.setType(
      FunctionType::get(module.getContext(), switching.getArgumentTypes(), exit.getOperandTypes()));
  switching.setPublic();
  forcer.rewriteCopy(function, wrt, {}).setPublic();
  return std::move(reporter.sites);
}

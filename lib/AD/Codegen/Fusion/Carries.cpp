// Passes small tensors through loops and branches in registers.

#include "Fusion/Registers.h"

#include "AD/Builders/Inline.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::ad::codegen {
namespace {

enum class Form { Same, Scalars, Vector };

bool hasCarries(Operation *op) {
  return isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op);
}

int64_t elementsOf(Type type) { return cast<ShapedType>(type).getNumElements(); }

/// Changes the form of all values of some types, wherever one op passes them on.
class CarryRewriter {
public:
  explicit CarryRewriter(Operation *op) : op(op), loc(op->getLoc()) {}

  void run() {
    if (forms.empty())
      return;
    OpBuilder builder(op);
    OperationState state(loc, op->getName(), unpack(builder, op->getOperands()),
                         unpack(op->getResultTypes()), op->getAttrDictionary().getValue());
    for (Region &region : op->getRegions()) {
      Block &block = region.front();
      unsigned count = block.getNumArguments();
      for (Type type : unpack(SmallVector<Type>(block.getArgumentTypes())))
        block.addArgument(type, loc);
      auto inside = OpBuilder::atBlockBegin(&block);
      repack(inside, block.getArguments().take_front(count),
             block.getArguments().drop_front(count));
      block.eraseArguments(0, count);
      Operation *terminator = block.getTerminator();
      inside.setInsertionPoint(terminator);
      terminator->setOperands(unpack(inside, terminator->getOperands()));
      state.addRegion()->takeBody(region);
    }
    repack(builder, op->getResults(), builder.create(state)->getResults());
    op->erase();
  }

  llvm::SmallDenseMap<Type, Form> forms;

private:
  SmallVector<Value> unpack(OpBuilder &builder, ValueRange values) {
    SmallVector<Value> parts;
    for (Value value : values) {
      Form form = forms.lookup(value.getType());
      if (form == Form::Same) {
        parts.push_back(value);
      } else if (form == Form::Vector) {
        parts.push_back(loadVector(builder, loc, value, 0, elementsOf(value.getType())));
      } else {
        for (ArrayRef<int64_t> point : pointsOf(cast<ShapedType>(value.getType()).getShape()))
          parts.push_back(tensor::ExtractOp::create(
              builder, loc, value, llvm::map_to_vector(point, [&](int64_t index) -> Value {
                return arith::ConstantIndexOp::create(builder, loc, index);
              })));
      }
    }
    return parts;
  }

  SmallVector<Type> unpack(TypeRange types) {
    SmallVector<Type> parts;
    for (Type type : types) {
      Form form = forms.lookup(type);
      if (form == Form::Same)
        parts.push_back(type);
      else if (form == Form::Vector)
        parts.push_back(VectorType::get(elementsOf(type), getElementTypeOrSelf(type)));
      else
        parts.append(elementsOf(type), getElementTypeOrSelf(type));
    }
    return parts;
  }

  void repack(OpBuilder &builder, ValueRange old, ValueRange parts) {
    for (Value value : old) {
      Type type = value.getType();
      Form form = forms.lookup(type);
      int64_t count = form == Form::Scalars ? elementsOf(type) : 1;
      Value whole = parts.front();
      if (form == Form::Vector)
        whole = holdVector(builder, loc, type, whole);
      else if (form == Form::Scalars)
        whole = tensor::FromElementsOp::create(builder, loc, type, parts.take_front(count));
      value.replaceAllUsesWith(whole);
      parts = parts.drop_front(count);
    }
  }

  Operation *op;
  Location loc;
};

void forEachYielded(Operation *op, function_ref<void(Value)> visit) {
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (Value value : block.getTerminator()->getOperands())
        if (auto type = dyn_cast<RankedTensorType>(value.getType());
            type && type.hasStaticShape() && type.getNumElements() > 0 &&
            isNestType(type.getElementType()))
          visit(value);
}

void readFromRegisters(tensor::ExtractOp extract) {
  Value vector = heldVectorOf(extract.getTensor());
  ValueRange scalars = heldScalarsOf(extract.getTensor());
  std::optional<SmallVector<int64_t>> point =
      getConstantIntValues(getAsOpFoldResult(extract.getIndices()));
  ArrayRef<int64_t> shape = extract.getTensor().getType().getShape();
  if ((!vector && scalars.empty()) || !point ||
      !llvm::equal(*point, shape, [](int64_t at, int64_t size) { return at >= 0 && at < size; }))
    return;
  int64_t position = linearize(*point, computeStrides(shape));
  OpBuilder builder(extract);
  replaceOp(extract, vector ? vector::ExtractOp::create(builder, extract.getLoc(), vector, position)
                            : scalars[position]);
}

void readFromRegisters(kernel::LoadOp load) {
  if (!heldVectorOf(load.getArray()) && heldScalarsOf(load.getArray()).empty())
    return;
  OpBuilder builder(load);
  replaceOp(load, loadVector(builder, load.getLoc(), load.getArray(), Size(load.getOffset()),
                             load.getType().getNumElements()));
}

/// Ops outside kernels, each after those in its regions.
SmallVector<Operation *> hostOpsOf(Operation *function) {
  SmallVector<Operation *> ops;
  function->walk([&](Operation *op, const WalkStage &stage) {
    if (isKernel(op))
      return WalkResult::skip();
    if (stage.isAfterAllRegions() && op != function)
      ops.push_back(op);
    return WalkResult::advance();
  });
  return ops;
}

} // namespace

void scalarizeCarries(Operation *function) {
  function->walk([](Operation *op) {
    if (!hasCarries(op))
      return;
    // In a parallel loop each scalar will fill a vector.
    int64_t most =
        op->getParentOfType<scf::ForallOp>() ? maxScalarizedElements : minVectorizedElements - 1;
    CarryRewriter rewriter(op);
    forEachYielded(op, [&](Value value) {
      if (elementsOf(value.getType()) <= most)
        rewriter.forms[value.getType()] = Form::Scalars;
    });
    rewriter.run();
  });
}

void carryInRegisters(Operation *function) {
  for (Operation *op : llvm::filter_to_vector(hostOpsOf(function), hasCarries)) {
    CarryRewriter rewriter(op);
    forEachYielded(op, [&](Value value) {
      if (heldVectorOf(value))
        rewriter.forms[value.getType()] = Form::Vector;
      else if (!heldScalarsOf(value).empty() &&
               elementsOf(value.getType()) <= maxScalarizedElements)
        rewriter.forms.try_emplace(value.getType(), Form::Scalars);
    });
    rewriter.run();
  }
  for (Operation *op : hostOpsOf(function)) {
    if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      readFromRegisters(extract);
    else if (auto load = dyn_cast<kernel::LoadOp>(op))
      readFromRegisters(load);
  }
  SmallVector<Operation *> ops = hostOpsOf(function);
  for (Operation *op : llvm::reverse(ops))
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
      op->erase();
}

} // namespace mlir::ad::codegen

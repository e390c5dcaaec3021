// The loop itself, what it takes from outside, and its results.

#include "Flatten/Flattener.h"

#include "AD/Builders/Inline.h"
#include "AD/Builders/Sizes.h"
#include "AD/Upstream/Aliases.h"

#include "mlir/IR/Matchers.h"

namespace mlir::ad::codegen {
namespace {

/// To load a row costs as much as to gather one in so many of its elements.
constexpr int64_t elementsPerGather = 6;
constexpr int64_t longestRow = 1 << 16;

/// The leading indices that are the same throughout an iteration, if a counter is the last of them.
SmallVector<Value, 2> selectRow(scf::ForallOp loop, ArrayRef<OpFoldResult> position) {
  SmallVector<Value, 2> selecting;
  size_t count = 0;
  for (OpFoldResult index : position) {
    auto value = dyn_cast<Value>(index);
    bool isCounter = value && llvm::is_contained(loop.getInductionVars(), value);
    if (!isCounter && !(value && loop.isDefinedOutsideOfLoop(value)))
      break;
    selecting.push_back(value);
    if (isCounter || (count > 0 && !matchPattern(value, m_Constant())))
      count = selecting.size();
  }
  selecting.resize(count);
  return selecting;
}

bool isInInnerLoop(Operation *op, scf::ForallOp loop) {
  Operation *parent = op->getParentOp();
  while (isa<scf::IfOp>(parent))
    parent = parent->getParentOp();
  return parent != loop;
}

} // namespace

Flattener::Flattener(scf::ForallOp loop, function_ref<Shape(Value)> shapeOf, const Target &target)
    : loop(loop), shapeOf(shapeOf), target(target),
      varying(*loop.getBody(), loop.getInductionVars()), b(loop.getLoc(), loop) {}

Value Flattener::capture(Value outer) {
  Value &inside = captured[outer];
  if (inside)
    return inside;
  if (Attribute known; !isa<TensorType>(outer.getType()) &&
                       matchPattern(outer, m_Constant(&known)) && isa<TypedAttr>(known)) {
    auto atEntry = OpBuilder::atBlockBegin(body);
    return inside = arith::ConstantOp::create(atEntry, loop.getLoc(), cast<TypedAttr>(known));
  }
  inside =
      body->insertArgument(flat.getInputs().size(), flatTypeOf(outer.getType()), loop.getLoc());
  flat.getInputsMutable().append(outer);
  return inside;
}

Size Flattener::captureSize(const Size &outer) {
  return outer.substitute([&](Value value) { return Size(capture(value)); });
}

Value Flattener::scalar(Value original) {
  if (auto counter = counters.find(original); counter != counters.end())
    return emit(counter->second);
  return loop.isDefinedOutsideOfLoop(original) ? capture(original) : mapping.lookup(original);
}

Flattener::Values Flattener::scalars(ValueRange originals) {
  return llvm::map_to_vector(originals, [&](Value original) { return scalar(original); });
}

Size Flattener::index(OpFoldResult original) {
  return Size::parse(original).substitute([&](Value value) {
    auto counter = counters.find(value);
    return counter == counters.end() ? Size(scalar(value)) : counter->second;
  });
}

Shape Flattener::indices(ArrayRef<OpFoldResult> originals) {
  return llvm::map_to_vector<4>(originals, [&](OpFoldResult original) { return index(original); });
}

Shape Flattener::indices(ValueRange originals) { return indices(getAsOpFoldResult(originals)); }

Value Flattener::emit(const Size &size) {
  if (!size.isStatic())
    return size.materialize(b, b.getLoc(), b.getIndexType());
  IntegerAttr number = b.getIndexAttr(*size.constant());
  Value &known = constants[number];
  if (!known) {
    auto atEntry = OpBuilder::atBlockBegin(body);
    known = arith::ConstantOp::create(atEntry, loop.getLoc(), number);
  }
  return known;
}

Elements Flattener::operandElements(Value tensor, Value array) {
  Shape sizes = shapeOf(tensor);
  for (Size &size : sizes)
    size = captureSize(size);
  Elements elements = denseElements(array, sizes);
  elements.isOwned = false;
  return elements;
}

Elements Flattener::elementsOf(Value tensor) {
  if (auto known = tensors.find(tensor); known != tensors.end())
    return known->second;
  Value filler;
  if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat))) {
    auto atEntry = OpBuilder::atBlockBegin(body);
    filler = arith::ConstantOp::create(atEntry, loop.getLoc(), splat.getSplatValue<TypedAttr>());
  } else if (auto fill = tensor.getDefiningOp<linalg::FillOp>();
             fill && fill.value().getType() == getElementTypeOrSelf(tensor)) {
    filler = capture(fill.value());
  } else if (!tensor.getDefiningOp<tensor::EmptyOp>()) {
    return tensors[tensor] = operandElements(tensor, capture(tensor));
  }
  Shape sizes =
      llvm::map_to_vector<4>(shapeOf(tensor), [&](const Size &size) { return captureSize(size); });
  return tensors[tensor] = {getElementTypeOrSelf(tensor), sizes, nullptr, filler};
}

/// A counter is what the outer ones leave of the iteration's number. As polynomials they add up to
/// that number again, in the offset of a row.
Size Flattener::mapCounters() {
  ImplicitLocOpBuilder outside(loop.getLoc(), flat);
  Shape counts;
  for (auto [lower, upper, step] :
       llvm::zip(loop.getMixedLowerBound(), loop.getMixedUpperBound(), loop.getMixedStep())) {
    Size extent = Size::parse(upper) - Size::parse(lower);
    bool isDimension = extent.asValue() && extent.asValue().getDefiningOp<tensor::DimOp>();
    if (isDimension && isOneInteger(step))
      counts.push_back(extent);
    else
      counts.push_back(Size::parse((Index(outside, upper) - lower).max(0).ceilDiv(step)));
  }
  Size rest(body->getArguments().back());
  for (auto [counter, lower, step, stride] :
       llvm::zip(loop.getInductionVars(), loop.getMixedLowerBound(), loop.getMixedStep(),
                 rowMajorStrides(counts))) {
    Size steps = rest, inner = captureSize(stride);
    if (inner != 1)
      steps = Size(arith::DivUIOp::create(b, emit(rest), emit(inner)));
    rest = rest - steps * inner;
    counters[counter] = index(lower) + steps * index(step);
  }
  return product(counts);
}

/// Rows that the body reads piece by piece are loaded whole, which spares it the gathers.
void Flattener::loadRows() {
  llvm::MapVector<RowKey, int64_t> reads;
  auto count = [&](Operation *op, Value tensor, const SmallVector<Value, 2> &selecting) {
    if (!selecting.empty() && loop.isDefinedOutsideOfLoop(tensor))
      reads[{tensor, selecting}] += isInInnerLoop(op, loop) ? longestRow : 1;
  };
  loop.getBody()->walk([&](Operation *op) {
    if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      count(op, extract.getTensor(),
            selectRow(loop, SmallVector<OpFoldResult>(extract.getIndices())));
    else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op); slice && isInInnerLoop(op, loop))
      count(op, slice.getSource(), selectRow(loop, slice.getMixedOffsets()));
  });
  for (const auto &[key, uses] : reads) {
    const auto &[tensor, selecting] = key;
    Elements whole = elementsOf(tensor);
    Shape sizes(ArrayRef(whole.sizes).drop_front(selecting.size()));
    int64_t length = product(sizes).constant().value_or(0);
    if (!whole.array || length < 2 || length > std::min(longestRow, uses * elementsPerGather))
      continue;
    Elements row = allocate(whole.type, sizes);
    Shape first = indices(ValueRange(selecting));
    // The body may read the row only where it exists.
    Value exists;
    for (auto [original, at, size] : llvm::zip(selecting, first, whole.sizes)) {
      const auto *counter = llvm::find(loop.getBody()->getArguments(), original);
      if (size_t dim = counter - loop.getBody()->args_begin();
          dim < size_t(loop.getRank()) && isZeroInteger(loop.getMixedLowerBound()[dim]) &&
          index(loop.getMixedUpperBound()[dim]) == size)
        continue;
      Value isInside = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, emit(at), emit(size));
      exists = exists ? arith::AndIOp::create(b, exists, isInside) : isInside;
    }
    first.resize(whole.sizes.size());
    Value offset = emit(whole.offsetOf(first));
    OpBuilder::InsertionGuard guard(b);
    if (exists)
      b.setInsertionPointToStart(scf::IfOp::create(b, exists, false).thenBlock());
    kernel::LoadRowOp::create(b, row.array, whole.array, offset);
    row.sizes = whole.sizes;
    row.strides.insert(row.strides.begin(), selecting.size(), 0);
    row.isOwned = false;
    rows[key] = row;
  }
}

Elements Flattener::elementsAt(Value tensor, ArrayRef<OpFoldResult> position) {
  auto row = rows.find({tensor, selectRow(loop, position)});
  return row == rows.end() ? elementsOf(tensor) : row->second;
}

/// All is read before anything is written, since a result may be a part of an output.
void Flattener::storeResults() {
  std::vector<std::pair<Elements, Elements>> stores;
  for (Operation &op : loop.getTerminator().getYieldingOps()) {
    auto insert = cast<tensor::ParallelInsertSliceOp>(op);
    b.setLoc(op.getLoc());
    Elements from = elementsOf(insert.getSource());
    stores.push_back({from.isOwned ? from : duplicate(from),
                      sliceOf(elementsOf(insert.getDest()), insert, insert.getDroppedDims())});
  }
  for (const auto &[from, to] : stores) {
    int64_t length = product(to.sizes).constant().value_or(0);
    if (length > 1 && to.isContiguous() && cast<MemRefType>(from.array.getType()).hasStaticShape())
      kernel::StoreRowOp::create(b, from.array, to.array, emit(to.offset));
    else
      copy(from, to);
  }
}

kernel::ForallOp Flattener::run() {
  Value unknown = arith::ConstantIndexOp::create(b, 0);
  flat = kernel::ForallOp::create(b, loop.getResultTypes(), unknown, loop.getOutputs(), nullptr,
                                  nullptr);
  body = b.createBlock(&flat.getBody());
  for (Type type : flat.getOperandTypes())
    body->addArgument(flatTypeOf(type), loop.getLoc());
  Values arrays(body->getArguments().drop_front());
  body->addArgument(b.getIndexType(), loop.getLoc());
  Size count = mapCounters();
  OpBuilder outside(flat);
  flat->setOperand(0, count.materialize(outside, loop.getLoc(), b.getIndexType()));
  for (auto [shared, output, array] :
       llvm::zip(loop.getRegionIterArgs(), loop.getOutputs(), arrays))
    tensors[shared] = operandElements(output, array);
  loadRows();
  emitOps(*loop.getBody());
  storeResults();
  eraseUnreadArrays();
  return flat;
}

kernel::ForallOp flatten(scf::ForallOp loop, function_ref<Shape(Value)> shapeOf,
                         const Target &target) {
  loop.walk([](scf::IndexSwitchOp op) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    replaceOp(op, createBranchChain(builder, op));
  });
  return Flattener(loop, shapeOf, target).run();
}

} // namespace mlir::ad::codegen

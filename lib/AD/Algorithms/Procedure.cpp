#include "AD/Algorithms/Procedure.h"

#include "AD/Builders/Loops.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ad;

Scalar Procedure::constant(Type type, double value) const {
  return {builder, createConstant(builder, type, value)};
}

Scalar Procedure::compare(arith::CmpIPredicate predicate, Index a, Index b) const {
  Value left = a.getValue();
  return {builder, builder.createOrFold<arith::CmpIOp>(predicate, left, b.getValue())};
}

Scalar Procedure::toInteger(Index index, Type type) const {
  return {builder, builder.createOrFold<arith::IndexCastOp>(type, index.getValue())};
}

SmallVector<size_t> Procedure::emitBody(Block &block, function_ref<void()> body,
                                        SmallVector<Value> &yielded) {
  SmallVector<Value> outer = slots, inner;
  unsigned first = block.getNumArguments();
  for (Value &slot : slots)
    inner.push_back(slot = slot ? block.addArgument(slot.getType(), builder.getLoc()) : Value());
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&block);
  body();
  SmallVector<size_t> changed;
  SmallVector<Value> last = std::exchange(slots, outer);
  DenseSet<Value> kept;
  for (auto [slot, argument] : llvm::enumerate(inner)) {
    if (last[slot] != argument) {
      changed.push_back(slot);
    } else if (argument) {
      argument.replaceAllUsesWith(outer[slot]);
      kept.insert(argument);
    }
  }
  auto restore = [&](Value &value) {
    if (kept.contains(value))
      value = outer[llvm::find(inner, value) - inner.begin()];
  };
  for (size_t slot : changed)
    yielded.push_back(last[slot]);
  llvm::for_each(yielded, restore);
  block.eraseArguments([&](BlockArgument argument) {
    return argument.getArgNumber() >= first && kept.contains(argument);
  });
  return changed;
}

/// Moves the ops of `block` into the empty body of a loop, and ends it.
static void fillBody(ImplicitLocOpBuilder &builder, Block &body, Block &block, ValueRange yielded) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&block);
  scf::YieldOp::create(builder, yielded);
  for (auto [from, to] : llvm::zip_equal(block.getArguments(), body.getArguments()))
    from.replaceAllUsesWith(to);
  body.getOperations().splice(body.end(), block.getOperations());
}

void Procedure::loop(Index from, Index to, function_ref<void(Index)> body) {
  std::optional<int64_t> first = from.getConstant(), end = to.getConstant();
  if (first && end && (unrolls || *end <= *first + 1)) {
    size_t declared = slots.size();
    for (int64_t step = *first; step < *end; ++step) {
      body(index(step));
      slots.truncate(declared);
    }
    return;
  }
  Block block;
  Value counter = block.addArgument(builder.getIndexType(), builder.getLoc());
  SmallVector<Value> yielded;
  SmallVector<size_t> changed = emitBody(block, [&] { body({builder, counter}); }, yielded);
  scf::ForOp loop = createFor(
      builder, from, to, llvm::map_to_vector(changed, [&](size_t slot) { return slots[slot]; }));
  fillBody(builder, *loop.getBody(), block, yielded);
  for (auto [slot, result] : llvm::zip_equal(changed, loop.getResults()))
    slots[slot] = result;
}

void Procedure::loopBackward(Index count, function_ref<void(Index)> body) {
  Index last = count - 1;
  loop(count, [&](Index step) { body(last - step); });
}

void Procedure::loop(Index rows, Index columns, function_ref<void(Index, Index)> body) {
  loop(rows, [&](Index i) { loop(columns, [&](Index j) { body(i, j); }); });
}

void Procedure::repeat(Scalar first, function_ref<Scalar()> body) {
  Block block;
  block.addArgument(builder.getI1Type(), builder.getLoc());
  SmallVector<Value> yielded, inits{first.getValue()};
  SmallVector<size_t> changed =
      emitBody(block, [&] { yielded.push_back(body().getValue()); }, yielded);
  for (size_t slot : changed)
    inits.push_back(slots[slot]);
  scf::WhileOp loop = createPlainWhile(builder, inits);
  fillBody(builder, *loop.getAfterBody(), block, yielded);
  for (auto [slot, result] : llvm::zip_equal(changed, loop.getResults().drop_front()))
    slots[slot] = result;
}

Variable::Variable(Procedure &procedure, Scalar initial)
    : procedure(procedure), slot(procedure.slots.size()) {
  procedure.slots.push_back(initial.getValue());
}

Array::Array(Procedure &procedure, ArrayRef<Index> shape, Type element)
    : procedure(&procedure), shape(shape), element(element), slot(procedure.slots.size()) {
  Sizes sizes(shape.begin(), shape.end());
  RankedTensorType type = getTensorType(sizes, element);
  if (procedure.unrolls)
    procedure.slots.append(type.getNumElements(), Value());
  else
    procedure.slots.push_back(createEmpty(procedure.builder, type, sizes));
}

Array::Array(Procedure &procedure, Value tensor, ValueRange leading)
    : procedure(&procedure), element(getElementTypeOrSelf(tensor)), source(tensor),
      leading(leading) {
  Sizes sizes = getSizes(procedure.builder, tensor);
  for (OpFoldResult size : ArrayRef(sizes).drop_front(leading.size()))
    shape.emplace_back(procedure.builder, size);
}

Type Array::getRealType() const {
  auto complex = dyn_cast<ComplexType>(element);
  return complex ? complex.getElementType() : element;
}

SmallVector<Value> Array::getPosition(Index row, Index column) const {
  SmallVector<Value> position = leading;
  position.push_back(row.getValue());
  if (shape.size() > 1)
    position.push_back(column.getValue());
  return position;
}

Value &Array::getScalar(Index row, Index column) const {
  return procedure->slots[slot + (row * getColumns() + column).getConstant().value_or(0)];
}

Scalar Array::get(Index row, Index column) const {
  ImplicitLocOpBuilder &b = procedure->builder;
  if (!source && procedure->unrolls)
    return {b, getScalar(row, column)};
  return {b, tensor::ExtractOp::create(b, source ? source : procedure->slots[slot],
                                       getPosition(row, column))};
}

void Array::set(Index row, Index column, const Number &value) {
  Value joined = value.join(element);
  if (procedure->unrolls)
    getScalar(row, column) = joined;
  else
    procedure->slots[slot] = tensor::InsertOp::create(
        procedure->builder, joined, procedure->slots[slot], getPosition(row, column));
}

void Array::fill(function_ref<Number(Index, Index)> getElement) {
  procedure->loop(getRows(), getColumns(), [&](Index i, Index j) { set(i, j, getElement(i, j)); });
}

Array Array::copy() const {
  Array other(*procedure, shape, element);
  other.fill([&](Index i, Index j) { return (*this)(i, j); });
  return other;
}

Scalar Array::isAllFinite() const {
  Variable all(*procedure, procedure->truth(true));
  procedure->loop(getRows(), getColumns(),
                  [&](Index i, Index j) { all.set(*all & isFinite((*this)(i, j))); });
  return *all;
}

void Array::require(Scalar condition) {
  Scalar nan = procedure->constant(getRealType(), NAN);
  Number undefined = isa<ComplexType>(element) ? Number(nan, nan) : nan;
  fill([&](Index i, Index j) { return where(condition, (*this)(i, j), undefined); });
}

void Array::swapRowsIf(Scalar condition, Index first, Index second) {
  procedure->loop(getColumns(), [&](Index j) {
    Number x = (*this)(first, j), y = (*this)(second, j);
    set(first, j, where(condition, y, x));
    set(second, j, where(condition, x, y));
  });
}

void Array::swapColumnsIf(Scalar condition, Index first, Index second) {
  procedure->loop(getRows(), [&](Index i) {
    Number x = (*this)(i, first), y = (*this)(i, second);
    set(i, first, where(condition, y, x));
    set(i, second, where(condition, x, y));
  });
}

Value Array::toTensor() const {
  if (!procedure->unrolls)
    return procedure->slots[slot];
  RankedTensorType type = getTensorType(Sizes(shape.begin(), shape.end()), element);
  return tensor::FromElementsOp::create(
      procedure->builder, type, ArrayRef(procedure->slots).slice(slot, type.getNumElements()));
}

static Number fold(Procedure &p, const Number &start, Index from, Index to,
                   function_ref<Number(const Number &, Index)> step) {
  Variable real(p, start.real), imaginary(p, start.getImaginary());
  auto get = [&] { return start.imaginary ? Number(*real, *imaginary) : *real; };
  p.loop(from, to, [&](Index i) {
    Number next = step(get(), i);
    real.set(next.real);
    if (start.imaginary)
      imaginary.set(next.getImaginary());
  });
  return get();
}

Number ad::subtractTerms(Procedure &p, const Number &start, Index from, Index to,
                         function_ref<Number(Index)> term) {
  return fold(p, start, from, to, [&](const Number &rest, Index i) { return rest - term(i); });
}

Number ad::sumTerms(Procedure &p, Type element, Index from, Index to,
                    function_ref<Number(Index)> term) {
  // Adding to -0 changes nothing, so the first addition folds away.
  Number start = Number::split(p.constant(element, -0.0));
  return fold(p, start, from, to, [&](const Number &sum, Index i) { return sum + term(i); });
}

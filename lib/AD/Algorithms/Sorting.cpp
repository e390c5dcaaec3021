#include "AD/Algorithms/Sorting.h"

#include "AD/Algorithms/Algorithms.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

using Predicate = arith::CmpIPredicate;

Value ad::takeInOrder(ImplicitLocOpBuilder &b, Value tensor, Value order) {
  GenericBuilder nest(b, getSizes(b, order));
  SmallVector<Value> position = nest.getIndices();
  position.back() =
      arith::IndexCastOp::create(b, b.getIndexType(), nest.read(order, nest.getIdentity()));
  return nest.collect(tensor::ExtractOp::create(b, tensor, position));
}

/// A signed integer that is in the same order as the key.
static Scalar toOrderedInteger(Scalar key, Type word) {
  ImplicitLocOpBuilder &b = key.getBuilder();
  Type type = key.getValue().getType();
  if (type == word)
    return key;
  if (type.isInteger(1))
    return {b, arith::ExtUIOp::create(b, word, key.getValue())};
  if (type.isInteger())
    return {b, arith::ExtSIOp::create(b, word, key.getValue())};
  Scalar real(b, convertElements(b, key.getValue(), getAccumulatorType(type)));
  Scalar bits(b, arith::BitcastOp::create(b, word, abs(real).getValue()));
  Scalar negated = bits.like(0).apply<arith::SubIOp>(bits);
  Scalar ordered = where(real < real.like(0), negated, bits);
  APInt largest = APInt::getSignedMaxValue(word.getIntOrFloatBitWidth());
  Scalar last(b, arith::ConstantOp::create(b, b.getIntegerAttr(word, largest)));
  return where(real == real, ordered, last);
}

static Value toIntegerKeys(ImplicitLocOpBuilder &b, Value keys, bool descends) {
  auto type = cast<RankedTensorType>(keys.getType());
  Type word = b.getIntegerType(type.getElementTypeBitWidth() > 32 ? 64 : 32);
  if (type.getElementType() == word && !descends)
    return keys;
  return mapElements(b, keys, type.clone(word), [&](ValueRange key) -> SmallVector<Value> {
    Scalar ordered = toOrderedInteger({b, key[0]}, word);
    return {(descends ? ordered.apply<arith::XOrIOp>(ordered.like(-1)) : ordered).getValue()};
  })[0];
}

// Stable sorts from the last key to the first leave the order of all keys together.
SmallVector<Value> ad::sortByIntegers(ImplicitLocOpBuilder &b, SortOp op, IntegerSort sort) {
  OpFoldResult length = getSizes(b, op.getInputs().front()).back();
  OpFoldResult kept = op.getFirst() ? b.getIndexAttr(int64_t(*op.getFirst())) : length;
  Value order;
  for (size_t key = op.getKeys(); key-- > 0;) {
    Value keys = toIntegerKeys(b, op.getInputs()[key], op.getDescending());
    Value next = sort(b, order ? takeInOrder(b, keys, order) : keys, key == 0 ? kept : length);
    order = order ? takeInOrder(b, order, next) : next;
  }
  SmallVector<Value> results{order};
  for (Value input : op.getInputs())
    results.push_back(takeInOrder(b, input, order));
  return results;
}

Array ad::emitMergeSort(Procedure &p, const Array &keys, Index count) {
  ImplicitLocOpBuilder &b = p.builder;
  Index n = keys.getRows();
  auto toScalar = [&](Index index) { return Scalar(b, index.getValue()); };
  auto toIndex = [&](Scalar scalar) { return Index(b, scalar.getValue()); };
  Array order(p, n, b.getIndexType()), merged(p, n, b.getIndexType());
  order.fill([&](Index i, Index) { return toScalar(i); });
  Variable width(p, toScalar(p.index(1)));
  auto hasSeveralRuns = [&] { return p.compare(Predicate::slt, toIndex(*width), n); };
  p.repeat(hasSeveralRuns(), [&] {
    Index run = toIndex(*width), pair = run * 2;
    p.loop(n.ceilDiv(pair), [&](Index number) {
      Index start = number * pair, middle = (start + run).min(n), end = (start + pair).min(n);
      Variable left(p, toScalar(start)), right(p, toScalar(middle));
      p.loop(start, end, [&](Index place) {
        Index i = toIndex(*left), j = toIndex(*right), last = end - 1;
        Scalar first = order.get(i.min(last)), second = order.get(j.min(last));
        Value firstKey = keys.get(toIndex(first)).getValue();
        Scalar takesLeft(b, arith::CmpIOp::create(b, Predicate::sle, firstKey,
                                                  keys.get(toIndex(second)).getValue()));
        takesLeft = takesLeft | p.compare(Predicate::eq, j, end);
        takesLeft = takesLeft & p.compare(Predicate::slt, i, middle);
        merged.set(place, where(takesLeft, first, second));
        left.set(where(takesLeft, toScalar(i + 1), *left));
        right.set(where(takesLeft, *right, toScalar(j + 1)));
      });
    });
    order.fill([&](Index i, Index) { return merged.get(i); });
    width.set(toScalar(pair));
    return hasSeveralRuns();
  });
  Array first(p, count, b.getI64Type());
  first.fill([&](Index i, Index) { return p.toInteger(toIndex(order.get(i)), b.getI64Type()); });
  return first;
}

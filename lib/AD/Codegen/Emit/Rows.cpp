#include "Emit/Rows.h"

#include "Model/Target.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::ad::codegen {
namespace {

/// Takes `vectors` for one sequence, and puts at each position the element at `source(position)`.
/// Each new vector may draw on two old ones.
Code::Values rearrange(Lanes &lanes, ValueRange vectors, function_ref<int64_t(int64_t)> source) {
  int64_t count = lanes.count;
  return llvm::map_to_vector(llvm::seq<int64_t>(vectors.size()), [&](int64_t number) -> Value {
    int64_t first = source(number * count) / count, second = first;
    auto order = llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
      int64_t from = source(number * count + lane);
      if (from / count == first)
        return from % count;
      second = from / count;
      return from % count + count;
    });
    return lanes.code.make<vector::ShuffleOp>(vectors[first], vectors[second], order);
  });
}

/// Works in squares of as many elements as there are lanes. The last overlaps the one before it.
void emitMove(Code &code, int64_t count, Type element, int64_t length, bool loads) {
  Lanes lanes(code, count);
  RowMover square{lanes, element, count};
  int64_t width = std::min(length, count);
  Value inRow = lanes.below(width);
  auto starts = llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
    Value offset = code.load(code.getI64Type(), code.at(code.argument(1), code.getI64Type(), lane));
    return code.at(code.argument(0), element, Size(offset));
  });
  auto moveSquare = [&](const Size &column) {
    RowMover part{lanes, element, width};
    Value interleaved = code.at(code.argument(2), element, column * count);
    if (loads) {
      Code::Values vectors = square.interleave(llvm::map_to_vector(starts, [&](Value start) {
        return lanes.load(element, code.at(start, element, column), inRow);
      }));
      return part.store(ArrayRef(vectors).take_front(width), interleaved);
    }
    Code::Values vectors = part.load(interleaved);
    vectors.resize(count, vectors.back());
    vectors = square.interleave(vectors);
    for (int64_t lane : llvm::reverse(llvm::seq(count)))
      lanes.store(vectors[lane], code.at(starts[lane], element, column), inRow);
  };
  code.loop(0, length, count, [&](Size column) { moveSquare(code.min(column, length - width)); });
}

} // namespace

Value allocateVectors(Lanes &lanes, Type element, int64_t count) {
  Code &code = lanes.code;
  OpBuilder::InsertionGuard guard(code);
  code.setInsertionPointToStart(code.argument(0).getParentBlock());
  return code.make<LLVM::AllocaOp>(
      code.pointerType(), LLVM::LLVMArrayType::get(lanes.of(element), count),
      code.make<LLVM::ConstantOp>(code.getI64Type(), 1), cacheLineBytes);
}

Code::Values RowMover::load(Value pointer) {
  return llvm::map_to_vector(llvm::seq(length), [&](int64_t number) {
    return lanes.load(element, lanes.code.at(pointer, element, number * lanes.count), nullptr);
  });
}

void RowMover::store(ValueRange vectors, Value pointer) {
  for (auto [number, vector] : llvm::enumerate(vectors))
    lanes.code.store(vector, lanes.code.at(pointer, element, int64_t(number) * lanes.count));
}

// To transpose is to multiply each position by the number of lanes, modulo the last position. A
// perfect shuffle, of the first half with the second, multiplies it by 2.
Code::Values RowMover::interleave(Code::Values vectors) {
  int64_t half = length * lanes.count / 2;
  for (int64_t factor = 1; factor < lanes.count; factor *= 2)
    vectors = rearrange(lanes, vectors, [&](int64_t at) { return at / 2 + at % 2 * half; });
  return vectors;
}

Code::Values RowMover::separate(Code::Values vectors) {
  int64_t half = length * lanes.count / 2;
  for (int64_t factor = 1; factor < lanes.count; factor *= 2)
    vectors = rearrange(lanes, vectors, [&](int64_t at) { return at % half * 2 + at / half; });
  return vectors;
}

void RowMover::moveApart(Library &library, Value array, Value offsets, Value interleaved,
                         bool loads) {
  Code &code = lanes.code;
  Value list = allocateVectors(lanes, code.getI64Type(), 1);
  code.store(offsets, list);
  library.call(code,
               (loads ? "load_rows." : "store_rows.") + Twine(lanes.count) + "x" + Twine(length) +
                   "." + nameOf(element),
               {array, list, interleaved}, {}, [&](Code &inside) {
                 emitMove(inside, lanes.count, element, length, loads);
                 return Code::Values();
               });
}

} // namespace mlir::ad::codegen

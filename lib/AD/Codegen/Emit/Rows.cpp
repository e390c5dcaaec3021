#include "Emit/Rows.h"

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

/// Works in squares of `side` lanes and elements. The last of a row overlaps the one before it.
void emitMove(Code &code, int64_t count, int64_t side, Type element, int64_t length, bool loads) {
  Lanes lanes(code, side);
  RowMover square{lanes, element, side};
  int64_t width = std::min(length, side);
  Value inRow = lanes.below(width);
  auto moveSquare = [&](ArrayRef<Value> starts, const Size &first, const Size &column) {
    Value corner = code.at(code.argument(2), element, column * count + first);
    auto interleaved = [&](int64_t line) { return code.at(corner, element, line * count); };
    auto row = [&](int64_t lane) { return code.at(starts[lane], element, column); };
    Code::Values vectors =
        square.interleave(llvm::map_to_vector(llvm::seq(side), [&](int64_t line) {
          return loads ? lanes.load(element, row(line), inRow)
                       : lanes.load(element, interleaved(std::min(line, width - 1)), nullptr);
        }));
    for (int64_t line : llvm::reverse(llvm::seq(loads ? width : side)))
      lanes.store(vectors[line], loads ? interleaved(line) : row(line), loads ? nullptr : inRow);
  };
  // The first lane comes last.
  code.loop(0, count, side, [&](Size done) {
    Size first = Size(count - side) - done;
    auto starts = llvm::map_to_vector(llvm::seq(side), [&](int64_t lane) {
      Type word = code.getI64Type();
      Size offset(code.load(word, code.at(code.argument(1), word, first + lane)));
      return code.at(code.argument(0), element, offset);
    });
    code.loop(0, length, side,
              [&](Size column) { moveSquare(starts, first, code.min(column, length - width)); });
  });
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

void RowMover::moveApart(Library &library, const Target &target, Value array, Value offsets,
                         Value interleaved, bool loads) {
  Code &code = lanes.code;
  int64_t side =
      std::min(lanes.count, target.vectorBytes / std::max<int64_t>(elementBytes(element), 4));
  Value list = allocateVectors(lanes, code.getI64Type(), 1);
  code.store(offsets, list);
  library.call(code,
               (loads ? "load_rows." : "store_rows.") + Twine(lanes.count) + "x" + Twine(length) +
                   "." + nameOf(element),
               {array, list, interleaved}, {}, [&](Code &inside) {
                 emitMove(inside, lanes.count, side, element, length, loads);
                 return Code::Values();
               });
}

} // namespace mlir::ad::codegen

// Emits a copy that exchanges the contiguous loop, in square blocks of registers.

#include "Emit/Stage.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::ad::codegen {
namespace {

/// Each round interleaves row `i` with row `i + n / 2`. After log2(n) rounds, rows are columns.
void transposeRegisters(Code &code, Code::Values &rows) {
  int64_t side = rows.size(), half = side / 2;
  for (int64_t round = 1; round < side; round *= 2) {
    Code::Values mixed;
    for (int64_t row : llvm::seq(side)) {
      auto order = llvm::map_to_vector(llvm::seq(side), [&](int64_t lane) {
        return row % 2 * half + lane / 2 + lane % 2 * side;
      });
      mixed.push_back(code.make<vector::ShuffleOp>(rows[row / 2], rows[row / 2 + half], order));
    }
    rows = mixed;
  }
}

/// `to[j * toStride + i] = from[i * fromStride + j]`. The last block overlaps the one before it.
void emitBlocks(Code &code, Type element, int64_t side) {
  Value from = code.argument(0), to = code.argument(1);
  Size rows(code.argument(2)), columns(code.argument(3));
  Size fromStride(code.argument(4)), toStride(code.argument(5));
  // Strips keep the lines of both arrays in cache until they are used up.
  int64_t strip = 4 * side;
  code.loop(0, rows, strip, [&](Size top) {
    code.loop(0, columns, side, [&](Size column) {
      Size j = code.min(column, columns - side);
      code.loop(top, code.min(top + strip, rows), side, [&](Size row) {
        Size i = code.min(row, rows - side);
        Value source = code.at(from, element, i * fromStride + j);
        Code::Values block;
        for (int64_t line = 0; line < side; ++line, source = code.at(source, element, fromStride))
          block.push_back(code.load(VectorType::get(side, element), source));
        transposeRegisters(code, block);
        Value target = code.at(to, element, j * toStride + i);
        for (Value line : block) {
          code.store(line, target);
          target = code.at(target, element, toStride);
        }
      });
    });
  });
}

} // namespace

void StageEmitter::emitAsTranspose(const Transposition &schedule, const Schedule &forSmall) {
  const auto &[row, column, side] = schedule;
  const Access &from = space.reads.front().second, &to = space.writes[0];
  Type element = registerType(nest.writes[0].value->type);
  SmallVector<unsigned> loops = space.loopsByStride();
  llvm::erase_if(loops, [&](unsigned loop) { return loop == row || loop == column; });

  std::function<void(ArrayRef<unsigned>, Value, Value)> emitPlanes = [&](ArrayRef<unsigned> outer,
                                                                         Value source,
                                                                         Value target) {
    if (!outer.empty())
      return code.loop(0, space.sizes[outer[0]], 1, [&](Size counter) {
        emitPlanes(outer.drop_front(), code.at(source, element, counter * from.strides[outer[0]]),
                   code.at(target, element, counter * to.strides[outer[0]]));
      });
    emission.library.call(code, "transpose." + Twine(side) + "." + nameOf(element),
                          {source, target, code.integer(space.sizes[row]),
                           code.integer(space.sizes[column]), code.integer(from.strides[row]),
                           code.integer(to.strides[column])},
                          {}, [&](Code &inside) {
                            emitBlocks(inside, element, side);
                            return Code::Values();
                          });
  };
  code.when(
      code.compare(Code::Predicate::sge, code.min(space.sizes[row], space.sizes[column]), side),
      [&] { emitPlanes(loops, startOf(from, element), startOf(to, element)); },
      [&] { emitAsLoops(forSmall); });
}

} // namespace mlir::ad::codegen

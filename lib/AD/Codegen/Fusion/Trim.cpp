// Skips the part of a product that nothing reads, such as the border of a convolution's adjoint.

#include "Fusion/NestProgram.h"

namespace mlir::ad::codegen {
namespace {

/// The least and the greatest index in `dim` at which `readers` read `array`.
std::optional<std::pair<int64_t, int64_t>> rangeRead(NestProgram &program, Value array,
                                                     unsigned dim, ArrayRef<Nest *> readers) {
  std::pair<int64_t, int64_t> range{INT64_MAX, 0};
  for (Nest *reader : readers) {
    if (llvm::any_of(reader->outputs(),
                     [&](Value output) { return program.destinationOf(output) == array; }))
      return std::nullopt;
    for (Expr read : reader->reads()) {
      if (read->value != array)
        continue;
      std::optional<Interval> interval = intervalOf(read->operands[dim], reader->sizes);
      if (!interval || !interval->low.isStatic() || !interval->high.isStatic() ||
          read->bounds != Bounds::Trusted)
        return std::nullopt;
      range = {std::min(range.first, *interval->low.constant()),
               std::max(range.second, *interval->high.constant())};
    }
  }
  return range;
}

} // namespace

void trimProducts(NestProgram &program, Block &block) {
  DenseMap<Value, SmallVector<Nest *, 2>> users = program.usersIn(block);
  for (Nest *nest : program.nestsIn(block)) {
    Value array = nest->writes[0].array;
    if (!matrixFactors(*nest) || !nest->writes[0].init || escapes(array))
      continue;
    Shape sizes = nest->sizes;
    SmallVector<Expr, 4> loops = identityIndices(program.pool, sizes.size());
    for (auto [dim, index] : llvm::enumerate(nest->writes[0].indices)) {
      auto range = index->is(ExprNode::Kind::Loop)
                       ? rangeRead(program, array, dim, users.lookup(array))
                       : std::nullopt;
      if (!range || range->first < 0 || range->first >= range->second ||
          range->second >= sizes[index->number].constant().value_or(0))
        continue;
      sizes[index->number] = range->second - range->first + 1;
      loops[index->number] = program.pool.add(index, program.pool.integer(range->first));
    }
    nest->reindex(program.pool, sizes, loops);
  }
}

} // namespace mlir::ad::codegen

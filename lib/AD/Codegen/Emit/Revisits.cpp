#include "Emit/Revisits.h"

namespace mlir::ad::codegen {

std::optional<MemorySum> findRevisited(StageEmitter &stage, size_t position,
                                       ArrayRef<unsigned> inside, const Iteration &iteration) {
  const Nest &nest = stage.nest;
  const LoopSpace &space = stage.space;
  const Write &write = nest.writes[position];
  const Access &access = space.writes[position];
  const Layout &layout = stage.views.at(write.array).layout;
  LoopSet running = 0;
  for (auto [loop, runsAs] : llvm::enumerate(space.coalescedInto))
    if (llvm::is_contained(inside, runsAs))
      running |= loopBit(loop);

  // A dimension whose index cannot be foreseen is taken whole.
  MemorySum sum{write.value->type};
  Size offset = 0;
  LoopSet inWhole = 0, inOthers = 0;
  for (auto [dim, index, size, stride] :
       llvm::enumerate(write.indices, layout.sizes, layout.strides)) {
    // A task that skips the rows of others may not have checked any of the indices.
    bool isWhole =
        (index->loops & running) && (stage.ownedRows || !tellsLoopsApart(index, nest.sizes));
    LinearForm form(index);
    for (auto [term, coefficient] : form.terms) {
      if (term->is(ExprNode::Kind::Loop))
        (isWhole ? inWhole : inOthers) |= term->loops;
      else if (!isWhole)
        offset += Size(iteration.valueOf(term)) * coefficient * stride;
    }
    if (!isWhole)
      continue;
    Interval range = dim == 0 && stage.ownedRows ? *stage.ownedRows : Interval{0, size - 1};
    offset += (range.low - form.constant) * stride;
    sum.extents.push_back({range.high + 1 - range.low, stride, size});
    if (!tellsLoopsApart(index, nest.sizes))
      sum.positions *= size;
  }
  if (inWhole & (inOthers | ~running | (stage.tile ? loopBit(*nest.swept) : 0)))
    return std::nullopt;
  for (unsigned loop : inside)
    if (access.strides[loop] != 0 && !(inWhole & loopBit(loop)))
      sum.extents.push_back({space.sizes[loop], access.strides[loop], space.bounds[loop]});
  sum.start = [&code = stage.code, pointer = iteration.pointerOf(access), element = sum.element,
               offset] { return code.at(pointer, element, offset); };
  return sum;
}

} // namespace mlir::ad::codegen

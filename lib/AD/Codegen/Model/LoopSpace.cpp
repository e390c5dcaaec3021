#include "Model/LoopSpace.h"

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;

Access accessOf(const Nest &nest, Value array, ArrayRef<Expr> indices, Bounds bounds,
                const Layout &layout) {
  Access access{array, 0, Shape(nest.sizes.size(), 0), {}, {}};
  for (auto [index, size, stride] : llvm::zip_equal(indices, layout.sizes, layout.strides)) {
    if (bounds != Bounds::Trusted && !isProvablyBelow(index, size, nest.sizes))
      access.guarded.push_back({index, size});
    LinearForm form(index);
    access.offset += stride * form.constant;
    for (auto [term, coefficient] : form.terms) {
      if (term->is(Kind::Loop))
        access.strides[term->number] += stride * coefficient;
      else
        access.irregular.push_back({term, stride * coefficient});
    }
  }
  return access;
}

} // namespace

LoopSet Access::irregularLoops() const {
  LoopSet loops = 0;
  for (const auto &term : irregular)
    loops |= term.first->loops;
  return loops;
}

LoopSet Access::loops() const {
  LoopSet loops = irregularLoops();
  for (auto [loop, stride] : llvm::enumerate(strides))
    if (stride != 0)
      loops |= loopBit(loop);
  return loops;
}

LoopSpace::LoopSpace(const Nest &nest, LayoutOf layoutOf, std::optional<Tile> tile)
    : sizes(nest.sizes), bounds(nest.sizes),
      coalescedInto(llvm::to_vector(llvm::seq<unsigned>(sizes.size()))) {
  for (const Size &size : sizes)
    estimates.push_back(size.estimate());
  if (tile) {
    sizes[*nest.swept] = tile->height;
    bounds[*nest.swept] = tile->most;
    estimates[*nest.swept] = tile->typicalHeight;
  }
  for (Expr read : nest.reads())
    reads[read] = accessOf(nest, read->value, read->operands, read->bounds, layoutOf(read->value));
  for (const Write &write : nest.writes)
    writes.push_back(
        accessOf(nest, write.array, write.indices, write.bounds, layoutOf(write.array)));
  findComputed(nest);
  coalesce();
}

void LoopSpace::findComputed(const Nest &nest) {
  llvm::SmallPtrSet<Expr, 32> needed;
  auto needAddress = [&](const Access &access) {
    needed.insert_range(llvm::make_first_range(access.irregular));
    needed.insert_range(llvm::make_first_range(access.guarded));
  };
  for (auto [write, access] : llvm::zip(nest.writes, writes)) {
    needed.insert(write.value);
    needAddress(access);
  }
  SmallVector<Expr> all = nest.expressions();
  for (Expr expr : llvm::reverse(all)) {
    if (!needed.contains(expr))
      continue;
    if (expr->is(Kind::Read))
      needAddress(reads[expr]);
    else
      needed.insert_range(expr->operands);
  }
  computed = llvm::filter_to_vector(all, [&](Expr expr) { return needed.contains(expr); });
}

void LoopSpace::coalesce() {
  LoopSet counted = 0;
  for (Expr expr : computed)
    if (expr->is(Kind::Loop))
      counted |= expr->loops;
  SmallVector<const Access *> accesses(llvm::make_pointer_range(writes));
  for (const auto &read : reads)
    accesses.push_back(&read.second);

  auto tryPair = [&](unsigned outer, unsigned inner) {
    if (outer == inner || sizes[outer] == 1 || sizes[inner] == 1 ||
        (counted & (loopBit(outer) | loopBit(inner))) ||
        !llvm::all_of(accesses, [&](const Access *access) {
          return access->strides[outer] == access->strides[inner] * sizes[inner];
        }))
      return false;
    sizes[inner] *= std::exchange(sizes[outer], 1);
    bounds[inner] *= std::exchange(bounds[outer], 1);
    estimates[inner] *= std::exchange(estimates[outer], 1);
    llvm::replace(coalescedInto, outer, inner);
    return true;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (unsigned inner : llvm::reverse(llvm::seq<unsigned>(sizes.size())))
      for (unsigned outer : llvm::reverse(llvm::seq<unsigned>(sizes.size())))
        changed |= tryPair(outer, inner);
  }
}

SmallVector<unsigned> LoopSpace::loops() const {
  SmallVector<unsigned> loops;
  for (auto [loop, size] : llvm::enumerate(sizes))
    if (size != 1)
      loops.push_back(loop);
  return loops;
}

SmallVector<unsigned> LoopSpace::loopsByStride() const {
  SmallVector<double> weights(sizes.size());
  auto weigh = [&](const Access &access) {
    for (auto [loop, weight] : llvm::enumerate(weights)) {
      double stride = access.strides[loop].estimate();
      if (access.irregularLoops() & loopBit(loop))
        stride += footprint(access);
      weight += stride * footprint(access);
    }
  };
  llvm::for_each(writes, weigh);
  llvm::for_each(llvm::make_second_range(reads), weigh);
  SmallVector<unsigned> order = loops();
  llvm::stable_sort(order, [&](unsigned a, unsigned b) { return weights[a] > weights[b]; });
  return order;
}

double LoopSpace::footprint(const Access &access) const {
  double elements = 1;
  LoopSet varying = access.loops();
  for (auto [loop, size] : llvm::enumerate(estimates))
    if (varying & loopBit(loop))
      elements *= size;
  return elements;
}

} // namespace mlir::ad::codegen

#include "Emit/Kernel.h"

#include "Emit/Offsets.h"
#include "Model/NestIR.h"

namespace mlir::ad::codegen {

KernelPlan::KernelPlan(kernel::LaunchOp launch, const Target &target)
    : launch(launch), pool(launch.getContext()), granule(launch.getGranule().value_or(1)),
      tile(launch.getTile().value_or(0)) {
  for (kernel::NestOp op : launch.getBody().getOps<kernel::NestOp>()) {
    Nest &nest = stages.emplace_back(readNest(pool, op));
    LoopSpace space(nest, [](Value array) { return Layout::dense(shapeOf(array)); });
    double cycles = estimateCycles(nest, space, target);
    for (Value array : llvm::concat<Value>(nest.inputs(), nest.outputs()))
      if (argumentOf(array))
        cycles += std::min(product(shapeOf(array)).estimate(), nest.iterations()) *
                  elementBytes(getElementTypeOrSelf(array)) * l2CyclesPerByte;
    cyclesPerIteration.push_back(cycles / std::max(nest.iterations(), 1.0));
  }
  if (tile) {
    steps = stages[0].sizes[*stages[0].swept];
    findPartials();
    chooseLocalLayout(target);
  } else if (launch.getOwnedRows()) {
    steps = shapeOf(stages[0].writes[0].array)[0];
  }
  layOutScratch();
}

Value KernelPlan::argumentOf(Value array) {
  auto buffer = array.getDefiningOp<kernel::BufferOp>();
  return buffer ? Value(buffer.getSource()) : array;
}

Shape KernelPlan::shapeOf(Value array) {
  Shape dynamicSizes;
  if (auto buffer = array.getDefiningOp<kernel::BufferOp>())
    for (Value size : buffer.getSizes())
      dynamicSizes.push_back(Size::parse(size));
  return shapeWith(cast<ShapedType>(array.getType()), dynamicSizes);
}

Shape KernelPlan::tileShapeOf(const Local &local) const {
  Shape shape = shapeOf(local.array);
  shape[local.rows.dim] = tile * local.rows.height;
  return shape;
}

Layout KernelPlan::layoutOf(const Local &local) const {
  constexpr int64_t longestInterleavedRow = 64;
  Shape shape = tileShapeOf(local), strides = rowMajorStrides(shape);
  if (interleavesRows && local.rows.dim == 0 && local.rows.height == 1 &&
      strides[0].constant().value_or(INT64_MAX) <= longestInterleavedRow) {
    for (Size &stride : strides)
      stride *= tile;
    strides[0] = 1;
  }
  return {shapeOf(local.array), strides};
}

void KernelPlan::chooseLocalLayout(const Target &target) {
  auto cyclesIf = [&](bool interleaves) {
    interleavesRows = interleaves;
    DenseMap<Value, Layout> layouts;
    for (const Local &local : locals)
      layouts[local.array] = layoutOf(local);
    auto layoutOfAny = [&](Value array) {
      return layouts.lookup_or(array, Layout::dense(shapeOf(array)));
    };
    double cycles = 0;
    for (const Nest &nest : stages)
      cycles +=
          estimateCycles(nest, LoopSpace(nest, layoutOfAny, Tile{0, tile, double(tile)}), target);
    return cycles;
  };
  interleavesRows = !locals.empty() && cyclesIf(true) < 0.8 * cyclesIf(false);
}

void KernelPlan::findPartials() {
  for (Nest &nest : stages) {
    for (Value array : nest.outputs()) {
      auto writes =
          llvm::make_filter_range(nest.writes, [&](Write &w) { return w.array == array; });
      auto rows = llvm::map_to_vector(writes, [&](const Write &write) {
        return rowsOf(write.indices, *nest.swept, nest.sizes);
      });
      if (!rows[0] || !llvm::all_equal(rows)) {
        partials.push_back({array, writes.begin()->combiner, writes.begin()->init, 0});
        for (Write &write : writes)
          write.init = {};
      } else if (!argumentOf(array) &&
                 llvm::none_of(locals, [&](const Local &local) { return local.array == array; })) {
        locals.push_back({array, *rows[0], 0});
      }
    }
  }
}

void KernelPlan::layOutScratch() {
  auto bytesOf = [](Value array, const Shape &shape) {
    return product(shape) * elementBytes(getElementTypeOrSelf(array));
  };
  DenseMap<Value, Lifetime> lifetimes;
  for (auto [position, nest] : llvm::enumerate(stages))
    for (Value array : llvm::concat<Value>(nest.inputs(), nest.outputs()))
      lifetimes.try_emplace(array, Lifetime{int64_t(position), 0, 0}).first->second.last = position;
  SmallVector<Lifetime> fixed;
  for (const Local &local : locals) {
    fixed.push_back(lifetimes[local.array]);
    fixed.back().bytes = bytesOf(local.array, tileShapeOf(local)).constant().value_or(0);
  }
  scratchBytes = locals.empty() ? 0 : assignOffsets(fixed);
  if (llvm::any_of(stages, [](const Nest &nest) { return matrixFactors(nest).has_value(); }))
    panelOffset = std::exchange(scratchBytes, scratchBytes + paddedBytes(maxPanelBytes));
  // A dynamic size is a multiple of its element's, so wider elements go first.
  SmallVector<std::tuple<int64_t, Size, Size *>> rest;
  auto add = [&](Value array, const Size &bytes, Size &offset) {
    if (bytes.isStatic())
      offset = std::exchange(scratchBytes, scratchBytes + paddedBytes(*bytes.constant()));
    else
      rest.push_back({elementBytes(getElementTypeOrSelf(array)), bytes, &offset});
  };
  for (auto [local, lifetime] : llvm::zip(locals, fixed)) {
    local.offset = lifetime.offset;
    if (Size bytes = bytesOf(local.array, tileShapeOf(local)); !bytes.isStatic())
      add(local.array, bytes, local.offset);
  }
  for (Partial &partial : partials)
    add(partial.array, bytesOf(partial.array, shapeOf(partial.array)), partial.offset);
  llvm::stable_sort(rest, [](auto &a, auto &b) { return std::get<0>(a) > std::get<0>(b); });
  for (auto &[width, bytes, offset] : rest)
    *offset = std::exchange(scratchBytes, scratchBytes + bytes);
}

Size KernelPlan::mostTasks(Code &code) const {
  if (steps == 1)
    return 1;
  // In 64ths of a cycle, since an iteration may take less than one.
  Size work = 0;
  for (auto [nest, cycles] : llvm::zip(stages, cyclesPerIteration))
    work += product(nest.sizes) * int64_t(64 * std::clamp<double>(cycles, 1.0 / 64, cyclesPerTask));
  Size most = code.min(code.divide(work, int64_t(64 * cyclesPerTask)),
                       code.divide(steps + (granule - 1), granule));
  return most == 0 ? 1 : most;
}

bool KernelPlan::mayFail() const {
  return llvm::any_of(stages, [](const Nest &nest) {
    return llvm::any_of(nest.writes, [](const Write &w) { return w.bounds == Bounds::Checked; }) ||
           llvm::any_of(nest.expressions(), [](Expr expr) {
             return expr->bounds == Bounds::Checked || (expr->name && dividesIntegers(*expr->name));
           });
  });
}

} // namespace mlir::ad::codegen

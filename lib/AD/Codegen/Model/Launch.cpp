#include "Model/Launch.h"

#include "Model/NestIR.h"

#include <cmath>

namespace mlir::ad::codegen {

/// A longer row fills vectors by itself.
constexpr int64_t longestInterleavedRow = 64;
/// The code runs on any number of threads, so it should not count on a share below one vector.
constexpr double lowestTypicalTile = 16;

Launch::Launch(kernel::LaunchOp op)
    : launch(op), pool(op.getContext()), nests(op.getBody().getOps<kernel::NestOp>()),
      granule(op.getGranule().value_or(1)), tile(op.getTile().value_or(0)) {
  for (kernel::NestOp nest : nests)
    stages.push_back(readNest(pool, nest));
  if (tile) {
    steps = stages[0].sizes[*stages[0].swept];
    findPartials();
  } else if (op.getOwnedRows()) {
    steps = shapeOf(stages[0].writes[0].array)[0];
  }
}

Value Launch::argumentOf(Value array) {
  auto buffer = array.getDefiningOp<kernel::BufferOp>();
  return buffer ? Value(buffer.getSource()) : array;
}

Shape Launch::shapeOf(Value array) {
  Shape dynamicSizes;
  if (auto buffer = array.getDefiningOp<kernel::BufferOp>())
    for (Value size : buffer.getSizes())
      dynamicSizes.push_back(Size::parse(size));
  return shapeWith(cast<ShapedType>(array.getType()), dynamicSizes);
}

Shape Launch::tileShapeOf(const Local &local) const {
  Shape shape = shapeOf(local.array);
  shape[local.rows.dim] = tile * local.rows.height;
  return shape;
}

Layout Launch::layoutOf(Value array) const {
  const Local *local = llvm::find_if(locals, [&](const Local &one) { return one.array == array; });
  if (local == locals.end())
    return Layout::dense(shapeOf(array));
  Shape strides = rowMajorStrides(tileShapeOf(*local));
  if (kernel::LaunchOp(launch).getInterleaved() && local->rows.dim == 0 &&
      local->rows.height == 1 &&
      strides[0].constant().value_or(INT64_MAX) <= longestInterleavedRow) {
    for (Size &stride : strides)
      stride *= tile;
    strides[0] = 1;
  }
  return {shapeOf(array), strides};
}

bool Launch::hasWholeTiles() const {
  return granule % tile == 0 && steps.isStatic() && *steps.constant() % tile == 0;
}

Tile Launch::tileAt(const Size &start, function_ref<Size()> height, const Target &target) const {
  if (hasWholeTiles())
    return {start, tile, double(tile)};
  double share = std::ceil(steps.estimate() / double(target.threads));
  return {start, height(), std::min(std::max(share, lowestTypicalTile), double(tile)),
          highestTile()};
}

void Launch::findPartials() {
  for (Nest &nest : stages) {
    for (Value array : nest.outputs()) {
      auto writes =
          llvm::make_filter_range(nest.writes, [&](Write &w) { return w.array == array; });
      auto rows = llvm::map_to_vector(writes, [&](const Write &write) {
        return rowsOf(write.indices, *nest.swept, nest.sizes);
      });
      if (!rows[0] || !llvm::all_equal(rows)) {
        if (llvm::none_of(partials, [&](const Partial &other) { return other.array == array; }))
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

bool Launch::mayFail() const {
  return llvm::any_of(stages, [](const Nest &nest) {
    return llvm::any_of(nest.writes, [](const Write &w) { return w.bounds == Bounds::Checked; }) ||
           llvm::any_of(nest.expressions(), [](Expr expr) {
             return expr->bounds == Bounds::Checked || (expr->name && dividesIntegers(*expr->name));
           });
  });
}

} // namespace mlir::ad::codegen

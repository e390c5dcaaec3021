#include "Emit/Kernel.h"

#include "Emit/Offsets.h"

namespace mlir::ad::codegen {

KernelPlan::KernelPlan(kernel::LaunchOp op) : Launch(op) { layOutScratch(); }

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

double KernelPlan::cyclesPerIteration(const Nest &stage) const {
  return opOf(stage).getCyclesAttr().getValueAsDouble();
}

Size KernelPlan::mostTasks(Code &code) const {
  if (steps == 1)
    return 1;
  // In 64ths of a cycle, since an iteration may take less than one.
  Size work = 0;
  for (const Nest &nest : stages)
    work += product(nest.sizes) *
            int64_t(64 * std::clamp<double>(cyclesPerIteration(nest), 1.0 / 64, cyclesPerTask));
  Size most = code.min(code.divide(work, int64_t(64 * cyclesPerTask)),
                       code.divide(steps + (granule - 1), granule));
  return most == 0 ? 1 : most;
}

} // namespace mlir::ad::codegen

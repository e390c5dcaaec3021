#include "Emit/Iteration.h"

namespace mlir::ad::codegen {

StageEmitter::StageEmitter(Emission &emission, const Nest &nest, const Views &views,
                           std::optional<Tile> tile)
    : emission(emission), code(emission.code), nest(nest), views(views), tile(tile),
      space(nest, [&](Value array) { return views.at(array).layout; }, tile) {}

void StageEmitter::emitUnscheduled() {
  emit({.loops = chooseSchedule(nest, space, emission.target)});
}

void StageEmitter::emit(const StageSchedule &schedule) {
  code.setLoc(nest.loc);
  Value hasWork;
  for (auto [loop, size] : llvm::enumerate(nest.sizes))
    if (size.constant().value_or(0) <= 0 && !(tile && loop == *nest.swept))
      hasWork = code.both(hasWork, code.compare(Code::Predicate::sgt, size, 0));
  // Reads move out of loops, where they are safe only if the loops run.
  code.when(
      hasWork,
      [&] {
        if (schedule.product)
          emitAsProduct(*schedule.product);
        else if (schedule.transposition)
          emitAsTranspose(*schedule.transposition, schedule.loops);
        else
          emitAsLoops(schedule.loops);
      },
      [&] { emitInits([](size_t) { return true; }); });
}

void StageEmitter::emitInits(function_ref<bool(size_t)> selects) {
  for (auto [position, write] : llvm::enumerate(nest.writes)) {
    if (!write.init || !selects(position))
      continue;
    Nest fill{nest.loc,
              nest.sizes,
              {{write.array, write.indices, emission.pool.constant(write.init)}},
              nest.swept};
    for (auto [loop, size] : llvm::enumerate(fill.sizes))
      if (!(write.loops() & loopBit(loop)))
        size = 1;
    StageEmitter(emission, fill, views, tile).emitUnscheduled();
  }
}

Value StageEmitter::startOf(const Access &access, Type element) {
  const View &view = views.at(access.array);
  Size offset = view.offset + access.offset;
  if (tile)
    offset += tile->start * access.strides[*nest.swept];
  return code.at(view.pointer, element, offset);
}

Value StageEmitter::emitInvariant(Expr expr) {
  Iteration outside(*this, {});
  for (Expr part : subexpressions(expr))
    outside.compute(part);
  return outside.valueOf(expr);
}

namespace {

/// `element` gives the value to combine, from the array at `from`.
void emitFlat(Emission &emission, Combiner combiner, Type type, Value to, Value from,
              const Size &count, function_ref<Expr(Value)> element) {
  // Expressions are keyed on arrays, so each needs a value to stand for it.
  Location loc = emission.code.getLoc();
  Block keys;
  auto arrayType = MemRefType::get(ShapedType::kDynamic, type);
  Value target = keys.addArgument(arrayType, loc), source = keys.addArgument(arrayType, loc);
  Views views{{target, {to, Layout::dense({count})}}, {source, {from, Layout::dense({count})}}};
  Nest nest{loc, {count}, {{target, {emission.pool.loop(0)}, element(source), combiner}}};
  StageEmitter(emission, nest, views).emitUnscheduled();
}

} // namespace

void emitCombineArrays(Emission &emission, Combiner combiner, Type element, Value to, Value from,
                       const Size &count) {
  emitFlat(emission, combiner, element, to, from, count,
           [&](Value source) { return emission.pool.read(source, emission.pool.loop(0)); });
}

void emitFill(Emission &emission, TypedAttr value, Value to, const Size &count) {
  emitFlat(emission, Combiner::assign, value.getType(), to, to, count,
           [&](Value) { return emission.pool.constant(value); });
}

} // namespace mlir::ad::codegen

#include "Fusion/NestProgram.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::ad::codegen {

using Kind = ExprNode::Kind;

bool escapes(Value array) { return !llvm::all_of(array.getUsers(), llvm::IsaPred<tensor::DimOp>); }

Operation *loopAround(Block &block) {
  Operation *owner = block.getParentOp();
  return isa<LoopLikeOpInterface>(owner) ? owner : owner->getParentOfType<LoopLikeOpInterface>();
}

Value NestProgram::addArray(OpBuilder &builder, Location loc, Type type, Shape shape) {
  Value array = UnrealizedConversionCastOp::create(builder, loc, type, ValueRange()).getResult(0);
  shapes.set(array, std::move(shape));
  return array;
}

Value NestProgram::addArrayOf(OpBuilder &builder, Location loc, Type element, const Shape &shape) {
  auto sizes = llvm::map_to_vector(shape, [](const Size &size) { return size.staticOrDynamic(); });
  return addArray(builder, loc, RankedTensorType::get(sizes, element), shape);
}

Nest &NestProgram::define(Nest nest) {
  redefine(nests.emplace_back(std::move(nest)));
  return nests.back();
}

void NestProgram::redefine(Nest &nest) {
  for (const Write &write : nest.writes)
    producers[write.array] = &nest;
}

Expr NestProgram::materialize(OpBuilder &builder, const Nest &nest, Expr expr,
                              ArrayRef<unsigned> loops) {
  Shape shape;
  SmallVector<Expr> indices, renamed(nest.sizes.size(), pool.integer(0));
  for (unsigned loop : loops) {
    renamed[loop] = pool.loop(shape.size());
    shape.push_back(nest.sizes[loop]);
    indices.push_back(pool.loop(loop));
  }
  Value array = addArrayOf(builder, nest.loc, expr->type, shape);
  pool.substitute(expr, renamed);
  narrowIntegers(define({nest.loc, shape, {{array, identityIndices(pool, shape.size()), expr}}}));
  return pool.read(array, indices);
}

Nest *NestProgram::nestAt(Operation *op) const {
  return isa<UnrealizedConversionCastOp>(op) ? producerOf(op->getResult(0)) : nullptr;
}

SmallVector<Nest *> NestProgram::nestsIn(Block &block) const {
  llvm::SetVector<Nest *> found;
  for (Operation &op : block)
    if (Nest *nest = nestAt(&op))
      found.insert(nest);
  return SmallVector<Nest *>(found.getArrayRef());
}

bool NestProgram::isMap(const Nest &nest) const {
  return nest.writes.size() == 1 && !nest.writes[0].accumulates() &&
         !destinationOf(nest.writes[0].array);
}

SmallVector<Value> NestProgram::updatedBy(Operation *op) const {
  SmallVector<Value> updated;
  if (nestAt(op))
    updated.push_back(destinationOf(op->getResult(0)));
  else if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
    llvm::append_range(updated, loop.getInits());
  else if (auto destinationStyle = dyn_cast<DestinationStyleOpInterface>(op))
    llvm::append_range(updated, destinationStyle.getDpsInits());
  llvm::erase_if(updated, [](Value value) { return !value || !isa<TensorType>(value.getType()); });
  return updated;
}

SmallVector<Value> NestProgram::valuesUsedBy(const Nest &nest) {
  llvm::SmallSetVector<Value, 16> used;
  auto useSizes = [&](const Shape &shape) {
    for (const Size &size : shape)
      for (const Size::Term &term : size.getTerms())
        used.insert_range(term.factors);
  };
  useSizes(nest.sizes);
  for (Expr expr : nest.expressions()) {
    if (expr->value && used.insert(expr->value) && expr->is(Kind::Read))
      useSizes(shapes.of(expr->value));
  }
  for (Value array : nest.outputs()) {
    // A nest that is only being considered has no array yet.
    if (!array)
      continue;
    useSizes(shapes.of(array));
    if (Value destination = destinationOf(array))
      used.insert(destination);
  }
  return SmallVector<Value>(used.getArrayRef());
}

DenseMap<Value, SmallVector<Nest *, 2>> NestProgram::usersIn(Block &block) const {
  DenseMap<Value, SmallVector<Nest *, 2>> users;
  for (Nest *nest : nestsIn(block)) {
    SmallVector<Value> used = nest->inputs();
    for (Value array : nest->outputs())
      if (Value destination = destinationOf(array);
          destination && !llvm::is_contained(used, destination))
        used.push_back(destination);
    for (Value array : used)
      users[array].push_back(nest);
  }
  return users;
}

void NestProgram::normalize(Nest &nest) {
  nest.normalize(pool, [&](Value array) { return shapes.of(array); });
}

LoopSpace NestProgram::spaceOf(const Nest &nest) {
  return {nest, [&](Value array) { return Layout::dense(shapes.of(array)); }};
}

double NestProgram::bytesOf(Value array) {
  return product(shapes.of(array)).estimate() * elementBytes(getElementTypeOrSelf(array));
}

bool NestProgram::isSpeculatable(const Nest &nest) {
  RangeFinder finder(nest, ranges);
  return llvm::all_of(nest.expressions(), [&](Expr expr) {
    if (!expr->is(Kind::Read))
      return !expr->name || !dividesIntegers(*expr->name) || expr->operands[1]->asInteger() > 0;
    return expr->bounds == Bounds::Padded ||
           llvm::all_of(llvm::zip(expr->operands, shapes.of(expr->value)), [&](auto pair) {
             return finder.isBelow(std::get<0>(pair), std::get<1>(pair));
           });
  });
}

void NestProgram::narrowIntegers(Nest &nest) {
  RangeFinder finder(nest, ranges);
  nest.rewrite(pool, [&](Expr expr) { return finder.decide(pool, expr); });
  const Write &write = nest.writes[0];
  if (!write.value->type.isIntOrIndex() || write.accumulates())
    return;
  Range range = finder.of(write.value);
  // An element that nothing wrote may hold anything.
  if (Value destination = destinationOf(write.array); !destination)
    ranges[write.array] = range;
  else if (auto earlier = ranges.find(destination); earlier != ranges.end())
    ranges.insert({write.array, range.join(earlier->second)});
}

void NestProgram::retire(Operation *op) {
  op->dropAllReferences();
  op->remove();
  retired.push_back(op);
}

void NestProgram::eraseDeadCode(Block &block) {
  DenseSet<Value> used;
  auto isLive = [&](Value value) { return !value.use_empty() || used.contains(value); };
  DenseSet<Nest *> seen;
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    Nest *nest = nestAt(&op);
    if (nest && seen.insert(nest).second) {
      llvm::erase_if(nest->writes, [&](const Write &write) { return !isLive(write.array); });
      if (!nest->writes.empty())
        used.insert_range(valuesUsedBy(*nest));
    }
    if (llvm::none_of(op.getResults(), isLive) && (nest || wouldOpBeTriviallyDead(&op)))
      retire(&op);
  }
}

} // namespace mlir::ad::codegen

// Two lanes of a scatter might write one element, so it runs one position at a time. This moves the
// rest of its work into nests that run in vectors.

#include "Fusion/Inline.h"
#include "Fusion/Registers.h"

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;

/// Each sum waits for the last store to its element, so a table this small is faster as a masked
/// sum in a register for each position.
constexpr int64_t mostMaskedPositions = 8;
/// A shorter scatter is not worth more code.
constexpr double fewestPositions = 64;
/// A row this long hides the work of finding its position.
constexpr double shortestLongRow = 16;
/// A part that takes fewer cycles is no dearer than storing and loading it.
constexpr double cyclesWorthSeparating = 3;

/// The loops along which the position is computed, as from an array of indices.
LoopSet scatteringLoops(const Write &write) {
  LoopSet loops = 0;
  for (Expr index : write.indices)
    for (auto [term, weight] : LinearForm(index).terms)
      loops |= term->is(Kind::Loop) ? 0 : term->loops;
  return loops;
}

bool maskTinyTable(NestProgram &program, Nest &nest) {
  ExprPool &pool = program.pool;
  Write write = nest.writes[0];
  auto type = cast<ShapedType>(write.array.getType());
  if (!type.hasStaticShape() || type.getNumElements() > mostMaskedPositions ||
      write.bounds != Bounds::Trusted || scatteringLoops(write) != nest.allLoops() ||
      nest.expressions().size() + 3 * mostMaskedPositions > maxNestExpressions)
    return false;
  Expr flat = pool.integer(0), neutral = pool.constant(identityOf(write.combiner, write.value->type));
  for (auto [index, size] : llvm::zip(write.indices, type.getShape()))
    flat = pool.add(index, flat, size);
  nest.writes.clear();
  for (auto [position, point] : llvm::enumerate(pointsOf(type.getShape()))) {
    Expr isHere = pool.isBelow(pool.add(flat, pool.integer(int64_t(position)), -1), pool.integer(1));
    Write &masked = nest.writes.emplace_back(write);
    masked.indices = llvm::map_to_vector<4>(point, [&](int64_t i) { return pool.integer(i); });
    masked.value = pool.apply<arith::SelectOp>({isHere, write.value, neutral});
  }
  return true;
}

/// Stores the largest parts that vary along just the loops that scatter.
void separateWork(NestProgram &program, Nest &nest, LoopSet scattering) {
  auto isPart = [&](Expr expr) { return expr->loops == scattering && !expr->is(Kind::Linear); };
  SetVector<Expr> parts(llvm::from_range, nest.roots());
  for (size_t next = 0; next < parts.size(); ++next)
    if (!isPart(parts[next]))
      parts.insert_range(parts[next]->operands);
  OpBuilder builder(program.positionOf(nest));
  DenseMap<Expr, Expr> stored;
  for (Expr part : parts)
    if (isPart(part) && cyclesOf(subexpressions(part)) >= cyclesWorthSeparating)
      stored[part] = program.materialize(builder, nest, part, loopsIn(scattering));
  nest.replace(program.pool, stored);
}

} // namespace

void simplifyScatters(NestProgram &program, Block &block) {
  for (Nest *nest : program.nestsIn(block)) {
    if (nest->writes.size() != 1 || !nest->writes[0].accumulates())
      continue;
    LoopSet scattering = scatteringLoops(nest->writes[0]);
    double positions = 1;
    for (unsigned loop : loopsIn(scattering))
      positions *= nest->sizes[loop].estimate();
    if (positions >= fewestPositions && !maskTinyTable(program, *nest) &&
        nest->iterations() < shortestLongRow * positions)
      separateWork(program, *nest, scattering);
  }
}

} // namespace mlir::ad::codegen

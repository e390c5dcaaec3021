#include "Model/Schedule.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;

// Cycles, after Zen 4 and Skylake with 512-bit vectors.
constexpr double gatherCyclesPerLane = 2.5;
constexpr double transposeCyclesPerByte = 0.2;
constexpr double horizontalSumCycles = 8;
constexpr double loopEntryCycles = 2;
/// Scalar ops issue on more ports than vector ops.
constexpr double scalarShare = 0.6;

double sizeProduct(const LoopSpace &space) {
  double iterations = 1;
  for (double size : space.estimates)
    iterations *= size;
  return iterations;
}

int64_t registerLanes(const Nest &nest, const LoopSpace &space, unsigned loop,
                      const Target &target) {
  int64_t widest = 4;
  for (Expr expr : space.computed)
    if ((expr->loops & loopBit(loop)) && (expr->is(Kind::Read) || isa<FloatType>(expr->type)))
      widest = std::max(widest, elementBytes(expr->type));
  for (const Write &write : nest.writes)
    widest = std::max(widest, elementBytes(write.value->type));
  return target.vectorBytes / widest;
}

double bodyCycles(const LoopSpace &space, unsigned innermost) {
  double cycles = space.writes.size();
  for (Expr expr : space.computed)
    if (expr->loops & loopBit(innermost))
      cycles += cyclesOf(expr) + expr->is(Kind::Read);
  return cycles;
}

std::optional<double> vectorCycles(const Nest &nest, const LoopSpace &space, unsigned loop,
                                   const Target &target, bool mayTranspose) {
  double lanes = registerLanes(nest, space, loop, target), size = space.estimates[loop];
  double step = bodyCycles(space, loop), perRow = loopEntryCycles, once = 0;
  auto price = [&](const Access &access, double passes) {
    if (!(access.loops() & loopBit(loop)) || access.isContiguousIn(loop))
      return;
    if (access.strides[loop] == -1 && !(access.irregularLoops() & loopBit(loop)))
      step += passes;
    else if (mayTranspose && paysToTranspose(space, access, loop))
      once += passes * transposeCyclesPerByte * space.footprint(access) *
              elementBytes(getElementTypeOrSelf(access.array));
    else
      step += passes * gatherCyclesPerLane * lanes;
  };
  for (const auto &read : space.reads)
    price(read.second, 1);
  for (auto [write, access] : llvm::zip(nest.writes, space.writes)) {
    // Lanes might collide.
    if (access.irregularLoops() & loopBit(loop))
      return std::nullopt;
    price(access, write.accumulates() ? 2 : 1);
    if (!(access.loops() & loopBit(loop)))
      perRow += horizontalSumCycles;
  }
  for (Expr expr : space.computed)
    if (expr->loops && !(expr->loops & loopBit(loop)))
      perRow += scalarShare * cyclesOf(expr);
  if (!target.hasMasks && std::fmod(size, lanes) != 0)
    perRow += 2 * (space.reads.size() + space.writes.size());
  return once + sizeProduct(space) / size * (perRow + std::ceil(size / lanes) * step);
}

/// Puts the vector loop innermost, but outside the loops that every write sums over, so that the
/// sums stay in registers. That reads in columns, which suits only few or cached rows.
void placeVectorLoop(Schedule &schedule, const LoopSpace &space, const Target &target) {
  unsigned vectorLoop = *schedule.vectorLoop;
  LoopSet written = 0;
  for (const Access &access : space.writes)
    written |= access.loops();
  // Where no sum runs across lanes, one that stays in registers is better than none.
  if (llvm::all_of(space.writes,
                   [&](const Access &access) { return access.loops() & loopBit(vectorLoop); }) &&
      llvm::all_of(schedule.order, [&](unsigned loop) { return written & loopBit(loop); }))
    for (unsigned loop : schedule.order)
      for (const Access &access : space.writes)
        if (!(access.loops() & loopBit(loop)))
          written = access.loops();
  SmallVector<unsigned> outer, inner;
  double rows = 1;
  for (unsigned loop : llvm::reverse(schedule.order)) {
    if (loop == vectorLoop)
      continue;
    double moreRows = rows * space.estimates[loop], columns = space.estimates[vectorLoop];
    bool staysCached = moreRows <= 16 || columns <= schedule.lanes ||
                       (space.sizes[loop].isStatic() && moreRows * columns * 8 <= l2Bytes / 4.0);
    bool sinks = (written & loopBit(vectorLoop)) && !(written & loopBit(loop)) && staysCached;
    (sinks ? inner : outer).push_back(loop);
    if (sinks)
      rows = moreRows;
  }
  schedule.order.assign(outer.rbegin(), outer.rend());
  schedule.order.push_back(vectorLoop);
  schedule.order.append(inner.rbegin(), inner.rend());
}

/// Several registers a step hide the latency of sums and polynomials, until they spill or idle.
int64_t chooseLanes(const Nest &nest, const LoopSpace &space, unsigned loop, const Target &target) {
  int64_t lanes = registerLanes(nest, space, loop, target);
  double cycles = bodyCycles(space, loop), size = space.estimates[loop];
  int64_t sums = llvm::count_if(nest.writes, [](const Write &w) { return w.accumulates(); });
  int64_t registers = cycles > 400 ? 1 : cycles > 250 || sums > 3 ? 2 : 4;
  if (sums == 0 && cycles < 16)
    registers = 2;
  if (!space.sizes[loop].isStatic() || target.vectorRegisters < 32)
    registers = std::min<int64_t>(registers, sums <= 1 && cycles < 8 ? 4 : 2);
  // Short work is not worth the code.
  if (sizeProduct(space) * cycles < 64 * lanes)
    registers = 1;
  auto padded = [&](int64_t step) { return std::ceil(size / step) * step; };
  while (registers > 1 && padded(registers * lanes) > 1.15 * padded(lanes))
    registers /= 2;
  if (space.sizes[loop].isStatic() && size < lanes)
    return llvm::PowerOf2Ceil(size);
  return registers * lanes;
}

} // namespace

double cyclesOf(Expr expr) {
  if (!expr->is(Kind::Apply))
    return 0;
  if (expr->isOp<ScaleOp>())
    return cast<DictionaryAttr>(expr->attribute).empty() ? 2 : 10;
  if (expr->isOp<arith::DivFOp, math::SqrtOp>())
    return 9;
  if (expr->isOp<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>())
    return 2;
  if (expr->isOp<math::AbsFOp, math::AbsIOp, math::FmaOp, math::CopySignOp, math::FloorOp,
                 math::CeilOp, math::TruncOp, math::RoundEvenOp, math::IsNaNOp, math::IsInfOp,
                 math::IsFiniteOp>())
    return 1;
  if (isa<math::MathDialect>(expr->name->getDialect()) || expr->isOp<arith::RemFOp>() ||
      dividesIntegers(*expr->name))
    return 24;
  return 1;
}

double cyclesOf(ArrayRef<Expr> expressions) {
  double cycles = 0;
  for (Expr expr : expressions)
    cycles += cyclesOf(expr);
  return cycles;
}

bool paysToTranspose(const LoopSpace &space, const Access &access, unsigned loop) {
  if (access.irregularLoops() || !access.guarded.empty() || space.estimates[loop] < 8 ||
      access.strides[loop].constant().value_or(2) < 2)
    return false;
  double elements = space.footprint(access);
  if (sizeProduct(space) >= 4 * elements)
    return true;
  return elements >= 256 && llvm::any_of(space.loops(), [&](unsigned other) {
           return access.isContiguousIn(other) && space.estimates[other] >= 8;
         });
}

Schedule chooseSchedule(const Nest &nest, const LoopSpace &space, const Target &target,
                        bool mayTranspose) {
  Schedule best{.order = space.loopsByStride()};
  if (best.order.empty())
    return best;
  best.cycles = sizeProduct(space) * (scalarShare * bodyCycles(space, best.order.back()) + 1);
  for (unsigned loop : llvm::reverse(best.order)) {
    std::optional<double> cycles = vectorCycles(nest, space, loop, target, mayTranspose);
    if (cycles && *cycles < best.cycles) {
      best.cycles = *cycles;
      best.vectorLoop = loop;
    }
  }
  if (best.vectorLoop) {
    best.lanes = chooseLanes(nest, space, *best.vectorLoop, target);
    placeVectorLoop(best, space, target);
  }
  return best;
}

RegisterTile chooseRegisterTile(double rows, double columns, Type element, const Target &target) {
  double vectors = std::ceil(columns * elementBytes(element) / target.vectorBytes);
  // A step is bound by its multiply-adds or by their latency. Loads cost a little beside them.
  auto step = [](double r, double v) { return r && v ? std::max(r * v, 7.0) + 0.3 * (r + v) : 0; };
  RegisterTile best{1, 1, INFINITY};
  for (int64_t v = std::min(4.0, vectors); v >= 1; --v) {
    for (int64_t r = std::min(8.0, rows); r >= 1; --r) {
      if (r * v + v + 1 > target.vectorRegisters)
        continue;
      auto band = [&](double height) {
        return std::floor(vectors / v) * step(height, v) + step(height, std::fmod(vectors, v));
      };
      double cycles = std::floor(rows / r) * band(r) + band(std::fmod(rows, r));
      // Each shape of tile is code to compile.
      cycles *= 1 + 0.01 * ((std::fmod(rows, r) != 0) + (std::fmod(vectors, v) != 0));
      if (cycles < best.cycles)
        best = {r, v, cycles};
    }
  }
  return best;
}

std::optional<ProductSchedule> chooseProductSchedule(const Nest &nest, const LoopSpace &space,
                                                     const Target &target) {
  std::optional<std::array<Expr, 2>> factors = matrixFactors(nest);
  if (!factors)
    return std::nullopt;
  std::optional<ProductSchedule> best;
  const Access *c = &space.writes[0];
  SmallVector<unsigned> loops = space.loops();
  for (int side : {0, 1}) {
    const Access *a = &space.reads.find((*factors)[side])->second;
    const Access *b = &space.reads.find((*factors)[1 - side])->second;
    for (unsigned column : loops) {
      if (!c->isContiguousIn(column) || !b->isContiguousIn(column) || a->strides[column] != 0)
        continue;
      auto consider = [&](std::optional<unsigned> row) {
        double rows = row ? space.estimates[*row] : 1, columns = space.estimates[column];
        RegisterTile tile = chooseRegisterTile(rows, columns, nest.writes[0].value->type, target);
        double cycles = tile.cycles * sizeProduct(space) / (rows * columns);
        // Rows that are far apart in `a` and `c` are a little slower.
        double rank = row && a->strides[*row].estimate() > 4096 ? 1.02 * cycles : cycles;
        if (!best || rank < best->cycles)
          best = {a, b, c, column, row, tile, rank};
      };
      consider(std::nullopt);
      for (unsigned row : llvm::reverse(loops))
        if (c->strides[row] != 0 && b->strides[row] == 0)
          consider(row);
    }
  }
  return best;
}

double estimateCycles(const Nest &nest, const LoopSpace &space, const Target &target) {
  if (std::optional<ProductSchedule> product = chooseProductSchedule(nest, space, target))
    return product->cycles;
  return chooseSchedule(nest, space, target).cycles;
}

} // namespace mlir::ad::codegen

#include "Model/Schedule.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;

// The model only ranks choices, so its numbers are rough. They are cycles, after the instruction
// tables of Zen 4 and Skylake with 512-bit vectors.

/// A gather or a scatter moves one element at a time.
constexpr double gatherCyclesPerLane = 1.4, scatterCyclesPerLane = 2.5;
/// A transposed copy, in blocks of registers.
constexpr double transposeCyclesPerByte = 0.2;
/// Adding the lanes of one register: four shuffles, each with an addition.
constexpr double horizontalSumCycles = 8;
constexpr double loopEntryCycles = 2;
/// What the mask of a row's last vector adds to each access, without AVX-512.
constexpr double maskedAccessCycles = 2;
/// Scalar ops issue on more ports than vector ops.
constexpr double scalarShare = 0.6;
/// A division or a square root, which the divider does not pipeline.
constexpr double divisionCycles = 9;
/// A polynomial with its range reduction, as for `exp` or `sin`.
constexpr double elementaryCycles = 24;
/// Two units with a latency of 4 need about this many sums in flight to stay busy.
constexpr double sumsInFlight = 7;
/// What a load costs beside a multiply-add, which it overlaps with.
constexpr double loadShare = 0.3;

// These thresholds come from tuning on the benchmarks, not from a property of the processor.

/// The prefetchers follow about this many rows that are read in columns.
constexpr double mostStreams = 16;
/// Bodies longer than these spill with two registers a step, and with four.
constexpr double spillsWithTwoCycles = 400, spillsWithFourCycles = 250;
/// A body this short waits for memory, whatever its width. A tiny one waits for its sum.
constexpr double shortBodyCycles = 16, tinyBodyCycles = 8;
/// A nest of fewer cycles than this for each lane is not worth the code of several registers.
constexpr double briefCyclesPerLane = 64;
/// Wider steps may pad a row to this multiple of what single registers would.
constexpr double toleratedPadding = 1.15;
/// A transposed copy pays if each element is read this often, or if it has this many elements and
/// both loops are long enough for blocks.
constexpr double readsWorthTransposing = 4, elementsWorthTransposing = 256,
                 shortestTransposedLoop = 8;
/// A smaller square is faster as plain loops.
constexpr int64_t smallestSquare = 4;
/// The largest register tile of a product.
constexpr double mostTileRows = 8, mostTileVectors = 4;
/// Rows that are further apart than this many elements each take a page of their own, and are
/// this much slower. It only breaks ties.
constexpr double distantRowStride = 4096, distantRowPenalty = 1.02;

double sizeProduct(const LoopSpace &space) {
  double iterations = 1;
  for (double size : space.estimates)
    iterations *= size;
  return iterations;
}

/// The lanes of one register, for the widest element that varies along `loop`.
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

/// One step of the innermost loop: a cycle for each access, and the ops that are not hoisted.
double bodyCycles(const LoopSpace &space, unsigned innermost) {
  double cycles = space.writes.size();
  for (Expr expr : space.computed)
    if (expr->loops & loopBit(innermost))
      cycles += cyclesOf(expr) + expr->is(Kind::Read);
  return cycles;
}

/// The whole nest with vectors along `loop`, or null if that would be wrong. It sums the cost of
/// each vector step, of each row of steps, and of what is done once.
std::optional<double> vectorCycles(const Nest &nest, const LoopSpace &space, unsigned loop,
                                   const Target &target, bool mayTranspose) {
  if (!canVectorize(space, loop))
    return std::nullopt;
  double lanes = registerLanes(nest, space, loop, target), size = space.estimates[loop];
  double step = bodyCycles(space, loop), perRow = loopEntryCycles, once = 0;
  auto price = [&](const Access &access, double passes, bool isRead) {
    if (!(access.loops() & loopBit(loop)) || access.isContiguousIn(loop))
      return;
    // A reversed access is a contiguous one and a shuffle.
    if (access.strides[loop] == -1 && !(access.irregularLoops() & loopBit(loop)))
      step += passes;
    else if (mayTranspose && paysToTranspose(space, access, loop))
      once += passes * transposeCyclesPerByte * space.footprint(access) *
              elementBytes(getElementTypeOrSelf(access.array));
    else if (access.alternatesIn(loop))
      step += 2 * passes;
    else if (isRead && access.hasShortStrideIn(loop))
      step += access.strides[loop].estimate();
    else
      step += passes * (isRead ? gatherCyclesPerLane : scatterCyclesPerLane) * lanes;
  };
  for (const auto &read : space.reads)
    price(read.second, 1, /*isRead=*/true);
  for (auto [write, access] : llvm::zip(nest.writes, space.writes)) {
    price(access, write.accumulates() ? 2 : 1, /*isRead=*/false);
    if (!(access.loops() & loopBit(loop)))
      perRow += horizontalSumCycles;
  }
  for (Expr expr : space.computed)
    if (expr->loops && !(expr->loops & loopBit(loop)))
      perRow += scalarShare * cyclesOf(expr);
  if (!target.hasMasks && std::fmod(size, lanes) != 0)
    perRow += maskedAccessCycles * (space.reads.size() + space.writes.size());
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
    bool staysCached =
        moreRows <= mostStreams || columns <= schedule.lanes ||
        (space.sizes[loop].isStatic() && moreRows * columns * sizeof(double) <= double(target.l2Bytes) / 4);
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
  int64_t registers = cycles > spillsWithTwoCycles                ? 1
                      : cycles > spillsWithFourCycles || sums > 3 ? 2
                                                                  : 4;
  if (sums == 0 && cycles < shortBodyCycles)
    registers = 2;
  // A row of unknown length may be short, and sixteen registers are soon used up.
  if (!space.sizes[loop].isStatic() || target.vectorRegisters < 32)
    registers = std::min<int64_t>(registers, sums <= 1 && cycles < tinyBodyCycles ? 4 : 2);
  if (sizeProduct(space) * cycles < briefCyclesPerLane * lanes)
    registers = 1;
  auto padded = [&](int64_t step) { return std::ceil(size / step) * step; };
  while (registers > 1 && padded(registers * lanes) > toleratedPadding * padded(lanes))
    registers /= 2;
  if (space.sizes[loop].isStatic() && size < lanes)
    return llvm::PowerOf2Ceil(size);
  return registers * lanes;
}

bool isLegal(const ProductSchedule &product) {
  const auto &[a, b, c, column, row, tile, cycles] = product;
  return c->isContiguousIn(column) && b->isContiguousIn(column) && a->strides[column] == 0 &&
         (!row || (c->strides[*row] != 0 && b->strides[*row] == 0));
}

} // namespace

double cyclesOf(Operation *op) {
  ExprNode apply{.kind = Kind::Apply,
                 .type = op->getResult(0).getType(),
                 .attribute = op->getAttrDictionary(),
                 .name = op->getName()};
  return cyclesOf(&apply);
}

double cyclesOf(Expr expr) {
  if (!expr->is(Kind::Apply))
    return 0;
  // The guard of the strong zero costs one more op.
  if (expr->isOp<ScaleOp>())
    return cast<DictionaryAttr>(expr->attribute).empty() ? 2 : divisionCycles + 1;
  if (expr->isOp<arith::DivFOp, math::SqrtOp>())
    return divisionCycles;
  if (expr->isOp<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>())
    return 2;
  if (expr->isOp<math::AbsFOp, math::AbsIOp, math::FmaOp, math::CopySignOp, math::FloorOp,
                 math::CeilOp, math::TruncOp, math::RoundEvenOp, math::IsNaNOp, math::IsInfOp,
                 math::IsFiniteOp>())
    return 1;
  if (isa<math::MathDialect>(expr->name->getDialect()) || expr->isOp<arith::RemFOp>() ||
      dividesIntegers(*expr->name))
    return elementaryCycles;
  return 1;
}

double cyclesOf(ArrayRef<Expr> expressions) {
  double cycles = 0;
  for (Expr expr : expressions)
    cycles += cyclesOf(expr);
  return cycles;
}

bool canVectorize(const LoopSpace &space, unsigned loop) {
  return llvm::none_of(
      space.writes, [&](const Access &access) { return access.irregularLoops() & loopBit(loop); });
}

bool paysToTranspose(const LoopSpace &space, const Access &access, unsigned loop) {
  if (access.irregularLoops() || !access.guarded.empty() ||
      space.estimates[loop] < shortestTransposedLoop ||
      access.strides[loop].constant().value_or(2) < 2)
    return false;
  double elements = space.footprint(access);
  if (sizeProduct(space) >= readsWorthTransposing * elements)
    return true;
  return elements >= elementsWorthTransposing && llvm::any_of(space.loops(), [&](unsigned other) {
           return access.isContiguousIn(other) && space.estimates[other] >= shortestTransposedLoop;
         });
}

Schedule chooseSchedule(const Nest &nest, const LoopSpace &space, const Target &target,
                        bool mayTranspose) {
  Schedule best{.order = space.loopsByStride()};
  if (best.order.empty())
    return best;
  // Scalar loops are the schedule to beat. Inner loops are tried first, and win ties.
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
    best.registerLanes = registerLanes(nest, space, *best.vectorLoop, target);
    placeVectorLoop(best, space, target);
  }
  return best;
}

RegisterTile chooseRegisterTile(double rows, double columns, Type element, const Target &target) {
  double vectors = std::ceil(columns * elementBytes(element) / target.vectorBytes);
  // A step is bound by its multiply-adds or by their latency. Loads cost a little beside them.
  auto step = [](double r, double v) {
    return r && v ? std::max(r * v, sumsInFlight) + loadShare * (r + v) : 0;
  };
  RegisterTile best{1, 1, INFINITY};
  for (int64_t v = std::min(mostTileVectors, vectors); v >= 1; --v) {
    for (int64_t r = std::min(mostTileRows, rows); r >= 1; --r) {
      // The sums, one row of `b`, and one element of `a`.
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

std::optional<ProductSchedule> matchProduct(const Nest &nest, const LoopSpace &space,
                                            unsigned column, std::optional<unsigned> row) {
  std::optional<std::array<Expr, 2>> factors = matrixFactors(nest);
  if (!factors)
    return std::nullopt;
  const Access *a = &space.reads.find((*factors)[0])->second;
  const Access *b = &space.reads.find((*factors)[1])->second;
  if (a->strides[column] != 0)
    std::swap(a, b);
  ProductSchedule product{a, b, &space.writes[0], column, row, {}, 0};
  return isLegal(product) ? std::optional(product) : std::nullopt;
}

std::optional<ProductSchedule> chooseProductSchedule(const Nest &nest, const LoopSpace &space,
                                                     const Target &target) {
  std::optional<std::array<Expr, 2>> factors = matrixFactors(nest);
  if (!factors)
    return std::nullopt;
  std::optional<ProductSchedule> best;
  auto consider = [&](ProductSchedule product) {
    if (!isLegal(product))
      return;
    double rows = product.row ? space.estimates[*product.row] : 1;
    double columns = space.estimates[product.column];
    product.tile = chooseRegisterTile(rows, columns, nest.writes[0].value->type, target);
    product.cycles = product.tile.cycles * sizeProduct(space) / (rows * columns);
    if (product.row && product.a->strides[*product.row].estimate() > distantRowStride)
      product.cycles *= distantRowPenalty;
    if (!best || product.cycles < best->cycles)
      best = product;
  };
  SmallVector<unsigned> loops = space.loops();
  for (int side : {0, 1}) {
    const Access *a = &space.reads.find((*factors)[side])->second;
    const Access *b = &space.reads.find((*factors)[1 - side])->second;
    for (unsigned column : loops) {
      consider({a, b, &space.writes[0], column, std::nullopt, {}, 0});
      for (unsigned row : llvm::reverse(loops))
        consider({a, b, &space.writes[0], column, row, {}, 0});
    }
  }
  return best;
}

std::optional<Transposition> chooseTransposition(const Nest &nest, const LoopSpace &space,
                                                 const Target &target) {
  const Write &write = nest.writes[0];
  if (nest.writes.size() != 1 || write.accumulates() || space.computed.size() != 1 ||
      !write.value->is(Kind::Read) || elementBytes(write.value->type) < 4)
    return std::nullopt;
  const Access &from = space.reads.front().second, &to = space.writes[0];
  SmallVector<unsigned> loops = space.loopsByStride();
  auto contiguousLoop = [&](const Access &access) {
    return llvm::find_if(loops, [&](unsigned loop) { return access.isContiguousIn(loop); });
  };
  if (contiguousLoop(from) == loops.end() || contiguousLoop(to) == loops.end())
    return std::nullopt;
  unsigned row = *contiguousLoop(to), column = *contiguousLoop(from);
  int64_t side = llvm::bit_floor(
      uint64_t(std::min<double>({double(target.vectorBytes) / elementBytes(write.value->type),
                                 space.estimates[row], space.estimates[column]})));
  if (row == column || from.strides[row] == 0 || side < smallestSquare)
    return std::nullopt;
  return Transposition{row, column, side};
}

double estimateCycles(const Nest &nest, const LoopSpace &space, const Target &target) {
  if (std::optional<ProductSchedule> product = chooseProductSchedule(nest, space, target))
    return product->cycles;
  return chooseSchedule(nest, space, target).cycles;
}

} // namespace mlir::ad::codegen

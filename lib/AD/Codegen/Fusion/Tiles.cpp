// Chooses how a kernel's shared loop is cut into tiles and divided among threads.

#include "Fusion/NestProgram.h"

#include <cmath>

namespace mlir::ad::codegen {
namespace {

/// Finding a stage's addresses and entering its loops, once for each tile.
constexpr double stageEntryCycles = 15;
/// A sum over one loop stores nothing and so may be of any length. It is cut into tiles of this
/// many terms, between which the call can be cancelled.
constexpr int64_t maxTermsPerTile = 1 << 24;
/// Higher than any task's share, so that the share is one tile.
constexpr int64_t largestTile = int64_t(1) << 40;
/// A kernel can be divided for at least this many threads, if it has the work and the rows.
constexpr double plannedThreads = 64;
/// The elements of a cache line, and of the widest vector, in f32.
constexpr double lineElements = 16;

// The numbers below come from tuning on the benchmarks.

/// Rows start to fall out of each cache when a tile fills this share of it.
constexpr double usableL1Share = 0.6, usableL2Share = 0.4;
/// Whole tiles may leave one task this much more than its share. Others pay this much for masks.
constexpr double toleratedImbalance = 1.03, unevenTilePenalty = 1.04;
/// Beside the powers of 2: a height that register tiles of 4, 6 and 8 rows all divide.
constexpr int64_t productTile = 24;
/// A task whose elements lie in runs of this length takes twice as long to fetch them.
constexpr double shortRunElements = 64;
/// A partial sum is cleared, read back and added to the total, all across cores.
constexpr double passesOverPartialSum = 3;
/// An inner loop must take less than this share of an outer one's time to be divided in its place.
constexpr double innerLoopMargin = 0.99;

/// The cost of one stage, for tiles of any height.
class StageModel {
public:
  StageModel(NestProgram &program, const Nest &nest, unsigned loop)
      : nest(nest), target(program.target), space(program.spaceOf(nest)),
        coalesced(space.coalescedInto[loop]),
        perStep(space.estimates[coalesced] / nest.sizes[loop].estimate()) {
    auto count = [&](const Access &access, bool isWritten) {
      double bytes =
          std::min(program.bytesOf(access.array),
                   space.footprint(access) * elementBytes(getElementTypeOrSelf(access.array)));
      if (access.loops() & loopBit(loop)) {
        rowBytes[access.array] = bytes / nest.sizes[loop].estimate();
        if (access.strides[loop].isStatic() && access.strides[loop] != 0)
          narrowest = std::min(narrowest, access.strides[loop].estimate());
      } else {
        (isWritten ? summedBytes : sharedBytes) += bytes;
      }
    };
    for (const Access &access : space.writes)
      count(access, true);
    for (const auto &read : space.reads)
      count(read.second, false);
  }

  /// Each tile reads the shared arrays again, and loads and stores the sums.
  double tileCycles(double tile) {
    space.estimates[coalesced] = perStep * tile;
    return stageEntryCycles + estimateCycles(nest, space, target) +
           (sharedBytes + 2 * summedBytes) * l2CyclesPerByte;
  }

  /// The bytes of each array in one step of the loop.
  llvm::MapVector<Value, double> rowBytes;
  /// The bytes that every tile reads, and those that every tile adds to.
  double sharedBytes = 0, summedBytes = 0;
  /// The least stride of the loop.
  double narrowest = INFINITY;

private:
  const Nest &nest;
  const Target &target;
  LoopSpace space;
  unsigned coalesced;
  double perStep;
};

/// Tasks should not share a cache line, nor a vector.
int64_t granuleFor(double narrowestStride) {
  return llvm::PowerOf2Ceil(std::max(1.0, std::ceil(lineElements / narrowestStride)));
}

/// Whether a kernel of `cycles` would have too few parts, if tasks took whole tiles.
bool limitsTasks(double tile, double steps, double cycles) {
  return steps / tile < std::min({std::floor(cycles / cyclesPerTask), plannedThreads, steps});
}

/// For several stages. A low tile keeps the rows that they hand to each other in cache, and a high
/// one enters the stages less often. This prices some heights, and takes the cheapest.
void tileSweep(NestProgram &program, Kernel &kernel) {
  Size extent = kernel.stages[0]->sizes[*kernel.stages[0]->swept];
  double steps = extent.estimate(), cycles = 0;
  std::deque<StageModel> stages;
  // The stages between which each array's rows should stay in cache.
  DenseMap<Value, std::pair<size_t, size_t>> lifetimes;
  for (auto [position, nest] : llvm::enumerate(kernel.stages)) {
    cycles += stages.emplace_back(program, *nest, *nest->swept).tileCycles(steps);
    for (Value array : llvm::make_first_range(stages.back().rowBytes))
      lifetimes.try_emplace(array, position, position).first->second.second = position;
  }
  // For one row: the bytes that are alive in each stage, and those that two stages share.
  SmallVector<double> live(stages.size());
  double reusedBytes = 0;
  for (auto [position, stage] : llvm::enumerate(stages)) {
    for (auto [array, bytes] : stage.rowBytes) {
      auto [first, last] = lifetimes[array];
      reusedBytes += first == last ? 0 : bytes;
      for (size_t during = first; position == first && during <= last; ++during)
        live[during] += bytes;
    }
  }
  double liveBytes = *llvm::max_element(live);
  double tasks =
      std::clamp(std::floor(cycles / cyclesPerTask), 1.0, double(program.target.threads));
  double share = std::ceil(steps / tasks), bestCycles = INFINITY;

  auto consider = [&](int64_t tile) {
    double total = 0, bytes = liveBytes * tile;
    for (StageModel &stage : stages)
      total += stage.tileCycles(tile);
    total += reusedBytes * tile *
             (std::clamp(bytes / double(program.target.l1Bytes) - usableL1Share, 0.0, 1.0) * l2CyclesPerByte +
              std::clamp(bytes / double(program.target.l2Bytes) - usableL2Share, 0.0, 1.0) * l3CyclesPerByte);
    // Tiles that are all whole have static sizes and no masks.
    double tiles = std::ceil(share / tile);
    bool isEven = extent.isStatic() && std::fmod(steps, tile) == 0 &&
                  tiles * tile <= toleratedImbalance * share &&
                  !limitsTasks(double(tile), steps, cycles);
    total *= isEven ? tiles : unevenTilePenalty * std::max(share / tile, 1.0);
    if (total < bestCycles) {
      bestCycles = total;
      kernel.tile = tile;
      kernel.granule = isEven ? tile : 1;
    }
  };
  for (int64_t tile = 1; tile < share; tile *= 2)
    consider(tile);
  if (share >= productTile)
    consider(productTile);
  consider(std::max(1.0, share));
}

/// Whether the nest adds whole rows at computed positions, as the adjoint of an embedding does.
bool isScatterOfRows(const Nest &nest) {
  const Write &write = nest.writes[0];
  return nest.writes.size() == 1 && write.accumulates() && !write.indices.empty() &&
         write.indices[0]->loops && write.indices[0]->loops != nest.allLoops() &&
         llvm::none_of(LinearForm(write.indices[0]).terms,
                       [](auto &term) { return term.first->is(ExprNode::Kind::Loop); });
}

/// For a lone nest, which has nothing to keep in cache. This prices one thread's share of each
/// loop, and divides the cheapest. A small nest stays whole; one of dynamic size decides when it
/// runs.
void divideNest(NestProgram &program, Kernel &kernel) {
  Nest &nest = *kernel.stages[0];
  LoopSpace space = program.spaceOf(nest);
  double bytes = 0, threads = program.target.threads;
  for (Value array : llvm::concat<Value>(nest.inputs(), nest.outputs()))
    bytes += std::min(program.bytesOf(array), sizeof(double) * nest.iterations());
  double cycles = estimateCycles(nest, space, program.target) + bytes * l2CyclesPerByte;
  if (product(nest.sizes).isStatic() && cycles < 2 * cyclesPerTask)
    return;

  double bestCycles = product(nest.sizes).isStatic() ? cycles : INFINITY;
  for (auto [loop, size] : llvm::enumerate(nest.sizes)) {
    // Tasks that each took some columns would all visit every row, and share its cache lines.
    if (!canSweep(program, nest, loop) ||
        (isScatterOfRows(nest) && !(nest.writes[0].indices[0]->loops & loopBit(loop))))
      continue;
    StageModel model(program, nest, loop);
    double steps = size.estimate();
    int64_t granule = granuleFor(model.narrowest);
    int64_t share = llvm::alignTo(int64_t(std::ceil(steps / threads)), granule);
    // How many neighbouring elements a task gets. The bound is for a loop with no known stride.
    double run = std::min(model.narrowest, 1e6) * share;
    double total =
        model.tileCycles(std::min<double>(share, steps)) + model.sharedBytes * l3CyclesPerByte +
        passesOverPartialSum * model.summedBytes * l3CyclesPerByte +
        bytes * l2CyclesPerByte * std::min(1.0, share / steps) * (1 + shortRunElements / run);
    if (total >= innerLoopMargin * bestCycles)
      continue;
    bestCycles = total;
    nest.swept = loop;
    bool isEven = size.isStatic() && *size.constant() % share == 0 &&
                  !limitsTasks(double(share), steps, cycles);
    kernel.tile = isEven ? share : largestTile;
    kernel.granule = isEven ? share : granule;
    if (model.summedBytes > 0 && space.loops().size() == 1 &&
        (!size.isStatic() || nest.iterations() > maxTermsPerTile * threads)) {
      kernel.tile = std::max<int64_t>(maxTermsPerTile * steps / nest.iterations(), granule);
      kernel.granule = granule;
    }
  }
  kernel.ownsRows = !nest.swept && isScatterOfRows(nest);
}

} // namespace

void chooseTiles(NestProgram &program, Kernel &kernel) {
  if (kernel.stages.size() > 1)
    tileSweep(program, kernel);
  else
    divideNest(program, kernel);
}

} // namespace mlir::ad::codegen

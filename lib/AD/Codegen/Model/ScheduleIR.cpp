#include "Model/ScheduleIR.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::ad::codegen {
namespace {

/// Interleaved rows must promise to take at most this share of the time, since the model does not
/// see that they are harder on the cache.
constexpr double interleavingMargin = 0.8;

/// A kernel that runs once and has no longer nest is brief.
constexpr double mostBriefIterations = 256;

/// With the time to bring each operand in once from the second-level cache.
double cyclesPerIteration(const Nest &nest, const Target &target) {
  LoopSpace space(nest, [](Value array) { return Layout::dense(Launch::shapeOf(array)); });
  double cycles = estimateCycles(nest, space, target);
  for (Value array : llvm::concat<Value>(nest.inputs(), nest.outputs()))
    if (Launch::argumentOf(array))
      cycles += std::min(product(Launch::shapeOf(array)).estimate(), nest.iterations()) *
                elementBytes(getElementTypeOrSelf(array)) * l2CyclesPerByte;
  return cycles / std::max(nest.iterations(), 1.0);
}

LoopSpace spaceOf(const Launch &launch, const Nest &nest, std::optional<Tile> tile) {
  return {nest, [&](Value array) { return launch.layoutOf(array); }, tile};
}

void chooseLocalLayout(Launch &launch, const Target &target) {
  auto cyclesIf = [&](bool interleaves) {
    launch.launch.setInterleaved(interleaves);
    Tile whole{0, launch.tile, double(launch.tile)};
    double cycles = 0;
    for (const Nest &nest : launch.stages)
      cycles += estimateCycles(nest, spaceOf(launch, nest, whole), target);
    return cycles;
  };
  launch.launch.setInterleaved(!launch.locals.empty() &&
                               cyclesIf(true) < interleavingMargin * cyclesIf(false));
}

bool isBrief(const Launch &launch) {
  return !launch.launch->getParentOfType<LoopLikeOpInterface>() &&
         llvm::all_of(launch.stages, [](const Nest &nest) {
           return product(nest.sizes).isStatic() && nest.iterations() <= mostBriefIterations;
         });
}

void scheduleNest(kernel::NestOp op, const Nest &nest, const LoopSpace &space,
                  const Target &target) {
  Builder builder(op);
  op.setCyclesAttr(builder.getF64FloatAttr(cyclesPerIteration(nest, target)));
  if (std::optional<ProductSchedule> product = chooseProductSchedule(nest, space, target))
    return op.setProductAttr(builder.getAttr<kernel::ProductAttr>(
        product->row, product->column, product->tile.rows, product->tile.vectors));
  Schedule loops = chooseSchedule(nest, space, target);
  if (op.getParentOp().getBrief())
    loops.lanes = std::min(loops.lanes, loops.registerLanes);
  op.setLoopsAttr(builder.getAttr<kernel::LoopsAttr>(
      builder.getDenseI64ArrayAttr(llvm::to_vector_of<int64_t>(loops.order)), loops.vectorLoop,
      loops.lanes));
  if (std::optional<Transposition> copy = chooseTransposition(nest, space, target))
    op.setTranspositionAttr(
        builder.getAttr<kernel::TranspositionAttr>(copy->row, copy->column, copy->side));
}

} // namespace

void scheduleKernel(kernel::LaunchOp op, const Target &target) {
  Launch launch(op);
  chooseLocalLayout(launch, target);
  op.setBrief(isBrief(launch));
  // Stands for the height of a tile that only the run decides.
  Block unknowns;
  Size height(unknowns.addArgument(IndexType::get(op.getContext()), op.getLoc()));
  std::optional<Tile> tile;
  if (launch.tile)
    tile = launch.tileAt(0, [&] { return height; }, target);
  for (const Nest &nest : launch.stages)
    scheduleNest(launch.opOf(nest), nest, spaceOf(launch, nest, tile), target);
}

FailureOr<StageSchedule> readSchedule(kernel::NestOp op, const Nest &nest, const LoopSpace &space,
                                      const Target &target) {
  StageSchedule schedule;
  SmallVector<unsigned> loops = space.loops();
  if (kernel::ProductAttr product = op.getProductAttr()) {
    if (llvm::is_contained(loops, product.getColumn()) &&
        llvm::is_contained(loops, product.getRow().value_or(product.getColumn())))
      schedule.product = matchProduct(nest, space, product.getColumn(), product.getRow());
    if (!schedule.product)
      return op.emitOpError("is not a matrix product with that row and column");
    schedule.product->tile = {product.getRows(), product.getVectors(), 0};
    return schedule;
  }
  kernel::LoopsAttr given = op.getLoopsAttr();
  schedule.loops = {llvm::to_vector_of<unsigned>(given.getOrder().asArrayRef()), given.getVector(),
                    given.getLanes()};
  if (!std::ranges::is_permutation(schedule.loops.order, loops))
    return op.emitOpError("needs an order of the loops [") << ArrayRef(loops) << "]";
  if (given.getVector() && !canVectorize(space, *given.getVector()))
    return op.emitOpError("cannot have that vector loop, since its lanes might write one element");
  if (kernel::TranspositionAttr copy = op.getTranspositionAttr()) {
    schedule.transposition = chooseTransposition(nest, space, target);
    if (!schedule.transposition || schedule.transposition->row != copy.getRow() ||
        schedule.transposition->column != copy.getColumn())
      return op.emitOpError("is not a transposition of that row and column");
    schedule.transposition->side = copy.getSide();
  }
  return schedule;
}

} // namespace mlir::ad::codegen

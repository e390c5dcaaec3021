#include "Model/Forall.h"

#include "Model/Schedule.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::codegen {
namespace {

/// The guess for a loop whose trip count is not known.
constexpr int64_t typicalSteps = 16;
/// To move one element of each lane between a row and a private array.
constexpr double cyclesPerRowElement = 3;

/// The bytes of the widest float, which decides how many lanes a register has.
int64_t widestFloat(kernel::ForallOp forall) {
  int64_t widest = 0;
  forall.getBody().walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      if (isa<FloatType>(getElementTypeOrSelf(type)))
        widest = std::max(widest, elementBytes(getElementTypeOrSelf(type)));
  });
  // Narrower floats compute in f32.
  return widest == 0 ? 8 : std::max<int64_t>(widest, 4);
}

int64_t lengthOfRow(Operation *move) {
  return cast<MemRefType>(move->getOperand(0).getType()).getNumElements();
}

/// Counts each op as often as it runs, and both sides of a branch.
double sumOver(Block &block, function_ref<double(Operation *)> costOf) {
  double total = 0;
  for (Operation &op : block) {
    double cost = op.hasTrait<OpTrait::IsTerminator>() ? 0 : costOf(&op);
    for (Region &region : op.getRegions())
      for (Block &nested : region)
        cost += sumOver(nested, costOf);
    total +=
        cost * double(isa<LoopLikeOpInterface>(op) ? countSteps(&op).value_or(typicalSteps) : 1);
  }
  return std::min(total, 0x1p50);
}

} // namespace

std::optional<int64_t> countSteps(Operation *loop) {
  auto counted = dyn_cast<scf::ForOp>(loop);
  std::optional<APInt> steps = counted ? counted.getStaticTripCount() : std::nullopt;
  return steps ? std::optional<int64_t>(steps->getLimitedValue(INT64_MAX)) : std::nullopt;
}

bool hasOpenLoop(Operation *op) {
  return op
      ->walk([](LoopLikeOpInterface loop) {
        return countSteps(loop) ? WalkResult::advance() : WalkResult::interrupt();
      })
      .wasInterrupted();
}

double cyclesOf(Block &block) {
  return sumOver(block, [](Operation *op) -> double {
    if (isa<kernel::LoadRowOp, kernel::StoreRowOp>(op))
      return cyclesPerRowElement * double(lengthOfRow(op));
    if (isNestArithmetic(op))
      return cyclesOf(op);
    return op->getNumOperands() > 0;
  });
}

int64_t countFlops(kernel::ForallOp forall) {
  return int64_t(sumOver(forall.getBody().front(), [](Operation *op) -> double {
    return isNestArithmetic(op) && isa<FloatType>(op->getResult(0).getType());
  }));
}

int64_t countBytes(kernel::ForallOp forall) {
  return int64_t(sumOver(forall.getBody().front(), [](Operation *op) -> double {
    for (Value operand : op->getOperands())
      if (isa<MemRefType>(operand.getType()) && isa<BlockArgument>(operand))
        return double(elementBytes(getElementTypeOrSelf(operand)) *
                      (isa<kernel::LoadRowOp, kernel::StoreRowOp>(op) ? lengthOfRow(op) : 1));
    return 0;
  }));
}

void scheduleForall(kernel::ForallOp forall, const Target &target) {
  int64_t perRegister = target.vectorBytes / widestFloat(forall), lanes = perRegister;
  if (std::optional<int64_t> count = getConstantIntValue(forall.getInputs().front()))
    lanes = std::min<int64_t>(lanes, llvm::PowerOf2Ceil(std::max<int64_t>(*count, 2)));
  forall.setLanes(lanes);
  double cycles = cyclesOf(forall.getBody().front()) / double(std::min(lanes, perRegister));
  forall.setCycles(APFloat(cycles));
}

} // namespace mlir::ad::codegen

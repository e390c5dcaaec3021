#include "Model/Forall.h"

#include "Model/Schedule.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::codegen {
namespace {

/// The guess for a loop whose trip count is not known.
constexpr int64_t typicalSteps = 16;
/// To move one element of each lane between a row and a private array.
constexpr double cyclesPerRowElement = 3;

/// With 32 registers, a body of up to 100 ops gains from 4 registers a value, and one of 400
/// from 2. Measured on Zen 5, with Newton's method and with Runge-Kutta steps and their adjoints.
constexpr int64_t opsPerRegister = 50;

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

/// How many registers a value should take. Each step of a small loop waits for the one before it,
/// and several registers fill that time. Without a loop the processor overlaps groups by itself.
int64_t countRegisters(kernel::ForallOp forall, const Target &target) {
  int64_t ops = 0, privateElements = 0;
  bool hasLoop = false;
  forall.getBody().walk([&](Operation *op) {
    hasLoop |= isa<LoopLikeOpInterface>(op);
    ops += isNestArithmetic(op) && !op->getResult(0).getType().isIndex();
    if (auto array = dyn_cast<memref::AllocaOp>(op))
      privateElements += array.getType().getNumElements();
  });
  int64_t registers = hasLoop ? 4 : 1;
  while (registers > 1 && (ops * registers * registers > opsPerRegister * target.vectorRegisters ||
                           privateElements * registers * target.vectorBytes > target.l2Bytes / 4))
    registers /= 2;
  return registers;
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
  double cycles = cyclesOf(forall.getBody().front()) / double(perRegister);
  std::optional<int64_t> count = getConstantIntValue(forall.getInputs().front());
  // Wider groups must leave one for each thread, if the work is worth threads.
  int64_t widest = !count                                        ? 2 * perRegister
                   : cycles * double(*count) < 2 * cyclesPerTask ? *count
                                                                 : *count / target.threads;
  for (int64_t most = perRegister * countRegisters(forall, target);
       2 * lanes <= std::min(most, widest);)
    lanes *= 2;
  if (count)
    lanes = std::min<int64_t>(lanes, llvm::PowerOf2Ceil(std::max<int64_t>(*count, 2)));
  forall.setLanes(lanes);
  forall.setCycles(APFloat(cycles * double(perRegister) / double(std::min(lanes, perRegister))));
}

} // namespace mlir::ad::codegen

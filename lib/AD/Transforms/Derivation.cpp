#include "AD/Transforms/Derivation.h"

#include "AD/Tape/StepSizes.h"
#include "AD/Transforms/DeadCode.h"
#include "AD/Upstream/CommonOps.h"

using namespace mlir;
using namespace mlir::ad;

Positions ad::getOthers(ArrayRef<int64_t> positions, int64_t count) {
  BitVector isOther(count, true);
  for (int64_t position : positions)
    isOther.reset(position);
  return Positions(isOther.set_bits_begin(), isOther.set_bits_end());
}

Positions ad::getFloats(TypeRange types) {
  Positions floats;
  for (auto [position, type] : llvm::enumerate(types))
    if (isDifferentiable(type))
      floats.push_back(position);
  return floats;
}

void ad::finishFunction(func::FuncOp function, ValueRange results) {
  auto builder = OpBuilder::atBlockEnd(&function.front());
  func::ReturnOp::create(builder, function.getLoc(), results);
  function.setType(
      builder.getFunctionType(function.front().getArgumentTypes(), results.getTypes()));
}

void Derivation::finish(func::FuncOp function, ValueRange results) {
  finishFunction(function, results);
  emitted.push_back(function);
}

void ad::simplifyDerived(func::FuncOp function, CallGraph &calls) {
  resolveSizes(function);
  eliminateCommonOps(function);
  eraseDeadCode(function, calls);
}

void Derivation::simplifyEmitted() {
  for (func::FuncOp function : std::exchange(emitted, {}))
    simplifyDerived(function, calls);
}

#include "Simplify/Rewrites.h"

#include "AD/Builders/Inline.h"

#include "mlir/Dialect/MLProgram/IR/MLProgram.h"

namespace mlir::ad::codegen {

LogicalResult inlineGlobals(ModuleOp module) {
  SymbolTableCollection tables;
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (!isa_and_present<ml_program::MLProgramDialect>(op->getDialect()) ||
        isa<ml_program::GlobalOp>(op))
      return success();
    if (!isa<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(op))
      return op->emitOpError("cannot be compiled, since compiled code keeps no state between "
                             "calls; pass the state as an argument, and return it");
    auto global = tables.lookupNearestSymbolFrom<ml_program::GlobalOp>(
        op, op->getAttrOfType<SymbolRefAttr>("global"));
    auto value = dyn_cast_if_present<TypedAttr>(global.getValueAttr());
    if (!value || !arith::ConstantOp::isBuildableWith(value, op->getResult(0).getType()))
      return op->emitOpError("needs a global whose initial value is a constant of its type");
    OpBuilder builder(op);
    replaceOp(op, arith::ConstantOp::create(builder, op->getLoc(), value).getResult());
    return success();
  });
  if (result.wasInterrupted())
    return failure();
  for (auto global : llvm::make_early_inc_range(module.getOps<ml_program::GlobalOp>()))
    global.erase();
  return success();
}

} // namespace mlir::ad::codegen

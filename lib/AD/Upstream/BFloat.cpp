#include "AD/Upstream/BFloat.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

void ad::defineBFloatTruncation(ModuleOp module) {
  StringRef name = "__truncsfbf2";
  auto isBFloat = [](Type type) { return getElementTypeOrSelf(type).isBF16(); };
  WalkResult search = module.walk([&](Operation *op) {
    return llvm::any_of(op->getOperandTypes(), isBFloat) ? WalkResult::interrupt()
                                                         : WalkResult::advance();
  });
  if (!search.wasInterrupted() || module.lookupSymbol(name))
    return;
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto function =
      func::FuncOp::create(builder, module.getLoc(), name,
                           builder.getFunctionType(builder.getF32Type(), builder.getBF16Type()));
  function.setPrivate();
  builder.setInsertionPointToEnd(function.addEntryBlock());
  Value narrow = arith::TruncFOp::create(builder, module.getLoc(), builder.getBF16Type(),
                                         function.getArgument(0));
  func::ReturnOp::create(builder, module.getLoc(), narrow);
}

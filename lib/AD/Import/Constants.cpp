#include "AD/Import/Lift.h"

#include "AD/Builders/Inline.h"
#include "AD/IR/ADOps.h"
#include "AD/Import/Calls.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::ad;

LogicalResult ad::liftConstants(func::FuncOp function, bool includesSplats) {
  auto isWeight = [&](Operation *op) {
    auto constant = dyn_cast<arith::ConstantOp>(op);
    return constant && isa<RankedTensorType>(constant.getType()) &&
           isDifferentiable(constant.getType()) &&
           (includesSplats || !isa<SplatElementsAttr>(constant.getValue()));
  };
  std::string name = (function.getName() + "_constants").str();
  if (SymbolTable::lookupSymbolIn(function->getParentOp(), name))
    return emitError(function.getLoc())
           << "cannot add '@" << name << "': the module already has that name";
  FailureOr<SmallVector<func::CallOp>> callers = findCallers(function);
  if (failed(callers) || failed(inlineCallsThatReach(function, "holds a constant", isWeight)))
    return failure();

  ImplicitLocOpBuilder b(function.getLoc(), function.getContext());
  b.setInsertionPointAfter(function);
  auto holder = func::FuncOp::create(b, name, b.getFunctionType({}, {}));
  b.setInsertionPointToEnd(holder.addEntryBlock());
  SmallVector<Value> values;
  DenseMap<std::pair<Attribute, Attribute>, Value> arguments;
  function.walk([&](arith::ConstantOp constant) {
    if (!isWeight(constant))
      return;
    // One resource is one weight, wherever it is used. Equal literals are one only if inlining has
    // copied them from one place.
    bool isResource = isa<DenseResourceElementsAttr>(constant.getValue());
    Value &argument =
        arguments[{constant.getValue(), isResource ? Attribute() : Attribute(constant.getLoc())}];
    if (!argument) {
      (void)function.insertArgument(function.getNumArguments(), constant.getType(), {},
                                    constant.getLoc());
      argument = function.getArguments().back();
      values.push_back(b.clone(*constant)->getResult(0));
    }
    replaceOp(constant, argument);
  });
  func::ReturnOp::create(b, values);
  holder.setType(b.getFunctionType({}, ValueRange(values).getTypes()));
  if (values.empty())
    return emitError(function.getLoc())
           << "'@" << function.getName() << "' holds no constant tensor of floats to lift"
           << (includesSplats ? "" : "; splats=true also lifts those of one repeated number");
  for (func::CallOp call : *callers) {
    b.setInsertionPoint(call);
    call.getOperandsMutable().append(func::CallOp::create(b, holder, ValueRange()).getResults());
  }
  return success();
}

// Replaces each tape by its residuals.

#include "AD/Transforms/Program.h"

#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

struct FlattenTape : OpConversionPattern<TapeOp> {
  using OpConversionPattern::OpConversionPattern;
  LogicalResult matchAndRewrite(TapeOp op, OneToNOpAdaptor adaptor,
                                ConversionPatternRewriter &rewriter) const override {
    SmallVector<Value> residuals;
    for (ValueRange values : adaptor.getResiduals())
      llvm::append_range(residuals, values);
    rewriter.replaceOpWithMultiple(op, {ValueRange(residuals)});
    return success();
  }
};

struct FlattenUntape : OpConversionPattern<UntapeOp> {
  using OpConversionPattern::OpConversionPattern;
  LogicalResult matchAndRewrite(UntapeOp op, OneToNOpAdaptor adaptor,
                                ConversionPatternRewriter &rewriter) const override {
    SmallVector<ValueRange> groups;
    ValueRange rest = adaptor.getTape();
    for (Type type : op.getResultTypes()) {
      SmallVector<Type> flat;
      if (failed(getTypeConverter()->convertType(type, flat)))
        return failure();
      groups.push_back(rest.take_front(flat.size()));
      rest = rest.drop_front(flat.size());
    }
    rewriter.replaceOpWithMultiple(op, groups);
    return success();
  }
};

} // namespace

LogicalResult ad::flattenTapes(ModuleOp module) {
  TypeConverter converter;
  converter.addConversion([](Type type) { return type; });
  converter.addConversion([&](TapeType tape, SmallVectorImpl<Type> &flat) {
    return converter.convertTypes(tape.getResiduals(), flat);
  });
  auto isLegal = [&](Operation *op) {
    auto function = dyn_cast<func::FuncOp>(op);
    return function ? converter.isSignatureLegal(function.getFunctionType())
                    : converter.isLegal(op);
  };
  SmallVector<Operation *> users;
  for (Operation &user : module.getOps())
    if (user.walk([&](Operation *op) { return WalkResult(success(isLegal(op))); }).wasInterrupted())
      users.push_back(&user);
  if (users.empty())
    return success();

  MLIRContext *context = module.getContext();
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal(isLegal);
  RewritePatternSet patterns(context);
  patterns.add<FlattenTape, FlattenUntape>(converter, context);
  populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(patterns, converter);
  populateCallOpTypeConversionPattern(patterns, converter);
  populateReturnOpTypeConversionPattern(patterns, converter);
  scf::populateSCFStructuralTypeConversions(converter, patterns);
  return applyFullConversion(users, target, std::move(patterns));
}

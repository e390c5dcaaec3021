#include "Lower/ToLLVM.h"

#include "AD/Upstream/BFloat.h"
#include "AD/Upstream/Masks.h"
#include "Emit/Kernel.h"
#include "Lower/Arithmetic.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::ad::codegen {
namespace {

/// Declares the functions of the C library that the expansions call.
LogicalResult declareCallees(ModuleOp module, const DenseSet<Operation *> &ownCalls) {
  SymbolTable symbols(module);
  WalkResult result = module.walk([&](func::CallOp call) -> WalkResult {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee) {
      callee = func::FuncOp::create(call.getLoc(), call.getCallee(), call.getCalleeType());
      callee.setPrivate();
      symbols.insert(callee);
    } else if (!ownCalls.contains(call) && callee.getFunctionType() != call.getCalleeType()) {
      return callee.emitError("the code needs the C library's '")
             << call.getCallee() << "'; rename this function";
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

LogicalResult convert(ModuleOp module) {
  MLIRContext *context = module.getContext();
  RewritePatternSet expansions(context);
  arith::populateCeilFloorDivExpandOpsPatterns(expansions);
  arith::populateExpandBFloat16Patterns(expansions);
  walkAndApplyPatterns(module, std::move(expansions));

  ConversionConfig config;
  config.allowPatternRollback = false;
  config.foldingMode = DialectConversionFoldingMode::Never;
  RewritePatternSet loops(context);
  populateSCFToControlFlowConversionPatterns(loops);
  ConversionTarget unstructured(*context);
  unstructured.addIllegalDialect<scf::SCFDialect>();
  unstructured.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  if (failed(applyPartialConversion(module, unstructured, std::move(loops), config)))
    return failure();

  LLVMTypeConverter converter(context);
  SymbolTableCollection symbols;
  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  index::populateIndexToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  populateComplexToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns, &symbols);
  populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp, kernel::CheckOp, kernel::StringOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns), config)))
    return failure();
  SmallVector<UnrealizedConversionCastOp> casts, remaining;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts, &remaining);
  if (!remaining.empty())
    return remaining[0].emitError("cannot compile a value of type ") << remaining[0].getType(0);
  return success();
}

/// Turns checks into branches that report the fault and return.
class FaultLowering {
public:
  explicit FaultLowering(ModuleOp module)
      : module(module), builder(module.getLoc(), module.getContext()) {}

  void lower(LLVM::LLVMFuncOp function) {
    function.walk([&](kernel::StringOp text) {
      builder.setInsertionPoint(text);
      text.replaceAllUsesWith(string(text.getText()));
      text.erase();
    });
    Block *exit = nullptr;
    // From the back, so that each split moves few ops.
    auto checks = llvm::to_vector(function.getOps<kernel::CheckOp>());
    for (kernel::CheckOp check : llvm::reverse(checks)) {
      builder.setLoc(check.getLoc());
      exit = exit ? exit : addExit(function);
      Block *before = check->getBlock(), *after = before->splitBlock(check);
      Block *fault = check.getStatus() == AD_OK ? exit : addReport(function, check, exit);
      builder.setInsertionPointToEnd(before);
      LLVM::CondBrOp::create(builder, check.getCondition(), after, {}, fault, {},
                             std::pair(1 << 20, 1));
      check.erase();
    }
  }

private:
  Type pointerType() { return LLVM::LLVMPointerType::get(builder.getContext()); }
  Value number(int64_t value) {
    return LLVM::ConstantOp::create(builder, builder.getI64Type(), value);
  }

  Value field(LLVM::LLVMFuncOp function, Type type, size_t offset) {
    Value address =
        LLVM::GEPOp::create(builder, pointerType(), builder.getI8Type(), function.getArgument(0),
                            ArrayRef<LLVM::GEPArg>{int32_t(offset)});
    return LLVM::LoadOp::create(builder, type, address);
  }

  Value string(const Twine &text) {
    std::string bytes = text.str() + '\0';
    LLVM::GlobalOp &global = strings[bytes];
    if (!global) {
      auto atTop = OpBuilder::atBlockBegin(module.getBody());
      global = LLVM::GlobalOp::create(
          atTop, module.getLoc(), LLVM::LLVMArrayType::get(builder.getI8Type(), bytes.size()),
          /*isConstant=*/true, LLVM::Linkage::Private, "ad.text." + std::to_string(strings.size()),
          builder.getStringAttr(bytes));
    }
    return LLVM::AddressOfOp::create(builder, global);
  }

  /// An entry point returns the status. Other callers look at the context, and not at the result.
  Block *addExit(LLVM::LLVMFuncOp function) {
    Block *exit = builder.createBlock(&function.getBody(), function.getBody().end());
    Type type = function.getFunctionType().getReturnType();
    SmallVector<Value> results;
    if (type.isInteger(64))
      results.push_back(field(function, type, offsetof(AdContext, status)));
    else if (!isa<LLVM::LLVMVoidType>(type))
      results.push_back(LLVM::PoisonOp::create(builder, type));
    LLVM::ReturnOp::create(builder, results);
    return exit;
  }

  Block *addReport(LLVM::LLVMFuncOp function, kernel::CheckOp check, Block *exit) {
    Block *report = builder.createBlock(exit);
    std::string place = describeLocation(check.getLoc());
    SmallVector<Value> operands{field(function, pointerType(), offsetof(AdContext, fail)),
                                function.getArgument(0), number(check.getStatus()),
                                string(place + (place.empty() ? "" : ": ") + check.getMessage()),
                                number(check.getDetails().size())};
    llvm::append_range(operands, check.getDetails());
    operands.append(2 - check.getDetails().size(), number(0));
    auto type = LLVM::LLVMFunctionType::get(
        LLVM::LLVMVoidType::get(builder.getContext()),
        SmallVector<Type>(ValueRange(operands).drop_front().getTypes()));
    LLVM::CallOp::create(builder, type, operands);
    LLVM::BrOp::create(builder, exit);
    return report;
  }

  ModuleOp module;
  ImplicitLocOpBuilder builder;
  llvm::StringMap<LLVM::GlobalOp> strings;
};

} // namespace

LogicalResult lowerToLLVM(ModuleOp module, const Target &target, bool checksNaN) {
  DenseSet<Operation *> ownCalls;
  module.walk([&](func::CallOp call) { ownCalls.insert(call); });
  Library library(module);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (function.isDeclaration())
      continue;
    widenHalves(function);
    if (checksNaN)
      insertNaNChecks(function);
    else
      skipUnusedSides(function);
    expandArithmetic(function, library);
  }
  defineBFloatTruncation(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPrivate() && !function.isDeclaration())
      function->setAttr("llvm.linkage",
                        LLVM::LinkageAttr::get(module.getContext(), LLVM::Linkage::Internal));
  if (failed(declareCallees(module, ownCalls)) || failed(convert(module)))
    return failure();
  if (!target.hasMasks && llvm::Triple(target.triple).isX86())
    hideComputedMasks(module);
  FaultLowering faults(module);
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    faults.lower(function);
  return success();
}

} // namespace mlir::ad::codegen

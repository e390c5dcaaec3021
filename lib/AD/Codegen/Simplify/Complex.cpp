// Splits each complex value into its two parts, so that kernels see only real numbers.

#include "Simplify/ComplexParts.h"
#include "Simplify/Rewrites.h"

#include "AD/Builders/Inline.h"
#include "AD/IR/ADOps.h"
#include "AD/Upstream/CommonOps.h"
#include "IR/KernelOps.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/DialectConversion.h"

#include <complex>

namespace mlir::ad::codegen {
namespace {

bool hasComplex(TypeRange types) { return llvm::any_of(types, isSplittable); }

bool touchesComplex(Operation *op) {
  return hasComplex(op->getOperandTypes()) || hasComplex(op->getResultTypes());
}

SmallVector<Type> splitTypes(TypeRange types) {
  SmallVector<Type> split;
  for (Type type : types)
    isSplittable(type) ? split.append(2, getPartType(type)) : split.push_back(type);
  return split;
}

SmallVector<Value> splitValues(ValueRange values) {
  SmallVector<Value> split;
  for (Value value : values)
    isSplittable(value.getType()) ? llvm::append_range(split, getParts(value))
                                  : split.push_back(value);
  return split;
}

void splitArguments(Block &block) {
  for (BlockArgument argument : llvm::to_vector(block.getArguments())) {
    if (!isSplittable(argument.getType()))
      continue;
    Parts parts;
    for (Value &part : parts)
      part = block.insertArgument(argument.getArgNumber(), getPartType(argument.getType()),
                                  argument.getLoc());
    auto builder = ImplicitLocOpBuilder::atBlockBegin(argument.getLoc(), &block);
    argument.replaceAllUsesWith(standIn(builder, argument.getType(), parts));
    block.eraseArgument(argument.getArgNumber());
  }
}

/// Replaces `op` by `split`, which has two results for each complex one.
void replaceBySplit(Operation *op, ValueRange split) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  replaceOp(op, llvm::map_to_vector(op->getResultTypes(), [&](Type type) {
              ValueRange next = split.take_front(isSplittable(type) ? 2 : 1);
              split = split.drop_front(next.size());
              return isSplittable(type) ? standIn(builder, type, {next[0], next[1]}) : next[0];
            }));
}

/// Gives `value` the type of its pairs. Its uses get a stand-in.
void retypeAsPairs(Value value) {
  Type complex = value.getType();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(value.getUses()));
  value.setType(getPairsType(complex));
  ImplicitLocOpBuilder builder(value.getLoc(), value.getContext());
  builder.setInsertionPointAfterValue(value);
  Value replacement = standInForPairs(builder, complex, value);
  for (OpOperand *use : uses)
    use->set(replacement);
}

bool isComplexArray(Value value) {
  return isa<TensorType>(value.getType()) && isSplittable(value.getType());
}

/// For an op that hands arrays to other code, or gets them from it.
void exchangePairs(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (isComplexArray(operand.get()))
      operand.set(getPairs(builder, operand.get()));
  llvm::for_each(llvm::make_filter_range(op->getResults(), isComplexArray), retypeAsPairs);
}

/// A reshape of pairs stays a view of their memory. Null for any other op.
Value reshapePairs(Operation *op) {
  Value pairs = isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)
                    ? findPairs(op->getOperand(0))
                    : nullptr;
  if (!pairs)
    return nullptr;
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  RankedTensorType from = cast<RankedTensorType>(pairs.getType()),
                   to = getPairsType(op->getResult(0).getType());
  auto withPair = [&](SmallVector<ReassociationIndices> groups) {
    // To or from rank 0, the pair takes all other dimensions, which are of size 1.
    int64_t last = std::max(from.getRank(), to.getRank()) - 1;
    groups.push_back(llvm::to_vector<2>(llvm::seq(groups.empty() ? 0 : last, last + 1)));
    return groups;
  };
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    return tensor::CollapseShapeOp::create(builder, to, pairs,
                                           withPair(collapse.getReassociationIndices()));
  auto expand = dyn_cast<tensor::ExpandShapeOp>(op);
  if (!expand)
    return tensor::CastOp::create(builder, to, pairs);
  SmallVector<OpFoldResult> sizes = expand.getMixedOutputShape();
  sizes.push_back(builder.getIndexAttr(2));
  return tensor::ExpandShapeOp::create(builder, to, pairs,
                                       withPair(expand.getReassociationIndices()), sizes);
}

/// True for an op that only moves or adds elements, and so treats both parts alike.
bool worksOnEachPart(Operation *op) {
  if (auto fill = dyn_cast<linalg::FillOp>(op))
    return fill.hasPureTensorSemantics() &&
           fill.value().getType() == getElementTypeOrSelf(fill.output());
  return isa<tensor::EmptyOp, tensor::CastOp, tensor::ExtractOp, tensor::InsertOp,
             tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::ParallelInsertSliceOp,
             tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp, tensor::ConcatOp,
             tensor::PadOp, tensor::GenerateOp, tensor::SplatOp, tensor::FromElementsOp,
             arith::SelectOp, ScatterAddOp, BarrierOp>(op);
}

void repeatForEachPart(Operation *op) {
  SmallVector<Value> results;
  for (int part : {0, 1}) {
    auto takePart = [&](Operation *user) {
      for (OpOperand &operand : user->getOpOperands())
        if (isSplittable(operand.get().getType()))
          operand.set(getParts(operand.get())[part]);
    };
    Operation *copy = OpBuilder(op).clone(*op);
    takePart(copy);
    for (Region &region : copy->getRegions()) {
      if (!isa<linalg::FillOp>(op)) {
        takePart(region.front().getTerminator());
        continue;
      }
      for (BlockArgument element : region.getArguments())
        element.setType(getPartType(element.getType()));
    }
    for (Value result : copy->getResults()) {
      result.setType(getPartType(result.getType()));
      results.push_back(result);
    }
  }
  replaceBySplit(op, results);
}

std::optional<Parts> splitConstant(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  auto emit = [&](Attribute value) -> Value {
    return arith::ConstantOp::create(builder, cast<TypedAttr>(value));
  };
  if (auto scalar = dyn_cast<complex::ConstantOp>(op))
    return Parts{emit(scalar.getValue()[0]), emit(scalar.getValue()[1])};
  auto constant = dyn_cast<arith::ConstantOp>(op);
  auto dense = constant ? dyn_cast<DenseElementsAttr>(constant.getValue()) : nullptr;
  if (!dense)
    return std::nullopt;
  SmallVector<APFloat> real, imaginary;
  for (const std::complex<APFloat> &element : dense.getValues<std::complex<APFloat>>()) {
    real.push_back(element.real());
    imaginary.push_back(element.imag());
    if (dense.isSplat())
      break;
  }
  auto type = cast<ShapedType>(getPartType(dense.getType()));
  return Parts{emit(DenseElementsAttr::get(type, real)),
               emit(DenseElementsAttr::get(type, imaginary))};
}

void splitBlock(Block &block);

void splitRegions(Operation *op) {
  for (Region &region : op->getRegions())
    llvm::for_each(region, splitBlock);
}

/// For a block whose parent now has two operands and results for each complex one.
void splitBody(Block &body) {
  splitArguments(body);
  splitBlock(body);
  body.getTerminator()->setOperands(splitValues(body.getTerminator()->getOperands()));
}

void splitControlFlow(Operation *op) {
  OperationState state(op->getLoc(), op->getName(), splitValues(op->getOperands()),
                       splitTypes(op->getResultTypes()), op->getAttrDictionary().getValue());
  state.attributes.erase("arg_attrs");
  state.attributes.erase("res_attrs");
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *split = OpBuilder(op).create(state);
  if (auto forall = dyn_cast<scf::ForallOp>(split))
    forall.getProperties().operandSegmentSizes.back() = int32_t(split->getNumResults());
  for (Region &region : split->getRegions())
    llvm::for_each(region, splitBody);
  replaceBySplit(op, split->getResults());
}

void splitStructured(linalg::LinalgOp op) {
  SmallVector<AffineMap> maps;
  for (auto [type, map] : llvm::zip_equal(op->getOperandTypes(), op.getIndexingMapsArray()))
    maps.append(isSplittable(type) ? 2 : 1, map);
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto split = linalg::GenericOp::create(
      builder, splitTypes(op->getResultTypes()), splitValues(op.getDpsInputs()),
      splitValues(op.getDpsInits()), maps, op.getIteratorTypesArray());
  for (Value init : op->getOperands().drop_front(op.getBlock()->getNumArguments()))
    op.getBlock()->addArgument(getElementTypeOrSelf(init), op.getLoc());
  split.getRegion().takeBody(op->getRegion(0));
  splitBody(*split.getBody());
  replaceBySplit(op, split.getResults());
  separateProducts(split);
}

/// An op that is none of these keeps its complex values, and runs as plain loops.
void splitOp(Operation *op) {
  if (!touchesComplex(op))
    return splitRegions(op);
  if (isa<complex::CreateOp>(op))
    return replaceBySplit(op, op->getOperands());
  if (isa<complex::ReOp, complex::ImOp>(op))
    return replaceOp(op, getParts(op->getOperand(0))[isa<complex::ImOp>(op)]);
  if (isa<tensor::DimOp, tensor::RankOp>(op))
    return op->setOperand(0, getParts(op->getOperand(0))[0]);
  if (std::optional<Parts> parts = splitConstant(op))
    return replaceBySplit(op, *parts);
  if (Value pairs = reshapePairs(op)) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    return replaceOp(op, standInForPairs(builder, op->getResult(0).getType(), pairs));
  }
  if (isa<kernel::HostCallOp, kernel::RoutineOp>(op))
    return exchangePairs(op);
  if (isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp, scf::ForallOp,
          scf::ExecuteRegionOp, func::CallOp>(op))
    return splitControlFlow(op);
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (structured && structured.hasPureTensorSemantics() && !worksOnEachPart(op))
    return splitStructured(structured);
  if (!isa<linalg::FillOp>(op))
    splitRegions(op);
  if (worksOnEachPart(op))
    repeatForEachPart(op);
}

void splitBlock(Block &block) {
  for (Operation *op : SmallVector<Operation *>(llvm::make_pointer_range(block)))
    splitOp(op);
}

/// Callers see interleaved arrays, and scalars that are still complex.
void splitEntry(func::FuncOp entry) {
  llvm::for_each(llvm::make_filter_range(entry.getArguments(), isComplexArray), retypeAsPairs);
  splitBlock(entry.front());
  Operation *ending = entry.front().getTerminator();
  for (OpOperand &result : ending->getOpOperands())
    if (isComplexArray(result.get()))
      entry.setResultAttr(result.getOperandNumber(), pairsAttrName,
                          UnitAttr::get(entry.getContext()));
  exchangePairs(ending);
}

/// Leaves only the ops that make a complex number of its parts, or take one of them.
LogicalResult expandFunctions(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  RewritePatternSet patterns(context);
  populateComplexToStandardConversionPatterns(patterns);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa<complex::ComplexDialect>(op->getDialect()) ||
           isa<complex::CreateOp, complex::ReOp, complex::ImOp, complex::ConstantOp,
               complex::BitcastOp>(op);
  });
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(function, target, std::move(patterns), config);
}

bool usesComplex(func::FuncOp function) {
  auto find = [](Operation *op) { return WalkResult(success(!touchesComplex(op))); };
  return hasComplex(function.getArgumentTypes()) || function.walk(find).wasInterrupted();
}

void eraseDeadOps(func::FuncOp function) {
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace

LogicalResult splitComplex(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isDeclaration() || !usesComplex(function))
      continue;
    if (failed(expandFunctions(function)))
      return failure();
    Block &body = function.front();
    if (function.isPrivate()) {
      function.removeArgAttrsAttr();
      function.removeResAttrsAttr();
      splitBody(body);
    } else {
      splitEntry(function);
    }
    function.setType(FunctionType::get(module.getContext(), body.getArgumentTypes(),
                                       body.getTerminator()->getOperandTypes()));
    eraseDeadOps(function);
    resolveStandIns(function);
    eliminateCommonOps(function);
  }
  return success();
}

} // namespace mlir::ad::codegen

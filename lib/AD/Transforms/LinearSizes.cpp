// Finds the sizes of linear values, which a transpose needs and never computes.

#include "AD/Analysis/Shapes.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/Derivation.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

bool Derivation::hasResidualSizes(func::FuncOp function, const Positions &linear) {
  Reached values = flows.findDependents(function, linear, Flow::Linear);
  bool statesSizes = false, asksSizes = false;
  function.walk([&](Operation *op) {
    statesSizes |= isa<SizedOp>(op);
    asksSizes |= isa<tensor::DimOp, tensor::RankOp>(op) && values.contains(op->getOperand(0));
  });
  return !asksSizes && (statesSizes || llvm::none_of(values.keys(), [](Value value) {
                          return value && hasDynamicSize(value.getType()) &&
                                 !value.getDefiningOp<ZeroOp>();
                        }));
}

// A linear function is its own derivative. The JVP at zero states every size, and computes them in
// a primal of which nothing else is used.
func::FuncOp Derivation::addResidualSizes(func::FuncOp function, const Positions &linear) {
  Positions results = flows.getDependentResults(function, linear, Flow::Linear);
  func::FuncOp derivative = jvp(function, linear, results);
  if (!derivative)
    return nullptr;
  func::FuncOp sized = program.createFunction(function, "sized", function.getArgumentTypes(), {});
  auto b = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &sized.front());
  SmallVector<Value> operands(sized.getArguments());
  for (int64_t position : linear) {
    Value tangent = operands[position];
    Sizes sizes;
    if (auto type = dyn_cast<RankedTensorType>(tangent.getType())) {
      SmallVector<Value> dynamic;
      for (int64_t count = type.getNumDynamicDims(); count > 0; --count)
        dynamic.push_back(sized.front().addArgument(b.getIndexType(), b.getLoc()));
      sizes = getMixedValues(type.getShape(), dynamic, b);
      tangent = SizedOp::create(b, tangent, dynamic);
    }
    operands[position] = createZero(b, tangent.getType(), sizes);
    operands.push_back(tangent);
  }
  ValueRange all = func::CallOp::create(b, derivative, operands).getResults();
  SmallVector<Value> returned(all.take_front(function.getNumResults()));
  for (auto [position, tangent] : llvm::zip_equal(results, all.take_back(results.size())))
    returned[position] = tangent;
  finishFunction(sized, returned);
  return sized;
}

static SizedOp findStatedSizes(Value value) {
  for (Operation *user : value.getUsers())
    if (auto sized = dyn_cast<SizedOp>(user); sized && user->getBlock() == value.getParentBlock())
      return sized;
  return nullptr;
}

static FailureOr<OpFoldResult> getLinearSize(ImplicitLocOpBuilder &builder, Value source,
                                             int64_t dim, const Linearity &linearity,
                                             function_ref<Value(Value)> lookup) {
  SizeSource found{nullptr, source, dim};
  while (found.tensor && linearity.isLinear(found.tensor)) {
    SizedOp stated = findStatedSizes(found.tensor);
    SizeSource next = traceSize(stated ? stated.getResult() : found.tensor, found.dim);
    if (next.tensor != found.tensor) {
      found = next;
      continue;
    }
    auto collapse = found.tensor.getDefiningOp<tensor::CollapseShapeOp>();
    if (!collapse)
      return emitError(source.getLoc()) << "cannot tell size " << dim << " of this linear value "
                                        << "without computing it; state it with 'ad.sized'";
    FailureOr<Sizes> factors = getLinearSizes(builder, collapse.getSrc(), linearity, lookup);
    if (failed(factors))
      return failure();
    Index product(builder, 1);
    for (ReassociationIndices group = collapse.getReassociationIndices()[found.dim];
         int64_t factor : group)
      product = product * (*factors)[factor];
    return OpFoldResult(product.getValue());
  }
  if (found.tensor)
    return getSize(builder, lookup(found.tensor), found.dim);
  auto value = dyn_cast<Value>(found.size);
  return value ? OpFoldResult(lookup(value)) : found.size;
}

FailureOr<Sizes> ad::getLinearSizes(ImplicitLocOpBuilder &builder, Value source,
                                    const Linearity &linearity, function_ref<Value(Value)> lookup) {
  Sizes sizes;
  auto type = dyn_cast<RankedTensorType>(source.getType());
  for (int64_t dim = 0; type && dim < type.getRank(); ++dim) {
    FailureOr<OpFoldResult> size = getLinearSize(builder, source, dim, linearity, lookup);
    if (failed(size))
      return failure();
    sizes.push_back(*size);
  }
  return sizes;
}

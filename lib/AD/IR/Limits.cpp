#include "AD/IR/Limits.h"

#include "AD/IR/ADOps.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ad;

/// As in NumPy.
constexpr int64_t kMaxRank = 64;
/// More than any address space holds, and few enough that no size in bytes overflows.
constexpr int kMaxElementsLog2 = 56;
/// Several rules, and LLVM, emit an op for each element of a vector.
constexpr int kMaxVectorElementsLog2 = 20;
/// Each order multiplies the size of the code by 2 to 4.
constexpr int kMaxOrder = 12;

static LogicalResult checkShapes(Operation *op, TypeRange types) {
  for (Type type : types) {
    auto shaped = dyn_cast<ShapedType>(type);
    if (!shaped || !shaped.hasRank())
      continue;
    if (shaped.getRank() > kMaxRank)
      return emitError(op->getLoc())
             << "a value has " << shaped.getRank() << " dimensions, and the limit is " << kMaxRank;
    double elements = 1;
    for (int64_t size : shaped.getShape())
      elements *= size > 0 ? double(size) : 1;
    int limit = isa<VectorType>(type) ? kMaxVectorElementsLog2 : kMaxElementsLog2;
    if (elements > std::exp2(limit))
      return emitError(op->getLoc()) << "the sizes of " << type << " multiply to more than 2^"
                                     << limit << ", which is the limit";
  }
  return success();
}

static LogicalResult checkOp(Operation *op, int depth, int maxNesting) {
  if (depth > maxNesting && op->getNumRegions() > 0)
    return emitError(op->getLoc())
           << "regions nest more than " << maxNesting << " deep here, which is the limit";
  if (failed(checkShapes(op, op->getResultTypes())))
    return failure();
  for (Region &region : op->getRegions())
    for (Block &block : region) {
      if (failed(checkShapes(op, block.getArgumentTypes())))
        return failure();
      for (Operation &nested : block)
        if (failed(checkOp(&nested, depth + 1, maxNesting)))
          return failure();
    }
  return success();
}

LogicalResult ad::checkNestingAndShapes(Operation *root, int maxNesting) {
  // Counts from the body of a function.
  return checkOp(root, isa<ModuleOp>(root) ? -1 : 0, maxNesting);
}

namespace {

/// Finds the most requests on any chain of calls.
class OrderCounter {
public:
  explicit OrderCounter(ModuleOp module) : symbols(module) {}

  FailureOr<int> count(Operation *function) {
    if (auto [known, isNew] = orders.try_emplace(function, 0); !isNew)
      return known->second;
    int highest = 0;
    WalkResult walked = function->walk([&](Operation *op) -> WalkResult {
      auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee");
      Operation *callee = name ? symbols.lookup(name.getAttr()) : nullptr;
      FailureOr<int> inner = callee ? count(callee) : 0;
      if (failed(inner))
        return failure();
      int order = *inner + isa<JvpOp, VjpOp, GradOp, LinearizeOp>(op);
      if (order > kMaxOrder)
        return emitError(op->getLoc())
               << "this is a derivative of order " << order << ", and the limit is " << kMaxOrder;
      highest = std::max(highest, order);
      return success();
    });
    if (walked.wasInterrupted())
      return failure();
    return orders[function] = highest;
  }

private:
  SymbolTable symbols;
  DenseMap<Operation *, int> orders;
};

} // namespace

FailureOr<llvm::StringMap<int>> ad::countOrders(ModuleOp module) {
  OrderCounter counter(module);
  llvm::StringMap<int> orders;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    FailureOr<int> order = counter.count(function);
    if (failed(order))
      return failure();
    orders[function.getName()] = *order;
  }
  return orders;
}

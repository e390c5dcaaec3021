#include "Fusion/Formulas.h"

#include "AD/Builders/Inline.h"
#include "Fusion/Speculation.h"
#include "Model/Schedule.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::ad::codegen {
namespace {

/// Moving lanes in and out of a vector costs about as much as one scalar formula.
constexpr size_t fewestPacked = 3;
/// These bound the search: the later ops that are tried, and the ops that move up for each.
constexpr size_t mostCandidates = 64, mostMovedOps = 12;

bool isScalarFormula(Operation *op) {
  return isa<math::ExpOp, math::ExpM1Op, math::LogOp, math::Log1pOp, math::SinOp, math::CosOp,
             math::TanOp, math::TanhOp, math::ErfOp, math::ErfcOp, math::AtanOp>(op) &&
         isa<Float32Type, Float64Type>(op->getResult(0).getType());
}

class BlockPacker {
public:
  BlockPacker(Block &block, const Target &target) : block(block), target(target) {
    for (auto [position, op] : llvm::enumerate(block)) {
      positions[&op] = position;
      if (isScalarFormula(&op))
        alike[{op.getName(), op.getResult(0).getType()}].push_back(&op);
    }
  }

  void run() {
    for (auto &[kind, ops] : alike) {
      size_t lanes = target.vectorBytes / elementBytes(kind.second);
      for (auto [number, first] : llvm::enumerate(ops)) {
        if (!first)
          continue;
        SmallVector<Operation **> members{&first};
        SetVector<Operation *> moved;
        for (Operation *&other :
             MutableArrayRef(ops).drop_front(number + 1).take_front(mostCandidates))
          if (other && members.size() < lanes && collectOperands(other, first, moved))
            members.push_back(&other);
        if (members.size() >= fewestPacked)
          pack(llvm::map_to_vector(members, [](Operation **op) { return std::exchange(*op, {}); }),
               moved.getArrayRef());
      }
    }
  }

private:
  /// Adds to `moved` what `op` needs of the ops from `first` on, if all that can run before it.
  bool collectOperands(Operation *op, Operation *first, SetVector<Operation *> &moved) {
    SetVector<Operation *> needed;
    size_t visited = 0;
    std::function<bool(Value)> visit = [&](Value value) {
      Operation *source = value.getDefiningOp();
      if (!source || source->getBlock() != &block || positions[source] < positions[first] ||
          moved.contains(source) || needed.contains(source))
        return true;
      if (++visited > mostMovedOps || isScalarFormula(source) || !isSafeEarlier(source) ||
          !llvm::all_of(source->getOperands(), visit))
        return false;
      needed.insert(source);
      return true;
    };
    if (!visit(op->getOperand(0)))
      return false;
    moved.insert_range(needed);
    return true;
  }

  void pack(ArrayRef<Operation *> ops, ArrayRef<Operation *> moved) {
    // What is put before `first` takes its position, which no other formula has.
    Operation *first = ops.front();
    size_t position = positions[first];
    for (Operation *op : moved) {
      op->moveBefore(first);
      positions[op] = position;
    }
    OpBuilder builder(first);
    Location loc = first->getLoc();
    auto operands = llvm::map_to_vector(ops, [](Operation *op) { return op->getOperand(0); });
    auto type = VectorType::get(int64_t(ops.size()), operands[0].getType());
    Value all = vector::FromElementsOp::create(builder, loc, type, operands);
    Operation *packed = builder.create(loc, first->getName().getIdentifier(), all, type);
    positions[all.getDefiningOp()] = positions[packed] = position;
    SmallVector<Value> results;
    for (int64_t lane : llvm::seq(type.getNumElements())) {
      results.push_back(vector::ExtractOp::create(builder, loc, packed->getResult(0), lane));
      positions[results.back().getDefiningOp()] = position;
    }
    for (auto [op, result] : llvm::zip(ops, results))
      replaceOp(op, result);
  }

  Block &block;
  const Target &target;
  /// Asking the block would number its ops again after each change.
  DenseMap<Operation *, size_t> positions;
  llvm::MapVector<std::pair<OperationName, Type>, SmallVector<Operation *>> alike;
};

} // namespace

void packFormulas(Operation *function, const Target &target) {
  function->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != function && !isa<scf::SCFDialect>(op->getDialect()))
      return WalkResult::skip();
    for (Region &region : op->getRegions())
      for (Block &block : region)
        BlockPacker(block, target).run();
    return WalkResult::advance();
  });
}

} // namespace mlir::ad::codegen

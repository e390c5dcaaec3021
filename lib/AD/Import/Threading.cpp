#include "AD/Import/Threading.h"

#include "AD/Builders/Loops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad;

SetVector<Value> Threading::findWrites(Operation *op) {
  SetVector<Value> cells;
  op->walk([&](Operation *nested) { cells.insert_range(getOwnWrites(nested)); });
  return cells;
}

LogicalResult Threading::thread(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (op.getNumRegions() == 0)
      rewrite(&op);
    else if (failed(threadRegions(&op)))
      return failure();
  }
  return success();
}

LogicalResult Threading::threadRegions(Operation *op) {
  // A cell that has no contents yet is made inside the op, and ends with it.
  SetVector<Value> cells;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      for (Value cell : findWrites(&nested))
        if (contents.contains(cell))
          cells.insert(cell);

  if (cells.empty()) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (failed(thread(block)))
          return failure();
    rewrite(op);
    return success();
  }

  bool isLoop = isa<scf::ForOp, scf::WhileOp>(op);
  if ((!isLoop && !isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp>(op)) ||
      llvm::any_of(op->getRegions(), [](Region &region) { return region.getBlocks().size() > 1; }))
    return op->emitError() << "cannot follow the writes inside '" << op->getName()
                           << "'; lower it to 'scf' loops and branches first";
  if (auto branch = dyn_cast<scf::IfOp>(op); branch && !branch.elseBlock()) {
    OpBuilder builder(op);
    builder.createBlock(&branch.getElseRegion());
    scf::YieldOp::create(builder, op->getLoc());
  }

  auto getContents = [&] {
    return llvm::map_to_vector(cells, [&](Value cell) { return contents.lookup(cell); });
  };
  SmallVector<Value> before = getContents();
  op = extendOp(op, isLoop ? ValueRange(before) : ValueRange(), ValueRange(before).getTypes());
  for (Region &region : op->getRegions()) {
    Block &block = region.front();
    for (auto [cell, value] : llvm::zip_equal(cells, before))
      contents[cell] = isLoop ? block.addArgument(value.getType(), cell.getLoc()) : value;
    if (failed(thread(block)))
      return failure();
    block.back().insertOperands(block.back().getNumOperands(), getContents());
  }
  for (auto [cell, result] : llvm::zip_equal(cells, op->getResults().take_back(cells.size())))
    contents[cell] = result;
  return success();
}

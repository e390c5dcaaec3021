// LLVM's scheduler and register allocator take time quadratic in the length of a block.

#include "AD/Upstream/LongBlocks.h"

#include "mlir/Support/LLVM.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Transforms/Utils/Local.h"

namespace mlir::ad {

constexpr size_t longestBlock = 4000;
constexpr size_t pieceLength = 500;

/// Values that cross a cut go through the stack, where most would be spilled anyway.
static void cut(llvm::BasicBlock &block) {
  SmallVector<llvm::Instruction *> body;
  for (llvm::Instruction &instruction : block) {
    if (isa<llvm::PHINode, llvm::AllocaInst>(instruction))
      body.clear();
    else
      body.push_back(&instruction);
  }
  // From the back, so that each cut moves one piece.
  for (size_t end = body.size(); end > 2 * pieceLength; end -= pieceLength) {
    llvm::Instruction *first = body[end - pieceLength];
    // A block whose address is taken is never merged again.
    llvm::BlockAddress::get(block.splitBasicBlock(first));
  }
  // Pointers go on into a kernel's closure. LLVM would try to merge each pair of those copies.
  for (llvm::Instruction *instruction : body)
    if (instruction->isUsedOutsideOfBlock(instruction->getParent()))
      llvm::DemoteRegToStack(*instruction, /*VolatileLoads=*/instruction->getType()->isPointerTy());
}

void cutLongBlocks(llvm::Function &function) {
  SmallVector<llvm::BasicBlock *> blocks;
  for (llvm::BasicBlock &block : function)
    if (block.size() > longestBlock)
      blocks.push_back(&block);
  for (llvm::BasicBlock *block : blocks)
    cut(*block);
}

} // namespace mlir::ad

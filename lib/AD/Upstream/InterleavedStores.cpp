// For x86, LLVM 22 finds the rows of an interleaved store from the first lanes of its shuffle. If
// one of those is unused, it takes that row to start at -1, and stores wrong values in other lanes.

#include "AD/Upstream/InterleavedStores.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

void mlir::ad::freezeStoredShuffles(llvm::Function &function) {
  for (llvm::Instruction &instruction : llvm::instructions(function)) {
    auto *store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
    auto *shuffle =
        store ? llvm::dyn_cast<llvm::ShuffleVectorInst>(store->getValueOperand()) : nullptr;
    if (shuffle && llvm::is_contained(shuffle->getShuffleMask(), llvm::PoisonMaskElem))
      store->setOperand(0, llvm::IRBuilder<>(store).CreateFreeze(shuffle));
  }
}

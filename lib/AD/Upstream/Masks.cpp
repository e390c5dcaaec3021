// Works around the masked loads and stores of LLVM 22 on x86 without AVX-512.
//
// If instruction selection finds that a part of a computed mask is constant, it takes that part's
// unused bits for lanes that are on. It then reads memory that it must not, or aborts. A mask that
// is a literal is safe. Any other is put behind a fence, which selection does not look through, and
// which costs no instruction.

#include "AD/Upstream/Masks.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::ad {
namespace {

void hide(OpOperand &mask, Type data) {
  Type element = cast<VectorType>(data).getElementType();
  // Narrower elements are moved one by one.
  if (mask.get().getDefiningOp<LLVM::ConstantOp>() || !element.isIntOrFloat() ||
      element.getIntOrFloatBitWidth() < 32)
    return;
  ImplicitLocOpBuilder b(mask.getOwner()->getLoc(), mask.getOwner());
  unsigned width = element.getIntOrFloatBitWidth();
  VectorType integers = cast<VectorType>(data).clone(b.getIntegerType(width));
  Type reals = integers.clone(width == 32 ? Type(b.getF32Type()) : b.getF64Type());
  Value bits = LLVM::BitcastOp::create(b, reals, LLVM::SExtOp::create(b, integers, mask.get()));
  bits = LLVM::CallIntrinsicOp::create(b, reals, b.getStringAttr("llvm.arithmetic.fence"), bits)
             .getResult(0);
  mask.set(LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::slt,
                                LLVM::BitcastOp::create(b, integers, bits),
                                LLVM::ZeroOp::create(b, integers)));
}

} // namespace

void hideComputedMasks(ModuleOp module) {
  module.walk([](Operation *op) {
    if (auto load = dyn_cast<LLVM::MaskedLoadOp>(op))
      hide(load.getMaskMutable(), load.getType());
    else if (auto store = dyn_cast<LLVM::MaskedStoreOp>(op))
      hide(store.getMaskMutable(), store.getValue().getType());
  });
}

} // namespace mlir::ad

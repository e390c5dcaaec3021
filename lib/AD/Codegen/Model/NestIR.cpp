#include "Model/NestIR.h"

#include "AD/Upstream/Speculation.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {

using Kind = ExprNode::Kind;

void BodyReader::bind(ValueRange values, ArrayRef<Expr> expressions) {
  for (auto [value, expr] : llvm::zip_equal(values, expressions))
    known[value] = expr;
}

Expr BodyReader::lookup(Value value) {
  if (Expr expr = known.lookup(value))
    return expr;
  if (value.getType().isIndex())
    return pool.index(Size::parse(value));
  return isNestType(value.getType()) ? pool.outer(value) : nullptr;
}

SmallVector<Expr, 4> BodyReader::lookup(ValueRange values) {
  return llvm::map_to_vector<4>(values, [&](Value value) { return lookup(value); });
}

LogicalResult BodyReader::read(Block &block) {
  return success(llvm::all_of(block, [&](Operation &op) {
    return op.hasTrait<OpTrait::IsTerminator>() || isa<kernel::WriteOp>(op) || succeeded(read(&op));
  }));
}

LogicalResult BodyReader::read(Operation *op) {
  if (!llvm::all_of(op->getResultTypes(), isNestType))
    return failure();
  auto define = [&](ArrayRef<Expr> results) {
    bind(op->getResults(), results);
    return success();
  };
  if (auto read = dyn_cast<kernel::ReadOp>(op)) {
    Bounds bounds = read.getChecked()  ? Bounds::Checked
                    : read.getPadded() ? Bounds::Padded
                                       : Bounds::Trusted;
    return define(pool.read(read.getBuffer(), lookup(read.getIndices()), bounds, op->getLoc()));
  }
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return define(readTensor(extract.getTensor(), lookup(extract.getIndices()), op->getLoc()));

  SmallVector<Expr, 4> operands = lookup(op->getOperands());
  if (llvm::is_contained(operands, nullptr))
    return failure();
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return define(pool.constant(constant.getValue()));
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return define(pool.loop(index.getDim()));
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return define(pool.affine(apply.getMap().getResult(0), operands,
                              ArrayRef(operands).drop_front(apply.getMap().getNumDims())));
  if (isa<math::SincosOp>(op))
    return define({pool.apply<math::SinOp>(operands, op->getLoc()),
                   pool.apply<math::CosOp>(operands, op->getLoc())});
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    // Both sides will run, so neither may be able to fail.
    WalkResult mayFail = op->walk([&](Operation *nested) {
      bool isSafe = nested == op || (isSafeToSpeculate(nested) && !isa<tensor::ExtractOp>(nested));
      return isSafe ? WalkResult::advance() : WalkResult::interrupt();
    });
    if (mayFail.wasInterrupted() || op->getNumResults() == 0 || failed(read(*branch.thenBlock())) ||
        failed(read(*branch.elseBlock())))
      return failure();
    for (auto [result, a, b] : llvm::zip(op->getResults(), branch.thenYield().getResults(),
                                         branch.elseYield().getResults()))
      bind(result, pool.apply<arith::SelectOp>({operands[0], lookup(a), lookup(b)}, op->getLoc()));
    return success();
  }
  if (isNestArithmetic(op))
    return define(pool.apply(op, operands));
  return failure();
}

Value BodyWriter::emit(Expr root) {
  if (Value done = emitted.lookup(root))
    return done;
  for (Expr expr : subexpressions(root)) {
    if (emitted.contains(expr))
      continue;
    auto operands = llvm::map_to_vector(expr->operands, [&](Expr e) { return emitted[e]; });
    Value value;
    if (expr->is(Kind::Constant)) {
      value = arith::ConstantOp::create(builder, loc, cast<TypedAttr>(expr->attribute));
    } else if (expr->is(Kind::Apply)) {
      value = emitApply(builder, expr, operands, expr->type);
    } else if (expr->is(Kind::Linear)) {
      Size sum = expr->number;
      for (auto [operand, coefficient] : llvm::zip(operands, expr->coefficients))
        sum += Size(operand) * coefficient;
      value = sum.materialize(builder, loc, expr->type);
    } else {
      value = emitLeaf(expr, operands);
    }
    emitted[expr] = value;
  }
  return emitted[root];
}

SmallVector<Value> BodyWriter::emit(ArrayRef<Expr> roots) {
  return llvm::map_to_vector(roots, [&](Expr root) { return emit(root); });
}

Nest readNest(ExprPool &pool, kernel::NestOp op) {
  Nest nest{op.getLoc(), {}, {}, op.getSwept()};
  for (Value size : op.getSizes())
    nest.sizes.push_back(Size::parse(size));
  Block &body = op.getBody().front();
  BodyReader reader(pool);
  reader.bind(body.getArguments(), identityIndices(pool, nest.sizes.size()));
  [[maybe_unused]] LogicalResult wasRead = reader.read(body);
  assert(succeeded(wasRead) && "the verifier allows no other body");
  for (kernel::WriteOp write : body.getOps<kernel::WriteOp>())
    nest.writes.push_back({write.getBuffer(), reader.lookup(write.getIndices()),
                           reader.lookup(write.getValue()), write.getCombiner(),
                           cast_if_present<TypedAttr>(write.getInitAttr()),
                           write.getChecked() ? Bounds::Checked : Bounds::Trusted});
  return nest;
}

namespace {

class NestBodyWriter : public BodyWriter {
public:
  NestBodyWriter(OpBuilder &builder, Location loc, function_ref<Value(Value)> inside)
      : BodyWriter(builder, loc), inside(inside) {}

private:
  Value emitLeaf(Expr leaf, ValueRange indices) override {
    if (leaf->is(Kind::Loop))
      return builder.getBlock()->getArgument(leaf->number);
    if (leaf->is(Kind::Outer))
      return inside(leaf->value);
    return kernel::ReadOp::create(builder, leaf->loc ? Location(leaf->loc) : loc, leaf->type,
                                  inside(leaf->value), indices, leaf->bounds == Bounds::Checked,
                                  leaf->bounds == Bounds::Padded);
  }

  function_ref<Value(Value)> inside;
};

} // namespace

void writeNest(OpBuilder &builder, const Nest &nest, function_ref<Value(Value)> inside) {
  Type index = builder.getIndexType();
  auto sizes = llvm::map_to_vector(nest.sizes, [&](const Size &size) {
    return size.substitute([&](Value value) { return Size(inside(value)); })
        .materialize(builder, nest.loc, index);
  });
  auto op = kernel::NestOp::create(
      builder, nest.loc, sizes, nest.swept ? builder.getI64IntegerAttr(*nest.swept) : nullptr,
      /*loops=*/nullptr, /*product=*/nullptr, /*transposition=*/nullptr, /*cycles=*/nullptr);
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&op.getBody(), {}, SmallVector<Type>(sizes.size(), index),
                      SmallVector<Location>(sizes.size(), nest.loc));
  NestBodyWriter writer(builder, nest.loc, inside);
  writer.emit(nest.roots());
  for (const Write &write : nest.writes)
    kernel::WriteOp::create(builder, nest.loc, write.combiner, writer.emit(write.value),
                            inside(write.array), writer.emit(write.indices), write.init,
                            write.bounds == Bounds::Checked);
}

} // namespace mlir::ad::codegen

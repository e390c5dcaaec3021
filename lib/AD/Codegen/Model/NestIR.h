// Converts between nests and IR.

#ifndef AD_CODEGEN_MODEL_NESTIR_H
#define AD_CODEGEN_MODEL_NESTIR_H

#include "IR/KernelOps.h"
#include "Model/Nest.h"

namespace mlir::ad::codegen {

/// Turns a block of scalar ops into expressions.
class BodyReader {
public:
  /// `readTensor` gives the expression for a `tensor.extract`.
  using TensorReader = std::function<Expr(Value, ArrayRef<Expr>, Location)>;
  explicit BodyReader(ExprPool &pool, TensorReader readTensor = {})
      : pool(pool), readTensor(std::move(readTensor)) {}

  void bind(ValueRange values, ArrayRef<Expr> expressions);
  /// Null if `value` has a type that nests lack.
  Expr lookup(Value value);
  SmallVector<Expr, 4> lookup(ValueRange values);
  /// Reads every op but terminators and writes. Fails at one that an expression cannot hold.
  LogicalResult read(Block &block);

private:
  LogicalResult read(Operation *op);

  ExprPool &pool;
  TensorReader readTensor;
  DenseMap<Value, Expr> known;
};

/// Emits expressions as scalar ops, each once. Subclasses say what the leaves are.
class BodyWriter {
public:
  BodyWriter(OpBuilder &builder, Location loc) : builder(builder), loc(loc) {}
  virtual ~BodyWriter() = default;

  Value emit(Expr root);
  SmallVector<Value> emit(ArrayRef<Expr> roots);

protected:
  /// For a loop counter, a value from outside, or a read at `indices`.
  virtual Value emitLeaf(Expr leaf, ValueRange indices) = 0;

  OpBuilder &builder;
  Location loc;

private:
  DenseMap<Expr, Value> emitted;
};

Nest readNest(ExprPool &pool, kernel::NestOp op);
/// `inside` gives the value within the kernel for each array and scalar that the nest uses.
void writeNest(OpBuilder &builder, const Nest &nest, function_ref<Value(Value)> inside);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_NESTIR_H

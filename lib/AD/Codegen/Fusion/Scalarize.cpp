// Unrolls a tiny nest into scalar ops.

#include "Fusion/Reads.h"
#include "Fusion/Registers.h"
#include "Model/NestIR.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;

constexpr int64_t maxUnrolledIterations = 27;
/// Beyond this many cycles, one masked vector step is faster.
constexpr double maxUnrolledCycles = 100;

bool isTiny(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && isNestType(tensor.getElementType()) &&
         tensor.getNumElements() > 0 && tensor.getNumElements() <= maxScalarizedElements;
}

class ScalarWriter : public BodyWriter {
public:
  ScalarWriter(NestProgram &program, OpBuilder &builder, Location loc)
      : BodyWriter(builder, loc), program(program) {}

  void check(Value array, ValueRange indices, Location at) {
    for (auto [index, size] : llvm::zip(indices, program.shapes.of(array)))
      checkIndex(builder, at, Size::parse(index), size);
  }

private:
  Value emitLeaf(Expr leaf, ValueRange indices) override {
    if (leaf->is(Kind::Outer))
      return leaf->value;
    if (leaf->bounds == Bounds::Checked)
      check(leaf->value, indices, leaf->loc ? Location(leaf->loc) : loc);
    return tensor::ExtractOp::create(builder, loc, leaf->value, indices);
  }

  NestProgram &program;
};

} // namespace

Value emitScalar(NestProgram &program, OpBuilder &builder, Location loc, Expr expr) {
  return ScalarWriter(program, builder, loc).emit(expr);
}

Value scalarize(NestProgram &program, OpBuilder &builder, const Nest &nest,
                const DenseSet<Value> &overwritten) {
  ExprPool &pool = program.pool;
  const Write &write = nest.writes[0];
  auto type = cast<RankedTensorType>(write.array.getType());
  Value destination = program.destinationOf(write.array);
  int64_t iterations = product(nest.sizes).constant().value_or(0);
  if (iterations <= 0 ||
      iterations > (isTiny(type) ? maxUnrolledIterations : maxScalarizedElements) ||
      !(isTiny(type) || destination) ||
      (iterations > 3 && iterations * cyclesOf(nest.expressions()) > maxUnrolledCycles))
    return nullptr;

  auto integers = [&](ArrayRef<int64_t> point) {
    return llvm::map_to_vector<4>(point, [&](int64_t index) { return pool.integer(index); });
  };
  Nest unrolled{nest.loc, {}, {}};
  for (ArrayRef<int64_t> point : pointsOf(
           llvm::map_to_vector(nest.sizes, [](const Size &size) { return *size.constant(); }))) {
    Nest step = nest;
    step.reindex(pool, {}, integers(point));
    unrolled.writes.push_back(step.writes[0]);
    unrolled.writes.back().init = {};
  }
  // The first writes stand for the elements as they start.
  bool isKnown = isTiny(type) && llvm::all_of(unrolled.writes, [&](const Write &step) {
                   return llvm::all_of(llvm::zip(step.indices, type.getShape()), [](auto pair) {
                     return uint64_t(std::get<0>(pair)->asInteger().value_or(-1)) <
                            uint64_t(std::get<1>(pair));
                   });
                 });
  if (!isKnown && !destination)
    return nullptr;
  if (isKnown) {
    SmallVector<Write, 1> starts;
    for (ArrayRef<int64_t> point : pointsOf(type.getShape()))
      starts.push_back({write.array, integers(point),
                        destination  ? pool.read(destination, integers(point))
                        : write.init ? pool.constant(write.init)
                                     : pool.zero(type.getElementType())});
    unrolled.writes.insert(unrolled.writes.begin(), starts.begin(), starts.end());
  }
  foldViews(program, unrolled, overwritten);
  if (llvm::any_of(unrolled.reads(), [](Expr read) { return read->bounds == Bounds::Padded; }))
    return nullptr;

  ScalarWriter writer(program, builder, nest.loc);
  if (isKnown) {
    SmallVector<int64_t> strides = computeStrides(type.getShape());
    SmallVector<Expr> elements(type.getNumElements());
    for (const Write &step : unrolled.writes) {
      Expr &element = elements[linearize(
          llvm::map_to_vector(step.indices, [](Expr index) { return *index->asInteger(); }),
          strides)];
      element = combine(pool, step.combiner, element, step.value);
    }
    return tensor::FromElementsOp::create(builder, nest.loc, type, writer.emit(elements));
  }
  // All reads come first, or the inserts could not be in place.
  writer.emit(unrolled.roots());
  Value result = destination;
  for (const Write &step : unrolled.writes) {
    SmallVector<Value> indices = writer.emit(step.indices);
    if (step.bounds == Bounds::Checked)
      writer.check(write.array, indices, nest.loc);
    Expr value = step.value;
    if (step.accumulates())
      value = combine(pool, step.combiner, pool.read(result, step.indices), value);
    result = tensor::InsertOp::create(builder, nest.loc, writer.emit(value), result, indices);
    program.shapes.set(result, program.shapes.of(write.array));
  }
  return result;
}

} // namespace mlir::ad::codegen

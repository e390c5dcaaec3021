// Writes kernels back into the IR.

#include "Fusion/Inline.h"

#include "Model/NestIR.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::ad::codegen {
namespace {

using Users = DenseMap<Value, SmallVector<Nest *, 2>>;

/// Makes one `ad_kernel.launch`. An array that the stages make becomes a result if anything else
/// needs it, and otherwise a buffer for one tile. An update and the array that it starts as are
/// versions of one buffer.
class KernelWriter {
public:
  KernelWriter(NestProgram &program, const Kernel &kernel, const Users &users, IRMapping &results)
      : program(program), kernel(kernel), users(users), results(results),
        builder(program.positionOf(*kernel.stages[0])), loc(kernel.stages[0]->loc) {}

  void write() {
    sortArrays();
    SmallVector<Value> ins, outs;
    for (Value input : inputs)
      ins.push_back(results.lookupOrDefault(input));
    for (Value output : outputs)
      outs.push_back(startOf(output));
    auto optional = [&](int64_t value) {
      return value ? builder.getI64IntegerAttr(value) : nullptr;
    };
    auto launch = kernel::LaunchOp::create(builder, loc, ValueRange(outs).getTypes(), ins, outs,
                                           optional(kernel.tile), optional(kernel.granule),
                                           kernel.ownsRows, /*interleaved=*/false, /*brief=*/false);
    results.map(outputs, launch.getResults());

    // The body is isolated, so it gets an argument for each operand, and states dynamic sizes
    // again.
    Block *body = builder.createBlock(&launch.getBody());
    for (Value value : llvm::concat<const Value>(inputs, outputs))
      inside.map(value, body->addArgument(bufferType(value.getType()), loc));
    for (Value value : llvm::concat<const Value>(inputs, outputs))
      if (auto type = dyn_cast<ShapedType>(value.getType()); type && !type.hasStaticShape())
        inside.map(value, declare(value, inside.lookup(value)));
    // From the last version of each buffer to the first, which all take the last one's place.
    for (Value array : llvm::reverse(made)) {
      if (!inside.contains(array))
        inside.map(array, declare(array, nullptr));
      if (Value destination = program.destinationOf(array);
          destination && !inputs.contains(destination))
        inside.map(destination, inside.lookup(array));
    }
    for (Nest *stage : kernel.stages)
      writeNest(builder, readingInPlace(*stage), [&](Value value) { return inside.lookup(value); });
  }

private:
  static Type bufferType(Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor ? MemRefType::get(tensor.getShape(), tensor.getElementType()) : type;
  }

  /// A nest that reads just the elements that it replaces reads them from its own result.
  Nest readingInPlace(Nest nest) {
    for (const Write &write : SmallVector<Write>(nest.writes)) {
      Value destination = program.destinationOf(write.array);
      if (destination && readsOnlyWhatItWrites(nest, write, destination))
        nest.rewrite(program.pool, [&](Expr expr) {
          return expr->value == destination ? program.pool.read(write.array, expr->operands) : expr;
        });
    }
    return nest;
  }

  /// Fills `made`, `inputs` and `outputs`.
  void sortArrays() {
    for (Nest *stage : kernel.stages) {
      SmallVector<Value> read = readingInPlace(*stage).inputs();
      for (Value value : program.valuesUsedBy(*stage))
        if (!made.contains(value) &&
            (!isa<TensorType>(value.getType()) || llvm::is_contained(read, value)))
          inputs.insert(value);
      made.insert_range(stage->outputs());
    }
    // Earlier stages read what a later one updates from that stage's buffer.
    for (Nest *stage : kernel.stages)
      for (Value array : stage->outputs())
        if (Value destination = program.destinationOf(array);
            destination && !llvm::is_contained(readingInPlace(*stage).inputs(), destination))
          inputs.remove(destination);
    DenseSet<Value> updated;
    for (Value array : llvm::reverse(made)) {
      bool isNeeded = !array.use_empty() || llvm::any_of(users.lookup(array), [&](Nest *user) {
        return !llvm::is_contained(kernel.stages, user);
      });
      // What a later stage updates shares that stage's buffer.
      if (!updated.contains(array) && (isNeeded || program.destinationOf(firstVersion(array))))
        outputs.insert(outputs.begin(), array);
      updated.insert(program.destinationOf(array));
    }
  }

  /// The array that the first stage to write this buffer makes.
  Value firstVersion(Value array) {
    while (made.contains(program.destinationOf(array)))
      array = program.destinationOf(array);
    return array;
  }

  /// The operand that `output` is written into. An empty one is made anew, so that it shares no
  /// buffer with another kernel's.
  Value startOf(Value output) {
    Value destination = program.destinationOf(firstVersion(output));
    if (destination && !destination.getDefiningOp<tensor::EmptyOp>())
      return results.lookupOrDefault(destination);
    auto type = cast<RankedTensorType>(output.getType());
    return tensor::EmptyOp::create(
        builder, loc, type, materializeDynamicSizes(builder, loc, type, program.shapes.of(output)));
  }

  /// Gives `source` its dynamic sizes, or without one makes a buffer.
  Value declare(Value array, Value source) {
    Shape shape = program.shapes.of(array);
    for (Size &size : shape)
      size = size.substitute([&](Value value) { return Size(inside.lookup(value)); });
    auto type = cast<MemRefType>(bufferType(array.getType()));
    return kernel::BufferOp::create(builder, loc, type, source,
                                    materializeDynamicSizes(builder, loc, type, shape));
  }

  NestProgram &program;
  const Kernel &kernel;
  const Users &users;
  /// From placeholders to the results of launches.
  IRMapping &results;
  OpBuilder builder;
  Location loc;
  /// What the stages read from outside, and all that they write.
  llvm::SetVector<Value> inputs, made;
  /// Those of `made` that leave the kernel.
  SmallVector<Value> outputs;
  /// From arrays and scalars to the values that stand for them in the body.
  IRMapping inside;
};

} // namespace

void exportKernels(NestProgram &program, Block &block, ArrayRef<Kernel> kernels) {
  Users users = program.usersIn(block);
  IRMapping results;
  for (const Kernel &kernel : kernels)
    KernelWriter(program, kernel, users, results).write();
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (!program.nestAt(&op))
      continue;
    if (Value result = results.lookupOrNull(op.getResult(0)))
      op.getResult(0).replaceAllUsesWith(result);
    program.retire(&op);
  }
}

} // namespace mlir::ad::codegen

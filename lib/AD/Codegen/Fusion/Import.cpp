// Puts nests in the place of tensor ops.

#include "Fusion/Describe.h"
#include "Fusion/Reads.h"
#include "Fusion/Registers.h"

#include "AD/Analysis/Products.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "Model/NestIR.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;

/// A computed factor of a product gets an array of its own if each element has this many uses.
constexpr double reuseWorthStoring = 8;
/// What a nest of this many iterations reads has left the nearest cache by its end.
constexpr double longNestIterations = 16384;

class Importer {
public:
  explicit Importer(NestProgram &program)
      : program(program), pool(program.pool), builder(pool.getContext()) {}

  void importBlock(Block &block) {
    for (Operation *op : SmallVector<Operation *>(llvm::make_pointer_range(block))) {
      builder.setInsertionPoint(op);
      if (auto extract = dyn_cast<tensor::ExtractOp>(op))
        foldExtract(extract);
      else if (std::optional<SmallVector<Description, 1>> descriptions = describe(program, op))
        replace(op, *descriptions);
      else
        keep(op);
    }
  }

private:
  void keep(Operation *op) {
    overwritten.insert_range(program.updatedBy(op));
    if (isKernel(op))
      return;
    bool isControlFlow = isa<scf::SCFDialect>(op->getDialect());
    if (!isControlFlow && op->getNumRegions() > 0)
      op->emitRemark("no tuned kernel takes this op, so it runs as plain loops");
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        if (!isControlFlow)
          insertChecks(block, program.shapes);
        else if (!isa<scf::InParallelOp>(op))
          importBlock(block);
      }
    }
  }

  void foldExtract(tensor::ExtractOp extract) {
    if (!isNestType(extract.getType()))
      return;
    Expr read = pool.read(extract.getTensor(), BodyReader(pool).lookup(extract.getIndices()));
    Nest nest{extract.getLoc(), {}, {{nullptr, {}, read}}};
    foldViews(program, nest, overwritten);
    if (nest.writes[0].value == read)
      return;
    // Shapes may name the op's result, so it stays where it is.
    extract.replaceAllUsesWith(emitScalar(program, builder, nest.loc, nest.writes[0].value));
  }

  void replace(Operation *op, MutableArrayRef<Description> descriptions) {
    SmallVector<Value> results(op->getNumResults());
    for (auto &[nest, destination] : descriptions) {
      auto result = cast<OpResult>(nest.writes[0].array);
      Value &latest = results[result.getResultNumber()];
      latest =
          add(nest, result.getType(), program.shapes.of(result), latest ? latest : destination);
    }
    op->replaceAllUsesWith(results);
    program.retire(op);
  }

  /// The element of a tensor whose elements are all the same scalar.
  Expr fillerOf(Value tensor) {
    if (Value element = uniformElementOf(tensor))
      return BodyReader(pool).lookup(element);
    Nest *producer = program.producerOf(tensor);
    bool isFill =
        producer && isView(program, *producer) && !producer->writes[0].value->is(Kind::Read);
    return isFill ? producer->writes[0].value : nullptr;
  }

  Value createEmpty(Location loc, Type type, const Shape &shape) {
    return tensor::EmptyOp::create(
        builder, loc, type, materializeDynamicSizes(builder, loc, cast<ShapedType>(type), shape));
  }

  Value addMap(Location loc, Type type, const Shape &shape, Expr element) {
    return add({loc, shape, {{nullptr, identityIndices(pool, shape.size()), element}}}, type, shape,
               {});
  }

  /// Returns the tensor that `nest` makes.
  Value add(Nest nest, Type type, const Shape &shape, Value destination) {
    if (llvm::is_contained(nest.sizes, Size(0)))
      return destination ? destination : createEmpty(nest.loc, type, shape);
    Write &write = nest.writes[0];
    if (write.combiner == Combiner::addf && elementBytes(write.value->type) < 4)
      return addWideSum(nest, type, shape, destination);
    Value array = write.array = program.addArray(builder, nest.loc, type, shape);
    foldViews(program, nest, overwritten);
    destination = chooseStart(nest, shape, destination);
    program.normalize(nest);
    program.setDestination(array, destination);
    program.narrowIntegers(nest);
    if (destination)
      overwritten.insert(destination);
    if (Value held = computeInRegisters(nest))
      return held;
    if (Value same = findTwin(nest))
      return same;
    isolateMatrixFactors(nest);
    // What the nest needs may have been added after its placeholder.
    array.getDefiningOp()->moveBefore(builder.getBlock(), builder.getInsertionPoint());
    program.define(std::move(nest));
    return array;
  }

  /// Null if the nest is to be part of a kernel.
  Value computeInRegisters(const Nest &nest) {
    const Write &write = nest.writes[0];
    SmallVector<Value> inputs = nest.inputs();
    // Registers between two long nests would keep them from sharing a kernel.
    bool followsLongNest = llvm::any_of(inputs, [&](Value input) {
      return afterLongNests.contains(input) && input.getParentBlock() == builder.getBlock();
    });
    if (followsLongNest || nest.iterations() >= longNestIterations)
      afterLongNests.insert(write.array);
    if (Value destination = program.destinationOf(write.array))
      inputs.push_back(destination);
    // Scalars that are only moved cost no instruction.
    bool onlyMoves = !write.accumulates() && !write.value->is(Kind::Apply);
    bool prefersScalars = llvm::none_of(inputs, heldVectorOf)
                              ? onlyMoves || nest.iterations() < minVectorizedElements
                              : product(program.shapes.of(write.array)).estimate() <
                                        minVectorizedElements &&
                                    nest.iterations() < minVectorizedElements;
    auto asScalars = [&] { return scalarize(program, builder, nest, overwritten); };
    if (Value held = prefersScalars ? asScalars() : nullptr)
      return held;
    if (Value held = followsLongNest ? nullptr : vectorize(program, builder, nest, overwritten))
      return held;
    return prefersScalars ? nullptr : asScalars();
  }

  /// An earlier array with the same elements. Only now that views are folded do such twins show.
  Value findTwin(const Nest &nest) {
    if (!program.isMap(nest) || isView(program, nest))
      return nullptr;
    const Write &write = nest.writes[0];
    Value &earlier = maps[{builder.getBlock(), write.value}];
    Nest *twin = earlier && !overwritten.contains(earlier) ? program.producerOf(earlier) : nullptr;
    if (twin && twin->sizes == nest.sizes && twin->writes[0].indices == write.indices &&
        earlier.getType() == write.array.getType() &&
        program.shapes.of(earlier) == program.shapes.of(write.array))
      return earlier;
    earlier = write.array;
    return nullptr;
  }

  /// What a loop only adds to is best updated in place, since a second copy would crowd the cache.
  bool isCarriedSum(const Nest &nest, Value destination) {
    auto argument = dyn_cast_if_present<BlockArgument>(destination);
    return argument && argument.hasOneUse() &&
           isa<scf::ForOp>(argument.getOwner()->getParentOp()) &&
           argument.getOwner() == builder.getBlock() &&
           llvm::is_contained(nest.inputs(), destination);
  }

  /// Returns the destination that the nest really needs, if any.
  Value chooseStart(Nest &nest, const Shape &shape, Value destination) {
    Write &write = nest.writes[0];
    bool covers = coversOnce(write.indices, nest.sizes, shape);
    if (covers && !write.accumulates())
      return isCarriedSum(nest, destination) ? destination : nullptr;
    if (!destination)
      return createEmpty(nest.loc, write.array.getType(), shape);
    Expr filler = fillerOf(destination);
    if (covers && filler && (filler->is(Kind::Constant) || filler->asInteger())) {
      write.init = filler->attribute ? cast<TypedAttr>(filler->attribute)
                                     : builder.getIndexAttr(filler->number);
      return nullptr;
    }
    // A fill of its own is cheaper than a copy of a shared one, and can fuse.
    return filler ? addMap(nest.loc, destination.getType(), shape, filler) : destination;
  }

  /// Sums of 16-bit floats accumulate in f32.
  Value addWideSum(Nest &nest, Type type, const Shape &shape, Value destination) {
    Type narrow = getElementTypeOrSelf(type), wide = builder.getF32Type();
    auto widen = [&](Expr value) { return pool.apply("arith.extf", wide, value, nest.loc); };
    Expr &term = nest.writes[0].value;
    term = term->isOp<arith::MulFOp, ScaleOp>()
               ? pool.apply(term->name->getStringRef(), wide,
                            {widen(term->operands[0]), widen(term->operands[1])}, term->loc,
                            cast<DictionaryAttr>(term->attribute).getValue())
               : widen(term);
    SmallVector<Expr, 4> all = identityIndices(pool, shape.size());
    Type wideType = cast<RankedTensorType>(type).clone(wide);
    Value start = addMap(nest.loc, wideType, shape, widen(pool.read(destination, all)));
    Value sum = add(nest, wideType, shape, start);
    return addMap(nest.loc, type, shape,
                  pool.apply("arith.truncf", narrow, pool.read(sum, all), nest.loc));
  }

  /// Makes a sum of products whose factors each lack a loop a product of two arrays.
  void isolateMatrixFactors(Nest &nest) {
    Write &write = nest.writes[0];
    Expr term = write.value;
    bool negates = term->isOp<arith::NegFOp>();
    if (negates)
      term = term->operands[0];
    if (write.combiner != Combiner::addf || !isProduct(term))
      return;
    std::array<Expr, 2> factors{term->operands[0], term->operands[1]};
    if (negates)
      factors[0] = pool.apply<arith::NegFOp>(factors[0]);
    ProductLoops loops(nest.allLoops(), factors[0]->loops, factors[1]->loops, write.loops());
    if (!loops.isMatrixProduct())
      return;
    for (auto [factor, readers] : llvm::zip(factors, std::array{loops.columns, loops.rows})) {
      double reuse = 1;
      for (unsigned loop : loopsIn(readers))
        reuse *= nest.sizes[loop].estimate();
      if (reuse < (factor->is(Kind::Read) ? 2 : reuseWorthStoring))
        return;
    }
    for (Expr &factor : factors)
      if (!factor->is(Kind::Read))
        factor = program.materialize(builder, nest, factor, loopsIn(factor->loops));
    Nest product = nest;
    product.writes[0].value =
        pool.apply(term->name->getStringRef(), term->type, factors, term->loc);
    if (matrixFactors(product))
      nest = product;
  }

  NestProgram &program;
  ExprPool &pool;
  OpBuilder builder;
  /// The tensors that ops so far would update in place.
  DenseSet<Value> overwritten;
  /// The arrays of long nests, and of the nests that read such arrays.
  DenseSet<Value> afterLongNests;
  /// By the expression of their elements.
  DenseMap<std::pair<Block *, Expr>, Value> maps;
};

} // namespace

void importNests(NestProgram &program, Block &block) { Importer(program).importBlock(block); }

} // namespace mlir::ad::codegen

// Makes four real matrix products of a complex one, each of which the micro-kernel takes. Gauss's
// three would lose the digits of the smaller part.

#include "Simplify/Rewrites.h"

#include "AD/Analysis/Products.h"
#include "AD/Builders/Inline.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace mlir::ad::codegen {
namespace {

/// With fewer rows, columns or terms, one pass that sums both parts is faster than four.
constexpr double shortestSide = 8;

struct Term {
  Value value;
  bool isNegated;
};

/// Appends the terms of `sum` that are not zero.
void collectTerms(Term sum, SmallVectorImpl<Term> &terms) {
  Operation *op = sum.value.getDefiningOp();
  // A shared sum is not opened, since each use would repeat its terms.
  if (!isa_and_present<arith::AddFOp, arith::SubFOp, arith::NegFOp>(op) ||
      (!op->hasOneUse() && !isa<arith::NegFOp>(op))) {
    if (!matchPattern(sum.value, m_AnyZeroFloat()))
      terms.push_back(sum);
    return;
  }
  for (OpOperand &operand : op->getOpOperands()) {
    bool flips = !isa<arith::AddFOp>(op) && &operand == &op->getOpOperands().back();
    collectTerms({operand.get(), sum.isNegated != flips}, terms);
  }
}

class ProductSeparator {
public:
  explicit ProductSeparator(linalg::GenericOp op)
      : op(op), sizes(op.getStaticLoopRanges()), maps(op.getIndexingMapsArray()) {
    for (BlockArgument element : op.getBody()->getArguments())
      loopsOf[element] = getLoops(maps[element.getArgNumber()]);
    fromOutputs.insert_range(op.getRegionOutputArgs());
    for (Operation &nested : *op.getBody()) {
      for (Value result : nested.getResults()) {
        for (Value operand : nested.getOperands()) {
          loopsOf[result] |= loopsOf.lookup(operand);
          if (fromOutputs.contains(operand))
            fromOutputs.insert(result);
        }
      }
    }
  }

  void run() {
    SmallVector<SmallVector<Term>> sums;
    for (auto [running, yielded] :
         llvm::zip_equal(op.getRegionOutputArgs(), op.getBody()->back().getOperands())) {
      SmallVector<Term> &terms = sums.emplace_back();
      collectTerms({yielded, false}, terms);
      auto *start = llvm::find_if(terms, [&](Term term) { return term.value == running; });
      if (start == terms.end() || start->isNegated)
        return;
      terms.erase(start);
      if (!llvm::all_of(terms, [&](Term term) { return isLargeProduct(term.value, running); }))
        return;
    }
    SmallVector<Value> results(op.getOutputs());
    for (auto [position, terms] : llvm::enumerate(sums))
      for (Term term : terms)
        results[position] = addProduct(results[position], op.getRegionOutputArgs()[position], term);
    replaceOp(op, results);
  }

private:
  uint64_t getLoops(AffineMap map) const {
    uint64_t loops = 0;
    for (unsigned loop : llvm::seq(map.getNumDims()))
      loops |= uint64_t{map.isFunctionOfDim(loop)} << loop;
    return loops;
  }

  bool isLong(uint64_t loops) const {
    double steps = 1;
    for (auto [loop, size] : llvm::enumerate(sizes))
      if (loops >> loop & 1)
        steps *= ShapedType::isDynamic(size) ? shortestSide : double(size);
    return steps >= shortestSide;
  }

  bool isLargeProduct(Value term, Value running) const {
    Operation *product = term.getDefiningOp();
    if (!isProduct(product) || fromOutputs.contains(term))
      return false;
    ProductLoops loops(llvm::maskTrailingOnes<uint64_t>(sizes.size()),
                       loopsOf.lookup(product->getOperand(0)),
                       loopsOf.lookup(product->getOperand(1)), loopsOf.lookup(running));
    return isLong(loops.rows) && isLong(loops.columns) && isLong(loops.sums);
  }

  /// It keeps every input, since they give the sizes of the loops.
  Value addProduct(Value sum, BlockArgument running, Term term) {
    SmallVector<AffineMap> kept(ArrayRef(maps).take_front(op.getNumDpsInputs()));
    kept.push_back(maps[running.getArgNumber()]);
    auto body = [&](OpBuilder &builder, Location loc, ValueRange elements) {
      IRMapping copies;
      copies.map(op.getRegionInputArgs(), elements.drop_back());
      // Each negation would cost a copy of its factor.
      Operation *product = term.value.getDefiningOp();
      auto factors = llvm::map_to_vector(product->getOperands(), [&](Value factor) {
        for (; factor.getDefiningOp<arith::NegFOp>(); term.isNegated = !term.isNegated)
          factor = factor.getDefiningOp()->getOperand(0);
        return copy(builder, factor, copies);
      });
      Operation *next = builder.clone(*product);
      next->setOperands(factors);
      Value before = elements.back(), added = next->getResult(0);
      linalg::YieldOp::create(builder, loc,
                              term.isNegated
                                  ? Value(arith::SubFOp::create(builder, loc, before, added))
                                  : arith::AddFOp::create(builder, loc, before, added));
    };
    OpBuilder builder(op);
    return linalg::GenericOp::create(builder, op.getLoc(), sum.getType(), op.getInputs(), sum, kept,
                                     op.getIteratorTypesArray(), body)
        .getResult(0);
  }

  Value copy(OpBuilder &builder, Value value, IRMapping &copies) {
    if (value.getParentBlock() == op.getBody() && !copies.contains(value)) {
      for (Value operand : value.getDefiningOp()->getOperands())
        copy(builder, operand, copies);
      builder.clone(*value.getDefiningOp(), copies);
    }
    return copies.lookupOrDefault(value);
  }

  linalg::GenericOp op;
  SmallVector<int64_t> sizes;
  SmallVector<AffineMap> maps;
  /// The loops that each value of the body varies along.
  DenseMap<Value, uint64_t> loopsOf;
  DenseSet<Value> fromOutputs;
};

} // namespace

void separateProducts(linalg::GenericOp op) {
  for (Operation &nested : llvm::make_early_inc_range(llvm::reverse(*op.getBody())))
    if (isOpTriviallyDead(&nested))
      nested.erase();
  bool isPlain = llvm::all_of(*op.getBody(), [](Operation &nested) {
    return nested.getNumRegions() == 0 && isMemoryEffectFree(&nested) &&
           !isa<linalg::IndexOp>(nested);
  });
  if (isPlain && op.getNumLoops() <= std::numeric_limits<uint64_t>::digits &&
      llvm::all_equal(ArrayRef(op.getIndexingMapsArray()).take_back(op.getNumDpsInits())))
    ProductSeparator(op).run();
}

} // namespace mlir::ad::codegen

#include "Fusion/Describe.h"

#include "AD/Builders/Scatter.h"
#include "AD/IR/ADOps.h"
#include "Model/NestIR.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;
using Result = std::optional<SmallVector<Description, 1>>;

class Describer {
public:
  Describer(NestProgram &program, Operation *op)
      : program(program), pool(program.pool), op(op), loc(op->getLoc()),
        reader(pool, [this](Value tensor, ArrayRef<Expr> indices, Location at) {
          return pool.read(tensor, indices, Bounds::Checked, at);
        }) {}

  Result describe(linalg::LinalgOp structured) {
    if (!structured.hasPureTensorSemantics() || structured.getNumLoops() > maxLoops)
      return std::nullopt;
    Shape sizes = program.shapes.loopSizes(structured);
    SmallVector<Expr, 4> loops = identityIndices(pool, sizes.size());
    auto accessOf = [&](OpOperand &operand) {
      Write access{operand.get(), {}, nullptr};
      for (AffineExpr expr : structured.getMatchingIndexingMap(&operand).getResults()) {
        access.indices.push_back(pool.affine(expr, loops));
        // Only linear indices were checked ahead.
        if (!LinearForm(access.indices.back()).isInLoopsOnly())
          access.bounds = Bounds::Checked;
      }
      return access;
    };
    // An element that several iterations visit is a running value. It stands as an unknown.
    Block *body = structured.getBlock();
    SmallVector<Expr> running;
    for (OpOperand *operand : structured.getOpOperandsMatchingBBargs()) {
      BlockArgument argument = body->getArgument(operand->getOperandNumber());
      Write access = accessOf(*operand);
      if (!isa<TensorType>(operand->get().getType()))
        reader.bind(argument, reader.lookup(operand->get()));
      else if (structured.isDpsInit(operand) && !isVisitedOnce(access, sizes))
        reader.bind(argument, running.emplace_back(pool.outer(argument)));
      else
        reader.bind(argument, pool.read(access.array, access.indices, access.bounds, loc));
    }
    if (failed(reader.read(*body)))
      return std::nullopt;

    SmallVector<Description, 1> descriptions;
    for (auto [init, result, yielded] : llvm::zip(structured.getDpsInitsMutable(), op->getResults(),
                                                  body->getTerminator()->getOperands())) {
      Write write = accessOf(init);
      write.array = result;
      write.value = reader.lookup(yielded);
      if (!isVisitedOnce(write, sizes) &&
          (init.getOperandNumber() >= body->getNumArguments() ||
           failed(splitCombiner(write, pool.outer(body->getArgument(init.getOperandNumber()))))))
        return std::nullopt;
      if (llvm::any_of(subexpressions(write.value),
                       [&](Expr e) { return llvm::is_contained(running, e); }))
        return std::nullopt;
      descriptions.push_back({{loc, sizes, {write}}, init.get()});
    }
    return descriptions;
  }

  Result describe(tensor::ExtractSliceOp slice) {
    return map(pool.read(slice.getSource(), positionsIn(slice, slice.getDroppedDims())));
  }

  Result describe(tensor::InsertSliceOp insert) {
    Shape sizes = program.shapes.of(insert.getSource());
    Write write{insert.getResult(), positionsIn(insert, insert.getDroppedDims()),
                pool.read(insert.getSource(), identityIndices(pool, sizes.size()))};
    return {{{{loc, sizes, {write}}, insert.getDest()}}};
  }

  Result describe(tensor::InsertOp insert) {
    Write write{insert.getResult(), reader.lookup(insert.getIndices()),
                reader.lookup(insert.getScalar())};
    return {{{{loc, {}, {write}}, insert.getDest()}}};
  }

  Result describe(tensor::PadOp pad) {
    Expr filler = readGenerator(pad.getRegion());
    if (!filler || llvm::any_of(subexpressions(filler), [](Expr e) { return e->is(Kind::Read); }))
      return std::nullopt;
    SmallVector<Expr> indices;
    Expr isInside = pool.constant(Builder(op).getBoolAttr(true));
    for (auto [low, size] : llvm::zip(pad.getMixedLowPad(), program.shapes.of(pad.getSource()))) {
      indices.push_back(pool.add(pool.loop(indices.size()), pool.index(Size::parse(low)), -1));
      isInside =
          pool.apply<arith::AndIOp>({isInside, pool.isBelow(indices.back(), pool.index(size))});
    }
    Expr element = pool.read(pad.getSource(), indices, Bounds::Padded);
    return map(filler->isZero() ? element
                                : pool.apply<arith::SelectOp>({isInside, element, filler}));
  }

  Result describe(tensor::ConcatOp concat) {
    SmallVector<Description, 1> parts;
    Size offset = 0;
    for (Value input : concat.getInputs()) {
      Shape sizes = program.shapes.of(input);
      SmallVector<Expr, 4> indices = identityIndices(pool, sizes.size());
      Expr element = pool.read(input, indices);
      indices[concat.getDim()] = pool.add(indices[concat.getDim()], pool.index(offset));
      parts.push_back({{loc, sizes, {{concat.getResult(), indices, element}}}});
      offset += sizes[concat.getDim()];
    }
    return parts;
  }

  Result describe(tensor::GenerateOp generate) {
    Expr element = readGenerator(generate.getBody());
    return element ? map(element) : std::nullopt;
  }

  Result describe(tensor::SplatOp splat) { return map(reader.lookup(splat.getInput())); }

  Result describe(arith::ConstantOp constant) {
    auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
    return splat ? map(pool.constant(cast<TypedAttr>(splat.getSplatValue<Attribute>())))
                 : std::nullopt;
  }

  template <typename Scatter>
    requires llvm::is_one_of<Scatter, ScatterAddOp, ScatterOp>::value
  Result describe(Scatter scatter) {
    Shape sizes = program.shapes.of(scatter.getUpdates());
    SmallVector<Expr, 4> loops = identityIndices(pool, sizes.size());
    Block &body = scatter.getPosition().front();
    reader.bind(body.getArguments(), loops);
    if (failed(reader.read(body)))
      return std::nullopt;
    Expr update = pool.read(scatter.getUpdates(), loops);
    Write write{scatter.getResult(),
                reader.lookup(body.getTerminator()->getOperands()),
                update,
                getCombiner(scatter),
                {},
                Bounds::Checked};
    if (!write.accumulates() && !keepsOrder(write, sizes))
      return std::nullopt;
    return {{{{loc, sizes, {write}}, scatter.getDest()}}};
  }

private:
  static bool isVisitedOnce(const Write &write, const Shape &sizes) {
    for (auto [loop, size] : llvm::enumerate(sizes))
      if (size != 1 && !(write.loops() & loopBit(loop)))
        return false;
    return isInjective(write.indices, sizes);
  }

  /// The last of several assignments must stay. Each loop runs in order, but loops may be
  /// exchanged, so just one of them may come back to an element.
  static bool keepsOrder(const Write &write, const Shape &sizes) {
    LoopSet repeating = ~distinctLoops(write.indices, sizes), irregular = 0;
    for (Expr index : write.indices)
      irregular |= tellsLoopsApart(index, sizes) ? 0 : index->loops;
    for (auto [loop, size] : llvm::enumerate(sizes))
      if (size == 1)
        repeating &= ~loopBit(loop);
    repeating &= loopBit(sizes.size()) - 1;
    // Only a computed position keeps lanes and threads off that loop.
    return llvm::popcount(repeating) <= 1 && (repeating & ~irregular) == 0 &&
           llvm::all_of(write.indices, [&](Expr index) {
             return llvm::none_of(LinearForm(index).terms, [&](auto &term) {
               return term.first->is(Kind::Loop) && (term.first->loops & repeating);
             });
           });
  }

  /// Finds `term` such that the value of `write` is `combiner(running, term)`.
  LogicalResult splitCombiner(Write &write, Expr running) {
    auto dependsOnRunning = [&](Expr e) { return llvm::is_contained(subexpressions(e), running); };
    Expr term = nullptr;
    for (Expr rest = write.value; rest != running;) {
      if (!rest->is(Kind::Apply))
        return failure();
      std::optional<Combiner> combiner = combinerOf(*rest->name);
      Expr next = rest->operands.front(), part = rest->operands.back();
      if (rest->isOp<math::FmaOp>()) {
        combiner = Combiner::addf;
        next = rest->operands[2];
        part = pool.apply<arith::MulFOp>(ArrayRef(rest->operands).take_front(2), rest->loc);
      } else if (rest->isOp<arith::SubFOp>()) {
        combiner = Combiner::addf;
        part = pool.apply<arith::NegFOp>(part, rest->loc);
      } else if (!dependsOnRunning(next)) {
        std::swap(next, part);
      }
      if (!combiner || (term && *combiner != write.combiner))
        return failure();
      write.combiner = *combiner;
      term = term ? combine(pool, *combiner, part, term) : part;
      rest = next;
    }
    write.value = term;
    return success(term != nullptr);
  }

  Result map(Expr element) {
    Shape sizes = program.shapes.of(op->getResult(0));
    return {{{{loc, sizes, {{op->getResult(0), identityIndices(pool, sizes.size()), element}}}}}};
  }

  Expr readGenerator(Region &region) {
    Block &body = region.front();
    reader.bind(body.getArguments(), identityIndices(pool, body.getNumArguments()));
    return failed(reader.read(body)) ? nullptr : reader.lookup(body.getTerminator()->getOperand(0));
  }

  SmallVector<Expr, 4> positionsIn(OffsetSizeAndStrideOpInterface slice,
                                   const llvm::SmallBitVector &dropped) {
    SmallVector<Expr, 4> indices;
    unsigned loop = 0;
    for (auto [offset, stride] : llvm::zip(slice.getMixedOffsets(), slice.getMixedStrides())) {
      Expr step = dropped[indices.size()] ? pool.integer(0) : pool.loop(loop++);
      indices.push_back(pool.add(pool.index(Size::parse(offset)),
                                 pool.multiply(step, pool.index(Size::parse(stride)))));
    }
    return indices;
  }

  NestProgram &program;
  ExprPool &pool;
  Operation *op;
  Location loc;
  BodyReader reader;
};

bool fitsNest(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getRank() <= maxLoops && isNestType(tensor.getElementType())
                : isNestType(type);
}

} // namespace

Result describe(NestProgram &program, Operation *op) {
  if (op->getNumResults() == 0 || !isa<TensorType>(op->getResult(0).getType()) ||
      !llvm::all_of(op->getOperandTypes(), fitsNest) ||
      !llvm::all_of(op->getResultTypes(), fitsNest))
    return std::nullopt;
  return llvm::TypeSwitch<Operation *, Result>(op)
      .Case<linalg::LinalgOp, tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::InsertOp,
            tensor::PadOp, tensor::ConcatOp, tensor::GenerateOp, tensor::SplatOp, arith::ConstantOp,
            ScatterAddOp, ScatterOp>(
          [&](auto typed) { return Describer(program, op).describe(typed); })
      .Default(Result());
}

} // namespace mlir::ad::codegen

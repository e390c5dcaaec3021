#include "Fusion/Reads.h"

#include "Fusion/Registers.h"
#include "Model/NestIR.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;

std::optional<Size> divideExactly(const Size &size, int64_t divisor) {
  if (size.getOffset() % divisor != 0)
    return std::nullopt;
  Size quotient = size.getOffset() / divisor;
  for (const Size::Term &term : size.getTerms()) {
    if (term.coefficient % divisor != 0)
      return std::nullopt;
    Size part = term.coefficient / divisor;
    for (Value factor : term.factors)
      part *= Size(factor);
    quotient += part;
  }
  return quotient;
}

/// Rewrites the reads of one nest, and splits its loops where that lets more of them through.
class ReadFolder {
public:
  ReadFolder(NestProgram &program, Nest &nest) : program(program), pool(program.pool), nest(nest) {}

  /// `fold` returns the replacement of a read, or null.
  void run(function_ref<Expr(Expr)> fold) {
    for (bool changed = true; changed;) {
      changed = false;
      wanted.reset();
      nest.rewrite(pool, [&](Expr expr) {
        Expr folded = expr->is(Kind::Read) ? fold(expr) : nullptr;
        changed |= folded != nullptr;
        return folded ? folded : expr;
      });
      if (!changed && wanted)
        changed = splitLoopAt(pool, nest, wanted->first, wanted->second);
    }
  }

  /// Appends the digits of `index` in the mixed radix `sizes`, found without a division.
  LogicalResult decompose(Expr index, ArrayRef<Size> sizes, SmallVectorImpl<Expr> &digits) {
    size_t start = digits.size();
    digits.append(sizes.size(), pool.integer(0));
    size_t leading =
        llvm::find_if(sizes, [](const Size &size) { return size != 1; }) - sizes.begin();
    if (leading == sizes.size())
      return success();
    Expr rest = index;
    int64_t weight = 1;
    for (size_t position = sizes.size() - 1; position > leading; --position) {
      int64_t radix = sizes[position].constant().value_or(0);
      if (radix <= 0)
        return failure();
      weight *= radix;
      LinearForm form(rest), high(llvm::divideFloorSigned(form.constant, radix)),
          low(llvm::mod(form.constant, radix));
      for (auto [term, coefficient] : form.terms) {
        if (coefficient % radix == 0)
          high.add(term, coefficient / radix);
        else
          low.add(term, coefficient);
      }
      digits[start + position] = pool.index(low);
      if (!isProvablyBelow(digits[start + position], radix, nest.sizes)) {
        wanted = {index, weight};
        return failure();
      }
      rest = pool.index(high);
    }
    digits[start + leading] = rest;
    return success();
  }

  Expr throughMap(const Nest &producer, Expr read) {
    const Write &write = producer.writes[0];
    SmallVector<Expr> loops(producer.sizes.size(), pool.integer(0));
    for (auto [written, index] : llvm::zip(write.indices, read->operands)) {
      std::optional<SmallVector<Digit, 2>> digits = digitsOf(written, producer.sizes);
      if (!digits)
        return nullptr;
      SmallVector<Expr> values;
      Shape radices =
          llvm::map_to_vector<4>(*digits, [&](Digit d) { return producer.sizes[d.loop]; });
      if (failed(decompose(index, radices, values)))
        return nullptr;
      for (auto [digit, value] : llvm::zip(*digits, values))
        loops[digit.loop] = value;
    }
    Expr value = write.value;
    pool.substitute(value, loops);
    return value;
  }

  Expr throughCollapse(tensor::CollapseShapeOp collapse, Expr read) {
    Shape source = program.shapes.of(collapse.getSrc());
    SmallVector<Expr> indices;
    for (auto [group, index] : llvm::zip(collapse.getReassociationIndices(), read->operands))
      if (failed(decompose(index, ArrayRef(source).slice(group.front(), group.size()), indices)))
        return nullptr;
    indices.resize(source.size(), pool.integer(0));
    return pool.read(collapse.getSrc(), indices);
  }

  Expr throughExpand(tensor::ExpandShapeOp expand, Expr read) {
    Shape shape = program.shapes.of(expand.getResult());
    SmallVector<Expr> indices;
    for (const ReassociationIndices &group : expand.getReassociationIndices()) {
      Expr index = pool.integer(0);
      for (int64_t dim : group) {
        if (index->loops && !shape[dim].isStatic())
          return nullptr;
        index = pool.add(pool.multiply(index, pool.index(shape[dim])), read->operands[dim]);
      }
      indices.push_back(index);
    }
    return pool.read(expand.getSrc(), indices);
  }

private:
  NestProgram &program;
  ExprPool &pool;
  Nest &nest;
  /// An index, and the radix at which it could not be divided.
  std::optional<std::pair<Expr, int64_t>> wanted;
};

/// The row-major position of a read at constant indices that are in range.
std::optional<int64_t> constantPosition(Expr read) {
  auto type = cast<ShapedType>(read->value.getType());
  int64_t position = 0;
  for (auto [index, size] : llvm::zip(read->operands, type.getShape())) {
    if (uint64_t(index->asInteger().value_or(-1)) >= uint64_t(size) || ShapedType::isDynamic(size))
      return std::nullopt;
    position = position * size + *index->asInteger();
  }
  return position;
}

bool isAlwaysOutside(NestProgram &program, const Nest &nest, Expr read) {
  return llvm::any_of(llvm::zip(read->operands, program.shapes.of(read->value)), [&](auto pair) {
    std::optional<Interval> range = intervalOf(std::get<0>(pair), nest.sizes);
    return range && (range->high.constant().value_or(0) < 0 ||
                     (range->low - std::get<1>(pair)).constant().value_or(-1) >= 0);
  });
}

/// `value` where `read` lies in its array, and 0 elsewhere. Null if that could fail out there.
Expr padValue(NestProgram &program, const Nest &producer, Expr read, Expr value) {
  ExprPool &pool = program.pool;
  if (llvm::any_of(producer.expressions(), [](Expr expr) {
        return expr->bounds == Bounds::Checked || (expr->name && dividesIntegers(*expr->name));
      }))
    return nullptr;
  pool.rewrite(value, [&](Expr expr) {
    return expr->is(Kind::Read) && expr->bounds == Bounds::Trusted
               ? pool.read(expr->value, expr->operands, Bounds::Padded, expr->loc)
               : expr;
  });
  Expr isInside = pool.constant(BoolAttr::get(pool.getContext(), true));
  for (auto [index, size] : llvm::zip(read->operands, program.shapes.of(read->value)))
    isInside = pool.apply<arith::AndIOp>({isInside, pool.isBelow(index, pool.index(size))});
  return pool.apply<arith::SelectOp>({isInside, value, pool.zero(read->type)});
}

} // namespace

bool splitLoopAt(ExprPool &pool, Nest &nest, Expr index, int64_t radix) {
  for (auto [term, weight] : LinearForm(index).terms) {
    if (!term->is(Kind::Loop) || weight <= 0 || weight >= radix || radix % weight != 0 ||
        nest.sizes.size() >= maxLoops / 2)
      continue;
    int64_t inner = radix / weight;
    std::optional<Size> outer = divideExactly(nest.sizes[term->number], inner);
    if (!outer || *outer == 1 || *outer == 0)
      continue;
    SmallVector<Expr> loops;
    for (unsigned loop : llvm::seq<unsigned>(nest.sizes.size()))
      loops.push_back(pool.loop(loop + (loop >= term->number)));
    loops[term->number] = pool.add(loops[term->number], term, inner);
    Shape sizes = nest.sizes;
    sizes[term->number] = inner;
    sizes.insert(sizes.begin() + term->number, *outer);
    nest.reindex(pool, sizes, loops);
    return true;
  }
  return false;
}

LogicalResult inlineMap(NestProgram &program, const Nest &producer, Nest &consumer) {
  Value array = producer.writes[0].array;
  Nest updated = consumer;
  ReadFolder folder(program, updated);
  folder.run([&](Expr read) -> Expr {
    if (read->value != array || read->bounds == Bounds::Checked)
      return nullptr;
    Expr value = folder.throughMap(producer, read);
    return value && read->bounds == Bounds::Padded ? padValue(program, producer, read, value)
                                                   : value;
  });
  bool isComplete = !llvm::is_contained(updated.inputs(), array);
  if (isComplete) {
    consumer = std::move(updated);
    program.normalize(consumer);
  }
  return success(isComplete);
}

bool isView(NestProgram &program, const Nest &nest) {
  if (!program.isMap(nest))
    return false;
  Expr value = nest.writes[0].value;
  if (!value->is(Kind::Read))
    return value->operands.empty() && !value->loops;
  return value->bounds == Bounds::Trusted &&
         llvm::all_of(subexpressions(value->operands), [](Expr expr) {
           return !expr->is(Kind::Read) && !(expr->is(Kind::Apply) && expr->loops);
         });
}

void foldViews(NestProgram &program, Nest &nest, const DenseSet<Value> &overwritten) {
  ExprPool &pool = program.pool;
  program.normalize(nest);
  ReadFolder folder(program, nest);
  folder.run([&](Expr read) -> Expr {
    if (read->bounds == Bounds::Padded && isAlwaysOutside(program, nest, read))
      return pool.zero(read->type);
    Operation *source = read->value.getDefiningOp();
    if (!source)
      return nullptr;
    if (auto cast = dyn_cast<tensor::CastOp>(source))
      return pool.read(cast.getSource(), read->operands, read->bounds, read->loc);
    if (read->bounds != Bounds::Trusted)
      return nullptr;
    if (Nest *producer = program.producerOf(read->value)) {
      bool folds =
          isView(program, *producer) && !overwritten.contains(producer->writes[0].value->value);
      return folds ? folder.throughMap(*producer, read) : nullptr;
    }
    if (Value element = uniformElementOf(read->value))
      return BodyReader(pool).lookup(element);
    return llvm::TypeSwitch<Operation *, Expr>(source)
        .Case([&](tensor::EmptyOp) { return pool.zero(read->type); })
        .Case([&](tensor::CollapseShapeOp op) { return folder.throughCollapse(op, read); })
        .Case([&](tensor::ExpandShapeOp op) { return folder.throughExpand(op, read); })
        .Case([&](tensor::FromElementsOp op) {
          std::optional<int64_t> position = constantPosition(read);
          if (!position)
            return Expr();
          Value element = op.getElements()[*position];
          return element.getType().isIndex() ? pool.index(Size::parse(element))
                                             : pool.outer(element);
        })
        .Case([&](arith::ConstantOp op) {
          auto elements = dyn_cast<DenseElementsAttr>(op.getValue());
          std::optional<int64_t> position =
              elements && elements.isSplat() ? 0 : constantPosition(read);
          return elements && position
                     ? pool.constant(cast<TypedAttr>(elements.getValues<Attribute>()[*position]))
                     : nullptr;
        })
        .Default(Expr());
  });
}

} // namespace mlir::ad::codegen

// Nothing has verified these ops, so each function checks its op first, and leaves a bad one alone.

#include "AD/Import/Foreign.h"

#include "AD/Builders/Generic.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Scatter.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

using Combiner = arith::AtomicRMWKind;
using Results = FailureOr<SmallVector<Value>>;

bool ad::isInForeignDialect(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  return dialect == "tm_tensor" || dialect == "iree_linalg_ext";
}

/// The generic form puts an attribute among the properties, or beside them.
template <typename Kind>
static Kind getAttribute(Operation *op, StringRef name) {
  auto properties = dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
  Attribute value = properties ? properties.get(name) : nullptr;
  return dyn_cast_if_present<Kind>(value ? value : op->getDiscardableAttr(name));
}

static RankedTensorType getType(Value tensor) { return cast<RankedTensorType>(tensor.getType()); }

static std::optional<int64_t> getDimension(Operation *op) {
  auto attribute = getAttribute<IntegerAttr>(op, "dimension");
  uint64_t dim = attribute ? attribute.getValue().getLimitedValue() : UINT64_MAX;
  return dim < uint64_t(getType(op->getOperand(0)).getRank()) ? std::optional<int64_t>(dim)
                                                              : std::nullopt;
}

static Block &getBody(Operation *op) { return op->getRegion(0).front(); }

static bool hasSignature(Block &body, TypeRange arguments, Type result) {
  return TypeRange(body.getArgumentTypes()) == arguments &&
         TypeRange(body.back().getOperandTypes()) == TypeRange(ArrayRef(result));
}

static Value applyBody(ImplicitLocOpBuilder &b, Block &body, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &op : llvm::drop_end(body))
    b.clone(op, mapping);
  return mapping.lookupOrDefault(body.back().getOperand(0));
}

/// The one op of a body, if it takes the first two arguments in either order, and gives the result.
static Operation *getBinaryOp(Block &body) {
  Operation *op = body.back().getOperand(0).getDefiningOp();
  bool isBinary = op && op->getNumOperands() == 2 && body.getOperations().size() == 2 &&
                  llvm::is_contained(op->getOperands(), body.getArgument(0)) &&
                  llvm::is_contained(op->getOperands(), body.getArgument(1));
  return isBinary ? op : nullptr;
}

static std::optional<Combiner> matchCombiner(Block &body) {
  if (body.back().getOperand(0) == body.getArgument(0))
    return Combiner::assign;
  Operation *op = getBinaryOp(body);
  if (!op)
    return std::nullopt;
  return llvm::TypeSwitch<Operation *, std::optional<Combiner>>(op)
      .Case([](arith::AddFOp) { return Combiner::addf; })
      .Case([](arith::AddIOp) { return Combiner::addi; })
      .Case([](arith::MulFOp) { return Combiner::mulf; })
      .Case([](arith::MulIOp) { return Combiner::muli; })
      .Case([](arith::MaximumFOp) { return Combiner::maximumf; })
      .Case([](arith::MinimumFOp) { return Combiner::minimumf; })
      .Case([](arith::MaxSIOp) { return Combiner::maxs; })
      .Case([](arith::MinSIOp) { return Combiner::mins; })
      .Default(std::nullopt);
}

namespace {

/// The slices of tensors of one shape along one dimension.
struct Axis {
  Value read(Value tensor, OpFoldResult from, OpFoldResult count) const {
    return getView(from, count, true).extract(b, tensor);
  }
  Value write(Value part, Value tensor, OpFoldResult from, OpFoldResult count) const {
    return getView(from, count, true).insert(b, part, tensor);
  }
  /// These two drop the dimension.
  Value readAt(Value tensor, OpFoldResult at) const {
    return getView(at, b.getIndexAttr(1), false).extract(b, tensor);
  }
  Value writeAt(Value part, Value tensor, OpFoldResult at) const {
    return getView(at, b.getIndexAttr(1), false).insert(b, part, tensor);
  }

  View getView(OpFoldResult from, OpFoldResult count, bool keepsDim) const {
    View view{Sizes(sizes.size(), b.getIndexAttr(0)),
              sizes,
              Sizes(sizes.size(), b.getIndexAttr(1)),
              {},
              {}};
    view.offsets[dim] = from;
    view.sizes[dim] = count;
    view.shape = view.sizes;
    if (!keepsDim)
      view.shape.erase(view.shape.begin() + dim);
    return view;
  }

  ImplicitLocOpBuilder &b;
  Sizes sizes;
  int64_t dim;
};

} // namespace

static Value combine(ImplicitLocOpBuilder &b, Block &body, Value lhs, Value rhs) {
  return mapElements(b, {lhs, rhs}, lhs.getType(), [&](ValueRange elements) {
    return SmallVector{applyBody(b, body, elements)};
  })[0];
}

/// Running sums in log₂ n parallel steps, each of which adds the sums that end `shift` earlier.
static Value sumByDoubling(const Axis &axis, Block &body, Value sums, int64_t length) {
  ImplicitLocOpBuilder &b = axis.b;
  for (int64_t shift = 1; shift < length; shift *= 2) {
    Sizes low(axis.sizes.size(), b.getIndexAttr(0)), high = low;
    low[axis.dim] = b.getIndexAttr(shift);
    Value earlier = axis.read(sums, b.getIndexAttr(0), b.getIndexAttr(length - shift));
    earlier = tensor::PadOp::create(b, sums.getType(), earlier, low, high,
                                    createZero(b, getElementTypeOrSelf(sums)));
    sums = combine(b, body, sums, earlier);
  }
  return sums;
}

/// An inclusive scan of a tensor that is not empty along the axis.
static Value scan(const Axis &axis, Block &body, Value input) {
  ImplicitLocOpBuilder &b = axis.b;
  Index length(b, axis.sizes[axis.dim]);
  std::optional<Combiner> combiner = matchCombiner(body);
  if (length.getConstant() && (combiner == Combiner::addf || combiner == Combiner::addi))
    return sumByDoubling(axis, body, input, *length.getConstant());
  Value first = axis.readAt(input, b.getIndexAttr(0));
  return createLoopNest(b, OpFoldResult(length - 1), {input, first},
                        [&](ValueRange step, ValueRange carries) -> SmallVector<Value> {
                          Index at = Index(b, step[0]) + 1;
                          Value next = combine(b, body, carries[1], axis.readAt(input, at));
                          return {axis.writeAt(next, carries[0], at), next};
                        })[0];
}

/// Takes the input, the output and the accumulator. An exclusive scan starts from the accumulator.
static Results importScan(ImplicitLocOpBuilder &b, Operation *op) {
  std::optional<int64_t> dim = getDimension(op);
  auto inclusive = getAttribute<BoolAttr>(op, "inclusive");
  if (op->getNumOperands() != 3 || op->getNumResults() != 2 || !dim || !inclusive)
    return failure();
  Value input = op->getOperand(0), start = op->getOperand(2);
  RankedTensorType type = getType(input), row = RankedTensorType::Builder(type).dropDim(*dim);
  Type element = type.getElementType();
  if (!hasSignature(getBody(op), {element, element}, element) ||
      !tensor::CastOp::areCastCompatible(type, op->getOperand(1).getType()) ||
      !tensor::CastOp::areCastCompatible(row, start.getType()))
    return failure();

  Axis axis{b, getSizes(b, input), *dim};
  Index length(b, axis.sizes[*dim]);
  type = getTensorType(axis.sizes, element);
  row = RankedTensorType::Builder(type).dropDim(*dim);
  input = castTo(b, input, type);
  start = castTo(b, start, row);
  auto emit = [&]() -> SmallVector<Value> {
    Value terms = input;
    if (!inclusive.getValue()) {
      terms = axis.writeAt(start, createEmpty(b, type, axis.sizes), b.getIndexAttr(0));
      if (Index rest = length - 1; rest.getConstant() != 0)
        terms =
            axis.write(axis.read(input, b.getIndexAttr(0), rest), terms, b.getIndexAttr(1), rest);
    }
    Value output = scan(axis, getBody(op), terms);
    return {output, axis.readAt(output, length - 1)};
  };
  if (length.getConstant())
    return length.getConstant() == 0 ? SmallVector{input, start} : emit();
  Value isEmpty =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, length.getValue(), Index(b, 0).getValue());
  return SmallVector<Value>(
      scf::IfOp::create(
          b, isEmpty,
          [&](OpBuilder &, Location) { scf::YieldOp::create(b, ValueRange{input, start}); },
          [&](OpBuilder &, Location) { scf::YieldOp::create(b, emit()); })
          .getResults());
}

/// Takes the updates, their indices, perhaps a mask, and the destination. The leading dimensions of
/// the updates are those of the indices, and the rest are the last ones of the destination.
static Results importScatter(ImplicitLocOpBuilder &b, Operation *op) {
  auto map = getAttribute<DenseI64ArrayAttr>(op, "dimension_map");
  if (op->getNumOperands() < 3 || op->getNumOperands() > 4 || op->getNumResults() != 1 || !map)
    return failure();
  Value updates = op->getOperand(0), indices = op->getOperand(1), dest = op->getOperands().back();
  Value mask = op->getNumOperands() == 4 ? op->getOperand(2) : nullptr;
  int64_t rank = getType(dest).getRank(), updateRank = getType(updates).getRank();
  int64_t indexRank = getType(indices).getRank(), depth = map.size();
  // IREE may leave out the last dimension of the indices, if its size is 1.
  bool isTorch = op->getName().getDialectNamespace() == "tm_tensor";
  int64_t batchRank = isTorch ? 1 : updateRank - (rank - depth), sliceRank = updateRank - batchRank;
  bool hasDepth = indexRank == batchRank + 1 && getType(indices).getShape().back() == depth;
  Type element = getElementTypeOrSelf(dest);
  if (batchRank < 0 || sliceRank < 0 || sliceRank > rank ||
      !(hasDepth || (indexRank == batchRank && depth == 1)) ||
      !getElementTypeOrSelf(indices).isSignlessIntOrIndex() ||
      getElementTypeOrSelf(updates) != element ||
      !hasSignature(getBody(op), {element, element}, element) ||
      (mask &&
       (getType(mask).getRank() != batchRank || !getElementTypeOrSelf(mask).isSignlessInteger())) ||
      llvm::any_of(
          map.asArrayRef(), [&](int64_t dim) { return dim < 0 || dim >= rank; }) ||
      llvm::any_of(
          llvm::seq(rank - sliceRank),
          [&](int64_t dim) { return !llvm::is_contained(map.asArrayRef(), dim); }))
    return failure();

  auto getPosition = [&](ValueRange at) {
    SmallVector<Value> position(rank - sliceRank);
    llvm::append_range(position, at.drop_front(batchRank));
    for (auto [part, dim] : llvm::enumerate(map.asArrayRef())) {
      SmallVector<Value> where(at.take_front(batchRank));
      if (hasDepth)
        where.push_back(Index(b, part).getValue());
      Value index = getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(),
                                                    tensor::ExtractOp::create(b, indices, where));
      position[dim] = position[dim] ? arith::AddIOp::create(b, index, position[dim]) : index;
    }
    return position;
  };
  if (std::optional<Combiner> combiner = matchCombiner(getBody(op)); combiner && !mask)
    return SmallVector{createScatter(b, *combiner, updates, dest, getPosition)};

  auto update = [&](ValueRange at, Value tensor) -> Value {
    SmallVector<Value> position = getPosition(at);
    Value term = tensor::ExtractOp::create(b, updates, at);
    Value old = tensor::ExtractOp::create(b, tensor, position);
    return tensor::InsertOp::create(b, applyBody(b, getBody(op), {term, old}), tensor, position);
  };
  return createLoopNest(
      b, getSizes(b, updates), dest, [&](ValueRange at, ValueRange tensors) -> SmallVector<Value> {
        if (!mask)
          return {update(at, tensors[0])};
        Value bit = tensor::ExtractOp::create(b, mask, at.take_front(batchRank));
        return scf::IfOp::create(
                   b,
                   arith::CmpIOp::create(b, arith::CmpIPredicate::ne, bit,
                                         createZero(b, bit.getType())),
                   [&](OpBuilder &, Location) { scf::YieldOp::create(b, update(at, tensors[0])); },
                   [&](OpBuilder &, Location) { scf::YieldOp::create(b, tensors); })
            .getResults();
      });
}

/// Whether a comparator puts large elements of the first operand first, if it only compares those.
static std::optional<bool> matchDescending(Block &body) {
  Operation *op = getBinaryOp(body);
  StringRef predicate;
  if (auto reals = dyn_cast_if_present<arith::CmpFOp>(op))
    predicate = arith::stringifyCmpFPredicate(reals.getPredicate());
  else if (auto integers = dyn_cast_if_present<arith::CmpIOp>(op);
           integers && !integers.getLhs().getType().isInteger(1) &&
           arith::stringifyCmpIPredicate(integers.getPredicate()).starts_with("s"))
    predicate = arith::stringifyCmpIPredicate(integers.getPredicate());
  StringRef relation = predicate.substr(1);
  if (!llvm::is_contained({"lt", "le", "gt", "ge"}, relation))
    return std::nullopt;
  return relation.starts_with("g") == (op->getOperand(0) == body.getArgument(0));
}

/// For each element, how many others the comparator puts before it along the last dimension.
static Value countEarlier(ImplicitLocOpBuilder &b, Block &body, ValueRange tensors) {
  SmallVector<Value> keys = llvm::map_to_vector(tensors, [&](Value tensor) -> Value {
    return isDifferentiable(tensor.getType()) ? StopGradientOp::create(b, tensor) : tensor;
  });
  Sizes sizes = getSizes(b, tensors[0]), loops = sizes;
  loops.push_back(sizes.back());
  GenericBuilder nest(b, loops);
  AffineMap own = nest.getIdentity().dropResult(sizes.size());
  AffineMap other = nest.getIdentity().dropResult(sizes.size() - 1);
  auto precedes = [&](AffineMap first, AffineMap second) {
    SmallVector<Value> elements;
    for (Value key : keys)
      elements.append({nest.read(key, first), nest.read(key, second)});
    return applyBody(b, body, elements);
  };
  Value before = precedes(other, own), after = precedes(own, other);
  Value isTied = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, before, after);
  Value otherIndex = nest.getIndex(sizes.size()), ownIndex = nest.getIndex(sizes.size() - 1);
  Value wasBefore = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, otherIndex, ownIndex);
  Value term = arith::ExtUIOp::create(b, b.getI64Type(),
                                      arith::SelectOp::create(b, isTied, wasBefore, before));
  return nest.accumulate(term, {nullptr, getTensorType(sizes, b.getI64Type()), sizes}, own);
}

/// Sorts all operands together. The comparator takes two elements of each.
static Results importSort(ImplicitLocOpBuilder &b, Operation *op) {
  std::optional<int64_t> dim = getDimension(op);
  SmallVector<Type> elements;
  for (Value operand : op->getOperands())
    elements.append(2, getElementTypeOrSelf(operand));
  if (!dim || op->getNumResults() != op->getNumOperands() ||
      failed(verifyCompatibleShapes(op->getOperandTypes())) ||
      !hasSignature(getBody(op), elements, b.getI1Type()))
    return failure();

  auto order = llvm::to_vector(llvm::seq(getType(op->getOperand(0)).getRank()));
  std::swap(order[*dim], order.back());
  SmallVector<Value> inputs = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return permute(b, operand, order); });
  std::optional<bool> descending = matchDescending(getBody(op));
  if (!descending)
    inputs.insert(inputs.begin(), countEarlier(b, getBody(op), inputs));
  auto sort =
      SortOp::create(b, getType(inputs[0]).clone(b.getI64Type()), ValueRange(inputs).getTypes(),
                     inputs, 1, descending.value_or(false), IntegerAttr());
  return SmallVector<Value>(
      llvm::map_range(sort.getSorted().take_back(op->getNumResults()),
                      [&](Value sorted) { return permute(b, sorted, order); }));
}

/// What all three have: tensors, the last of which are destinations, and a body on scalars.
static bool hasCommonForm(Operation *op) {
  return op->getNumResults() > 0 && op->getNumOperands() >= op->getNumResults() &&
         llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) &&
         llvm::equal(op->getResultTypes(),
                     op->getOperands().take_back(op->getNumResults()).getTypes()) &&
         op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock() && !getBody(op).empty() &&
         getBody(op).back().getName().stripDialect() == "yield";
}

void ad::importForeignOps(Operation *root, bool keepsRegistered) {
  root->walk([&](Operation *op) {
    if (!isInForeignDialect(op) || (keepsRegistered && op->isRegistered()) || !hasCommonForm(op))
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    StringRef name = op->getName().stripDialect();
    Results results = name == "scan"      ? importScan(b, op)
                      : name == "scatter" ? importScatter(b, op)
                      : name == "sort"    ? importSort(b, op)
                                          : Results(failure());
    if (failed(results))
      return;
    for (auto [result, type] : llvm::zip_equal(*results, op->getResultTypes()))
      result = castTo(b, result, type);
    replaceOp(op, *results);
  });
}

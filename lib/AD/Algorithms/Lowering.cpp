#include "AD/Algorithms/Lowering.h"

#include "AD/Algorithms/Algorithms.h"
#include "AD/Algorithms/Shapes.h"
#include "AD/Algorithms/Sorting.h"
#include "AD/Analysis/Shapes.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

/// Up to this many multiplications, as `estimateWork` counts them, an algorithm keeps its matrices
/// in registers. That is a factorization of 6 rows. Beyond it, compiling costs more than it saves.
constexpr int64_t kMostUnrolledWork = 256;

namespace {

using Body = function_ref<SmallVector<Value>(ValueRange position)>;

/// Where one element of a batch goes.
struct Place {
  Place(ImplicitLocOpBuilder &b, ValueRange position, ArrayRef<OpFoldResult> allSizes)
      : offsets(allSizes.size(), b.getIndexAttr(0)), sizes(allSizes),
        strides(allSizes.size(), b.getIndexAttr(1)) {
    llvm::copy(position, offsets.begin());
    std::fill_n(sizes.begin(), position.size(), b.getIndexAttr(1));
  }

  Value fit(ImplicitLocOpBuilder &b, Value element) const {
    auto type = cast<RankedTensorType>(element.getType());
    return castTo(b, element,
                  getTensorType(ArrayRef(sizes).take_back(type.getRank()), type.getElementType()));
  }

  Sizes offsets, sizes, strides;
};

} // namespace

static SmallVector<Value> mapBatch(ImplicitLocOpBuilder &b, int64_t rank, ArrayRef<Sizes> sizes,
                                   TypeRange types, bool isParallel, Body body) {
  if (rank == 0)
    return body({});
  SmallVector<Value> inits;
  for (auto [own, type] : llvm::zip_equal(sizes, types))
    inits.push_back(createEmpty(b, getTensorType(own, getElementTypeOrSelf(type)), own));
  Sizes batch(ArrayRef(sizes.front()).take_front(rank));
  if (llvm::any_of(batch, isZeroInteger))
    return inits;
  // No slice of an empty tensor is valid.
  auto forEachResult = [&](ValueRange position, auto insert) {
    for (auto [number, element] : llvm::enumerate(body(position))) {
      Place place(b, position, sizes[number]);
      if (!isEmptyTensor(element.getType()))
        insert(number, place.fit(b, element), place);
    }
  };
  if (!isParallel)
    return createLoopNest(b, batch, inits, [&](ValueRange position, ValueRange tensors) {
      SmallVector<Value> next(tensors);
      forEachResult(position, [&](size_t number, Value element, const Place &place) {
        next[number] = tensor::InsertSliceOp::create(b, element, next[number], place.offsets,
                                                     place.sizes, place.strides);
      });
      return next;
    });
  auto loop = scf::ForallOp::create(b, batch, inits, std::nullopt);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(loop.getTerminator());
  forEachResult(loop.getInductionVars(), [&](size_t number, Value element, const Place &place) {
    auto atEnd = OpBuilder::atBlockEnd(loop.getTerminator().getBody());
    tensor::ParallelInsertSliceOp::create(atEnd, b.getLoc(), element,
                                          loop.getRegionIterArgs()[number], place.offsets,
                                          place.sizes, place.strides);
  });
  return loop.getResults();
}

/// Nothing if a size is dynamic.
static std::optional<int64_t> estimateWork(Operation *op) {
  int64_t batch = getBatchRank(op), longest = 0, elements = 0;
  for (Type type : llvm::concat<Type>(SmallVector<Type>(op->getOperandTypes()),
                                      SmallVector<Type>(op->getResultTypes()))) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    ArrayRef<int64_t> core = tensor ? tensor.getShape().drop_front(batch) : ArrayRef<int64_t>();
    if (core.empty() || llvm::any_of(core, [](int64_t n) { return n < 1 || n > kMostUnrolledWork; }))
      return std::nullopt;
    longest = std::max(longest, core.front());
    elements = std::max(elements, ShapedType::getNumElements(core));
  }
  int64_t weight = isa<EighOp, SvdOp>(op) ? 4 : isa<QrOp>(op) ? 2 : 1;
  if (isa<ComplexType>(getElementTypeOrSelf(op->getOperand(0))))
    weight *= 4;
  return weight * elements * (isa<TridiagonalSolveOp>(op) ? 8 : longest);
}

static SmallVector<Value> emitLoops(ImplicitLocOpBuilder &b, Operation *op, bool isParallel) {
  bool unrolls = !isa<FftOp>(op) && estimateWork(op).value_or(INT64_MAX) <= kMostUnrolledWork;
  auto emitOne = [&](ValueRange position) {
    Procedure p(b, unrolls);
    SmallVector<Array, 4> operands;
    for (Value operand : op->getOperands())
      if (isa<TensorType>(operand.getType()))
        operands.emplace_back(p, operand, position);
    Arrays results = llvm::TypeSwitch<Operation *, Arrays>(op)
                         .Case<CholeskyOp, LuOp, QrOp, EighOp, SvdOp, SolveOp, TriangularSolveOp,
                               TridiagonalSolveOp, FftOp>(
                             [&](auto typed) { return emitAlgorithm(p, typed, operands); });
    return llvm::map_to_vector<6>(results, [](const Array &result) { return result.toTensor(); });
  };
  return mapBatch(b, getBatchRank(op), getResultSizes(b, op), op->getResultTypes(), isParallel,
                  emitOne);
}

/// Transforms one axis at a time. The real side of a transform is that of its last axis.
static Value transformEachAxis(ImplicitLocOpBuilder &b, FftOp op, bool isParallel) {
  auto transformLast = [&](Value x, Value length, Type element, OpFoldResult size) -> Value {
    Sizes sizes = getSizes(b, x);
    sizes.back() = size;
    auto one = FftOp::create(b, getTensorType(sizes, element), x, length, 1, op.getInverse());
    Value result = emitLoops(b, one, isParallel).front();
    one.erase();
    return result;
  };
  Type element = op.getType().getElementType();
  OpFoldResult lastSize = getResultSizes(b, op).front().back();
  Value x = op.getInput();
  if (!op.getLength())
    x = transformLast(x, nullptr, element, lastSize);
  int64_t rank = op.getType().getRank();
  for (int64_t axis = getBatchRank(op); axis < rank - 1; ++axis) {
    auto order = llvm::to_vector(llvm::seq(rank));
    std::swap(order[axis], order.back());
    x = permute(b, x, order);
    x = permute(b, transformLast(x, nullptr, getElementTypeOrSelf(x), getSizes(b, x).back()), order);
  }
  return op.getLength() ? transformLast(x, op.getLength(), element, lastSize) : x;
}

static Value sortByMerging(ImplicitLocOpBuilder &b, Value keys, OpFoldResult count,
                           bool isParallel) {
  Sizes sizes = getSizes(b, keys);
  sizes.back() = count;
  return mapBatch(b, int64_t(sizes.size()) - 1, sizes, b.getI64Type(), isParallel,
                  [&](ValueRange position) -> SmallVector<Value> {
                    Procedure p(b, /*unrolls=*/false);
                    return {emitMergeSort(p, {p, keys, position}, {b, count}).toTensor()};
                  })[0];
}

void ad::lowerAlgorithm(Operation *op, bool isParallel) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  assertSizesAgree(b, op);
  SmallVector<Value> results;
  if (auto fft = dyn_cast<FftOp>(op))
    results.push_back(transformEachAxis(b, fft, isParallel));
  else if (auto sort = dyn_cast<SortOp>(op))
    results = sortByIntegers(b, sort, [&](ImplicitLocOpBuilder &, Value keys, OpFoldResult count) {
      return sortByMerging(b, keys, count, isParallel);
    });
  else
    results = emitLoops(b, op, isParallel);
  for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
    result = castTo(b, result, type);
  replaceOp(op, results);
}

void ad::lowerAlgorithms(Operation *root, bool isParallel) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isAlgorithm(op))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    lowerAlgorithm(op, isParallel);
}

// A transpose keeps the loops of its primal, so the adjoint of a product sums over a loop that
// comes first. Other compilers know a product by its name, or else by its usual order of loops.

#include "AD/Export/Export.h"

#include "AD/Analysis/Constants.h"
#include "AD/Analysis/Structured.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::linalg;

/// The term that the op sums into its one result, or null.
static Value getTerm(GenericOp op) {
  if (!op.hasPureTensorSemantics() || op.getNumDpsInits() != 1 || op.getNumReductionLoops() == 0 ||
      !op.getIndexingMapsArray().back().isProjectedPermutation())
    return nullptr;
  auto sum = op.getBody()->back().getOperand(0).getDefiningOp<arith::AddFOp>();
  Value running = op.getBody()->getArguments().back();
  if (!sum || !sum->hasOneUse() || !running.hasOneUse() ||
      !llvm::is_contained(sum->getOperands(), running))
    return nullptr;
  return sum->getOperand(sum.getLhs() == running ? 1 : 0);
}

void ad::startSumsFromZero(Operation *root) {
  root->walk([](GenericOp op) {
    if (!getTerm(op) || op->getParentOfType<LoopLikeOpInterface>() ||
        getSplatConstant(op.getDpsInits()[0]))
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value start = op.getDpsInits()[0], terms = op.getResult(0);
    op.getDpsInitOperand(0)->set(createZeroLike(b, start));
    b.setInsertionPointAfter(op);
    Value sum = createSum(b, terms, start);
    terms.replaceAllUsesExcept(sum, sum.getDefiningOp());
  });
}

/// Whether the body is that of a named op, which widens both elements to the type of the sum.
static bool isPlainProduct(GenericOp op, Value term) {
  auto product = term.getDefiningOp<arith::MulFOp>();
  if (!product ||
      !llvm::all_of(*op.getBody(), [](Operation &nested) { return isMemoryEffectFree(&nested); }))
    return false;
  auto elements = llvm::map_to_vector(product->getOperands(), [](Value factor) {
    auto widened = factor.getDefiningOp<arith::ExtFOp>();
    return widened ? widened.getIn() : factor;
  });
  return llvm::is_contained(elements, op.getBody()->getArgument(0)) &&
         llvm::is_contained(elements, op.getBody()->getArgument(1)) &&
         llvm::all_of(op->getOperandTypes(), [](Type type) {
           auto tensor = dyn_cast<RankedTensorType>(type);
           return tensor && !tensor.getEncoding();
         });
}

static void orderLoops(GenericOp op) {
  AffineMap result = op.getIndexingMapsArray().back();
  SetVector<unsigned> order;
  for (unsigned dim = 0; dim < result.getNumResults(); ++dim)
    order.insert(result.getDimPosition(dim));
  order.insert_range(llvm::seq(op.getNumLoops()));
  IRRewriter rewriter(op);
  (void)interchangeGenericOp(rewriter, op, order.getArrayRef());
}

namespace {

struct Operand {
  Value tensor;
  AffineMap map;
};

/// A named convolution, with a letter for each dimension of its image, its filter and its result:
/// `n` is the batch, `c` and `f` are the channels in and out, `g` is the group, and a digit is a
/// dimension of the window.
struct Convolution {
  StringRef name;
  std::array<StringRef, 3> layouts;
  Value (*create)(ImplicitLocOpBuilder &, ValueRange operands, Attribute strides,
                  Attribute dilations);
};

template <typename Op>
Convolution describe(StringRef image, StringRef filter, StringRef result) {
  return {Op::getOperationName(),
          {image, filter, result},
          [](ImplicitLocOpBuilder &b, ValueRange operands, Attribute strides,
             Attribute dilations) -> Value {
            return Op::create(b, operands[2].getType(), operands.take_front(2), operands[2],
                              strides, dilations)
                ->getResult(0);
          }};
}

} // namespace

static ArrayRef<Convolution> getConvolutions() {
  static const Convolution all[] = {describe<Conv1DNwcWcfOp>("n0c", "0cf", "n0f"),
                                    describe<Conv1DNcwFcwOp>("nc0", "fc0", "nf0"),
                                    describe<Conv2DNhwcHwcfOp>("n01c", "01cf", "n01f"),
                                    describe<Conv2DNchwFchwOp>("nc01", "fc01", "nf01"),
                                    describe<Conv2DNhwgcGfhwcOp>("n01gc", "gf01c", "n01gf"),
                                    describe<Conv2DNgchwGfchwOp>("ngc01", "gfc01", "ngf01"),
                                    describe<Conv3DNdhwcDhwcfOp>("n012c", "012cf", "n012f"),
                                    describe<Conv3DNcdhwFcdhwOp>("nc012", "fc012", "nf012"),
                                    describe<DepthwiseConv1DNwcWcOp>("n0g", "0g", "n0g"),
                                    describe<DepthwiseConv1DNcwCwOp>("ng0", "g0", "ng0"),
                                    describe<DepthwiseConv2DNhwcHwcOp>("n01g", "01g", "n01g"),
                                    describe<DepthwiseConv2DNchwChwOp>("ng01", "g01", "ng01"),
                                    describe<DepthwiseConv3DNdhwcDhwcOp>("n012g", "012g", "n012g"),
                                    describe<DepthwiseConv3DNcdhwCdhwOp>("ng012", "g012", "ng012")};
  return all;
}

/// For each letter of `to`, its place in `from`.
static SmallVector<int64_t> getOrder(StringRef from, StringRef to) {
  return llvm::map_to_vector(to, [&](char letter) -> int64_t { return from.find(letter); });
}

/// A gather, such as the flip of a filter, writes the new order itself. IREE would move a separate
/// transpose into the convolution that follows, and then not vectorize that.
static Value transpose(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<int64_t> order) {
  auto gather = tensor.getDefiningOp<GenericOp>();
  if (!gather || gather->getNumOperands() != 1 || !gather.getIndexingMapsArray()[0].isIdentity() ||
      !gather.getBody()->getArgument(0).use_empty() || !isMemoryEffectFree(gather) ||
      isIdentityPermutation(order))
    return permute(b, tensor, order);
  GenericBuilder nest(b, applyPermutation(getSizes(b, tensor), order));
  SmallVector<Value> indices = applyPermutation(nest.getIndices(), invertPermutationVector(order));
  IRMapping mapping;
  for (Operation &op : gather.getBody()->without_terminator())
    cloneBodyOp(b, op, mapping, indices);
  return nest.collect(mapping.lookupOrDefault(gather.getBody()->back().getOperand(0)));
}

/// Transposes a tensor, and then merges the dimensions in each of `groups`. A fill stays a fill,
/// which other compilers fuse with the sum that it starts.
static Value rearrange(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<int64_t> order,
                       ArrayRef<ReassociationIndices> groups = {}) {
  bool merges = !groups.empty() && groups.size() < order.size();
  auto fill = tensor.getDefiningOp<FillOp>();
  if (!fill || (!merges && isIdentityPermutation(order))) {
    tensor = transpose(b, tensor, order);
    return merges ? tensor::CollapseShapeOp::create(b, tensor, groups) : tensor;
  }
  Sizes sizes = applyPermutation(getSizes(b, tensor), order);
  if (merges)
    sizes = llvm::map_to_vector<6>(groups, [&](ArrayRef<int64_t> group) -> OpFoldResult {
      Index size(b, 1);
      for (int64_t dim : group)
        size = size * sizes[dim];
      return size;
    });
  return createFilled(b, getTensorType(sizes, getElementTypeOrSelf(tensor)), sizes,
                      fill.getInputs()[0]);
}

static Value nameConvolution(ImplicitLocOpBuilder &b, std::array<Operand, 3> operands) {
  if (operands[0].map.isProjectedPermutation())
    std::swap(operands[0], operands[1]);
  auto &[image, filter, result] = operands;
  if (!filter.map.isProjectedPermutation())
    return nullptr;

  std::string letters(result.map.getNumDims(), '?');
  std::array<std::string, 3> layouts;
  SmallVector<int64_t> strides, dilations;
  for (AffineExpr expression : image.map.getResults()) {
    std::optional<LinearIndex> index = LinearIndex::match(expression);
    if (!index || index->offset != 0 || index->strides.empty() || index->strides.size() > 2)
      return nullptr;
    bool isWindow = index->strides.size() == 2;
    char letter = char('0' + strides.size());
    for (auto [loop, stride] : index->strides) {
      bool isKept = result.map.isFunctionOfDim(loop), isShared = filter.map.isFunctionOfDim(loop);
      if (letters[loop] != '?' || stride < 1 ||
          (isWindow ? isKept == isShared : stride != 1 || !(isKept || isShared)))
        return nullptr;
      if (isWindow)
        (isKept ? strides : dilations).push_back(stride);
      else
        letter = !isShared ? 'n' : isKept ? 'g' : 'c';
      letters[loop] = letter;
    }
    if (strides.size() != dilations.size())
      return nullptr;
    layouts[0] += letter;
  }
  llvm::replace(letters, '?', 'f');
  for (size_t operand : {1, 2})
    for (unsigned dim = 0; dim < operands[operand].map.getNumResults(); ++dim)
      layouts[operand] += letters[operands[operand].map.getDimPosition(dim)];

  // A filter is cheap to transpose, and so does not count.
  const Convolution *best = nullptr;
  auto countTransposes = [&](const Convolution &named) {
    return (named.layouts[0] != layouts[0]) + (named.layouts[2] != layouts[2]);
  };
  for (const Convolution &named : getConvolutions())
    if (llvm::all_of_zip(named.layouts, layouts,
                         [](StringRef lhs, StringRef rhs) {
                           return std::is_permutation(lhs.begin(), lhs.end(), rhs.begin(),
                                                      rhs.end());
                         }) &&
        (!best || countTransposes(named) < countTransposes(*best)))
      best = &named;
  if (!best)
    return nullptr;
  SmallVector<Value> tensors;
  for (auto [operand, from, to] : llvm::zip_equal(operands, layouts, best->layouts))
    tensors.push_back(rearrange(b, operand.tensor, getOrder(from, to)));
  Value named =
      best->create(b, tensors, b.getI64TensorAttr(strides), b.getI64TensorAttr(dilations));
  return permute(b, named, getOrder(best->layouts[2], layouts[2]));
}

/// A product of matrices in any layout, as a plain one between transposes and reshapes. `letters`
/// has the role of each loop.
static Value createPlainMatmul(ImplicitLocOpBuilder &b, const std::array<Operand, 3> &operands,
                               StringRef letters) {
  SmallVector<Value> tensors;
  SmallVector<int64_t> order;
  SmallVector<ReassociationIndices> groups;
  for (auto [operand, layout] :
       llvm::zip_equal(operands, ArrayRef<StringRef>{"bmk", "bkn", "bmn"})) {
    order.clear();
    groups.clear();
    for (char role : layout.drop_front(!letters.contains('b'))) {
      groups.emplace_back();
      for (auto [loop, letter] : llvm::enumerate(letters)) {
        if (letter != role)
          continue;
        groups.back().push_back(order.size());
        order.push_back(*operand.map.getResultPosition(b.getAffineDimExpr(loop)));
      }
    }
    tensors.push_back(rearrange(b, operand.tensor, order, groups));
  }
  ValueRange inputs = ValueRange(tensors).take_front(2), init = ValueRange(tensors).take_back();
  Value product = letters.contains('b') ? BatchMatmulOp::create(b, inputs, init)->getResult(0)
                                        : MatmulOp::create(b, inputs, init)->getResult(0);
  if (groups.size() < order.size()) {
    Sizes sizes = applyPermutation(getSizes(b, operands[2].tensor), order);
    product = createExpansion(b, product, getTensorType(sizes, getElementTypeOrSelf(product)),
                              groups, sizes);
  }
  return permute(b, product, invertPermutationVector(order));
}

/// The loops must be in the usual order.
static Value nameProduct(ImplicitLocOpBuilder &b, std::array<Operand, 3> operands) {
  auto &[lhs, rhs, result] = operands;
  // A letter for each loop: of the batch, the rows, the columns or the sum.
  auto spellLoops = [&] {
    std::string letters;
    for (unsigned loop = 0; loop < result.map.getNumDims(); ++loop) {
      bool inLhs = lhs.map.isFunctionOfDim(loop), inRhs = rhs.map.isFunctionOfDim(loop);
      if (!result.map.isFunctionOfDim(loop))
        letters += inLhs && inRhs ? 'k' : '?';
      else
        letters += inLhs && inRhs ? 'b' : inLhs ? 'm' : inRhs ? 'n' : '?';
    }
    return letters;
  };
  std::string letters = spellLoops();
  if (letters.find('?') != std::string::npos)
    return nullptr;
  // The last dimension of the result stays the last.
  if (size_t rows = letters.rfind('m'), columns = letters.rfind('n');
      columns != std::string::npos && (rows == std::string::npos || columns < rows)) {
    std::swap(lhs, rhs);
    letters = spellLoops();
  }
  if (StringRef(letters).contains('m') && StringRef(letters).contains('n'))
    return createPlainMatmul(b, operands, letters);
  // A matrix that is read by columns is the second operand of a `vecmat`.
  if (letters == "mk" && !lhs.map.isIdentity()) {
    std::swap(lhs, rhs);
    letters = spellLoops();
  }
  SmallVector<Value> inputs{lhs.tensor, rhs.tensor};
  ValueRange init = result.tensor;
  if (letters == "k")
    return DotOp::create(b, inputs, init)->getResult(0);
  if (letters == "mk")
    return MatvecOp::create(b, inputs, init)->getResult(0);
  if (letters == "nk")
    return VecmatOp::create(b, inputs, init)->getResult(0);
  return ContractOp::create(b, inputs, init,
                            b.getAffineMapArrayAttr({lhs.map, rhs.map, result.map}))
      ->getResult(0);
}

/// The most elements that the windows of one image are copied into.
constexpr double kMaxPatches = 1 << 26;

/// The adjoint of a convolution by its filter has a window as large as the image, and few
/// positions. IREE runs that 7 to 30 times as fast as a matrix product, so this copies out each
/// window.
static bool copyWindows(ImplicitLocOpBuilder &b, GenericOp op, std::array<Operand, 3> &operands) {
  bool isFirst = !operands[0].map.isProjectedPermutation();
  Operand &image = operands[!isFirst], &other = operands[isFirst], &result = operands[2];
  SmallVector<int64_t> loops = op.getStaticLoopRanges();
  if (!other.map.isProjectedPermutation() || ShapedType::isDynamicShape(loops))
    return false;
  double positions = 1, taps = 1, elements = 1;
  SmallVector<unsigned> order;
  bool hasColumns = false;
  for (auto [loop, size] : llvm::enumerate(loops)) {
    bool isKept = result.map.isFunctionOfDim(loop);
    if (!image.map.isFunctionOfDim(loop)) {
      hasColumns |= isKept;
      continue;
    }
    order.push_back(loop);
    elements *= double(size);
    if (!llvm::is_contained(image.map.getResults(), b.getAffineDimExpr(loop)))
      (isKept ? positions : taps) *= double(size);
  }
  if (!hasColumns || taps <= positions || elements > kMaxPatches)
    return false;

  // The groups, the summed loops, and then the rest.
  auto getPlace = [&](unsigned loop) {
    return !other.map.isFunctionOfDim(loop) ? 2 : !result.map.isFunctionOfDim(loop);
  };
  llvm::stable_sort(order, [&](unsigned l, unsigned r) { return getPlace(l) < getPlace(r); });
  AffineMap map = AffineMap::getMultiDimMapWithTargets(loops.size(), order, b.getContext());
  GenericBuilder copy(b, getAsIndexOpFoldResult(b.getContext(), map.compose(loops)));
  Value element =
      copy.read(image.tensor, image.map.compose(inverseAndBroadcastProjectedPermutation(map)));
  image = {copy.collect(element), map};
  return true;
}

void ad::nameContractions(Operation *root) {
  root->walk([](GenericOp op) {
    Value term = getTerm(op);
    if (!term || op.getNumDpsInputs() != 2)
      return;
    orderLoops(op);
    if (!isPlainProduct(op, term))
      return;
    std::array<Operand, 3> operands;
    for (auto [operand, source] : llvm::zip_equal(operands, op->getOpOperands()))
      operand = {source.get(), op.getMatchingIndexingMap(&source)};
    ImplicitLocOpBuilder b(op.getLoc(), op);
    bool hasWindow =
        llvm::any_of(operands, [](Operand &o) { return !o.map.isProjectedPermutation(); });
    hasWindow = hasWindow && !copyWindows(b, op, operands);
    if (Value named = hasWindow ? nameConvolution(b, operands) : nameProduct(b, operands))
      replaceOp(op, castTo(b, named, op.getResult(0).getType()));
  });
}

#include "AD/Export/Placement.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::ad;

/// The most positions that are computed ahead of time. Each takes some tens of microseconds.
constexpr double kMaxEvaluated = 1 << 14;

SmallVector<int64_t> ad::getShape(const Sizes &sizes, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector(dims, [&](int64_t dim) {
    return getConstantIntValue(sizes[dim]).value_or(ShapedType::kDynamic);
  });
}

double ad::countElements(const Sizes &sizes, ArrayRef<int64_t> dims) {
  double count = 1;
  for (int64_t size : getShape(sizes, dims))
    count *= ShapedType::isDynamic(size) ? HUGE_VAL : double(size);
  return count;
}

static void merge(Dims &dims, const Dims &more) {
  llvm::append_range(dims, more);
  llvm::sort(dims);
  dims.erase(llvm::unique(dims), dims.end());
}

static void merge(Group &group, const Group &other) {
  merge(group.from, other.from);
  merge(group.to, other.to);
  merge(group.batch, other.batch);
}

Placement::Placement(ImplicitLocOpBuilder &builder, Operation *scatter, bool isOneGroup)
    : b(builder), op(scatter), updates(op->getOperand(0)), dest(op->getOperand(1)),
      updateSizes(getSizes(b, updates)), destSizes(getSizes(b, dest)), kept(updateSizes.size()) {
  SmallVector<std::pair<int64_t, Dims>> computed;
  for (auto [dim, index] : llvm::enumerate(getBody().back().getOperands())) {
    Dims dependences = findDependences(index);
    if (std::optional<int64_t> equal = findEqualIndex(dim, dependences); equal && !kept[*equal])
      kept[*equal] = dim;
    else
      computed.emplace_back(dim, isOneInteger(destSizes[dim]) ? Dims() : dependences);
  }

  // What needs no step of its own joins the first group.
  Group rest;
  for (auto &[dim, dependences] : computed) {
    Group group{{}, {dim}, {}};
    for (int64_t dependence : dependences)
      (kept[dependence] ? group.batch : group.from).push_back(dependence);
    llvm::erase_if(groups, [&](const Group &other) {
      bool isTied = isOneGroup || llvm::any_of(other.from, [&](int64_t from) {
                      return llvm::is_contained(dependences, from);
                    });
      if (isTied)
        merge(group, other);
      return isTied;
    });
    merge(countElements(destSizes, group.to) == 1 ? rest : groups.emplace_back(), group);
  }
  for (int64_t dim : llvm::seq<int64_t>(kept.size()))
    if (!kept[dim] &&
        llvm::none_of(groups, [&](const Group &g) { return llvm::is_contained(g.from, dim); }))
      rest.from.push_back(dim);
  merge(groups.empty() ? groups.emplace_back() : groups.front(), rest);
}

bool Placement::isRow(int64_t updateDim) const {
  return kept[updateDim] && llvm::none_of(groups, [&](const Group &group) {
           return llvm::is_contained(group.batch, updateDim);
         });
}

Dims Placement::findDependences(Value index) const {
  DenseSet<Value> needed{index};
  for (Operation &nested : llvm::reverse(getBody()))
    if (llvm::any_of(nested.getResults(), [&](Value result) { return needed.contains(result); }))
      nested.walk([&](Operation *user) { needed.insert_range(user->getOperands()); });
  Dims dims;
  for (BlockArgument argument : getBody().getArguments())
    if (needed.contains(argument) && !isOneInteger(updateSizes[argument.getArgNumber()]))
      dims.push_back(argument.getArgNumber());
  return dims;
}

// Exporters index a whole dimension by a tensor that counts.
std::optional<int64_t> Placement::findEqualIndex(int64_t destDim, const Dims &dependences) {
  if (auto argument = dyn_cast<BlockArgument>(getBody().back().getOperand(destDim)))
    return argument.getOwner() == &getBody() ? std::optional<int64_t>(argument.getArgNumber())
                                             : std::nullopt;
  std::optional<SmallVector<int64_t>> values = evaluate(destDim, dependences);
  if (!values)
    return std::nullopt;
  SmallVector<int64_t> shape = getShape(updateSizes, dependences);
  for (auto [dim, size, stride] : llvm::zip_equal(dependences, shape, computeStrides(shape)))
    if (llvm::all_of(llvm::enumerate(*values), [&](auto entry) {
          return entry.value() == int64_t(entry.index()) / stride % size;
        }))
      return dim;
  return std::nullopt;
}

std::optional<SmallVector<int64_t>> Placement::evaluate(int64_t destDim, const Dims &over) {
  double count = countElements(updateSizes, over);
  if (count > kMaxEvaluated)
    return std::nullopt;
  SmallVector<int64_t> values, at(kept.size());
  SmallVector<int64_t> strides = computeStrides(getShape(updateSizes, over));
  int64_t size = getConstantIntValue(destSizes[destDim]).value_or(INT64_MAX);
  for (int64_t number : llvm::seq(int64_t(count))) {
    for (auto [dim, index] : llvm::zip_equal(over, delinearize(number, strides)))
      at[dim] = index;
    std::optional<int64_t> value =
        evaluator.evaluate(getBody().back().getOperand(destDim), getBody(), at);
    if (!value || *value < 0 || *value >= size)
      return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

std::optional<SmallVector<int64_t>> Placement::evaluate(const Group &group) {
  Dims over = group.batch;
  llvm::append_range(over, group.from);
  double count = countElements(updateSizes, over);
  if (count > kMaxEvaluated)
    return std::nullopt;
  SmallVector<int64_t> positions(static_cast<size_t>(count));
  for (auto [dim, size] : llvm::zip_equal(group.to, getShape(destSizes, group.to))) {
    if (size == 1)
      continue;
    std::optional<SmallVector<int64_t>> values = evaluate(dim, over);
    if (!values)
      return std::nullopt;
    for (auto [position, value] : llvm::zip_equal(positions, *values))
      position = position * size + value;
  }
  return positions;
}

SmallVector<Value> Placement::emit(ArrayRef<Value> indices) const {
  IRMapping mapping;
  for (auto [argument, index] : llvm::zip_equal(getBody().getArguments(), indices))
    mapping.map(argument, index ? index : Index(b, 0).getValue());
  for (Operation &nested : getBody().without_terminator())
    b.clone(nested, mapping);
  return llvm::map_to_vector(getBody().back().getOperands(),
                             [&](Value index) { return mapping.lookupOrDefault(index); });
}

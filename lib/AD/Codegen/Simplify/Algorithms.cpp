#include "Simplify/Algorithms.h"

#include "AD/Algorithms/Invariants.h"
#include "AD/Algorithms/Lowering.h"
#include "AD/Algorithms/Shapes.h"
#include "AD/Algorithms/Sorting.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Scatter.h"
#include "AD/Builders/Values.h"
#include "AD/Routines/Routines.h"
#include "IR/KernelOps.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>

namespace mlir::ad::codegen {
namespace {

using namespace routines;

/// Up to these sizes a batch runs in lanes, and a saved library needs no LAPACK. The limit for
/// Jacobi's method must not depend on the batch, since that method has signs of its own.
constexpr int64_t mostRows = 16, mostJacobiRows = 8, mostColumns = 32;

bool runsAsLoops(Operation *op) {
  if (isa<FftOp, SortOp>(op))
    return false;
  if (isa<TridiagonalSolveOp>(op))
    return true;
  auto fits = [](Value matrices, int64_t most) {
    return llvm::all_of(cast<ShapedType>(matrices.getType()).getShape().take_back(2),
                        [&](int64_t size) { return ShapedType::isStatic(size) && size <= most; });
  };
  return fits(op->getOperand(0), isa<EighOp, SvdOp>(op) ? mostJacobiRows : mostRows) &&
         (op->getNumOperands() == 1 || fits(op->getOperand(1), mostColumns));
}

Element getElement(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    return complex.getElementType().isF32() ? Element::C64 : Element::C128;
  if (type.isInteger())
    return type.isInteger(32) ? Element::I32 : Element::I64;
  return type.isF32() ? Element::F32 : Element::F64;
}

Options describe(Value operand) {
  auto type = cast<ShapedType>(operand.getType());
  return {getElement(type.getElementType()), uint8_t(type.getRank()), 0, 0, 0};
}

ValueRange callRoutine(ImplicitLocOpBuilder &b, StringRef name, Options options, ValueRange inputs,
                       ArrayRef<Sizes> sizes, TypeRange types) {
  SmallVector<Value> outputs;
  for (auto [own, type] : llvm::zip_equal(sizes, types))
    outputs.push_back(createEmpty(b, getTensorType(own, getElementTypeOrSelf(type)), own));
  return kernel::RoutineOp::create(b, ValueRange(outputs).getTypes(), inputs, outputs,
                                   (namePrefix + name).str(), std::bit_cast<uint64_t>(options))
      .getResults();
}

Value sortIntegers(ImplicitLocOpBuilder &b, Value keys, OpFoldResult count) {
  Sizes sizes = getSizes(b, keys);
  sizes.back() = count;
  return callRoutine(b, "sort", describe(keys), keys, sizes, b.getI64Type()).front();
}

SmallVector<Value> callRoutineOf(ImplicitLocOpBuilder &b, Operation *op) {
  Options options = describe(op->getOperand(0));
  SmallVector<Value> inputs(op->getOperands());
  auto set = [&](Flag flag, bool holds) { options.flags |= holds ? flag : 0; };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](SolveOp solve) {
        inputs = {solve.getFactors(), solve.getRhs(), solve.getPermutation()};
        set(Transposed, solve.getTransposed());
        set(StrongZero, solve.getStrongZero());
      })
      .Case([&](TriangularSolveOp solve) {
        set(Upper, solve.getUpper());
        set(UnitDiagonal, solve.getUnitDiagonal());
        set(Transposed, solve.getTransposed());
        set(StrongZero, solve.getStrongZero());
      })
      .Case([&](QrOp qr) { set(ValuesOnly, qr.getQ().use_empty()); })
      .Case([&](EighOp eigh) { set(ValuesOnly, eigh.getVectors().use_empty()); })
      .Case([&](SvdOp svd) { set(ValuesOnly, svd.getU().use_empty() && svd.getVh().use_empty()); })
      .Case([&](FftOp fft) {
        inputs = {fft.getInput()};
        set(Inverse, fft.getInverse());
        set(RealInput, isa<FloatType>(getElementTypeOrSelf(fft.getInput())));
        set(RealOutput, bool(fft.getLength()));
        bool isSingle = options.element == Element::F32 || options.element == Element::C64;
        options.element = isSingle ? Element::F32 : Element::F64;
        options.axes = uint8_t(fft.getAxes());
      });
  return callRoutine(b, op->getName().stripDialect(), options, inputs, getResultSizes(b, op),
                     op->getResultTypes());
}

} // namespace

bool expandAlgorithms(ModuleOp module) {
  module.walk(preferScatterAdd);
  hoistFactorizations(module);
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isAlgorithm(op))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    if (runsAsLoops(op)) {
      lowerAlgorithm(op, /*isParallel=*/true);
      continue;
    }
    ImplicitLocOpBuilder b(op->getLoc(), op);
    assertSizesAgree(b, op);
    auto sort = dyn_cast<SortOp>(op);
    SmallVector<Value> results =
        sort ? sortByIntegers(b, sort, sortIntegers) : callRoutineOf(b, op);
    for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
      result = castTo(b, result, type);
    replaceOp(op, results);
  }
  return !ops.empty();
}

} // namespace mlir::ad::codegen

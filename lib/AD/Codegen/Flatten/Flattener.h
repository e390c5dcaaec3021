// Writes the body of an `ad_kernel.forall`.

#ifndef AD_CODEGEN_FLATTEN_FLATTENER_H
#define AD_CODEGEN_FLATTEN_FLATTENER_H

#include "Flatten/Flatten.h"
#include "Model/Varying.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {

/// Where the elements of a tensor are.
struct Elements {
  Type type;
  Shape sizes;
  /// A flat memref. Without one every element is `filler`, or is undefined if that is null too.
  Value array = {};
  Value filler = {};
  Shape strides = {};
  Size offset = 0;
  /// True if the tensor is all of a private array, which its last user may overwrite.
  bool isOwned = false;

  Size offsetOf(ArrayRef<Size> position) const;
  bool isContiguous() const;
};

/// Methods take values of the `scf.forall`, and return and accept those of the kernel.
class Flattener {
public:
  Flattener(scf::ForallOp loop, function_ref<Shape(Value)> shapeOf, const Target &target);
  kernel::ForallOp run();

private:
  using Values = SmallVector<Value>;
  using Step = function_ref<Values(ArrayRef<Size>, ValueRange)>;

  // Flatten.cpp: the loop, and what it takes from outside.
  Value capture(Value outer);
  Size captureSize(const Size &outer);
  Value scalar(Value original);
  Values scalars(ValueRange originals);
  Size index(OpFoldResult original);
  Shape indices(ArrayRef<OpFoldResult> originals);
  Shape indices(ValueRange originals);
  Value emit(const Size &size);
  Elements elementsOf(Value tensor);
  Elements operandElements(Value tensor, Value array);
  Size mapCounters();
  void loadRows();
  /// The elements of `tensor` for a read at `position`, from a row that is loaded if there is one.
  Elements elementsAt(Value tensor, ArrayRef<OpFoldResult> position);
  void storeResults();

  // Arrays.cpp
  Value createArray(RankedTensorType type);
  /// All of `array`, which is given room if it is a stack.
  Elements layOut(Value array, const Shape &sizes);
  static Elements denseElements(Value array, const Shape &sizes);
  Elements allocate(Type element, const Shape &sizes);
  Value read(const Elements &from, ArrayRef<Size> position);
  void write(Value value, const Elements &to, ArrayRef<Size> position);
  void copy(const Elements &from, const Elements &to);
  Elements duplicate(const Elements &from);
  /// Elements that the user of `operand` may overwrite. They are undefined unless `keepsValues`.
  Elements own(OpOperand &operand, bool keepsValues = true);
  /// Loops over `sizes`, of which the inner ones are unrolled. A step has about `ops` ops.
  Values repeat(ArrayRef<Size> sizes, int64_t ops, ValueRange carried, Step step);
  void forEach(ArrayRef<Size> sizes, int64_t ops, function_ref<void(ArrayRef<Size>)> step);
  void eraseUnreadArrays();

  // TensorOps.cpp
  void emitOp(Operation *op);
  void emitOps(Block &block);
  /// Runs the scalar region of a tensor op at one position, and gives what it yields.
  Values emitAt(Block &block, ArrayRef<Size> position);
  void emitArithmetic(Operation *op);
  Elements sliceOf(const Elements &whole, OffsetSizeAndStrideOpInterface slice,
                   const llvm::SmallBitVector &dropped);
  Elements emitExtractSlice(tensor::ExtractSliceOp op);
  Elements emitInsertSlice(tensor::InsertSliceOp op);
  Elements emitReshape(Operation *op);
  Elements emitPad(tensor::PadOp op);
  Elements emitConcat(tensor::ConcatOp op);

  // Structured.cpp
  void emitStructured(linalg::LinalgOp op);
  Values emitStep(linalg::LinalgOp op, ArrayRef<Size> point, ValueRange running);
  Shape positionOf(AffineMap map, ArrayRef<Size> point);

  // Control.cpp. A tensor that an `scf` op hands on stays in one array, its home.
  Values chooseHomes(MutableArrayRef<OpOperand> operands, Operation *before);
  /// Copies tensors to their homes. Returns the scalars and the dynamic sizes.
  Values handOn(ValueRange originals, ArrayRef<Value> homes);
  void receive(ValueRange originals, ArrayRef<Value> homes, ValueRange values);
  void enter(Block *block);
  void leave(Operation *op);
  void emitIf(scf::IfOp op);
  void emitFor(scf::ForOp op);
  void emitWhile(scf::WhileOp op);
  void emitInnerForall(scf::ForallOp op);

  scf::ForallOp loop;
  function_ref<Shape(Value)> shapeOf;
  const Target &target;
  Varying varying;
  ImplicitLocOpBuilder b;
  kernel::ForallOp flat;
  Block *body = nullptr;

  IRMapping mapping;
  /// Counters, which are kept as polynomials so that offsets fold.
  DenseMap<Value, Size> counters;
  DenseMap<Value, Elements> tensors;
  DenseMap<Value, Value> captured;
  DenseMap<Attribute, Value> constants;
  /// By the tensor, and the indices that select the row.
  using RowKey = std::pair<Value, SmallVector<Value, 2>>;
  DenseMap<RowKey, Elements> rows;
  /// The elements of private arrays that this block has read or written, by their offsets.
  DenseMap<Value, DenseMap<int64_t, Value>> held;
  /// The loops of the structured op whose body is being emitted.
  Shape point;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FLATTEN_FLATTENER_H

// Gives each buffer a tensor for its contents, which every write replaces.

#include "AD/Import/Raise.h"

#include "AD/Builders/Inline.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Import/Threading.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

static bool isBuffer(Value value) { return isa<BaseMemRefType>(value.getType()); }

static RankedTensorType getContentType(Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  return RankedTensorType::get(type.getShape(), type.getElementType());
}

/// Whether the op gives all the elements of its source, in the same order.
static bool isReshape(Operation *op) {
  if (isa<memref::ReshapeOp>(op))
    return true;
  auto cast = dyn_cast<memref::ReinterpretCastOp>(op);
  auto source = cast ? dyn_cast<MemRefType>(cast.getSource().getType()) : nullptr;
  auto isDense = [](MemRefType type) {
    return type.hasStaticShape() && type.areTrailingDimsContiguous(type.getRank()) &&
           type.getStridesAndOffset().second == 0;
  };
  return source && isDense(source) && isDense(cast.getType()) &&
         source.getNumElements() == cast.getType().getNumElements();
}

static bool isView(Operation *op) {
  return op &&
         (isa<memref::SubViewOp, memref::CastOp, memref::CollapseShapeOp, memref::ExpandShapeOp,
              memref::TransposeOp, memref::AssumeAlignmentOp, memref::MemorySpaceCastOp>(op) ||
          isReshape(op));
}

static bool makesBuffer(Operation *op) {
  return isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp, bufferization::ToBufferOp,
             bufferization::CloneOp>(op);
}

/// Whether the op writes its destinations, and gives them as results if they are tensors.
static bool hasDestinations(Operation *op) {
  return isa<linalg::LinalgOp, linalg::SoftmaxOp, vector::TransferWriteOp>(op) &&
         llvm::any_of(cast<DestinationStyleOpInterface>(op).getDpsInits(), isBuffer);
}

Value ad::getViewedBuffer(Value memref) {
  while (isView(memref.getDefiningOp()))
    memref = memref.getDefiningOp()->getOperand(0);
  return memref;
}

static LogicalResult refuse(Location location, const Twine &reason, StringRef remedy) {
  InFlightDiagnostic error = emitError(location, "cannot raise to tensors: ") << reason;
  error.attachNote(location) << remedy;
  return error;
}

static LogicalResult checkType(Value memref) {
  auto type = dyn_cast<MemRefType>(memref.getType());
  if (!type)
    return refuse(memref.getLoc(), "this memref has no rank", "give it a ranked type");
  if (!type.getElementType().isIntOrIndexOrFloat() && !isa<ComplexType>(type.getElementType()))
    return refuse(memref.getLoc(), "the elements of this memref are not numbers",
                  "use a memref of higher rank, or one memref for each element");
  return success();
}

static LogicalResult checkOp(Operation *op) {
  StringRef name = op->getName().getStringRef();
  for (Value result : llvm::make_filter_range(op->getResults(), isBuffer)) {
    if (!isView(op) && !makesBuffer(op))
      return refuse(op->getLoc(), "the memref that '" + name + "' gives may alias another",
                    "make each memref an argument, an allocation, a global, or a subview or "
                    "reshape of one; to choose or swap buffers, copy between them with "
                    "'memref.copy', or choose between the values that are loaded");
    if (failed(checkType(result)))
      return failure();
  }
  // A terminator hands its memrefs to an op that is refused in turn.
  if (llvm::none_of(op->getOperands(), isBuffer) || isView(op) || makesBuffer(op) ||
      op->hasTrait<OpTrait::IsTerminator>() || hasDestinations(op) ||
      isa<linalg::LinalgOp, memref::LoadOp, memref::StoreOp, memref::CopyOp, memref::DimOp,
          memref::RankOp, memref::DeallocOp, memref::PrefetchOp, memref::AtomicRMWOp,
          vector::TransferReadOp, bufferization::ToTensorOp>(op) ||
      (isa<bufferization::MaterializeInDestinationOp>(op) && isBuffer(op->getOperand(1))))
    return success();
  return refuse(op->getLoc(), "what '" + name + "' does with its memref is not known",
                "lower it to loads and stores first, or name the function that needs raising "
                "with func=");
}

namespace {

/// The cell of a buffer is the memref that all its views come from. One of rank 0, which is how
/// a variable of C arrives, holds a scalar.
class BufferThreading final : Threading {
public:
  explicit BufferThreading(func::FuncOp function)
      : function(function), b(function.getLoc(), function.getContext()) {}

  LogicalResult run() {
    hoistGlobals();
    written = findWrites(function);
    SmallVector<BlockArgument> buffers = llvm::filter_to_vector(function.getArguments(), isBuffer);
    Block &body = function.front();
    b.setInsertionPointToStart(&body);
    for (BlockArgument buffer : buffers) {
      unsigned position = buffer.getArgNumber() + 1;
      (void)function.insertArgument(position, getContentType(buffer), {}, buffer.getLoc());
      write(buffer, function.getArgument(position));
    }
    if (failed(thread(body)))
      return failure();

    Operation *exit = &body.back();
    b.setInsertionPoint(exit);
    for (memref::GetGlobalOp global : globals)
      if (written.contains(global))
        ml_program::GlobalStoreOp::create(b, global.getNameAttr(), read(global));
    for (BlockArgument buffer : buffers) {
      if (!written.contains(buffer))
        continue;
      (void)function.insertResult(function.getNumResults(), getContentType(buffer), {});
      exit->insertOperands(exit->getNumOperands(), read(buffer));
    }
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    for (BlockArgument buffer : buffers)
      (void)function.eraseArgument(buffer.getArgNumber());
    function.setType(b.getFunctionType(body.getArgumentTypes(), exit->getOperandTypes()));
    return success();
  }

private:
  /// Leaves one memref for each global, at the start of the function.
  void hoistGlobals() {
    DenseMap<Attribute, Value> first;
    SmallVector<memref::GetGlobalOp> all;
    function.walk([&](memref::GetGlobalOp op) { all.push_back(op); });
    for (memref::GetGlobalOp op : all) {
      auto [entry, isNew] = first.try_emplace(op.getNameAttr(), op);
      if (!isNew) {
        replaceOp(op, entry->second);
        continue;
      }
      op->moveBefore(&function.front(), function.front().begin());
      globals.push_back(op);
    }
  }

  static bool isVariable(Value memref) {
    return getViewedBuffer(memref) == memref && getContentType(memref).getRank() == 0;
  }

  Value read(Value memref) {
    RankedTensorType type = getContentType(memref);
    Operation *view = memref.getDefiningOp();
    if (isVariable(memref))
      return tensor::FromElementsOp::create(b, type, contents[memref]);
    if (!isView(view))
      return contents[memref];
    Value whole = read(view->getOperand(0));
    Value part =
        llvm::TypeSwitch<Operation *, Value>(view)
            .Case([&](memref::SubViewOp op) {
              return tensor::ExtractSliceOp::create(b, type, whole, op.getMixedOffsets(),
                                                    op.getMixedSizes(), op.getMixedStrides());
            })
            .Case([&](memref::CollapseShapeOp op) {
              return tensor::CollapseShapeOp::create(b, whole, op.getReassociationIndices());
            })
            .Case([&](memref::ExpandShapeOp op) {
              return createExpansion(b, whole, type, op.getReassociationIndices(),
                                     op.getMixedOutputShape());
            })
            .Case([&](memref::TransposeOp op) { return permute(b, whole, getOrder(op)); })
            .Case([&](memref::ReshapeOp op) { return createReshape(b, whole, type, shapes[op]); })
            .Case([&](memref::ReinterpretCastOp op) {
              return createReshape(b, whole, type, op.getMixedSizes());
            })
            .Default(whole);
    return castTo(b, part, type);
  }

  void write(Value memref, Value tensor) {
    tensor = castTo(b, tensor, getContentType(memref));
    Operation *view = memref.getDefiningOp();
    if (!isView(view)) {
      contents[memref] =
          isVariable(memref) ? tensor::ExtractOp::create(b, tensor, ValueRange()) : tensor;
      return;
    }
    Value source = view->getOperand(0);
    RankedTensorType type = getContentType(source);
    write(source,
          llvm::TypeSwitch<Operation *, Value>(view)
              .Case([&](memref::SubViewOp op) {
                return tensor::InsertSliceOp::create(b, tensor, read(source), op.getMixedOffsets(),
                                                     op.getMixedSizes(), op.getMixedStrides());
              })
              .Case([&](memref::CollapseShapeOp op) {
                return createExpansion(b, tensor, type, op.getReassociationIndices(),
                                       getSizes(b, read(source)));
              })
              .Case([&](memref::ExpandShapeOp op) {
                return tensor::CollapseShapeOp::create(b, tensor, op.getReassociationIndices());
              })
              .Case([&](memref::TransposeOp op) {
                return permute(b, tensor, invertPermutationVector(getOrder(op)));
              })
              .Case<memref::ReshapeOp, memref::ReinterpretCastOp>([&](Operation *) {
                return createReshape(b, tensor, type, getSizes(b, read(source)));
              })
              .Default(tensor));
  }

  static SmallVector<int64_t> getOrder(memref::TransposeOp op) {
    return llvm::map_to_vector(op.getPermutation().getResults(), [](AffineExpr dim) -> int64_t {
      return cast<AffineDimExpr>(dim).getPosition();
    });
  }

  Value load(Value memref, ValueRange indices) {
    if (isVariable(memref))
      return contents[memref];
    return tensor::ExtractOp::create(b, read(memref), indices);
  }

  void store(Value element, Value memref, ValueRange indices) {
    if (isVariable(memref))
      contents[memref] = element;
    else
      write(memref, tensor::InsertOp::create(b, element, read(memref), indices));
  }

  void allocate(Value memref, ValueRange sizes) {
    RankedTensorType type = getContentType(memref);
    contents[memref] = isVariable(memref) ? createZero(b, type.getElementType())
                                          : tensor::EmptyOp::create(b, type, sizes).getResult();
  }

  /// The shape may be overwritten while the view lives, so it is read here.
  void readShape(memref::ReshapeOp op) {
    Sizes &sizes = shapes[op];
    for (auto [dim, size] : llvm::enumerate(getContentType(op).getShape())) {
      if (ShapedType::isStatic(size))
        sizes.push_back(b.getIndexAttr(size));
      else
        sizes.push_back(getValueOrCreateCastToIndexLike(
            b, op.getLoc(), b.getIndexType(), load(op.getShape(), Index(b, dim).getValue())));
    }
  }

  SmallVector<Value> getOwnWrites(Operation *op) override {
    SmallVector<Value> memrefs;
    if (hasDestinations(op))
      llvm::append_range(memrefs, cast<DestinationStyleOpInterface>(op).getDpsInits());
    else if (isa<memref::StoreOp, memref::CopyOp, memref::AtomicRMWOp,
                 bufferization::MaterializeInDestinationOp>(op) &&
             isBuffer(op->getOperand(1)))
      memrefs.push_back(op->getOperand(1));
    return llvm::map_to_vector(memrefs, getViewedBuffer);
  }

  void rewrite(Operation *op) override {
    if (llvm::none_of(op->getOperands(), isBuffer) && llvm::none_of(op->getResults(), isBuffer))
      return;
    b.setLoc(op->getLoc());
    b.setInsertionPoint(op);
    if (isView(op) || makesBuffer(op)) {
      define(op);
      return replaced.push_back(op);
    }
    if (isa<memref::DeallocOp, memref::PrefetchOp>(op))
      return op->erase();
    if (hasDestinations(op))
      return rewriteDestinations(cast<DestinationStyleOpInterface>(op));
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](memref::LoadOp op) { replaceOp(op, load(op.getMemref(), op.getIndices())); })
        .Case([&](memref::StoreOp op) {
          store(op.getValue(), op.getMemref(), op.getIndices());
          op.erase();
        })
        .Case([&](memref::AtomicRMWOp op) {
          Value old = load(op.getMemref(), op.getIndices()), next = op.getValue();
          if (op.getKind() != arith::AtomicRMWKind::assign)
            next = arith::getReductionOp(op.getKind(), b, op.getLoc(), old, next);
          store(next, op.getMemref(), op.getIndices());
          replaceOp(op, old);
        })
        .Case<memref::CopyOp, bufferization::MaterializeInDestinationOp>([&](Operation *op) {
          write(op->getOperand(1), readIfBuffer(op->getOperand(0)));
          op->erase();
        })
        .Case([&](memref::DimOp op) {
          replaceOp(op, b.createOrFold<tensor::DimOp>(read(op.getSource()), op.getIndex()));
        })
        .Case([&](memref::RankOp op) {
          replaceOp(op, Index(b, getContentType(op.getMemref()).getRank()).getValue());
        })
        .Case([&](bufferization::ToTensorOp op) {
          replaceOp(op, castTo(b, read(op.getBuffer()), op.getType()));
        })
        .Default([&](Operation *op) { op->setOperands(readOperands(op)); });
  }

  void define(Operation *op) {
    Value memref = op->getResult(0);
    llvm::TypeSwitch<Operation *>(op)
        .Case<memref::AllocOp, memref::AllocaOp>(
            [&](auto op) { allocate(memref, op.getDynamicSizes()); })
        .Case([&](memref::GetGlobalOp op) {
          write(memref,
                ml_program::GlobalLoadOp::create(b, getContentType(memref), op.getNameAttr()));
        })
        .Case<bufferization::ToBufferOp, bufferization::CloneOp>(
            [&](Operation *op) { write(memref, readIfBuffer(op->getOperand(0))); })
        .Case([&](memref::ReshapeOp op) { readShape(op); });
  }

  Value readIfBuffer(Value value) { return isBuffer(value) ? read(value) : value; }

  SmallVector<Value> readOperands(Operation *op) {
    return llvm::map_to_vector(op->getOperands(), [&](Value value) { return readIfBuffer(value); });
  }

  void rewriteDestinations(DestinationStyleOpInterface op) {
    SmallVector<Type> types = llvm::map_to_vector(
        op.getDpsInits(), [](Value memref) -> Type { return getContentType(memref); });
    Operation *raised = clone(b, op.getOperation(), types, readOperands(op));
    for (auto [memref, result] : llvm::zip_equal(op.getDpsInits(), raised->getResults()))
      write(memref, result);
    op.erase();
  }

  func::FuncOp function;
  ImplicitLocOpBuilder b;
  SetVector<Value> written;
  SmallVector<memref::GetGlobalOp> globals;
  DenseMap<Operation *, Sizes> shapes;
  /// The ops that make buffers and views, which go once nothing uses them.
  SmallVector<Operation *> replaced;
};

} // namespace

LogicalResult ad::raiseBuffers(func::FuncOp function) {
  for (Value argument : llvm::make_filter_range(function.getArguments(), isBuffer))
    if (failed(checkType(argument)))
      return failure();
  WalkResult checked = function.getBody().walk<WalkOrder::PreOrder>(
      [](Operation *op) -> WalkResult { return checkOp(op); });
  return checked.wasInterrupted() ? failure() : BufferThreading(function).run();
}

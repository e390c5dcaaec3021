// Goes between memrefs and the pointers and sizes that they stand for.

#ifndef AD_CODEGEN_EMIT_ARRAYS_H
#define AD_CODEGEN_EMIT_ARRAYS_H

#include "Emit/Code.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace mlir::ad::codegen {

/// The buffer of which `array` is a dense view in full.
Value wholeBufferOf(Value array);

/// Most arrays go from an allocation straight to kernels, and never need a descriptor.
class Arrays {
public:
  explicit Arrays(Code &code) : code(code), converter(code.getContext()) {}

  /// Says where the dense `array` is. The code that is emitted next must dominate its uses.
  void define(Value array, Value pointer, const Shape &shape);
  /// For a dense array.
  Value pointerOf(Value array);
  /// The start of the allocation that `array` is a view of.
  Value baseOf(Value array);
  Shape shapeOf(Value array);
  Size bytesOf(Value array);
  /// Replaces the remaining uses of what was defined.
  void finish();

  /// A scalar, complex number or vector, from or to the form that it has in an `AdArray`.
  Value loadScalar(Type type, Value pointer);
  void storeScalar(Value value, Value pointer);

private:
  Value cast(Value value, Type type);
  Value descriptorOf(Value array) { return cast(array, converter.convertType(array.getType())); }

  struct Known {
    Value pointer;
    Shape shape;
    /// Stands for the array, until `finish` knows whether it is needed.
    UnrealizedConversionCastOp placeholder;
  };

  Code &code;
  LLVMTypeConverter converter;
  llvm::MapVector<Value, Known> known;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_ARRAYS_H

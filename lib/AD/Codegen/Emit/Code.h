// A builder for loops over raw pointers, in which integers are `Size`s and so fold as they are
// made.

#ifndef AD_CODEGEN_EMIT_CODE_H
#define AD_CODEGEN_EMIT_CODE_H

#include "AD/Runtime/ABI.h"
#include "Model/Size.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

#include <cstddef>

namespace mlir::ad::codegen {

/// `element`, in a vector if `like` is one.
Type shapedLike(Type like, Type element);
/// Emitted code computes with i64 for an index.
Type registerType(Type type);
/// The same, and an i1 takes a byte.
Type storageType(Type type);

/// Builds the body of a function. If the function can fail, its first argument is the `AdContext`.
class Code : public ImplicitLocOpBuilder {
public:
  using Values = SmallVector<Value>;
  using Predicate = arith::CmpIPredicate;

  explicit Code(func::FuncOp function);

  template <typename OpType, typename... Arguments>
  OpType make(Arguments &&...arguments) {
    return OpType::create(*this, getLoc(), std::forward<Arguments>(arguments)...);
  }
  Value argument(unsigned number) { return function.getArgument(number); }
  Type pointerType() { return LLVM::LLVMPointerType::get(getContext()); }

  Value constant(TypedAttr value);
  /// `value` in each element of `type`.
  Value splat(Type type, Attribute value);
  Value integer(Type type, int64_t value);
  Value real(Type type, double value);
  /// An i64.
  Value integer(const Size &size);
  /// The stand-in for a scalar of the code that is being translated.
  Value scalar(Value original);
  Value string(StringRef text);

  Value compare(Predicate predicate, const Size &a, const Size &b);
  Size min(const Size &a, const Size &b);
  /// For operands that are not negative.
  Size divide(const Size &a, const Size &b);
  /// A null condition is true.
  Value both(Value a, Value b);

  Value at(Value pointer, Type element, const Size &offset);
  Value atByte(Value pointer, const Size &offset) { return at(pointer, getI8Type(), offset); }
  /// Memory is aligned to a scalar, and no further.
  Value load(Type type, Value pointer);
  void store(Value value, Value pointer);
  /// Memory in the function's frame.
  Value allocateWords(int64_t count);

  Values loop(const Size &from, const Size &to, const Size &step, ValueRange carried,
              function_ref<Values(Size, ValueRange)> body);
  void loop(const Size &from, const Size &to, const Size &step, function_ref<void(Size)> body);
  Values choose(Value condition, function_ref<Values()> then, function_ref<Values()> otherwise);
  void when(Value condition, function_ref<void()> then, function_ref<void()> otherwise = {});

  // These take the `offsetof` a member of `AdContext`.
  Value contextField(size_t offset) { return atByte(argument(0), int64_t(offset)); }
  Value callBack(size_t offset, ValueRange arguments, Type result = {});
  void check(Value condition, AdStatus status, StringRef message, ValueRange details = {});
  /// Returns from the function if the call has failed.
  void checkStatus();
  /// The data of the `AdBuffer` at `buffer`, grown to `bytes` if need be.
  Value reserve(Value buffer, const Size &bytes);

  IRMapping scalars;

private:
  func::FuncOp function;
  DenseMap<Attribute, Value> constants;
};

/// The functions that a module's code shares, each emitted on first use.
class Library {
public:
  explicit Library(ModuleOp module) : module(module) {}
  func::FuncOp get(const Twine &name, TypeRange arguments, TypeRange results,
                   function_ref<Code::Values(Code &)> body, std::optional<Location> loc = {});
  Code::Values call(Code &code, const Twine &name, ValueRange arguments, TypeRange results,
                    function_ref<Code::Values(Code &)> body);

private:
  ModuleOp module;
  llvm::StringMap<func::FuncOp> functions;
};

/// As MLIR prints it, for the name of a function.
std::string nameOf(Type type);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_CODE_H

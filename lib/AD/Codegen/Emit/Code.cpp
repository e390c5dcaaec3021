#include "Emit/Code.h"

#include "IR/KernelOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::codegen {

Type shapedLike(Type like, Type element) {
  auto vector = dyn_cast<VectorType>(like);
  return vector ? vector.clone(element) : element;
}

Type registerType(Type type) {
  return type.isIndex() ? IntegerType::get(type.getContext(), 64) : type;
}

Type storageType(Type type) {
  return type.isInteger(1) ? IntegerType::get(type.getContext(), 8) : registerType(type);
}

std::string nameOf(Type type) {
  std::string name;
  llvm::raw_string_ostream(name) << type;
  return name;
}

Code::Code(func::FuncOp function)
    : ImplicitLocOpBuilder(function.getLoc(), function.getContext()), function(function) {
  setInsertionPointToStart(&function.front());
}

Value Code::constant(TypedAttr value) {
  Value &known = constants[value];
  if (!known) {
    auto atEntry = OpBuilder::atBlockBegin(&function.front());
    known = arith::ConstantOp::create(atEntry, function.getLoc(), value);
  }
  return known;
}

Value Code::splat(Type type, Attribute value) {
  if (auto index = dyn_cast<IntegerAttr>(value); index && index.getType().isIndex())
    value = getI64IntegerAttr(index.getInt());
  auto vector = dyn_cast<VectorType>(type);
  return constant(cast<TypedAttr>(vector ? DenseElementsAttr::get(vector, value) : value));
}

Value Code::integer(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  IntegerAttr number = getIntegerAttr(element, APInt(64, value).sextOrTrunc(bits));
  return type == element
             ? constant(number)
             : constant(DenseElementsAttr::get(cast<VectorType>(type), Attribute(number)));
}

Value Code::real(Type type, double value) {
  return splat(type, getFloatAttr(getElementTypeOrSelf(type), value));
}

Value Code::integer(const Size &size) {
  auto number = [&](int64_t value) { return constant(getI64IntegerAttr(value)); };
  Value sum;
  for (const Size::Term &term : size.getTerms()) {
    Value part = term.coefficient == 1 ? Value() : number(term.coefficient);
    for (Value factor : term.factors)
      part = part ? make<arith::MulIOp>(scalar(factor), part) : scalar(factor);
    sum = sum ? make<arith::AddIOp>(sum, part) : part;
  }
  if (!sum)
    return number(size.getOffset());
  return size.getOffset() == 0 ? sum : make<arith::AddIOp>(sum, number(size.getOffset()));
}

Value Code::scalar(Value original) {
  Value value = scalars.lookupOrDefault(original);
  if (!value.getType().isIndex())
    return value;
  // Within a kernel, sizes are polynomials in its arguments.
  if (isa<kernel::LaunchOp>(value.getParentBlock()->getParentOp()))
    return integer(Size::parse(value));
  return createOrFold<arith::IndexCastOp>(getI64Type(), value);
}

Value Code::string(StringRef text) { return make<kernel::StringOp>(pointerType(), text); }

Value Code::compare(Predicate predicate, const Size &a, const Size &b) {
  if (a.isStatic() && b.isStatic())
    return constant(getBoolAttr(
        arith::applyCmpPredicate(predicate, APInt(64, *a.constant()), APInt(64, *b.constant()))));
  return make<arith::CmpIOp>(predicate, integer(a), integer(b));
}

Size Code::min(const Size &a, const Size &b) {
  if (std::optional<int64_t> difference = (a - b).constant())
    return *difference < 0 ? a : b;
  return Size(make<arith::MinSIOp>(integer(a), integer(b)));
}

Size Code::divide(const Size &a, const Size &b) {
  if (b == 1)
    return a;
  if (a.isStatic() && b.isStatic())
    return *a.constant() / *b.constant();
  return Size(make<LLVM::UDivOp>(integer(a), integer(b)));
}

Value Code::both(Value a, Value b) { return a && b ? make<arith::AndIOp>(a, b) : a ? a : b; }

Value Code::at(Value pointer, Type element, const Size &offset) {
  if (offset == 0)
    return pointer;
  std::optional<int64_t> known = offset.constant();
  // The op packs a constant index into fewer bits than an int32_t has.
  LLVM::GEPArg index = known && llvm::isInt<24>(*known) ? LLVM::GEPArg(int32_t(*known))
                                                        : LLVM::GEPArg(integer(offset));
  return make<LLVM::GEPOp>(pointerType(), storageType(element), pointer, ArrayRef(index));
}

Value Code::load(Type type, Value pointer) {
  return make<LLVM::LoadOp>(type, pointer, elementBytes(getElementTypeOrSelf(type)));
}

void Code::store(Value value, Value pointer) {
  make<LLVM::StoreOp>(value, pointer, elementBytes(getElementTypeOrSelf(value)));
}

Value Code::allocateWords(int64_t count) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(&function.front());
  return make<LLVM::AllocaOp>(pointerType(), getI64Type(),
                              make<LLVM::ConstantOp>(getI64Type(), count), 8);
}

Code::Values Code::loop(const Size &from, const Size &to, const Size &step, ValueRange carried,
                        function_ref<Values(Size, ValueRange)> body) {
  if (std::optional<int64_t> extent = (to - from).constant()) {
    if (*extent <= 0)
      return carried;
    if (*extent <= step.constant().value_or(0))
      return body(from, carried);
  }
  auto op = make<scf::ForOp>(integer(from), integer(to), integer(step), carried,
                             [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(op.getBody());
  make<scf::YieldOp>(body(Size(op.getInductionVar()), op.getRegionIterArgs()));
  return op.getResults();
}

void Code::loop(const Size &from, const Size &to, const Size &step, function_ref<void(Size)> body) {
  loop(from, to, step, {}, [&](Size counter, ValueRange) {
    body(counter);
    return Values();
  });
}

Code::Values Code::choose(Value condition, function_ref<Values()> then,
                          function_ref<Values()> otherwise) {
  if (std::optional<int64_t> known = condition ? getConstantIntValue(condition) : 1)
    return *known ? then() : otherwise();
  auto branch = [&](function_ref<Values()> side) {
    return [this, side](OpBuilder &, Location) { make<scf::YieldOp>(side()); };
  };
  return make<scf::IfOp>(condition, branch(then), branch(otherwise)).getResults();
}

void Code::when(Value condition, function_ref<void()> then, function_ref<void()> otherwise) {
  auto run = [](function_ref<void()> side) {
    if (side)
      side();
    return Values();
  };
  choose(condition, [&] { return run(then); }, [&] { return run(otherwise); });
}

Value Code::callBack(size_t offset, ValueRange arguments, Type result) {
  Values operands{load(pointerType(), contextField(offset)), argument(0)};
  llvm::append_range(operands, arguments);
  auto type =
      LLVM::LLVMFunctionType::get(result ? result : LLVM::LLVMVoidType::get(getContext()),
                                  SmallVector<Type>(ValueRange(operands).drop_front().getTypes()));
  return make<LLVM::CallOp>(type, operands).getResult();
}

void Code::check(Value condition, AdStatus status, StringRef message, ValueRange details) {
  make<kernel::CheckOp>(condition, status, message, details);
}

void Code::checkStatus() {
  Size status(load(getI64Type(), contextField(offsetof(AdContext, status))));
  check(compare(Predicate::eq, status, AD_OK), AD_OK, "");
}

Value Code::reserve(Value buffer, const Size &bytes) {
  Size held(load(getI64Type(), atByte(buffer, int64_t(offsetof(AdBuffer, bytes)))));
  when(compare(Predicate::ult, held, bytes), [&] {
    callBack(offsetof(AdContext, reserve), {buffer, integer(bytes)});
    checkStatus();
  });
  return load(pointerType(), buffer);
}

func::FuncOp Library::get(const Twine &name, TypeRange arguments, TypeRange results,
                          function_ref<Code::Values(Code &)> body, std::optional<Location> loc) {
  std::string symbol = ("ad." + name).str();
  if (func::FuncOp known = functions.lookup(symbol))
    return known;
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto function = func::FuncOp::create(builder, loc.value_or(builder.getUnknownLoc()), symbol,
                                       builder.getFunctionType(arguments, results));
  function.setPrivate();
  function.addEntryBlock();
  Code code(function);
  code.make<func::ReturnOp>(body(code));
  return functions[symbol] = function;
}

Code::Values Library::call(Code &code, const Twine &name, ValueRange arguments, TypeRange results,
                           function_ref<Code::Values(Code &)> body) {
  return code.make<func::CallOp>(get(name, arguments.getTypes(), results, body), arguments)
      .getResults();
}

} // namespace mlir::ad::codegen

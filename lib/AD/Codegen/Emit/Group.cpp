// Arithmetic and checks across lanes.

#include "Emit/Group.h"

#include "Model/Expr.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ad::codegen {

Group::Group(Code &code, Library &library, kernel::ForallOp forall, const GroupContext &context)
    : code(code), library(library), lanes(code, int64_t(*forall.getLanes())),
      body(forall.getBody().front()), context(context), varying(body, body.getArguments().back()) {}

void Group::emit(ValueRange operands, const Size &first, Value live) {
  values.map(body.getArguments().drop_back(), operands);
  Value number = body.getArguments().back();
  ramps[number] = {code.integer(first), 1};
  values.map(number, code.make<arith::AddIOp>(lanes.broadcast(ramps[number].first),
                                              lanes.ramp(code.getI64Type()))
                         .getResult());
  mask = live;
  emitOps(body);
}

Type Group::typeOf(Value original) const {
  return varying(original) ? lanes.of(original.getType()) : registerType(original.getType());
}

Group::Values Group::pass(ValueRange from, ValueRange to) {
  Values passed;
  for (auto [source, target] : llvm::zip_equal(from, to))
    passed.push_back(varying(target) ? spread(source) : get(source));
  return passed;
}

Value Group::any(Value condition) {
  return code.make<vector::ReductionOp>(vector::CombiningKind::OR, condition);
}

// A lane that is off may hold poison, which `and` would pass on.
Value Group::onAnd(Value condition) {
  return whereOn(condition, code.integer(lanes.of(code.getI1Type()), 0));
}

Value Group::whereOn(Value value, Value otherwise) {
  return mask ? code.make<arith::SelectOp>(mask, lanes.broadcast(value), otherwise)
              : lanes.broadcast(value);
}

/// Of the lanes that are on, and 0.
Value Group::greatest(Value index) {
  if (!varying(index))
    return get(index);
  return code.make<vector::ReductionOp>(vector::CombiningKind::MAXSI,
                                        whereOn(get(index), code.integer(typeOf(index), 0)));
}

void Group::emitOps(Block &block) {
  Location outer = code.getLoc();
  for (Operation &op : block) {
    code.setLoc(op.getLoc());
    if (!op.hasTrait<OpTrait::IsTerminator>())
      emitOp(&op);
  }
  code.setLoc(outer);
}

void Group::emitOp(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](arith::ConstantOp constant) {
        values.map(constant.getResult(), code.splat(typeOf(constant), constant.getValue()));
      })
      .Case([&](scf::IfOp branch) { emitIf(branch); })
      .Case([&](scf::ForOp loop) { varying.diverges(op) ? emitDivergentFor(loop) : emitFor(loop); })
      .Case([&](scf::WhileOp loop) { emitWhile(loop); })
      .Case([&](kernel::CheckOp check) { emitCheck(check); })
      .Case<memref::AllocaOp, kernel::StackOp>([&](auto array) { allocate(array); })
      .Case([&](kernel::ReserveOp room) { context.requireRows(Size(greatest(room.getRows()))); })
      .Case([&](kernel::GreatestOp most) { values.map(most.getResult(), greatest(most.getOwn())); })
      .Case([&](memref::LoadOp load) { emitLoad(load); })
      .Case([&](memref::StoreOp store) { emitStore(store); })
      .Case<kernel::LoadRowOp, kernel::StoreRowOp>([&](auto move) {
        moveRow(move.getRow(), move.getArray(), move.getOffset(), isa<kernel::LoadRowOp>(op));
      })
      .Default([&](Operation *) { emitArithmetic(op); });
}

void Group::emitArithmetic(Operation *op) {
  Value result = op->getResult(0);
  Type type = typeOf(result);
  Values operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return varying(result) ? spread(operand) : get(operand);
  });
  if (dividesIntegers(op->getName()) && varying(op->getOperand(1)))
    operands[1] = whereOn(operands[1], code.integer(type, 1));
  OperationName name = op->getName();
  // An index is an i64 already.
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) {
    if (operands[0].getType() == type)
      return values.map(result, operands[0]);
    StringRef cast = !result.getType().isIndex()     ? arith::TruncIOp::getOperationName()
                     : isa<arith::IndexCastUIOp>(op) ? arith::ExtUIOp::getOperationName()
                                                     : arith::ExtSIOp::getOperationName();
    name = OperationName(cast, code.getContext());
  }
  OperationState state(code.getLoc(), name, operands, type,
                       name == op->getName() ? op->getAttrs() : ArrayRef<NamedAttribute>());
  values.map(result, static_cast<OpBuilder &>(code).create(state)->getResult(0));
  if (varying(result) && result.getType().isIndex())
    extendRamp(op);
}

std::optional<Group::Ramp> Group::rampOf(Value index) {
  if (!varying(index))
    return Ramp{get(index), 0};
  auto known = ramps.find(index);
  return known == ramps.end() ? std::nullopt : std::optional(known->second);
}

void Group::extendRamp(Operation *op) {
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return;
  std::optional<Ramp> a = rampOf(op->getOperand(0)), b = rampOf(op->getOperand(1));
  if (!a || !b)
    return;
  auto apply = [&](const Size &x, const Size &y) {
    return isa<arith::AddIOp>(op) ? x + y : isa<arith::SubIOp>(op) ? x - y : x * y;
  };
  Size x(a->first), y(b->first), first = apply(x, y);
  std::optional<int64_t> stride = (apply(x + a->stride, y + b->stride) - first).constant();
  if (stride && !(isa<arith::MulIOp>(op) && a->stride && b->stride))
    ramps[op->getResult(0)] = {code.integer(first), *stride};
}

/// The details are those of the first lane that fails.
void Group::emitCheck(kernel::CheckOp check) {
  auto status = AdStatus(check.getStatus());
  if (!varying.any(check->getOperands()))
    return code.check(get(check.getCondition()), status, check.getMessage(),
                      pass(check.getDetails(), check.getDetails()));
  Value fails = onAnd(code.make<arith::XOrIOp>(spread(check.getCondition()),
                                               code.integer(lanes.of(code.getI1Type()), 1)));
  code.when(any(fails), [&] {
    Value lane = code.make<math::CountTrailingZerosOp>(
        code.make<LLVM::BitcastOp>(code.getIntegerType(lanes.count), fails));
    Values details = llvm::map_to_vector(check.getDetails(), [&](Value detail) -> Value {
      return code.make<LLVM::ExtractElementOp>(spread(detail), lane);
    });
    code.check(code.integer(code.getI1Type(), 0), status, check.getMessage(), details);
  });
}

} // namespace mlir::ad::codegen

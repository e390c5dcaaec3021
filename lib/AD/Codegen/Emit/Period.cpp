#include "Emit/Period.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::ad::codegen {
namespace {

/// From a millisecond to a few tenths of a second, depending on the body.
constexpr int64_t iterationsPerPoll = 1 << 23;

Size ceilLog2(Code &code, const Size &number) {
  if (std::optional<int64_t> known = number.constant())
    return int64_t(llvm::Log2_64_Ceil(std::max<int64_t>(*known, 1)));
  return 64 - Size(code.make<math::CountLeadingZerosOp>(code.integer(number - 1)));
}

} // namespace

Period::Period(Code &code, const Size &work, const Size &workPerStep) : code(code) {
  Size all = ceilLog2(code, work), exponent = all - code.min(all, ceilLog2(code, workPerStep));
  steps = exponent.isStatic()
              ? Size(int64_t(1) << *exponent.constant())
              : Size(code.make<arith::ShLIOp>(code.integer(1), code.integer(exponent)));
}

Value Period::endsAt(const Size &step) const {
  if (steps == 1)
    return nullptr;
  Size phase(code.make<arith::AndIOp>(code.integer(step + 1), code.integer(steps - 1)));
  return code.compare(Code::Predicate::eq, phase, 0);
}

void pollInLoop(Emission &emission, const Size &step, const Size &mostSteps, const Size &iterations,
                bool isProduct) {
  int64_t interval = iterationsPerPoll * (isProduct ? productSpeed : 1);
  if (!emission.task || mostSteps == 1 ||
      (mostSteps * iterations).constant().value_or(INT64_MAX) <= 2 * interval)
    return;
  Code &code = emission.code;
  code.when(Period(code, interval, iterations).endsAt(step), [&] {
    // The first task runs on the calling thread.
    code.when(code.compare(Code::Predicate::eq, *emission.task, 0),
              [&] { code.callBack(offsetof(AdContext, poll), {}); });
    code.checkStatus();
  });
}

} // namespace mlir::ad::codegen

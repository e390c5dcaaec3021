// Prints docs/ops.md from the registered ops, and fails for one that has neither a rule nor a
// reason to have none.

#include "AD/IR/Rules.h"
#include "AD/Transforms/Passes.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace mlir;
using namespace mlir::ad;

namespace {
struct Exception {
  StringRef reason, ops;
};
} // namespace

static constexpr std::array<Exception, 7> kExceptions{{
    {"Needs none: takes no float",
     "arith.addi arith.addui_extended arith.andi arith.ceildivsi arith.ceildivui arith.cmpi "
     "arith.constant arith.divsi arith.divui arith.extsi arith.extui arith.floordivsi "
     "arith.index_cast arith.index_castui arith.maxsi arith.maxui arith.minsi arith.minui "
     "arith.muli arith.mulsi_extended arith.mului_extended arith.ori arith.remsi arith.remui "
     "arith.shli arith.shrsi arith.shrui arith.sitofp arith.subi arith.trunci arith.uitofp "
     "arith.xori complex.constant linalg.index math.absi math.ctlz math.ctpop math.cttz "
     "math.ipowi tensor.empty vector.constant_mask vector.create_mask vector.step vector.vscale"},
    {"Needs none: part of its parent op",
     "linalg.yield scf.condition scf.forall.in_parallel scf.reduce scf.reduce.return scf.yield "
     "tensor.parallel_insert_slice tensor.yield vector.yield"},
    {"Error: takes bits that come back as a float",
     "arith.bitcast complex.bitcast tensor.bitcast vector.bitcast"},
    {"Error: block-scaled quantization; expand it first, with `--arith-expand`",
     "arith.scaling_extf arith.scaling_truncf"},
    {"Error: a step of a lowering; differentiate before it",
     "linalg.winograd_filter_transform linalg.winograd_input_transform "
     "linalg.winograd_output_transform vector.gather vector.mask vector.scalable.extract "
     "vector.scalable.insert vector.scan vector.scatter"},
    {"Error: works on memrefs; run `--ad-raise` first",
     "bufferization.clone bufferization.dealloc bufferization.to_buffer bufferization.to_tensor"},
    {"Error: goes through memory or has no result",
     "bufferization.dealloc_tensor vector.compressstore vector.expandload vector.load "
     "vector.maskedload vector.maskedstore "
     "vector.print vector.store vector.type_cast"},
}};

static std::optional<StringRef> describe(RegisteredOperationName op) {
  for (const Exception &exception : kExceptions)
    if (llvm::is_contained(llvm::split(exception.ops, ' '), op.getStringRef()))
      return op.hasInterface<JvpRule>() ? std::nullopt : std::optional(exception.reason);
  if (op.hasInterface<JvpRule>())
    return op.hasInterface<TransposeRule>() ? "JVP and transpose" : "JVP";
  // Every elementwise op decomposes on tensors, which leaves it on scalars.
  if (op.hasInterface<DecomposeRule>() &&
      (!op.hasTrait<OpTrait::Elementwise>() ||
       llvm::is_contained({"math.clampf", "vector.fma"}, op.getStringRef())))
    return "Reduced to other ops";
  if (op.hasInterface<FlowRule>())
    return "Derivative 0";
  return std::nullopt;
}

int main() {
  DialectRegistry registry;
  registerDifferentiation(registry);
  MLIRContext context(registry);
  context.loadAllAvailableDialects();

  llvm::outs() << "# Supported ops\n\n"
                  "<!-- Generated: build/bin/ad-op-table > docs/ops.md -->\n\n"
                  "What happens to each op on a path from a `wrt` argument to a result. Off that "
                  "path any op is\nleft alone. An op with a JVP works in both modes and at any "
                  "order. One with a transpose may also be\napplied to tangents, in a custom rule "
                  "or in a function given to `ad.transpose`.\n";
  int missing = 0;
  for (StringRef dialect :
       {"arith", "bufferization", "complex", "linalg", "math", "scf", "tensor", "vector"}) {
    std::map<StringRef, SmallVector<StringRef>> groups;
    for (RegisteredOperationName op : context.getRegisteredOperations()) {
      if (op.getDialectNamespace() != dialect)
        continue;
      if (std::optional<StringRef> rule = describe(op)) {
        groups[*rule].push_back(op.stripDialect());
      } else {
        llvm::errs() << op.getStringRef() << " needs either a rule or a reason to have none\n";
        ++missing;
      }
    }
    llvm::outs() << "\n## " << dialect << "\n\n| Rule | Ops |\n| --- | --- |\n";
    for (auto &[rule, ops] : groups) {
      llvm::sort(ops);
      llvm::outs() << "| " << rule << " | `" << llvm::join(ops, "`, `") << "` |\n";
    }
  }
  return missing > 0;
}

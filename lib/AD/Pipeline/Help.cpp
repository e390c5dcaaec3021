#include "AD/Pipeline/Help.h"

#include "mlir/Pass/PassRegistry.h"
#include "llvm/Config/llvm-config.h"

using namespace mlir;

constexpr StringLiteral kIntroduction = R"(ad-opt: automatic differentiation for MLIR

Usage: ad-opt [input file] [passes and options] [-o output file]

Example: add @loss_grad, the gradient of @loss by its first three arguments.

  ad-opt model.mlir --ad-derive="func=loss mode=grad wrt=0..2" --ad-differentiate

The modes of --ad-derive, and what the new function takes and returns:

  grad            arguments              -> gradients
  value_and_grad  arguments              -> results, gradients
  vjp             arguments, cotangents  -> results, cotangents of 'wrt'
  jvp             arguments, tangents    -> results, tangents
  linearize       arguments              -> results, tape
  pullback        tape, cotangents       -> cotangents of 'wrt'
  pushforward     tape, tangents         -> tangents of the results
  transpose       other arguments, sizes, cotangents -> cotangents of 'wrt'
)";

constexpr StringLiteral kEnding = R"(
Every pass and option of mlir-opt works too. --help-list prints them all, with
the single stages of differentiation and the steps of the back end.
)";

static void printPasses(StringRef heading, ArrayRef<StringRef> names) {
  constexpr size_t kIndent = 2, kDescriptionColumn = 26;
  llvm::outs() << '\n' << heading << "\n\n";
  for (StringRef name : names) {
    const PassRegistryEntry *entry = PassInfo::lookup(name);
    (entry ? entry : PassPipelineInfo::lookup(name))->printHelpStr(kIndent, kDescriptionColumn);
  }
}

void ad::printHelp() {
  llvm::outs() << kIntroduction;
  printPasses("To differentiate:", {"ad-derive", "ad-differentiate"});
  printPasses("To prepare a program for that:",
              {"ad-raise", "ad-lift-constants", "ad-lift-globals"});
  printPasses("To differentiate and compile for a CPU:", {"ad-pipeline", "ad-compile"});
  llvm::outs() << kEnding;
}

void ad::printVersion(llvm::raw_ostream &stream) {
  stream << "ad-opt (mlir-ad) " AD_VERSION ", built with MLIR " LLVM_VERSION_STRING "\n";
}

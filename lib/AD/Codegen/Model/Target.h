// What the back end knows about the machine that it compiles for.

#ifndef AD_CODEGEN_MODEL_TARGET_H
#define AD_CODEGEN_MODEL_TARGET_H

#include "AD/Codegen/Options.h"

#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

#include <memory>

namespace mlir::ad::codegen {

struct Target {
  std::string triple, cpu, features;
  int64_t vectorBytes = 16;
  int64_t vectorRegisters = 16;
  bool hasFMA = false;
  /// True if a masked load or store costs no more than a plain one.
  bool hasMasks = false;
  /// The data caches of one core.
  int64_t l1Bytes = 32 << 10, l2Bytes = 512 << 10;
  /// The threads to balance tiles for. The code runs on any number.
  int64_t threads = 1;

  /// Fails for a triple or a CPU that LLVM does not know, or that the back end does not serve.
  static llvm::Expected<Target> get(const CodegenOptions &options);
  /// Fails with the reason if the code might hold an instruction that this processor lacks.
  llvm::Error checkRunsOnHost() const;
  std::unique_ptr<llvm::TargetMachine> createMachine() const;
};

constexpr int64_t cacheLineBytes = 64;

// Cycles to move a byte from the second-level cache, and from further away.
constexpr double l2CyclesPerByte = 1.0 / 48;
constexpr double l3CyclesPerByte = 1.0 / 14;

/// The least work that is worth a task.
extern const double cyclesPerTask;

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_TARGET_H

// Turns `ad_kernel.launch` ops into functions, and calls of them.

#ifndef AD_CODEGEN_EMIT_KERNEL_H
#define AD_CODEGEN_EMIT_KERNEL_H

#include "Emit/Stage.h"
#include "Model/Launch.h"

namespace mlir::ad::codegen {

/// A launch with its scratch memory laid out.
struct KernelPlan : Launch {
  explicit KernelPlan(kernel::LaunchOp op);

  double cyclesPerIteration(const Nest &stage) const;
  /// How many tasks are worth starting.
  Size mostTasks(Code &code) const;

  /// Offsets in a task's scratch memory are in bytes.
  Size panelOffset = 0, scratchBytes = 0;

private:
  void layOutScratch();
};

class KernelEmitter {
public:
  KernelEmitter(Library &library, const Target &target, bool profiles)
      : library(library), target(target), profiles(profiles) {}

  /// `arrays` points to an `AdArray` for each operand. The routine is declared in `symbols`.
  void emitRoutine(Code &code, kernel::RoutineOp call, Value arrays, SymbolTable &symbols);

  /// `operands` are pointers to dense arrays, and scalars. `closure` has a word for each.
  LogicalResult emitLaunch(Code &code, kernel::LaunchOp launch, ValueRange operands, Value closure);
  LogicalResult emitLaunch(Code &code, kernel::ForallOp forall, ValueRange operands, Value closure);

private:
  /// Null after an error. `emitBody` is given the name of the task.
  func::FuncOp taskOf(Code &code, Operation *kernel, bool mayFail,
                      function_ref<LogicalResult(Code &, StringRef)> emitBody);
  /// Returns the number of tasks that ran, or null if `most` is 1.
  Value runTasks(Code &code, func::FuncOp task, ValueRange operands, Value closure,
                 const Size &most);
  void combinePartials(Code &code, KernelPlan &plan, ValueRange operands, Value tasks);
  void reportProfile(Code &code, KernelPlan &plan, StringRef name);

  Library &library;
  const Target &target;
  bool profiles;
  /// By the hash of the body, so that equal kernels are compiled once.
  std::multimap<size_t, std::pair<Operation *, func::FuncOp>> emitted;
};

/// The words of memory through which a kernel's tasks get its operands, and share its work.
int64_t countClosureWords(Operation *kernel);

/// Emits the body of the `AdTask` for `plan`.
LogicalResult emitTask(Code &code, Library &library, const Target &target, KernelPlan &plan);

/// "file:line:column", or nothing.
std::string describeLocation(Location loc);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_KERNEL_H

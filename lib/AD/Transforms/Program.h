// A module while its requests are being resolved.

#ifndef AD_TRANSFORMS_PROGRAM_H
#define AD_TRANSFORMS_PROGRAM_H

#include "AD/Analysis/Flow.h"
#include "AD/IR/ADOps.h"
#include "AD/Transforms/Passes.h"

namespace mlir::ad {

/// How far a request is taken.
enum class RequestStage { Jvp, Unzip, Transpose, All };

/// A function that was split in two. `primal` takes the arguments that are not linear, and returns
/// the results that are not, then new residuals. `linear` takes the residuals, then the rest.
struct Unzipped {
  func::FuncOp primal, linear;
  Positions linearResults;
  /// Where each residual is, among the arguments of `primal` followed by its results.
  Positions residuals;

  SmallVector<Value> getResiduals(func::CallOp primalCall) const;
};

class Program {
public:
  Program(ModuleOp module, const DifferentiateOptions &options, llvm::StringMap<int> orders);

  /// Takes every request that may run as far as `stage`.
  LogicalResult resolve(RequestStage stage);

  /// Resolves the requests that a call of the function may reach, so that it can be transformed.
  LogicalResult prepare(func::FuncOp function);
  /// The same for a custom rule, which derived code calls as it is. So the markers of linear values
  /// that its own requests leave are lowered, or they would be taken for that code's.
  LogicalResult prepareRule(func::FuncOp function);

  /// A private function with an empty entry block, named after `origin`.
  func::FuncOp createFunction(func::FuncOp origin, StringRef suffix, TypeRange inputs,
                              TypeRange results);
  func::FuncOp cloneFunction(func::FuncOp origin, StringRef suffix, IRMapping *mapping = nullptr);
  /// The op, then every symbol that it names, directly or not.
  SetVector<Operation *> findUsed(Operation *user);
  func::FuncOp lookup(FlatSymbolRefAttr name) const {
    return symbols.lookup<func::FuncOp>(name.getAttr());
  }
  /// The name of the user's function that one was derived from.
  StringRef getOriginalName(func::FuncOp function) const;
  /// The most derivatives inside each other that a call of the user's function asks for.
  int getOrder(func::FuncOp function) const { return orders.lookup(getOriginalName(function)); }
  bool isDerived(Operation *function) const { return originalNames.contains(function); }

  /// Erases the functions that nothing visible outside the module uses any more.
  void eraseUnusedFunctions();
  void erase(func::FuncOp function);

  ModuleOp module;
  SymbolTable symbols;
  const DifferentiateOptions options;

private:
  friend class RequestResolver;

  /// The functions that a request turns into.
  struct Derived {
    func::FuncOp jvp, transposed, batched;
    Unzipped unzipped;
    /// What runs if the derivative has a NaN, or null.
    std::unique_ptr<Derived> retry;
  };

  void adopt(func::FuncOp function, func::FuncOp origin, StringRef suffix);
  LogicalResult resolveOnce(Operation *user, RequestStage stage);

  /// The ops at the top of the module that are visible outside it, or that nothing ever used.
  SmallVector<Operation *> roots;
  llvm::StringMap<int> orders;
  DenseMap<Operation *, StringAttr> originalNames;
  DenseSet<Operation *> resolving, prepared, unmarked;
  std::map<std::tuple<Operation *, const void *, Positions>, Derived> derived;
};

/// Takes the requests nested in one op as far as `stage`.
LogicalResult resolveRequests(Program &program, Operation *root, RequestStage stage);

/// Replaces each tape by its residuals, in signatures too.
LogicalResult flattenTapes(ModuleOp module);

/// Lowers the ops that mark linear values, which mean nothing once a derivative is complete.
void lowerLinearMarkers(Operation *root);

/// Lowers what is left of the dialect once all requests are resolved.
void lowerDialect(Program &program);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_PROGRAM_H

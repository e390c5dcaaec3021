// Emits one nest, on one tile.

#ifndef AD_CODEGEN_EMIT_STAGE_H
#define AD_CODEGEN_EMIT_STAGE_H

#include "Emit/Lanes.h"
#include "Model/Schedule.h"

namespace mlir::ad::codegen {

/// An array whose first element is `offset` elements from `pointer`.
struct View {
  Value pointer;
  Layout layout;
  Size offset = 0;
};
using Views = DenseMap<Value, View>;

/// What the nests of a kernel share while they are emitted.
struct Emission {
  Code &code;
  Library &library;
  ExprPool &pool;
  const Target &target;
  /// Gives `maxPanelBytes` of the task's own memory.
  function_ref<Value()> panel = {};
  /// Gives more of that memory. The number of bytes must be known when the task starts.
  function_ref<Value(const Size &)> borrow = {};
  /// The number of the task, if this is one.
  std::optional<Size> task = {};
};

/// The block of a matrix that a product works on at one time stays well inside the cache.
constexpr int64_t maxPanelBytes = 128 << 10;
/// The micro-kernel sums at most this many terms in registers before it adds them to memory.
constexpr int64_t maxBlockTerms = 320;

struct StageEmitter {
  StageEmitter(Emission &emission, const Nest &nest, const Views &views,
               std::optional<Tile> tile = {});

  void emit(const StageSchedule &schedule);
  /// For a fill or a sum of two arrays, which the emitter itself has added.
  void emitUnscheduled();
  // These three take the loops to be nonempty.
  void emitAsProduct(const ProductSchedule &schedule);
  void emitAsTranspose(const Transposition &schedule, const Schedule &forSmall);
  void emitAsLoops(const Schedule &schedule);

  /// Stores the `init` of the writes that `selects` accepts.
  void emitInits(function_ref<bool(size_t)> selects);
  /// Where `access` is at the first iteration of the tile, its irregular terms aside.
  Value startOf(const Access &access, Type element);
  /// Emits an expression that depends on no loop.
  Value emitInvariant(Expr expr);

  Emission &emission;
  Code &code;
  const Nest &nest;
  const Views &views;
  std::optional<Tile> tile;
  LoopSpace space;
  /// If set, a scatter skips the updates whose first index is not in this range.
  std::optional<Interval> ownedRows;
  /// Memory to prefetch during the loops: pointers and element types, an element an iteration.
  SmallVector<std::pair<Value, Type>> streams;
};

/// `to[i] = combiner(to[i], from[i])` for each `i` below `count`.
void emitCombineArrays(Emission &emission, Combiner combiner, Type element, Value to, Value from,
                       const Size &count);
void emitFill(Emission &emission, TypedAttr value, Value to, const Size &count);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_STAGE_H

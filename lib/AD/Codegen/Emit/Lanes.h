// Masks, memory access and sums across the lanes of a vector.

#ifndef AD_CODEGEN_EMIT_LANES_H
#define AD_CODEGEN_EMIT_LANES_H

#include "Emit/Code.h"
#include "Model/Nest.h"

namespace mlir::ad::codegen {

/// Works on vectors of one length. A null mask has every lane on.
class Lanes {
public:
  Lanes(Code &code, int64_t count) : code(code), count(count) {}

  VectorType of(Type element) const { return VectorType::get(count, registerType(element)); }
  /// A vector stays as it is.
  Value broadcast(Value value);
  /// Lane `i` holds `i * step`.
  Value ramp(Type element, int64_t step = 1);
  /// The lanes below `end`, and those from `begin` on. Both take any number.
  Value below(const Size &end);
  Value from(const Size &begin);

  /// Lanes that are off give 0, and touch no memory.
  Value load(Type element, Value pointer, Value mask);
  void store(Value value, Value pointer, Value mask);
  /// Reads the elements between the lanes' too, but none past the last.
  Value loadStrided(Type element, Value pointer, int64_t stride);
  /// `offsets` count elements from `pointer`.
  Value gather(Type element, Value pointer, Value offsets, Value mask);
  void scatter(Value value, Value pointer, Value offsets, Value mask);
  Value reverse(Value value);

  Code &code;
  const int64_t count;

private:
  Value compareRamp(Code::Predicate predicate, const Size &bound);
  Value addresses(Type element, Value pointer, Value offsets);
};

Value emitCombine(Code &code, Combiner combiner, Value a, Value b);
/// Combines the lanes of `value` as a tree.
Value reduceLanes(Code &code, Combiner combiner, Value value);
/// Whether every lane is true. A scalar stays as it is.
Value allLanes(Code &code, Value condition);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_LANES_H

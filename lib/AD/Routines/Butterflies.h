// Fourier transforms of as many lines at once as a vector has lanes.

#ifndef AD_ROUTINES_BUTTERFLIES_H
#define AD_ROUTINES_BUTTERFLIES_H

#include <cstdint>

namespace mlir::ad::routines {

template <typename T>
struct Complex {
  T re, im;
};

/// A prime factor beyond this costs more than the two longer transforms of Bluestein's method.
constexpr int largestRadix = 67;

/// Where element j of line i in sheet s is, in complex numbers. `line` or `element` is 1.
struct Strides {
  int64_t sheet, line, element;
};

/// The transforms of all lines of some sheets. `from` may be `to`, with the same strides.
template <typename T>
struct Lines {
  const Complex<T> *from;
  Complex<T> *to;
  Strides fromStrides, toStrides;
  int64_t sheets, lines, length;
  bool isInverse;
  /// exp(-2πi k / `length`).
  const Complex<T> *roots = nullptr;
  /// If given, element j of result i is multiplied by `twiddles[j * lines + i]`.
  const Complex<T> *twiddles = nullptr;
};

/// The code for this processor.
template <typename T>
struct Butterflies {
  /// The widest that it has, up to `vectorBytes`.
  static Butterflies choose(int vectorBytes);

  /// Takes groups of `lanes` lines, counted through all sheets. `scratch` holds two such groups.
  void (*transform)(const Lines<T> &, int64_t firstGroup, int64_t endGroup, char *scratch);
  /// Goes between the transform of a real line, of length 2 `half`, and that of the same line read
  /// as `half` complex numbers. `roots` are those of the real length. `from` may be `to`.
  void (*untangle)(const Complex<T> *from, Complex<T> *to, const Complex<T> *roots, int64_t half,
                   bool isInverse);
  int lanes;
};

} // namespace mlir::ad::routines

#endif // AD_ROUTINES_BUTTERFLIES_H

// LAPACK and the BLAS, which are loaded when a routine first needs them.

#ifndef AD_ROUTINES_LAPACK_H
#define AD_ROUTINES_LAPACK_H

#include "AD/Routines/Call.h"

#include <complex>
#include <limits>

namespace mlir::ad::routines {

/// The names for real numbers. Those for complex ones may differ, as `heevd` does from `syevd`.
enum class Name : uint8_t {
  gemm,
  syrk,
  trsm,
  trsv,
  laswp,
  potrf,
  getrf,
  geqrf,
  orgqr,
  syevd,
  gesdd,
  count
};

template <typename T>
using Real = decltype(std::real(T()));
template <typename T>
constexpr bool isComplex = !std::is_same_v<T, Real<T>>;

/// Holds the library for one call. A library that is not known to be thread-safe serves one call at
/// a time, on one task.
class Lapack {
public:
  /// Fails the call if there is no library, or a size is beyond its 32-bit integers.
  explicit Lapack(Call &call);
  ~Lapack();
  Lapack(const Lapack &) = delete;
  Lapack &operator=(const Lapack &) = delete;

  /// Passes numbers by address, as Fortran does, and after them the lengths of any letters.
  template <typename... Arguments>
  void operator()(Name name, Arguments... arguments) const {
    invoke(functions[int(name)], narrow(arguments)...);
  }

private:
  static int narrow(int64_t size) { return int(size); }
  static auto narrow(auto other) { return other; }
  static const void *address(auto *&pointer) { return pointer; }
  static const void *address(auto &number) { return &number; }

  template <typename... Arguments>
  static void invoke(void *function, Arguments... arguments) {
    using Length = size_t;
    reinterpret_cast<void (*)(decltype(address(arguments))..., Length, Length, Length, Length)>(
        function)(address(arguments)..., 1, 1, 1, 1);
  }

  void *const *functions = nullptr;
  bool isLocked = false;
};

/// Calls `body(call, lapack, T())` with the type of the elements.
template <typename Body>
void withLapack(Call call, Body body) {
  Lapack lapack(call);
  if (call.hasFailed())
    return;
  auto runIf = [&](Element element, auto zero) {
    if (call.element == element)
      body(call, lapack, zero);
  };
  runIf(Element::F32, float());
  runIf(Element::F64, double());
  runIf(Element::C64, std::complex<float>());
  runIf(Element::C128, std::complex<double>());
}

template <typename T>
bool isFinite(const T *elements, int64_t count) {
  // On the upper half of the bits, since that vectorizes for every processor.
  using Part = Real<T>;
  constexpr int stride = sizeof(Part) / 4;
  constexpr uint32_t exponent = stride == 1 ? 0x7f800000 : 0x7ff00000;
  uint32_t found = 0;
  for (int64_t i = 0; i < count * (isComplex<T> ? 2 : 1); ++i) {
    auto bits = std::bit_cast<std::conditional_t<stride == 1, uint32_t, uint64_t>>(
        reinterpret_cast<const Part *>(elements)[i]);
    found |= (uint32_t(bits >> (32 * (stride - 1))) & exponent) + (exponent & -exponent);
  }
  return found >> 31 == 0;
}

template <typename T>
T notANumber() {
  Real<T> nan = std::numeric_limits<Real<T>>::quiet_NaN();
  if constexpr (isComplex<T>)
    return {nan, nan};
  else
    return nan;
}

/// Sets `to[j * toStride + i]` to `from[i * fromStride + j]`, for `i < rows` and `j < columns`.
template <typename T>
void transpose(const T *from, int64_t fromStride, T *to, int64_t toStride, int64_t rows,
               int64_t columns) {
  constexpr int64_t band = 8;
  int64_t i = 0;
  for (; i + band <= rows; i += band)
    for (int64_t j = 0; j < columns; ++j)
      for (int64_t k = 0; k < band; ++k)
        to[j * toStride + i + k] = from[(i + k) * fromStride + j];
  for (; i < rows; ++i)
    for (int64_t j = 0; j < columns; ++j)
      to[j * toStride + i] = from[i * fromStride + j];
}

} // namespace mlir::ad::routines

#endif // AD_ROUTINES_LAPACK_H

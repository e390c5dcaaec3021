// Stockham's algorithm on vectors of real and of imaginary parts. All of it is inlined into one
// function for each instruction set.

#include "AD/Routines/Butterflies.h"

#include <algorithm>
#include <cstring>
#include <numbers>
#include <utility>

#define AD_INLINE [[gnu::always_inline]] inline

namespace mlir::ad::routines {
namespace {

template <typename V>
AD_INLINE Complex<V> operator+(Complex<V> a, Complex<V> b) {
  return {a.re + b.re, a.im + b.im};
}

template <typename V>
AD_INLINE Complex<V> operator-(Complex<V> a, Complex<V> b) {
  return {a.re - b.re, a.im - b.im};
}

template <typename V, typename U>
AD_INLINE Complex<V> operator*(Complex<V> a, Complex<U> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <typename V>
AD_INLINE Complex<V> conj(Complex<V> a) {
  return {a.re, -a.im};
}

template <typename V>
AD_INLINE Complex<V> timesMinusI(Complex<V> a) {
  return {a.im, -a.re};
}

template <typename T, int lanes, typename = std::make_integer_sequence<int, lanes>>
struct Vectors;

template <typename T, int lanes, int... lane>
struct Vectors<T, lanes, std::integer_sequence<int, lane...>> {
  using V [[clang::ext_vector_type(lanes)]] = T;
  using C = Complex<V>;

  template <int half>
  AD_INLINE static V interleave(V a, V b) {
    return __builtin_shufflevector(a, b, (half * lanes / 2 + lane / 2 + lane % 2 * lanes)...);
  }

  AD_INLINE static C reverse(C x) {
    return {__builtin_shufflevector(x.re, x.re, (lanes - 1 - lane)...),
            __builtin_shufflevector(x.im, x.im, (lanes - 1 - lane)...)};
  }

  AD_INLINE static auto isBelow(int64_t count) {
    using Integers [[clang::ext_vector_type(lanes)]] = int;
    using Mask [[clang::ext_vector_type(lanes)]] = bool;
    return __builtin_convertvector(Integers{lane...} < int(count), Mask);
  }

  /// Up to `lanes` numbers that follow each other.
  AD_INLINE static C load(const Complex<T> *from, int64_t count = lanes) {
    V halves[2] = {};
    if (count == lanes)
      memcpy(halves, from, sizeof halves);
    else
      for (int64_t half : {0, 1})
        halves[half] =
            __builtin_masked_load(isBelow(2 * count - half * lanes), &from->re + half * lanes, V{});
    return {__builtin_shufflevector(halves[0], halves[1], (2 * lane)...),
            __builtin_shufflevector(halves[0], halves[1], (2 * lane + 1)...)};
  }

  AD_INLINE static void store(C x, Complex<T> *to, int64_t count = lanes) {
    V halves[2] = {interleave<0>(x.re, x.im), interleave<1>(x.re, x.im)};
    if (count == lanes)
      memcpy(to, halves, sizeof halves);
    else
      for (int64_t half : {0, 1})
        __builtin_masked_store(isBelow(2 * count - half * lanes), halves[half],
                               &to->re + half * lanes);
  }

  AD_INLINE static void transpose(V (&rows)[lanes]) {
#pragma unroll
    for (int round = 1; round < lanes; round *= 2) {
      V mixed[lanes] = {interleave<lane % 2>(rows[lane / 2], rows[lane / 2 + lanes / 2])...};
      ((rows[lane] = mixed[lane]), ...);
    }
  }

  /// Copies between rows and lanes. Lanes past `count` load the last row, and store nothing.
  template <bool loads>
  AD_INLINE static void moveRows(T *rows, int64_t stride, int64_t count, V *columns, int64_t n) {
    T *starts[lanes] = {(rows + std::min<int64_t>(lane, count - 1) * stride)...};
    int64_t j = 0;
    for (; j + lanes <= n; j += lanes) {
      V block[lanes];
      (memcpy(block + lane, loads ? starts[lane] + j : (T *)(columns + j + lane), sizeof(V)), ...);
      transpose(block);
      if constexpr (loads)
        ((columns[j + lane] = block[lane]), ...);
      else
        ((lane < count && memcpy(starts[lane] + j, block + lane, sizeof(V))), ...);
    }
    for (; j < n; ++j) {
      if constexpr (loads)
        columns[j] = V{starts[lane][j]...};
      else
        for (int64_t row = 0; row < count; ++row)
          rows[row * stride + j] = reinterpret_cast<T *>(columns + j)[row];
    }
  }

  /// The transform of `radix` numbers. `unit` is the step between its roots in `roots`.
  template <int fixed>
  AD_INLINE static void butterfly(const C *x, C *y, int radix, const Complex<T> *roots,
                                  int64_t unit) {
    if constexpr (fixed == 2) {
      y[0] = x[0] + x[1];
      y[1] = x[0] - x[1];
    } else if constexpr (fixed == 4) {
      C even = x[0] + x[2], odd = x[1] + x[3], a = x[0] - x[2], b = timesMinusI(x[1] - x[3]);
      y[0] = even + odd;
      y[1] = a + b;
      y[2] = even - odd;
      y[3] = a - b;
    } else if constexpr (fixed == 8) {
      C evens[] = {x[0], x[2], x[4], x[6]}, odds[] = {x[1], x[3], x[5], x[7]}, even[4], odd[4];
      butterfly<4>(evens, even, 4, roots, unit);
      butterfly<4>(odds, odd, 4, roots, unit);
      constexpr T half = std::numbers::sqrt2_v<T> / 2;
      odd[1] = {(odd[1].re + odd[1].im) * half, (odd[1].im - odd[1].re) * half};
      odd[2] = timesMinusI(odd[2]);
      odd[3] = {(odd[3].im - odd[3].re) * half, (odd[3].re + odd[3].im) * -half};
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        y[k] = even[k] + odd[k];
        y[k + 4] = even[k] - odd[k];
      }
    } else {
      // Elements r and radix - r meet conjugate roots, and so do those results.
      y[0] = x[0];
      for (int r = 1; r < radix; ++r)
        y[0] = y[0] + x[r];
      for (int k = 1; k <= radix / 2; ++k) {
        C cosines = x[0], sines = {};
        for (int r = 1, turn = k; r <= radix / 2; ++r, turn += turn + k < radix ? k : k - radix) {
          C sum = x[r] + x[radix - r], difference = x[r] - x[radix - r];
          auto [cosine, sine] = roots[turn * unit];
          cosines = {cosines.re + sum.re * cosine, cosines.im + sum.im * cosine};
          sines = {sines.re - difference.im * sine, sines.im + difference.re * sine};
        }
        y[k] = cosines + sines;
        y[radix - k] = cosines - sines;
      }
    }
  }

  /// Splits `count` interleaved transforms into `radix` times as many.
  template <int fixed>
  AD_INLINE static void pass(const C *__restrict from, C *__restrict to, int64_t n, int64_t count,
                             const Complex<T> *__restrict roots, int given = fixed) {
    const int radix = fixed ? fixed : given;
    int64_t unit = n / radix;
    for (int64_t turn = 0; turn < unit; turn += count) {
      for (int64_t i = 0; i < count; ++i) {
        C x[fixed ? fixed : largestRadix], y[fixed ? fixed : largestRadix];
#pragma unroll(fixed ? fixed : 1)
        for (int r = 0; r < radix; ++r)
          x[r] = from[turn + i + r * unit];
        butterfly<fixed>(x, y, radix, roots, unit);
#pragma unroll(fixed ? fixed : 1)
        for (int r = 0; r < radix; ++r)
          to[turn * radix + i + r * count] = r && turn ? y[r] * roots[turn * r] : y[r];
      }
    }
  }

  /// Leaves the result in `x`, which it may exchange with `spare`.
  AD_INLINE static void transformLanes(C *&x, C *&spare, int64_t n, const Complex<T> *roots) {
    for (int64_t count = 1; count < n; std::swap(x, spare)) {
      int64_t rest = n / count;
      // Only AVX-512 has the registers for 8.
      constexpr bool hasEight = sizeof(V) == 64;
      int radix = hasEight && rest % 8 == 0 && rest != 16 ? 8 : rest % 4 == 0 ? 4 : 2;
      while (rest % radix != 0)
        ++radix;
      if (hasEight && radix == 8)
        pass<8>(x, spare, n, count, roots);
      else if (radix == 4)
        pass<4>(x, spare, n, count, roots);
      else if (radix == 2)
        pass<2>(x, spare, n, count, roots);
      else if (radix == 3)
        pass<3>(x, spare, n, count, roots);
      else if (radix == 5)
        pass<5>(x, spare, n, count, roots);
      else
        pass<0>(x, spare, n, count, roots, radix);
      count *= radix;
    }
  }

  /// The inverse is the transform with the real and imaginary parts exchanged, before and after.
  AD_INLINE static void exchangeParts(C *x, int64_t n) {
    for (int64_t j = 0; j < n; ++j)
      x[j] = {x[j].im, x[j].re};
  }

  AD_INLINE static void transform(const Lines<T> &job, int64_t group, int64_t end, char *scratch) {
    int64_t n = job.length, groups = (job.lines + lanes - 1) / lanes;
    Strides in = job.fromStrides, out = job.toStrides;
    for (; group < end; ++group) {
      int64_t sheet = group / groups, line = group % groups * lanes;
      int64_t count = std::min<int64_t>(lanes, job.lines - line);
      auto *from = const_cast<Complex<T> *>(job.from) + sheet * in.sheet + line * in.line;
      Complex<T> *to = job.to + sheet * out.sheet + line * out.line;
      C *x = reinterpret_cast<C *>(scratch), *spare = x + n;
      if (in.element == 1)
        moveRows<true>(&from->re, 2 * in.line, count, &x->re, 2 * n);
      for (int64_t j = 0; in.element != 1 && j < n; ++j)
        x[j] = load(from + j * in.element, count);
      if (job.isInverse)
        exchangeParts(x, n);
      transformLanes(x, spare, n, job.roots);
      for (int64_t j = 1; job.twiddles && j < n; ++j)
        x[j] = x[j] * load(job.twiddles + j * job.lines + line, count);
      if (job.isInverse)
        exchangeParts(x, n);
      if (out.element == 1)
        moveRows<false>(&to->re, 2 * out.line, count, &x->re, 2 * n);
      for (int64_t j = 0; out.element != 1 && j < n; ++j)
        store(x[j], to + j * out.element, count);
    }
  }

  /// Frequencies k and `half` - k, from those of the other form.
  template <typename U>
  AD_INLINE static void untanglePair(Complex<U> &low, Complex<U> &high, Complex<U> root,
                                     bool isInverse) {
    Complex<U> even = low + conj(high), odd = timesMinusI(low - conj(high));
    odd = odd * (isInverse ? Complex<U>{-root.re, root.im} : root);
    T scale = isInverse ? 1 : 0.5;
    low = {(even.re + odd.re) * scale, (even.im + odd.im) * scale};
    high = {(even.re - odd.re) * scale, (odd.im - even.im) * scale};
  }

  AD_INLINE static void untangle(const Complex<T> *from, Complex<T> *to, const Complex<T> *roots,
                                 int64_t half, bool isInverse) {
    T first = from[0].re, second = isInverse ? from[half].re : from[0].im;
    to[0] = {first + second, isInverse ? first - second : 0};
    if (!isInverse)
      to[half] = {first - second, 0};
    int64_t k = 1;
    // The middle frequency is its own mirror, and may be computed twice.
    for (; 2 * (k + lanes - 1) <= half; k += lanes) {
      int64_t mirror = half - k - lanes + 1;
      C low = load(from + k), high = reverse(load(from + mirror));
      untanglePair(low, high, load(roots + k), isInverse);
      store(low, to + k);
      store(reverse(high), to + mirror);
    }
    for (; 2 * k <= half; ++k) {
      Complex<T> low = from[k], high = from[half - k];
      untanglePair(low, high, roots[k], isInverse);
      to[k] = low;
      to[half - k] = high;
    }
  }
};

#define AD_INSTRUCTION_SET(Name, bytes, ...)                                                       \
  template <typename T>                                                                            \
  struct Name {                                                                                    \
    using Code = Vectors<T, (bytes) / sizeof(T)>;                                                  \
    [[__VA_ARGS__]] static void transform(const Lines<T> &job, int64_t first, int64_t end,         \
                                          char *scratch) {                                         \
      Code::transform(job, first, end, scratch);                                                   \
    }                                                                                              \
    [[__VA_ARGS__]] static void untangle(const Complex<T> *from, Complex<T> *to,                   \
                                         const Complex<T> *roots, int64_t half, bool isInverse) {  \
      Code::untangle(from, to, roots, half, isInverse);                                            \
    }                                                                                              \
    static constexpr Butterflies<T> functions{transform, untangle, (bytes) / sizeof(T)};           \
  }

AD_INSTRUCTION_SET(Baseline, 16);
#ifdef __x86_64__
AD_INSTRUCTION_SET(Avx2, 32, gnu::target("avx2,fma"));
AD_INSTRUCTION_SET(Avx512, 64, gnu::target("avx512f,fma"), clang::min_vector_width(512));
#endif

} // namespace

template <typename T>
Butterflies<T> Butterflies<T>::choose(int vectorBytes) {
#ifdef __x86_64__
  if (vectorBytes >= 64 && __builtin_cpu_supports("avx512f"))
    return Avx512<T>::functions;
  if (vectorBytes >= 32 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return Avx2<T>::functions;
#endif
  return Baseline<T>::functions;
}

template struct Butterflies<float>;
template struct Butterflies<double>;

} // namespace mlir::ad::routines

// Reduces every Fourier transform to batches of short complex ones, which fill the lanes of vectors.

#include "AD/Routines/Butterflies.h"
#include "AD/Routines/Tables.h"

#include <cmath>
#include <numbers>

namespace mlir::ad::routines {
namespace {

/// A batch of longer lines leaves the first-level cache, so each is transformed as a matrix.
constexpr int64_t longestDirectLine = 512;
/// A shorter line is not worth that, even if it leaves lanes idle.
constexpr int64_t shortestSplitLine = 64;

/// exp(-2πi k / n), from an angle of at most π/4, so that the symmetries are exact.
template <typename T>
Complex<T> getRoot(int64_t k, int64_t n) {
  int64_t quarters = (8 * k + n) / (2 * n);
  double angle = std::numbers::pi / 2 * (double(4 * k - quarters * n) / double(n));
  Complex<T> root{T(std::cos(angle)), T(-std::sin(angle))};
  for (quarters %= 4; quarters > 0; --quarters)
    root = {root.im, -root.re};
  return root;
}

bool hasOnlyFactorsUpTo(int64_t n, int largest) {
  for (int factor = 2; factor <= largest && n > 1; ++factor)
    while (n % factor == 0)
      n /= factor;
  return n == 1;
}

/// A length of at least `least`, with plenty of factors of 2 and none but 3 and 5 beside them.
int64_t findFastLength(int64_t least) {
  int64_t step = std::max<int64_t>(1, int64_t(std::bit_floor(uint64_t(least))) / 8);
  int64_t length = (least + step - 1) / step * step;
  while (!hasOnlyFactorsUpTo(length, 5))
    length += step;
  return length;
}

template <typename T>
class Transformer {
public:
  using C = Complex<T>;

  explicit Transformer(const Call &call)
      : call(call), code(Butterflies<T>::choose(call.vectorBytes)), isInverse(call.has(Inverse)) {}

  void run() {
    int64_t n = call.size(call.has(RealOutput), -1), rows = call.countBatch(1);
    if (rows == 0)
      return;
    if (call.has(RealOutput)) {
      int64_t width = call.size(0, -1);
      Temporary<C> spectrum(call, call.axes > 1 ? rows * width : 0);
      transformOuterAxes(call.data<C>(0), spectrum.get(), width);
      return transformToReals(call.axes > 1 ? spectrum.get() : call.data<C>(0), rows, n);
    }
    if (call.has(RealInput))
      transformReals(rows, n);
    else
      transform({call.data<C>(0), call.data<C>(1), {0, n, 1}, {0, n, 1}, 1, rows, n, isInverse});
    transformOuterAxes(call.data<C>(1), call.data<C>(1), call.size(1, -1));
  }

private:
  Table getRoots(int64_t n, int64_t count) {
    return Table::get<C>(call, Table::Kind::Roots, n, count, [&](C *roots) {
      for (int64_t k = 0; k < count; ++k)
        roots[k] = getRoot<T>(k, n);
    });
  }

  template <typename Body>
  void forEach(int64_t count, int64_t length, Body body) {
    call.forEach(count, 20 * double(length), 0, [&](const Call &, int64_t i, char *) { body(i); });
  }

  void transformOuterAxes(const C *from, C *to, int64_t inner) {
    for (int axis = 2; axis <= call.axes; ++axis, from = to) {
      int64_t n = call.size(0, -axis);
      Strides strides{n * inner, 1, inner};
      transform({from, to, strides, strides, call.countBatch(axis), inner, n, isInverse});
      inner *= n;
    }
  }

  void transform(const Lines<T> &job) {
    if (call.hasFailed())
      return;
    int64_t n = job.length;
    if (!hasOnlyFactorsUpTo(n, largestRadix))
      return transformByConvolution(job);
    bool hasRows = job.sheets == 1 && job.fromStrides.element == 1 && job.toStrides.element == 1;
    if (hasRows && (n > longestDirectLine || (n >= shortestSplitLine && 2 * job.lines <= code.lanes)))
      return transformAsMatrices(job);
    transformDirectly(job);
  }

  void transformDirectly(Lines<T> job) {
    int64_t n = job.length, groups = job.sheets * ((job.lines + code.lanes - 1) / code.lanes);
    Table roots = getRoots(n, n);
    job.roots = roots.data<C>();
    call.divide(groups, 40 * double(n) * std::log2(double(2 * n)), 2 * n * code.lanes * sizeof(C),
                [&](int64_t from, int64_t to, char *scratch) {
                  code.transform(job, from, to, scratch);
                });
  }

  /// The four-step method: along the columns, times twiddles, along the rows, and transposed.
  void transformAsMatrices(const Lines<T> &job) {
    int64_t n = job.length, rows = int64_t(std::sqrt(double(n)));
    while (n % rows != 0)
      --rows;
    int64_t columns = n / rows;
    Table twiddles = Table::get<C>(call, Table::Kind::Twiddles, n, n, [&](C *table) {
      for (int64_t i = 0; i < n; ++i)
        table[i] = getRoot<T>(i / columns * (i % columns), n);
    });
    // The lines of the second step lie side by side, a few more apart than a power of 2.
    int64_t pitch = rows + code.lanes;
    Temporary<C> middle(call, job.lines * columns * pitch);
    transformDirectly({job.from, middle.get(), {job.fromStrides.line, 1, columns},
                       {columns * pitch, pitch, 1}, job.lines, columns, rows, job.isInverse, nullptr,
                       twiddles.data<C>()});
    transformDirectly({middle.get(), job.to, {columns * pitch, 1, pitch},
                       {job.toStrides.line, 1, rows}, job.lines, rows, columns, job.isInverse});
  }

  /// Bluestein's method: jk = (j² + k² - (k - j)²) / 2 makes the transform a convolution.
  void transformByConvolution(const Lines<T> &job) {
    int64_t n = job.length, m = findFastLength(2 * n - 1), count = job.sheets * job.lines;
    auto transformRows = [&](C *rows, int64_t lines, bool inverts) {
      transform({rows, rows, {0, m, 1}, {0, m, 1}, 1, lines, m, inverts});
    };
    Table chirpTable = Table::get<C>(call, Table::Kind::Chirp, n, n, [&](C *chirp) {
      for (int64_t j = 0, square = 0; j < n; square = (square + 2 * j + 1) % (2 * n), ++j)
        chirp[j] = getRoot<T>(square, 2 * n);
    });
    const C *chirp = chirpTable.data<C>();
    // The kernel's last bits depend on the lanes, which so are part of its key.
    Table kernelTable =
        Table::get<C>(call, Table::Kind::ChirpSpectrum, n, m + code.lanes, [&](C *kernel) {
          std::fill_n(kernel, m, C{});
          for (int64_t j = 0; chirp && j < n; ++j)
            kernel[j] = kernel[(m - j) % m] = {chirp[j].re / T(m), -chirp[j].im / T(m)};
          transformRows(kernel, 1, false);
        });
    const C *kernel = kernelTable.data<C>();
    Temporary<C> padded(call, count * m);
    auto multiply = [](C a, C b) { return C{a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; };
    auto orient = [sign = T(job.isInverse ? -1 : 1)](C a) { return C{a.re, sign * a.im}; };
    auto locate = [&](int64_t i, Strides strides) {
      return i / job.lines * strides.sheet + i % job.lines * strides.line;
    };
    forEach(count, m, [&](int64_t i) {
      const C *from = job.from + locate(i, job.fromStrides);
      C *row = padded.get() + i * m;
      for (int64_t j = 0, step = job.fromStrides.element; j < n; ++j)
        row[j] = multiply(orient(from[j * step]), chirp[j]);
      std::fill(row + n, row + m, C{});
    });
    transformRows(padded.get(), count, false);
    forEach(count, m, [&](int64_t i) {
      C *row = padded.get() + i * m;
      std::transform(row, row + m, kernel, row, multiply);
    });
    transformRows(padded.get(), count, true);
    forEach(count, n, [&](int64_t i) {
      C *to = job.to + locate(i, job.toStrides), *row = padded.get() + i * m;
      for (int64_t j = 0, step = job.toStrides.element; j < n; ++j)
        to[j * step] = orient(multiply(row[j], chirp[j]));
    });
  }

  void transformReals(int64_t rows, int64_t n) {
    int64_t half = n / 2, width = half + 1;
    C *to = call.data<C>(1);
    if (n % 2 == 0) {
      transform({call.data<C>(0), to, {0, half, 1}, {0, width, 1}, 1, rows, half, false});
      Table roots = getRoots(n, half / 2 + 1);
      return forEach(rows, half, [&](int64_t i) {
        code.untangle(to + i * width, to + i * width, roots.data<C>(), half, false);
      });
    }
    Temporary<C> whole(call, rows * n);
    C *all = whole.get();
    forEach(rows, n, [&](int64_t i) {
      const T *from = call.data<T>(0) + i * n;
      std::transform(from, from + n, all + i * n, [](T x) { return C{x, 0}; });
    });
    transform({all, all, {0, n, 1}, {0, n, 1}, 1, rows, n, false});
    forEach(rows, half, [&](int64_t i) {
      std::copy_n(all + i * n, width, to + i * width);
      to[i * width].im = 0;
    });
  }

  void transformToReals(const C *from, int64_t rows, int64_t n) {
    int64_t half = n / 2, width = half + 1;
    if (n % 2 == 0) {
      C *to = call.data<C>(1);
      Table roots = getRoots(n, half / 2 + 1);
      forEach(rows, half, [&](int64_t i) {
        code.untangle(from + i * width, to + i * half, roots.data<C>(), half, true);
      });
      return transform({to, to, {0, half, 1}, {0, half, 1}, 1, rows, half, true});
    }
    Temporary<C> whole(call, rows * n);
    C *all = whole.get();
    forEach(rows, n, [&](int64_t i) {
      const C *spectrum = from + i * width;
      C *row = all + i * n;
      row[0] = {spectrum[0].re, 0};
      for (int64_t k = 1; k <= half; ++k) {
        row[k] = spectrum[k];
        row[n - k] = {spectrum[k].re, -spectrum[k].im};
      }
    });
    transform({all, all, {0, n, 1}, {0, n, 1}, 1, rows, n, true});
    forEach(rows, n, [&](int64_t i) {
      std::transform(all + i * n, all + (i + 1) * n, call.data<T>(1) + i * n,
                     [](C x) { return x.re; });
    });
  }

  const Call &call;
  Butterflies<T> code;
  bool isInverse;
};

} // namespace

void fft(AdContext *context, const AdArray *arrays, int64_t options) {
  Call call(context, arrays, options);
  if (call.element == Element::F32)
    Transformer<float>(call).run();
  else
    Transformer<double>(call).run();
}

} // namespace mlir::ad::routines

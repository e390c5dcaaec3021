// Solves with triangular matrices. LAPACK sees each row-major array as its transpose, so it solves
// Xᵀ Aᵀ = Bᵀ, and nothing is copied.

#include "AD/Routines/Lapack.h"

#include <climits>

namespace mlir::ad::routines {
namespace {

template <typename T>
struct Triangle {
  bool isRegular() const {
    for (int64_t i = 0; i < n; ++i) {
      const T *diagonal = a + i * n + i;
      if (!(isUpper ? isFinite(diagonal + 1, n - i - 1) : isFinite(diagonal - i, i)) ||
          (!hasUnitDiagonal && (*diagonal == T(0) || !isFinite(diagonal, 1))))
        return false;
    }
    return true;
  }

  /// Overwrites `count` columns of a matrix that has `columns`.
  void solve(const Lapack &lapack, T *x, int64_t count, int64_t columns) const {
    char side = isUpper ? 'L' : 'U', diagonal = hasUnitDiagonal ? 'U' : 'N';
    if (count == 1)
      lapack(Name::trsv, side, isTransposed ? 'N' : 'T', diagonal, n, a, n, x, columns);
    else
      lapack(Name::trsm, 'R', side, isTransposed ? 'T' : 'N', diagonal, count, n, T(1), a, n, x,
             columns);
  }

  const T *a;
  int64_t n;
  bool isUpper, hasUnitDiagonal, isTransposed;
};

/// The operands start with the matrices and the right sides.
template <typename T>
struct Systems {
  Systems(const Call &call, int solutions)
      : call(call), n(call.size(0, -1)), columns(call.size(1, -1)), solutions(solutions) {}

  /// Runs `body(call, element, a, b, x, scratch)`, which returns whether the matrix is regular.
  template <typename Body>
  void forEach(int64_t scratchBytes, Body body) const {
    if (columns > INT_MAX)
      return call.fail(AD_ERROR_SHAPE, "LAPACK cannot take more than 2147483647 right sides");
    if (n == 0 || columns == 0)
      return;
    auto solve = [&](const Call &own, int64_t element, char *scratch) {
      const T *b = call.data<T>(1) + element * n * columns;
      T *x = call.data<T>(solutions) + element * n * columns;
      if (!body(own, element, call.data<T>(0) + element * n * n, b, x, scratch))
        fillUndefined(b, x);
    };
    call.forEach(call.countBatch(2), double(n * n) * double(columns + 8), scratchBytes, solve);
  }

  /// Divides the columns among tasks, and runs `body(first, count)` on parts that fit the cache.
  template <typename Body>
  void forColumns(const Call &own, Body body) const {
    constexpr int64_t granule = 16, partBytes = 256 << 10, fewestColumns = 512;
    int64_t granules = (columns + granule - 1) / granule;
    int64_t step = std::max<int64_t>(fewestColumns, partBytes / sizeof(T) / n / granule * granule);
    own.runTasks(double(n * (n + 32)) * double(columns), granules, [&](int64_t index, int64_t tasks) {
      int64_t end = std::min(columns, granules * (index + 1) / tasks * granule);
      for (int64_t first = granules * index / tasks * granule; first < end; first += step)
        body(first, std::min(step, end - first));
    });
  }

  void fillUndefined(const T *b, T *x) const {
    std::fill_n(x, columns, call.has(StrongZero) ? T(0) : notANumber<T>());
    for (int64_t i = 0; i < n * columns; ++i)
      if (b[i] != T(0))
        x[i % columns] = notANumber<T>();
    for (int64_t i = 1; i < n; ++i)
      std::copy_n(x, columns, x + i * columns);
  }

  const Call &call;
  int64_t n, columns;
  int solutions;
};

} // namespace

void triangularSolve(AdContext *context, const AdArray *arrays, int64_t options) {
  withLapack({context, arrays, options}, []<typename T>(const Call &call, const Lapack &lapack, T) {
    Systems<T> systems(call, 2);
    int64_t n = systems.n, columns = systems.columns;
    systems.forEach(0, [&](const Call &own, int64_t, const T *a, const T *b, T *x, char *) {
      Triangle<T> triangle{a, n, call.has(Upper), call.has(UnitDiagonal), call.has(Transposed)};
      if (!triangle.isRegular())
        return false;
      systems.forColumns(own, [&](int64_t first, int64_t count) {
        for (int64_t i = 0; i < n; ++i)
          std::copy_n(b + i * columns + first, count, x + i * columns + first);
        triangle.solve(lapack, x + first, count, columns);
      });
      return true;
    });
  });
}

void solve(AdContext *context, const AdArray *arrays, int64_t options) {
  withLapack({context, arrays, options}, []<typename T>(const Call &call, const Lapack &lapack, T) {
    Systems<T> systems(call, 3);
    int64_t n = systems.n, columns = systems.columns;
    bool isTransposed = call.has(Transposed);
    auto solveOne = [&](const Call &own, int64_t element, const T *a, const T *b, T *x,
                        char *scratch) {
      const int *rows = call.data<int>(2) + element * n;
      // What is not finite in the matrix reaches all of its factors, so the diagonal tells.
      for (int64_t i = 0; i < n; ++i)
        if (a[i * n + i] == T(0) || !isFinite(a + i * n + i, 1) || rows[i] < 0 || rows[i] >= n)
          return false;
      Triangle<T> l{a, n, false, true, isTransposed}, u{a, n, true, false, isTransposed};
      T *work = isTransposed ? reinterpret_cast<T *>(scratch) : x;
      systems.forColumns(own, [&](int64_t first, int64_t count) {
        for (int64_t i = 0; i < n; ++i)
          std::copy_n(b + (isTransposed ? i : rows[i]) * columns + first, count,
                      work + i * columns + first);
        (isTransposed ? u : l).solve(lapack, work + first, count, columns);
        (isTransposed ? l : u).solve(lapack, work + first, count, columns);
        for (int64_t i = 0; isTransposed && i < n; ++i)
          std::copy_n(work + i * columns + first, count, x + rows[i] * columns + first);
      });
      return true;
    };
    systems.forEach(isTransposed ? n * columns * int64_t(sizeof(T)) : 0, solveOne);
  });
}

} // namespace mlir::ad::routines

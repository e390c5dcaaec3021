// Cholesky and LU. A large matrix is factorized in blocks, so that our tasks can share the updates.

#include "AD/Routines/Lapack.h"

#include <cmath>
#include <numeric>

namespace mlir::ad::routines {
namespace {

/// Below this many rows one call of LAPACK is faster than blocks on two threads, on Zen 5.
constexpr int64_t fewestRowsForTasks = 320;
constexpr int64_t blockRows = 64;

int64_t chooseBlock(const Call &call, int64_t n) {
  return call.mostTasks > 1 && n >= fewestRowsForTasks ? blockRows : n;
}

/// Where task `index` starts, as a multiple of the widest vectors.
int64_t roundShare(double share, int64_t count) {
  return std::min(count, (int64_t(share * double(count)) + 15) / 16 * 16);
}

/// On the upper triangle of a column-major matrix. Returns whether it is positive definite.
template <typename T>
bool factorCholesky(const Call &call, const Lapack &lapack, T *a, int64_t n) {
  for (int64_t k = 0, block = chooseBlock(call, n); k < n; k += block) {
    int64_t width = std::min(block, n - k), rest = n - k - width;
    T *corner = a + k * n + k, *right = corner + width * n, *others = right + width;
    int info = 0;
    lapack(Name::potrf, 'U', width, corner, n, &info);
    if (info != 0 || rest == 0)
      return info == 0;
    double work = double(width) * double(rest);
    call.runTasks(work * double(width), rest, [&](int64_t index, int64_t tasks) {
      int64_t from = rest * index / tasks, to = rest * (index + 1) / tasks;
      lapack(Name::trsm, 'L', 'U', 'C', 'N', width, to - from, T(1), corner, n, right + from * n,
             n);
    });
    call.runTasks(work * double(rest), rest, [&](int64_t index, int64_t tasks) {
      // Equal areas of the triangle.
      int64_t from = roundShare(std::sqrt(double(index) / double(tasks)), rest);
      int64_t count = roundShare(std::sqrt(double(index + 1) / double(tasks)), rest) - from;
      T *own = right + from * n, *target = others + from * n;
      lapack(Name::gemm, 'C', 'N', from, count, width, T(-1), right, n, own, n, T(1), target, n);
      lapack(Name::syrk, 'U', 'C', count, width, Real<T>(-1), own, n, Real<T>(1), target + from, n);
    });
  }
  return true;
}

/// On a column-major matrix. The pivots count from 1.
template <typename T>
void factorLu(const Call &call, const Lapack &lapack, T *a, int64_t m, int64_t n, int *pivots) {
  int64_t steps = std::min(m, n), block = chooseBlock(call, steps);
  for (int64_t k = 0; k < steps; k += block) {
    int64_t width = std::min(block, steps - k), end = k + width, rest = n - end;
    T *corner = a + k * m + k;
    int info = 0;
    lapack(Name::getrf, m - k, width, corner, m, pivots + k, &info);
    for (int64_t i = k; i < end; ++i)
      pivots[i] += int(k);
    double work = 2 * double(m - k) * double(width) * double(rest + 1);
    call.runTasks(work, n, [&](int64_t index, int64_t tasks) {
      int64_t left = k * index / tasks;
      lapack(Name::laswp, k * (index + 1) / tasks - left, a + left * m, m, k + 1, end, pivots, 1);
      int64_t from = rest * index / tasks, count = rest * (index + 1) / tasks - from;
      T *own = a + (end + from) * m;
      lapack(Name::laswp, count, own, m, k + 1, end, pivots, 1);
      lapack(Name::trsm, 'L', 'L', 'N', 'U', width, count, T(1), corner, m, own + k, m);
      lapack(Name::gemm, 'N', 'N', m - end, count, width, T(-1), corner + width, m, own + k, m,
             T(1), own + end, m);
    });
  }
}

/// A square matrix then needs no second array, and stays in the cache.
template <typename T>
void transposeInPlace(T *a, int64_t n) {
  constexpr int64_t band = 8;
  int64_t i = 0;
  for (; i + band <= n; i += band)
    for (int64_t j = 0; j < i; ++j)
      for (int64_t k = 0; k < band; ++k)
        std::swap(a[j * n + i + k], a[(i + k) * n + j]);
  for (int64_t row = 0; row < n; ++row)
    for (int64_t j = row < i ? row / band * band : 0; j < row; ++j)
      std::swap(a[j * n + row], a[row * n + j]);
}

} // namespace

// LAPACK sees the transpose, which is the conjugate. Its upper factor is then our lower one.
void cholesky(AdContext *context, const AdArray *arrays, int64_t options) {
  withLapack({context, arrays, options}, []<typename T>(const Call &call, const Lapack &lapack, T) {
    int64_t n = call.size(0, -1);
    auto factor = [&](const Call &own, int64_t element, char *) {
      const T *a = call.data<T>(0) + element * n * n;
      T *l = call.data<T>(1) + element * n * n;
      for (int64_t i = 0; i < n; ++i) {
        std::copy_n(a + i * n, i + 1, l + i * n);
        std::fill(l + i * n + i + 1, l + (i + 1) * n, T(0));
        l[i * n + i] = std::real(l[i * n + i]);
      }
      bool isDefinite = factorCholesky(own, lapack, l, n);
      // An element that is not finite reaches the diagonal of its row.
      for (int64_t i = 0; i < n && isDefinite; ++i)
        isDefinite = isFinite(l + i * n + i, 1);
      if (!isDefinite)
        std::fill_n(l, n * n, notANumber<T>());
    };
    call.forEach(call.countBatch(2), double(n * n) * double(n + 50), 0, factor);
  });
}

void lu(AdContext *context, const AdArray *arrays, int64_t options) {
  withLapack({context, arrays, options}, []<typename T>(const Call &call, const Lapack &lapack, T) {
    int64_t m = call.size(0, -2), n = call.size(0, -1), steps = std::min(m, n);
    auto factor = [&](const Call &own, int64_t element, char *scratch) {
      const T *a = call.data<T>(0) + element * m * n;
      T *factors = call.data<T>(1) + element * m * n,
        *columns = m == n ? factors : reinterpret_cast<T *>(scratch);
      int *pivots = call.data<int>(2) + element * steps, *rows = call.data<int>(3) + element * m;
      std::iota(rows, rows + m, 0);
      transpose(a, n, columns, m, m, n);
      if (!isFinite(columns, m * n)) {
        std::iota(pivots, pivots + steps, 0);
        std::fill_n(factors, m * n, notANumber<T>());
        return;
      }
      factorLu(own, lapack, columns, m, n, pivots);
      m == n ? transposeInPlace(factors, n) : transpose(columns, m, factors, n, n, m);
      for (int64_t i = 0; i < steps; ++i) {
        // An overflow can leave LAPACK with no largest element.
        pivots[i] = int(std::clamp<int64_t>(pivots[i] - 1, i, m - 1));
        std::swap(rows[i], rows[pivots[i]]);
      }
    };
    call.forEach(call.countBatch(2), double(m * n) * double(steps + 50),
                 m == n ? 0 : m * n * sizeof(T), factor);
  });
}

} // namespace mlir::ad::routines

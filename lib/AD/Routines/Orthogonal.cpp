// QR, eigenvalues and singular values. Tasks divide a batch, but not one matrix.

#include "AD/Routines/Lapack.h"

#include <climits>

namespace mlir::ad::routines {
namespace {

/// The size that LAPACK gave as a float, which may have been rounded down.
template <typename T>
int64_t toCount(T size) {
  return int64_t(double(std::real(size)) * (1 + 1e-6)) + 1;
}

bool fitsIntegers(const Call &call, double largestCount) {
  if (largestCount > INT_MAX)
    call.fail(AD_ERROR_SHAPE, "the workspace of this matrix is too large for LAPACK's integers");
  return !call.hasFailed();
}

/// One element of a batch of results.
template <typename T>
struct Result {
  Result(const Call &call, int array, int64_t element, int64_t rows, int64_t columns)
      : data(call.data<T>(array) + element * rows * columns), rows(rows), columns(columns) {}

  void setFromColumns(const T *from) const { transpose(from, rows, data, columns, columns, rows); }
  void setUndefined() const { std::fill_n(data, rows * columns, notANumber<T>()); }
  void setIdentity() const {
    for (int64_t i = 0; i < rows * columns; ++i)
      data[i] = T(i / columns == i % columns);
  }

  T *data;
  int64_t rows, columns;
};

} // namespace

void qr(AdContext *context, const AdArray *arrays, int64_t options) {
  withLapack({context, arrays, options}, []<typename T>(const Call &call, const Lapack &lapack, T) {
    int64_t m = call.size(0, -2), n = call.size(0, -1), inner = call.size(1, -1);
    int64_t steps = std::min(m, n);
    if (m == 0 || !fitsIntegers(call, double(m) * double(inner)))
      return;
    T forR, forQ, *none = nullptr;
    int status = 0;
    lapack(Name::geqrf, m, n, none, m, none, &forR, -1, &status);
    lapack(Name::orgqr, m, inner, steps, none, m, none, &forQ, -1, &status);
    int64_t count = std::max(toCount(forR), toCount(forQ));
    Layout layout;
    auto columns = layout.add<T>(m * std::max(n, inner)), taus = layout.add<T>(steps),
         work = layout.add<T>(count);
    auto factor = [&](const Call &, int64_t element, char *scratch) {
      const T *given = call.data<T>(0) + element * m * n;
      Result<T> q(call, 1, element, m, inner), r(call, 2, element, inner, n);
      if (!isFinite(given, m * n)) {
        q.setUndefined();
        return r.setUndefined();
      }
      T *a = columns.in(scratch);
      int info = 0;
      transpose(given, n, a, m, m, n);
      lapack(Name::geqrf, m, n, a, m, taus.in(scratch), work.in(scratch), count, &info);
      transpose(a, m, r.data, n, n, inner);
      for (int64_t i = 0; i < inner; ++i)
        std::fill_n(r.data + i * n, std::min(i, n), T(0));
      if (call.has(ValuesOnly))
        return;
      lapack(Name::orgqr, m, inner, steps, a, m, taus.in(scratch), work.in(scratch), count, &info);
      q.setFromColumns(a);
    };
    call.forEach(call.countBatch(2), double(m * n) * double(4 * steps + 100), layout.bytes, factor);
  });
}

void eigh(AdContext *context, const AdArray *arrays, int64_t options) {
  withLapack({context, arrays, options}, []<typename T>(const Call &call, const Lapack &lapack, T) {
    int64_t n = call.size(0, -1);
    if (n == 0 || !fitsIntegers(call, 3 * double(n * n)))
      return;
    char job = call.has(ValuesOnly) ? 'N' : 'V';
    auto run = [&](T *a, Real<T> *values, T *work, int64_t count, Real<T> *reals, int64_t realCount,
                   int *integers, int64_t integerCount) {
      int info = 0;
      if constexpr (isComplex<T>)
        lapack(Name::syevd, job, 'L', n, a, n, values, work, count, reals, realCount, integers,
               integerCount, &info);
      else
        lapack(Name::syevd, job, 'L', n, a, n, values, work, count, integers, integerCount, &info);
      return info == 0;
    };
    T size = 0;
    Real<T> realSize = 0;
    int integerCount = 0;
    run(nullptr, nullptr, &size, -1, &realSize, -1, &integerCount, -1);
    Layout layout;
    auto columns = layout.add<T>(n * n), work = layout.add<T>(toCount(size));
    auto reals = layout.add<Real<T>>(toCount(realSize));
    auto integers = layout.add<int>(integerCount);
    auto factor = [&](const Call &, int64_t element, char *scratch) {
      Result<Real<T>> values(call, 1, element, n, 1);
      Result<T> vectors(call, 2, element, n, n);
      T *a = columns.in(scratch);
      transpose(call.data<T>(0) + element * n * n, n, a, n, n, n);
      bool isSolved = true;
      for (int64_t j = 0; j < n && isSolved; ++j) {
        a[j * n + j] = std::real(a[j * n + j]);
        isSolved = isFinite(a + j * n + j, n - j);
      }
      if (!isSolved || !run(a, values.data, work.in(scratch), toCount(size), reals.in(scratch),
                            toCount(realSize), integers.in(scratch), integerCount)) {
        values.setUndefined();
        vectors.setUndefined();
      } else if (job == 'V') {
        vectors.setFromColumns(a);
      }
    };
    call.forEach(call.countBatch(2), double(n * n) * double(10 * n + 1000), layout.bytes, factor);
  });
}

void svd(AdContext *context, const AdArray *arrays, int64_t options) {
  withLapack({context, arrays, options}, []<typename T>(const Call &call, const Lapack &lapack, T) {
    int64_t m = call.size(0, -2), n = call.size(0, -1), rank = std::min(m, n);
    int64_t left = call.size(1, -1), right = call.size(3, -2);
    char job = call.has(ValuesOnly) ? 'N' : left == m && right == n ? 'A' : 'S';
    double realCount = double(rank) * double(3 * rank + 2 * std::max(m, n) + 7);
    if (!fitsIntegers(call, std::max({realCount, double(m * left), double(n * right)})))
      return;
    auto run = [&](T *a, Real<T> *values, T *u, T *vh, T *work, int64_t count, Real<T> *reals,
                   int *integers) {
      int info = 0;
      if constexpr (isComplex<T>)
        lapack(Name::gesdd, job, m, n, a, m, values, u, m, vh, right, work, count, reals, integers,
               &info);
      else
        lapack(Name::gesdd, job, m, n, a, m, values, u, m, vh, right, work, count, integers, &info);
      return info == 0;
    };
    T size = 0;
    if (rank > 0)
      run(nullptr, nullptr, nullptr, nullptr, &size, -1, nullptr, nullptr);
    Layout layout;
    auto columns = layout.add<T>(m * n), work = layout.add<T>(toCount(size)),
         uColumns = layout.add<T>(job == 'N' ? 0 : m * left),
         vhColumns = layout.add<T>(job == 'N' ? 0 : right * n);
    auto reals = layout.add<Real<T>>(isComplex<T> ? int64_t(realCount) : 0);
    auto integers = layout.add<int>(8 * rank);
    auto factor = [&](const Call &, int64_t element, char *scratch) {
      Result<T> u(call, 1, element, m, left), vh(call, 3, element, right, n);
      Result<Real<T>> values(call, 2, element, rank, 1);
      if (rank == 0) {
        u.setIdentity();
        return vh.setIdentity();
      }
      T *a = columns.in(scratch);
      transpose(call.data<T>(0) + element * m * n, n, a, m, m, n);
      if (!isFinite(a, m * n) ||
          !run(a, values.data, uColumns.in(scratch), vhColumns.in(scratch), work.in(scratch),
               toCount(size), reals.in(scratch), integers.in(scratch))) {
        u.setUndefined();
        values.setUndefined();
        vh.setUndefined();
      } else if (job != 'N') {
        u.setFromColumns(uColumns.in(scratch));
        vh.setFromColumns(vhColumns.in(scratch));
      }
    };
    call.forEach(call.countBatch(2), double(m * n) * double(20 * rank + 1000), layout.bytes, factor);
  });
}

} // namespace mlir::ad::routines

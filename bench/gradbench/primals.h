// Plain C++ of four evals, for Enzyme to differentiate.

inline double lse(const double *x, long n) {
  double top = x[0], sum = 0;
  for (long i = 1; i < n; ++i)
    top = x[i] > top ? x[i] : top;
  for (long i = 0; i < n; ++i)
    sum += __builtin_exp(x[i] - top);
  return top + __builtin_log(sum);
}

inline double llsq(const double *x, long m, long n) {
  double sum = 0;
  for (long i = 0; i < n; ++i) {
    double t = -1 + 2.0 * i / (n - 1), power = 1, error = (t > 0) - (t < 0);
    for (long j = 0; j < m; ++j) {
      error -= x[j] * power;
      power *= t;
    }
    sum += error * error;
  }
  return sum / 2;
}

/// The slope at `y + step * direction`.
inline void slope(const double *x, const double *y, double step, const double *direction, long n,
                  double *result) {
  result[0] = x[0];
  for (long i = 1; i < n; ++i)
    result[i] = x[i] * (y[i - 1] + step * direction[i - 1]);
}

inline double ode(const double *x, long n, long steps) {
  auto *y = (double *)__builtin_calloc(5 * n, sizeof(double));
  double *a = y + n, *b = a + n, *c = b + n, *d = c + n, h = 2.0 / steps;
  for (long step = 0; step < steps; ++step) {
    slope(x, y, 0, y, n, a);
    slope(x, y, h / 2, a, n, b);
    slope(x, y, h / 2, b, n, c);
    slope(x, y, h, c, n, d);
    for (long i = 0; i < n; ++i)
      y[i] += h / 6 * (a[i] + 2 * b[i] + 2 * c[i] + d[i]);
  }
  double last = y[n - 1];
  __builtin_free(y);
  return last;
}

/// Without its constant terms. With arrays on the stack, enzyme-ad 0.0.16 gives a wrong gradient.
template <long D, long K>
double gmm(const double *alpha, const double *mu, const double *q, const double *l, const double *x,
           long n, double m, double gamma) {
  constexpr long below = D * (D - 1) / 2;
  auto *diagonal = (double *)__builtin_calloc(K * D + 2 * K + 2 * D, sizeof(double));
  double *traces = diagonal + K * D, *scores = traces + K, *centred = scores + K;
  double *whitened = centred + D, sum = -n * lse(alpha, K);
  for (long i = 0; i < K * D; ++i) {
    diagonal[i] = __builtin_exp(q[i]);
    traces[i / D] += q[i];
    sum += m * q[i] - gamma * gamma / 2 * diagonal[i] * diagonal[i];
  }
  for (long i = 0; i < K * below; ++i)
    sum -= gamma * gamma / 2 * l[i] * l[i];
  for (long point = 0; point < n; ++point) {
    for (long k = 0; k < K; ++k) {
      double squares = 0;
      for (long i = 0; i < D; ++i) {
        centred[i] = x[point * D + i] - mu[k * D + i];
        whitened[i] = diagonal[k * D + i] * centred[i];
      }
      for (long j = 0; j < D; ++j)
        for (long i = j + 1; i < D; ++i)
          whitened[i] += l[k * below + j * (2 * D - j - 1) / 2 + i - j - 1] * centred[j];
      for (long i = 0; i < D; ++i)
        squares += whitened[i] * whitened[i];
      scores[k] = alpha[k] + traces[k] - squares / 2;
    }
    sum += lse(scores, K);
  }
  __builtin_free(diagonal);
  return sum;
}

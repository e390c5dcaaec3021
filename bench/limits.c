// The machine's limits, on every thread: fused multiply-adds in registers, and reads from memory.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef float Vector __attribute__((vector_size(64)));
enum { lanes = 16, chains = 12, steps = 20000000, vectors = 1 << 24, rounds = 15 };

static volatile float sink;

static double multiplyAdd(void) {
  double flops = 0;
#pragma omp parallel reduction(+ : flops)
  {
    Vector sums[chains], factor = (Vector){} + sink + 0.5F;
    for (int chain = 0; chain < chains; ++chain)
      sums[chain] = factor + (float)chain;
    for (int step = 0; step < steps; ++step)
#pragma unroll
      for (int chain = 0; chain < chains; ++chain)
        sums[chain] = sums[chain] * factor + factor;
    for (int chain = 0; chain < chains; ++chain)
      for (int lane = 0; lane < lanes; ++lane)
        sink = 0 * sums[chain][lane];
    flops = 2.0 * lanes * chains * steps;
  }
  return flops;
}

static Vector *data;

static double readMemory(void) {
#pragma omp parallel
  {
    Vector sum = {};
#pragma omp for
    for (int i = 0; i < vectors; ++i)
      sum += data[i];
    for (int lane = 0; lane < lanes; ++lane)
      sink = sum[lane];
  }
  return (double)vectors * sizeof(Vector);
}

static double bestRate(double (*work)(void)) {
  double best = 0;
  for (int round = 0; round < rounds; ++round) {
    double start = omp_get_wtime(), amount = work(), rate = amount / (omp_get_wtime() - start);
    best = rate > best ? rate : best;
  }
  return best / 1e9;
}

int main(void) {
  data = aligned_alloc(sizeof(Vector), vectors * sizeof(Vector));
  if (!data)
    return 1;
  memset(data, 0, vectors * sizeof(Vector));
  printf("%.0f GFLOP/s in f32, %.0f GB/s\n", bestRate(multiplyAdd), bestRate(readMemory));
}

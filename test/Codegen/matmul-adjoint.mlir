// RUN: ad-opt %s --ad-pipeline="triple=x86_64-linux-gnu cpu=skylake-avx512" \
// RUN:   | FileCheck %s --check-prefix=LLVM
// RUN: ad-opt %s --ad-differentiate=lower-linear-ops=false \
// RUN:   --ad-lower-to-llvm="triple=x86_64-linux-gnu cpu=skylake-avx512 threads=1 until=vectorized" \
// RUN:   | FileCheck %s

// Only the adjoint is live, so every product here is one of its two.
// CHECK-LABEL: func.func private @ad.product.6x4.f32
//       CHECK:   scf.for
//       CHECK:     %{{.+}}:24 = scf.for {{.*}} iter_args(
//   CHECK-NOT:       llvm.store
// CHECK-COUNT-24:    math.fma {{.*}} : vector<16xf32>
//   CHECK-NOT:       llvm.store
//       CHECK:       scf.yield

// LLVM-LABEL: llvm.func internal @ad.product.6x4.f32
// LLVM-COUNT-24: llvm.intr.fma({{.*}}) : (vector<16xf32>, vector<16xf32>, vector<16xf32>)

func.func private @f(%a: tensor<192x192xf32>, %b: tensor<192x192xf32>) -> tensor<192x192xf32> {
  %zeros = arith.constant dense<0.0> : tensor<192x192xf32>
  %c = linalg.matmul ins(%a, %b : tensor<192x192xf32>, tensor<192x192xf32>)
                     outs(%zeros : tensor<192x192xf32>) -> tensor<192x192xf32>
  return %c : tensor<192x192xf32>
}

func.func @adjoint(%a: tensor<192x192xf32>, %b: tensor<192x192xf32>, %seed: tensor<192x192xf32>)
    -> (tensor<192x192xf32>, tensor<192x192xf32>) {
  %c, %da, %db = ad.vjp @f(%a, %b, %seed) wrt [0, 1]
      : (tensor<192x192xf32>, tensor<192x192xf32>, tensor<192x192xf32>)
      -> (tensor<192x192xf32>, tensor<192x192xf32>, tensor<192x192xf32>)
  return %da, %db : tensor<192x192xf32>, tensor<192x192xf32>
}

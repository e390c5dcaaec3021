// Which loop --ad-schedule-kernels vectorizes, and how widely.
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=kernels" | FileCheck %s
// RUN: ad-opt %s --ad-lower-to-llvm="triple=x86_64-linux-gnu cpu=x86-64-v3 until=kernels" \
// RUN:   | FileCheck %s --check-prefix=AVX2

!matrix = tensor<32x256xf32>

// Loops that step through memory as one are one loop. Several registers hide the latency of `exp`.
// CHECK-LABEL: @elementwise
//       CHECK: loops<order = [1], vector = 1, lanes = 64>
//  AVX2-LABEL: @elementwise
//        AVX2: loops<order = [1], vector = 1, lanes = 16>
func.func @elementwise(%x: !matrix) -> !matrix {
  %y = math.exp %x : !matrix
  return %y : !matrix
}

// CHECK-LABEL: @row_sums
//       CHECK: loops<order = [0, 1], vector = 1,
func.func @row_sums(%x: !matrix) -> tensor<32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<32xf32>
  %y = linalg.reduce { arith.addf } ins(%x : !matrix) outs(%zeros : tensor<32xf32>) dimensions = [1]
  return %y : tensor<32xf32>
}

// The vector loop goes outside the sum, which then stays in registers.
// CHECK-LABEL: @column_sums
//       CHECK: loops<order = [1, 0], vector = 1,
func.func @column_sums(%x: !matrix) -> tensor<256xf32> {
  %zeros = arith.constant dense<0.0> : tensor<256xf32>
  %y = linalg.reduce { arith.addf } ins(%x : !matrix) outs(%zeros : tensor<256xf32>) dimensions = [0]
  return %y : tensor<256xf32>
}

// Two lanes might add to one bin.
// CHECK-LABEL: @histogram
//       CHECK: loops<order = [0]>
func.func @histogram(%bins: tensor<16xf32>, %weights: tensor<1024xf32>, %at: tensor<1024xindex>)
    -> tensor<16xf32> {
  %y = ad.scatter_add %weights into %bins {
  ^bb0(%i: index):
    %bin = tensor.extract %at[%i] : tensor<1024xindex>
    ad.yield %bin : index
  } : tensor<1024xf32> into tensor<16xf32>
  return %y : tensor<16xf32>
}

// CHECK-LABEL: @transpose
//       CHECK: transposition<row = {{.}}, column = {{.}}, side = 16>
//  AVX2-LABEL: @transpose
//        AVX2: side = 8>
func.func @transpose(%x: !matrix) -> tensor<256x32xf32> {
  %empty = tensor.empty() : tensor<256x32xf32>
  %y = linalg.transpose ins(%x : !matrix) outs(%empty : tensor<256x32xf32>) permutation = [1, 0]
  return %y : tensor<256x32xf32>
}

// Rows of five do not fill a vector, so the kernel's own rows lie side by side.
// CHECK-LABEL: @short_rows
//       CHECK: ad_kernel.launch {{.*}} interleaved
!short = tensor<512x5xf32>
func.func @short_rows(%x: tensor<512xf32>, %centres: tensor<5xf32>) -> tensor<512xf32> {
  %empty = tensor.empty() : !short
  %points = linalg.broadcast ins(%x : tensor<512xf32>) outs(%empty : !short) dimensions = [1]
  %means = linalg.broadcast ins(%centres : tensor<5xf32>) outs(%empty : !short) dimensions = [0]
  %offsets = arith.subf %points, %means : !short
  %scores = math.sin %offsets : !short
  %zeros = arith.constant dense<0.0> : tensor<512xf32>
  %tops = linalg.reduce { arith.maximumf } ins(%scores : !short) outs(%zeros : tensor<512xf32>) dimensions = [1]
  %spread = linalg.broadcast ins(%tops : tensor<512xf32>) outs(%empty : !short) dimensions = [1]
  %shifted = arith.subf %scores, %spread : !short
  %e = math.exp %shifted : !short
  %y = linalg.reduce { arith.addf } ins(%e : !short) outs(%zeros : tensor<512xf32>) dimensions = [1]
  return %y : tensor<512xf32>
}

// A transposed copy costs less than gathering each vector.
// CHECK-LABEL: @strided_operand
//       CHECK: #ad_kernel.transposition
//       CHECK: arith.addf
func.func @strided_operand(%x: tensor<256x32xf32>, %y: !matrix) -> !matrix {
  %empty = tensor.empty() : !matrix
  %turned = linalg.transpose ins(%x : tensor<256x32xf32>) outs(%empty : !matrix) permutation = [1, 0]
  %z = arith.addf %turned, %y : !matrix
  return %z : !matrix
}

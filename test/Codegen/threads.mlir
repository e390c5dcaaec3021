// Which loop the threads divide.
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=kernels" | FileCheck %s
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=vectorized" | FileCheck %s --check-prefix=CALL

// Starting threads would take longer than the work.
// CHECK-LABEL: @small
//   CHECK-NOT: tile =
//  CALL-LABEL: func.func @small
//        CALL: call @ad.kernel
func.func @small(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %y = math.exp %x : tensor<1024xf32>
  return %y : tensor<1024xf32>
}

// Tasks may meet at any row, so the code serves more threads than it was compiled for. The context
// gets the task, and starts them.
// CHECK-LABEL: @large
//       CHECK: ad_kernel.launch {{.*}} {granule = 1 :
//       CHECK:   swept 0
//  CALL-LABEL: func.func @large
//        CALL: constant @ad.kernel
func.func @large(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %y = math.exp %x : tensor<1024x1024xf32>
  return %y : tensor<1024x1024xf32>
}

// Three rows would leave a thread idle for half of the time.
// CHECK-LABEL: @few_rows
//       CHECK: swept 1
func.func @few_rows(%x: tensor<3x262144xf32>) -> tensor<3x262144xf32> {
  %y = math.exp %x : tensor<3x262144xf32>
  return %y : tensor<3x262144xf32>
}

// The call decides for a dynamic size. Tasks then meet at whole cache lines.
// CHECK-LABEL: @dynamic
//       CHECK: granule = 16 :
//       CHECK:   swept 0
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// A table that is too large for a copy in each task is divided by its rows.
// CHECK-LABEL: @scatter
//       CHECK: owned_rows
func.func @scatter(%table: tensor<50000x64xf32>, %rows: tensor<16384x64xf32>,
                   %words: tensor<16384xindex>) -> tensor<50000x64xf32> {
  %sums = ad.scatter_add %rows into %table {
  ^bb0(%i: index, %j: index):
    %word = tensor.extract %words[%i] : tensor<16384xindex>
    ad.yield %word, %j : index, index
  } : tensor<16384x64xf32> into tensor<50000x64xf32>
  return %sums : tensor<50000x64xf32>
}

// Fusion does not depend on the number of threads.
// RUN: ad-opt %s --ad-lower-to-llvm="cpu=skylake-avx512 triple=x86_64-linux-gnu threads=64 until=kernels" \
// RUN:   | FileCheck %s --check-prefix=FUSED
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=kernels" | FileCheck %s --check-prefix=FUSED
//   FUSED-LABEL: @normalized_rows
//         FUSED: ad_kernel.launch {{.*}} {granule = 1 :
// FUSED-COUNT-2:   swept 0
//     FUSED-NOT: ad_kernel.launch
func.func @normalized_rows(%x: tensor<24x65536xf32>) -> tensor<24x65536xf32> {
  %zeros = arith.constant dense<0.0> : tensor<24xf32>
  %e = math.exp %x : tensor<24x65536xf32>
  %sums = linalg.reduce { arith.addf } ins(%e : tensor<24x65536xf32>)
      outs(%zeros : tensor<24xf32>) dimensions = [1]
  %all = linalg.broadcast ins(%sums : tensor<24xf32>) outs(%x : tensor<24x65536xf32>)
      dimensions = [1]
  %y = arith.divf %e, %all : tensor<24x65536xf32>
  return %y : tensor<24x65536xf32>
}

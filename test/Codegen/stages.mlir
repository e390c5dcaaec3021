// DEFINE: %{stage} = simplified
// DEFINE: %{until} = ad-opt %s --ad-derive="func=f mode=grad" --ad-differentiate=lower-linear-ops=false \
// DEFINE:   --ad-lower-to-llvm='triple=x86_64-linux-gnu cpu=x86-64-v3 threads=2 until=%{stage}'
// RUN: %{until} | ad-opt | FileCheck %s --check-prefix=SIMPLIFIED
// REDEFINE: %{stage} = kernels
// RUN: %{until} | ad-opt | FileCheck %s --check-prefix=KERNELS
// REDEFINE: %{stage} = buffers
// RUN: %{until} | ad-opt | FileCheck %s --check-prefix=BUFFERS
// REDEFINE: %{stage} = vectorized
// RUN: %{until} | ad-opt | FileCheck %s --check-prefix=VECTORIZED
// REDEFINE: %{stage} = llvm
// RUN: %{until} | mlir-translate --mlir-to-llvmir | FileCheck %s --check-prefix=LLVM

// SIMPLIFIED-LABEL: func.func @f_grad(
//   SIMPLIFIED-NOT:   call
//       SIMPLIFIED:   linalg.generic

// The primal and its adjoint are one kernel, which keeps each row's sum to itself.
// KERNELS-LABEL: func.func @f_grad(
//       KERNELS:   ad_kernel.launch ins(%arg0 : tensor<512x256xf32>) outs(%{{[^,]+}} : tensor<512x256xf32>) {{.*}}tile
//       KERNELS:     ad_kernel.buffer : memref<512xf32>
//       KERNELS:     math.exp
//   KERNELS-NOT:   ad_kernel.launch
//   KERNELS-NOT:   math.exp

// BUFFERS-LABEL: func.func @f_grad(
//       BUFFERS:   %[[GRADIENT:.+]] = memref.alloc()
//  BUFFERS-NEXT:   ad_kernel.launch ins(%arg0 : memref<512x256xf32>) outs(%[[GRADIENT]] :
//       BUFFERS:   return %[[GRADIENT]]

// VECTORIZED-LABEL: func.func @f_grad(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: !llvm.ptr) -> i64
//   VECTORIZED-NOT:   memref
//       VECTORIZED: func.func private @ad.kernel.0(
//       VECTORIZED:   math.exp {{.*}} : vector<{{8|16|32}}xf32>

//     LLVM: define i64 @f_grad(ptr %0, ptr %1, ptr %2)
// LLVM-NOT: @expf
//     LLVM: @llvm.fma.v{{8|16|32}}f32

func.func private @f(%x: tensor<512x256xf32>) -> f32 {
  %e = math.exp %x : tensor<512x256xf32>
  %zeros = arith.constant dense<0.0> : tensor<512xf32>
  %sums = linalg.reduce { arith.addf } ins(%e : tensor<512x256xf32>) outs(%zeros : tensor<512xf32>) dimensions = [1]
  %logs = math.log %sums : tensor<512xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %total = linalg.reduce { arith.addf } ins(%logs : tensor<512xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %y = tensor.extract %total[] : tensor<f32>
  return %y : f32
}

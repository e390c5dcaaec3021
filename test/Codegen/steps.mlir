// Each step takes the text of the one before it, and together they are --ad-lower-to-llvm.
// RUN: ad-opt %S/fusion.mlir --ad-lower-to-llvm="%target" -o %t.whole
// DEFINE: %{opt} = ad-opt --mlir-print-debuginfo
// RUN: %{opt} %S/fusion.mlir --ad-simplify | %{opt} --ad-prepare-loops | %{opt} --ad-form-kernels="%target" \
// RUN:   | %{opt} --ad-schedule-kernels="%target" | %{opt} --ad-bufferize \
// RUN:   | %{opt} --ad-emit-kernels="%target" | %{opt} --ad-lower-leftovers \
// RUN:   | ad-opt --ad-convert-to-llvm="%target" | diff - %t.whole

// It goes on from where `until` stopped.
// RUN: %{opt} %S/fusion.mlir --ad-lower-to-llvm="%target until=kernels" \
// RUN:   | ad-opt --ad-lower-to-llvm="%target" | diff - %t.whole

// The emitter follows a schedule that was edited.
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=kernels" | sed 's/lanes = [0-9]*/lanes = 4/' \
// RUN:   | ad-opt --ad-lower-to-llvm="%target until=vectorized" | FileCheck %s --check-prefix=EDITED
// EDITED: math.exp {{.*}} : vector<4xf32>

// RUN: ad-opt %s --ad-pipeline --mlir-timing -o /dev/null 2>&1 | FileCheck %s --check-prefix=TIMING
// TIMING: SimplifyPass
// TIMING: PrepareLoopsPass
// TIMING: FormKernelsPass
// TIMING: ScheduleKernelsPass
// TIMING: BufferizePass
// TIMING: EmitKernelsPass
// TIMING: LowerLeftoversPass
// TIMING: ConvertToLLVMPass

// RUN: not ad-opt %s --ad-simplify --ad-bufferize 2>&1 | FileCheck %s --check-prefix=SKIPPED
// SKIPPED: cannot run --ad-bufferize, since this module needs --ad-prepare-loops next

func.func @f(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %y = math.exp %x : tensor<1024xf32>
  return %y : tensor<1024xf32>
}

#ifndef AD_CODEGEN_PASSES_TD
#define AD_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar AD_TargetOptions = [
  Option<"triple", "triple", "std::string", [{""}], "The target; the host's by default">,
  Option<"cpu", "cpu", "std::string", [{""}], "The CPU; the host's by default">,
  Option<"threads", "threads", "int", "0", "The threads to balance tiles for; the host's by default">,
];
defvar AD_Optimize = Option<"optimize", "optimize", "bool", "true", "If false, emit plain serial loops">;
defvar AD_Profile = Option<"profile", "profile", "bool", "false", "Report each kernel to the context">;
defvar AD_CheckNaN = Option<"checkNaN", "check-nan", "bool", "false", "Fail a call at its first NaN">;

class AD_Step<string name> : Pass<name, "::mlir::ModuleOp">;

def LowerToLLVMPass : AD_Step<"ad-lower-to-llvm"> {
  let summary = "The back end: fuses, vectorizes, threads, and lowers to the LLVM dialect";
  let description = [{
    Runs the eight steps that are numbered on this page, in order. Each step is a pass that takes
    the text of the one before it, and names itself in the module's attribute `ad_kernel.after`.
    This pass goes on from there, so it also finishes a module that `until` has stopped.

    ```sh
    ad-opt in.mlir --ad-differentiate=lower-linear-ops=false --ad-lower-to-llvm=until=kernels
    ```
  }];
  let options = AD_TargetOptions # [AD_Optimize, AD_Profile, AD_CheckNaN,
    Option<"until", "until", "Step", "Step::ConvertToLLVM",
           "Stop early, to read the IR: simplified, kernels, buffers or vectorized",
           [{::llvm::cl::values(
             clEnumValN(Step::Simplify, "simplified", "After step 1: inlined and folded"),
             clEnumValN(Step::ScheduleKernels, "kernels", "After step 4: fused, on tensors"),
             clEnumValN(Step::Bufferize, "buffers", "After step 5: fused, on memrefs"),
             clEnumValN(Step::LowerLeftovers, "vectorized", "After step 7: as vector loops"),
             clEnumValN(Step::ConvertToLLVM, "llvm", "In the LLVM dialect"))}]>,
  ];
}

def SimplifyPass : AD_Step<"ad-simplify"> {
  let summary = "Step 1: inlines and folds, and refuses what the back end cannot compile";
  let description = [{
    Lifts branches between blocks to `scf`, inlines calls and globals, and reduces the tensor ops to
    the few kinds that fusion knows. The module must hold no request.
  }];
}

def PrepareLoopsPass : AD_Step<"ad-prepare-loops"> {
  let summary = "Step 2: rewrites sums and products that span several ops or steps";
  let description = [{
    Splits each complex value into two real ones.
    Turns a sum of overlapping slices into a stencil, moves matrix products out of loops as one
    product over all steps, sums long loops in blocks, and carries tiny tensors as scalars.
  }];
  let options = [AD_Optimize];
}

def FormKernelsPass : AD_Step<"ad-form-kernels"> {
  let summary = "Step 3: fuses tensor ops into `ad_kernel.launch` ops";
  let description = [{
    Adds the run-time checks of sizes and indices. It then decides what is fused, what is computed
    again and what is updated in place, and which loop of each kernel the threads divide.
    An `scf.forall` whose ops are small becomes one `ad_kernel.forall`, and any other a plain loop.
  }];
  let options = AD_TargetOptions # [AD_Optimize];
}

def ScheduleKernelsPass : AD_Step<"ad-schedule-kernels"> {
  let summary = "Step 4: chooses the order, the vectors and the register tile of each nest";
  let description = [{
    Writes the choices of the cost model as attributes of each `ad_kernel.nest`. The emitter follows
    them, so a schedule can be edited by hand to try another.
  }];
  let options = AD_TargetOptions;
}

def BufferizePass : AD_Step<"ad-bufferize"> {
  let summary = "Step 5: gives each tensor a buffer";
  let description = [{
    Runs One-Shot Bufferize. The arguments of a public function are never written, and a kernel gets
    a dense copy of a strided operand.
  }];
}

def EmitKernelsPass : AD_Step<"ad-emit-kernels"> {
  let summary = "Step 6: makes vector loops of the kernels, and plans memory";
  let description = [{
    Each kernel becomes a function that one task runs, and equal kernels share one. Buffers get
    their places in the workspace, and each public function gets the type `AdFunction`.
  }];
  let options = AD_TargetOptions # [AD_Profile];
}

def LowerLeftoversPass : AD_Step<"ad-lower-leftovers"> {
  let summary = "Step 7: makes plain loops and scalars of the ops that no kernel took";
  let description = [{
    Runs upstream's lowerings of `linalg`, `vector`, `complex`, `memref` and `affine`, each only on
    the functions that need it.
  }];
}

def ConvertToLLVMPass : AD_Step<"ad-convert-to-llvm"> {
  let summary = "Step 8: expands the `math` ops, and converts to the LLVM dialect";
  let description = [{
    Elementary functions become polynomials, 16-bit floats are computed in f32, and each check
    becomes a branch that reports its fault.
  }];
  let options = AD_TargetOptions # [AD_CheckNaN];
}

#endif // AD_CODEGEN_PASSES_TD

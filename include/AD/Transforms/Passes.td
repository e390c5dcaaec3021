#ifndef AD_TRANSFORMS_PASSES_TD
#define AD_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaisePass : Pass<"ad-raise", "::mlir::ModuleOp"> {
  let summary = "Turns memrefs, affine and cf into tensors, linalg and scf";
  let description = [{
    Each memref argument becomes a tensor. Each that is written also becomes a result, after the
    others. The pass takes arguments to be separate buffers, and refuses a memref that may alias
    another, such as one that a branch chooses. Run `--ad-derive` next.

    ```sh
    ad-opt kernel.mlir --ad-raise --ad-derive="func=f mode=vjp" --ad-differentiate
    ```
  }];
  let options = [
    Option<"function", "func", "std::string", [{""}], "The function to raise; all by default">,
    Option<"findsStructure", "linalg", "bool", "true",
           "Whether affine nests become linalg ops where they can; true by default">,
  ];
}

def LiftConstantsPass : Pass<"ad-lift-constants", "::mlir::ModuleOp"> {
  let summary = "Makes arguments of a function's constant weights";
  let description = [{
    Appends an argument for each constant tensor of floats, in the order of the text. The new
    function `@<func>_constants` returns their values in that order.

    ```sh
    ad-opt model.mlir --ad-lift-constants=func=loss --ad-derive="func=loss mode=grad"
    ```
  }];
  let options = [
    Option<"function", "func", "std::string", [{""}], "The function that holds the constants">,
    Option<"includesSplats", "splats", "bool", "false",
           "Also lift tensors of one repeated number">,
  ];
}

def LiftGlobalsPass : Pass<"ad-lift-globals", "::mlir::ModuleOp"> {
  let summary = "Makes arguments and results of the globals that a function uses";
  let description = [{
    Appends an argument for each `ml_program.global` that the function uses, and a result for each
    that it stores to, in the order of the module. The function then keeps no state between calls,
    as the back end demands.

    ```sh
    ad-opt dropout.mlir --ad-lift-globals=func=loss --ad-derive="func=loss mode=value_and_grad"
    ```
  }];
  let options = [
    Option<"function", "func", "std::string", [{""}], "The function that uses the globals">,
  ];
}

def DerivePass : Pass<"ad-derive", "::mlir::ModuleOp"> {
  let summary = "Adds a public function that holds one request";
  let description = [{
    Adds `@<func>_<mode>`, which has the signature of the request. The pass can be repeated, so
    `func=f_vjp mode=jvp` adds `@f_vjp_jvp`. Run `--ad-differentiate` next.

    | Mode | Takes | Returns |
    | --- | --- | --- |
    | `jvp` | arguments, tangents of `wrt` | results, tangents of the float results |
    | `vjp` | arguments, cotangents of the float results | results, cotangents of `wrt` |
    | `grad` | arguments | gradients of `wrt` |
    | `value_and_grad` | arguments | results, gradients of `wrt` |
    | `linearize` | arguments | results, tape |
    | `pushforward` | tape, tangents of `wrt` | tangents of the float results |
    | `pullback` | tape, cotangents of the float results | cotangents of `wrt` |
    | `transpose` | other arguments, dynamic sizes of `wrt`, cotangents | cotangents of `wrt` |

    `wrt` lists positions of arguments, ranges of them such as `0..141` that include both ends, and
    globals such as `@w`. A pattern such as `@layer1.*` names each global of floats that matches and
    that the function uses. Derivatives come in the order of the list.

    `result` picks one result to differentiate, in the first four modes. The others are still
    returned, and have neither a tangent nor a cotangent.

    ```sh
    ad-opt in.mlir --ad-derive="func=f mode=value_and_grad wrt=0..2,@w result=1" --ad-differentiate
    ```
  }];
  let options = [
    Option<"function", "func", "std::string", [{""}], "The function to differentiate">,
    Option<"mode", "mode", "std::string", [{"vjp"}], "The kind of request; vjp by default">,
    ListOption<"wrt", "wrt", "std::string",
               "Arguments and globals, as in 0,2..5,@w; every float argument by default">,
    Option<"result", "result", "int64_t", "0", "The one result to differentiate; all by default">,
  ];
}

defvar AD_ChainRuleOptions = [
  Option<"ties", "ties", "::mlir::ad::TieRule", "::mlir::ad::TieRule::Split",
         "Who gets the derivative at a tie of a maximum or minimum", [{::llvm::cl::values(
           clEnumValN(::mlir::ad::TieRule::Split, "split", "Equal shares (the default)"),
           clEnumValN(::mlir::ad::TieRule::First, "first", "The first operand or element"),
           clEnumValN(::mlir::ad::TieRule::Last, "last", "The last operand or element"))}]>,
  Option<"strongZero", "strong-zero", "bool", "true",
         "Whether exact zeros absorb infinite slopes; true by default">,
];

def DifferentiatePass : Pass<"ad-differentiate", "::mlir::ModuleOp"> {
  let summary = "Resolves every request, and leaves upstream dialects only";
  let description = [{
    Runs the three stages on each request, innermost first, and batches for `ad.batch`. It then
    replaces tapes by their residuals, in signatures too, and lowers the rest of the dialect. It
    also decomposes `linalg.pack`, `linalg.unpack`, `tensor.gather`, `tensor.scatter` and
    `math.clampf`, which stock MLIR 22 cannot lower. Private functions that lose their last use are
    erased. Products, convolutions and scatters get [the forms that other compilers
    know](compilers.md#what-differentiation-hands-on).

    It refuses an op that has no rule, or that goes through memory, on a path from a `wrt` argument
    to a result. It neither fuses nor canonicalizes.

    ```sh
    ad-opt in.mlir --ad-differentiate="ties=first"
    ```
  }];
  let options = AD_ChainRuleOptions # [
    Option<"checkNumerics", "check-numerics", "bool", "false",
           "Assert at run time that the chain rule gives no NaN and absorbs no infinity">,
    Option<"lowerLinearOps", "lower-linear-ops", "bool", "true",
           "If false, keep ad.scale, ad.scatter_add and ad.barrier for a back end">,
    Option<"avoidsNaN", "avoid-nan", "bool", "false",
           "Make no NaN on purpose at a pole or a kink, for a back end that stops at one">,
    Option<"consumer", "for", "::mlir::ad::Consumer", "::mlir::ad::Consumer::Any",
           "The compiler that takes the output", [{::llvm::cl::values(
             clEnumValN(::mlir::ad::Consumer::Any, "any", "Upstream dialects only (the default)"),
             clEnumValN(::mlir::ad::Consumer::Iree, "iree", "Also IREE's own scatter"))}]>,
  ];
}

def JvpPass : Pass<"ad-jvp", "::mlir::ModuleOp"> {
  let summary = "Stage 1: derives the JVP of each request's function";
  let description = [{
    Replaces `ad.jvp` by a call. Any other derivative request stays, and names the JVP after
    `from`. A request inside a function that is itself transformed is resolved whole, as it is by
    the next two passes.

    ```sh
    ad-opt in.mlir --ad-derive="func=f" --ad-jvp
    ```
  }];
  let options = AD_ChainRuleOptions;
}

def UnzipPass : Pass<"ad-unzip", "::mlir::ModuleOp"> {
  let summary = "Stage 2: splits each JVP into a primal and a linear function";
  let description = [{
    A request for reverse mode becomes a call of the primal, an `ad.tape` of its residuals, and an
    `ad.transpose` of a function that holds one `ad.linear`. It refuses a JVP that is not linear in
    its tangents.

    ```sh
    ad-opt in.mlir --ad-derive="func=f" --ad-jvp --ad-unzip
    ```
  }];
  let options = AD_ChainRuleOptions;
}

def TransposePass : Pass<"ad-transpose", "::mlir::ModuleOp"> {
  let summary = "Stage 3: transposes linear functions";
  let description = [{
    Replaces each `ad.transpose` by a call. It refuses a function that is not linear, at the op
    that breaks it. Run `--ad-differentiate` next, to lower what is left of the dialect.

    ```sh
    ad-opt in.mlir --ad-derive="func=f" --ad-jvp --ad-unzip --ad-transpose
    ```
  }];
  let options = AD_ChainRuleOptions;
}

#endif // AD_TRANSFORMS_PASSES_TD

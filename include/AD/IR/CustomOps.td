// The ops that give the user a say in a derivative. Each survives in derived code until every
// request is resolved.

#ifndef AD_IR_CUSTOMOPS_TD
#define AD_IR_CUSTOMOPS_TD

include "AD/IR/ADBase.td"

def AD_StopGradientOp : AD_Op<"stop_gradient", [Pure, SameOperandsAndResultType]> {
  let summary = "Returns its operand, with a derivative of 0";
  let description = [{
    ```mlir
    %constant = ad.stop_gradient %x : tensor<8xf32>
    ```
  }];
  let arguments = (ins AnyType:$input);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def AD_CheckpointOp : AD_CallLikeOp<"checkpoint", (ins UnitAttr:$repeats),
                                    "(`repeats` $repeats^)?"> {
  let summary = "A call that reverse mode recomputes";
  let description = [{
    Calls the function. Reverse mode keeps only its arguments, and runs it again when it needs the
    residuals. That second run is marked `repeats`. A function with side effects other than
    `cf.assert` is never run twice: it is taped like any call.

    ```mlir
    %y = ad.checkpoint @layer(%x, %w) : (tensor<8xf32>, tensor<8x8xf32>) -> tensor<8xf32>
    ```
  }];
}

class AD_CustomRuleOp<string mnemonic>
    : AD_CallLikeOp<mnemonic, (ins DenseI64ArrayAttr:$wrt, FlatSymbolRefAttr:$rule),
                    "`wrt` $wrt `rule` $rule">;

def AD_CustomJvpOp : AD_CustomRuleOp<"custom_jvp"> {
  let summary = "A call with its own JVP, which serves both modes";
  let description = [{
    Calls the function, which needs no body. `rule` has the signature of `ad.jvp`, and for reverse
    mode must be linear in the tangents. It is an error if an operand outside `wrt` is active, as
    it is for `ad.custom_vjp` and `ad.custom_partials`.

    ```mlir
    // @softplus_jvp(%x: f64, %dx: f64) -> (f64, f64)
    %y = ad.custom_jvp @softplus(%x) wrt [0] rule @softplus_jvp : (f64) -> f64
    ```
  }];
}

def AD_CustomVjpOp : AD_CallLikeOp<"custom_vjp",
    (ins DenseI64ArrayAttr:$wrt, FlatSymbolRefAttr:$forward, FlatSymbolRefAttr:$backward),
    "`wrt` $wrt `forward` $forward `backward` $backward"> {
  let summary = "A call with its own VJP";
  let description = [{
    Calls the function, which needs no body. `forward` takes the arguments, and returns the
    results, then any residuals. `backward` takes the residuals, then the cotangents of the float
    results, and returns the cotangents of `wrt`. Forward mode transposes `backward`, which then
    must be linear in the cotangents.

    ```mlir
    // @keep(%x: f64, %limit: f64) -> (f64, f64) and @clip(%limit: f64, %dy: f64) -> f64
    %y = ad.custom_vjp @first(%x, %limit) wrt [0] forward @keep backward @clip : (f64, f64) -> f64
    ```
  }];
}

def AD_CustomPartialsOp : AD_CustomRuleOp<"custom_partials"> {
  let summary = "A call of an elementwise function with its own partial derivatives";
  let description = [{
    Calls the function, which needs no body. It has one result, of the same type as each argument
    in `wrt`. `rule` takes the arguments, and returns one partial derivative for each of `wrt`.

    ```mlir
    // @minus_j1(%x: f64) -> f64
    %y = ad.custom_partials @j0(%x) wrt [0] rule @minus_j1 : (f64) -> f64
    ```
  }];
}

def AD_CustomTransposeOp : AD_CustomRuleOp<"custom_transpose"> {
  let summary = "A call of a linear function with its own transpose";
  let description = [{
    Calls the function, which needs no body. It has only float results, and is linear in `wrt`,
    which are its last arguments in order. `rule` takes the other arguments, then the cotangents of
    the results, and returns the cotangents of `wrt`. The derivative in the other arguments is that
    of the function's body.

    ```mlir
    %x = ad.custom_transpose @solve(%a, %b) wrt [1] rule @solve_transposed
        : (tensor<3x3xf64>, tensor<3xf64>) -> tensor<3xf64>
    ```
  }];
}

#endif // AD_IR_CUSTOMOPS_TD

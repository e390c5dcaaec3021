// The ops that ask for a transformed function, and call it.

#ifndef AD_IR_REQUESTOPS_TD
#define AD_IR_REQUESTOPS_TD

include "AD/IR/ADBase.td"

// `--ad-jvp` leaves the function that it derived in `jvp`, for `--ad-unzip` to go on from.
class AD_UnzipRequestOp<string mnemonic, dag attributes = (ins), string format = "">
    : AD_CallLikeOp<mnemonic,
                    !con((ins DenseI64ArrayAttr:$wrt, OptionalAttr<FlatSymbolRefAttr>:$jvp),
                         attributes),
                    "`wrt` $wrt (`from` $jvp^)? " # format>;

def AD_JvpOp : AD_CallLikeOp<"jvp", (ins DenseI64ArrayAttr:$wrt), "`wrt` $wrt"> {
  let summary = "Forward mode: a function's results and their tangents";
  let description = [{
    Takes the arguments, then the tangents of `wrt`. Returns the results, then the tangents of the
    float results.

    ```mlir
    %y, %dy = ad.jvp @f(%x, %n, %dx) wrt [0] : (f64, i32, f64) -> (f64, f64)
    ```
  }];
}

def AD_VjpOp : AD_UnzipRequestOp<"vjp"> {
  let summary = "Reverse mode: a function's results and the cotangents of its arguments";
  let description = [{
    Takes the arguments, then the cotangents of the float results. Returns the results, then the
    cotangents of `wrt`.

    ```mlir
    %y, %dx = ad.vjp @f(%x, %n, %dy) wrt [0] : (f64, i32, f64) -> (f64, f64)
    ```
  }];
}

def AD_GradOp : AD_UnzipRequestOp<"grad", (ins UnitAttr:$with_value),
                                  "(`with_value` $with_value^)?"> {
  let summary = "The gradient of a scalar function";
  let description = [{
    The function has one float result, which is a real scalar or a tensor of rank 0. Takes the
    arguments. Returns the function's results if `with_value`, then the gradients of `wrt`.

    ```mlir
    %dx = ad.grad @f(%x, %n) wrt [0] : (f64, i32) -> f64
    %y, %dx2 = ad.grad @f(%x, %n) wrt [0] with_value : (f64, i32) -> (f64, f64)
    ```
  }];
}

def AD_LinearizeOp : AD_UnzipRequestOp<"linearize"> {
  let summary = "A function's results and its tape";
  let description = [{
    Runs the primal once. `ad.pushforward` and `ad.pullback` then use the tape any number of times.

    ```mlir
    %y, %tape = ad.linearize @f(%x, %n) wrt [0] : (f64, i32) -> (f64, !ad.tape_of<@f, [0]>)
    ```
  }];
}

def AD_PushforwardOp : AD_UnzipRequestOp<"pushforward"> {
  let summary = "Applies a linearized function to tangents";
  let description = [{
    Takes a tape, then the tangents of `wrt`. Returns the tangents of the float results.

    ```mlir
    %dy = ad.pushforward @f(%tape, %dx) wrt [0] : (!ad.tape_of<@f, [0]>, f64) -> f64
    ```
  }];
}

def AD_PullbackOp : AD_UnzipRequestOp<"pullback"> {
  let summary = "Applies the transpose of a linearized function to cotangents";
  let description = [{
    Takes a tape, then the cotangents of the float results. Returns the cotangents of `wrt`.

    ```mlir
    %dx = ad.pullback @f(%tape, %dy) wrt [0] : (!ad.tape_of<@f, [0]>, f64) -> f64
    ```
  }];
}

def AD_TransposeOp : AD_CallLikeOp<"transpose", (ins DenseI64ArrayAttr:$wrt), "`wrt` $wrt"> {
  let summary = "Applies the transpose of a linear function to cotangents";
  let description = [{
    The function's float results must be linear in `wrt`. Takes the other arguments, then an
    `index` for each dynamic size of `wrt`, then the cotangents of the float results. Returns the
    cotangents of `wrt`. Transposing twice gives the function back.

    ```mlir
    // @apply(%matrix: tensor<3x?xf64>, %x: tensor<?xf64>) -> tensor<3xf64>
    %dx = ad.transpose @apply(%matrix, %n, %dy) wrt [1]
        : (tensor<3x?xf64>, index, tensor<3xf64>) -> tensor<?xf64>
    ```
  }];
}

def AD_OneSidedOp : AD_CallLikeOp<"one_sided", (ins UnitAttr:$left), "(`left` $left^)?"> {
  let summary = "A call that takes one side at each kink of `abs`";
  let description = [{
    Calls the function. For every derivative, `math.absf` in it has the slope 1 at 0, or with `left`
    the slope -1.

    ```mlir
    %y = ad.one_sided @f(%x) left : (f64) -> f64
    ```
  }];
}

def AD_BatchOp : AD_CallLikeOp<"batch", (ins DenseI64ArrayAttr:$axes), "`axes` $axes"> {
  let summary = "Applies a function to every element of a batch";
  let description = [{
    `axes` says, for each argument, which dimension of the operand runs over the batch, or is -1
    for an operand that the whole batch shares. At least one is not -1. Every result has the batch
    as its first dimension. A batch of scalars is a tensor of rank 1. In an empty batch, a dynamic
    size of a result is 0 if it takes an element to tell it, as after a branch on a batched value.

    ```mlir
    // @norm(%x: tensor<3xf64>, %power: f64) -> f64
    %norms = ad.batch @norm(%columns, %power) axes [1, -1]
        : (tensor<3x8xf64>, f64) -> tensor<8xf64>
    ```
  }];
}

#endif // AD_IR_REQUESTOPS_TD

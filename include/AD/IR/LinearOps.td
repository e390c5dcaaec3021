// The ops that derived code is made of.

#ifndef AD_IR_LINEAROPS_TD
#define AD_IR_LINEAROPS_TD

include "AD/IR/ADBase.td"
include "mlir/Dialect/Arith/IR/ArithBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"

def AD_ScaleOp : AD_Op<"scale", [Pure, SameOperandsAndResultType] # ElementwiseMappable.traits> {
  let summary = "A product or quotient in which 0 times anything is 0";
  let description = [{
    `lhs * rhs`, but 0 wherever either factor is 0, even if the other is infinite or NaN.
    With `divide` it is `lhs / rhs`, but 0 wherever `lhs` is 0 or `rhs` is infinite.

    ```mlir
    %dy = ad.scale %dx, %slope : f64
    %dz = ad.scale divide %dx, %x : f64
    ```
  }];
  let arguments = (ins FloatLike:$lhs, FloatLike:$rhs, UnitAttr:$divide);
  let results = (outs FloatLike:$result);
  let assemblyFormat = "(`divide` $divide^)? $lhs `,` $rhs attr-dict `:` type($result)";
  let hasFolder = 1;
}

def AD_SignOp : AD_Op<"sign", [Pure, SameOperandsAndResultType] # ElementwiseMappable.traits> {
  let summary = "The slope of `math.absf`";
  let description = [{
    -1 or 1, and 0 at 0 and at NaN. It marks a kink for any further derivative, which takes the mean
    of the two sides there.

    ```mlir
    %slope = ad.sign %x : f64
    ```
  }];
  let arguments = (ins FloatLike:$input);
  let results = (outs FloatLike:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def AD_NeedsRetryOp : AD_Op<"needs_retry", [Pure]> {
  let summary = "Whether a derivative must be computed again, with more care";
  let description = [{
    True if an operand holds a NaN. It may be true otherwise too: for a whole batch if it is for one
    element, and always where a transform needs the careful version. `forward` says that the
    operands are tangents.

    ```mlir
    %again = ad.needs_retry %dx, %dw : f64, tensor<8xf32>
    ```
  }];
  let arguments = (ins Variadic<AD_Differentiable>:$values, UnitAttr:$forward);
  let results = (outs I1:$result);
  let assemblyFormat = "(`forward` $forward^)? $values attr-dict `:` type($values)";
}

def AD_WithTangentOfOp : AD_Op<"with_tangent_of", [Pure, SameOperandsAndResultType]> {
  let summary = "One value with the tangent of another";
  let description = [{
    `--ad-differentiate` uses it for one JVP of its own, and then removes it.

    ```mlir
    %y = ad.with_tangent_of %value, %carrier : f64
    ```
  }];
  let arguments = (ins AD_Differentiable:$value, AD_Differentiable:$carrier);
  let results = (outs AD_Differentiable:$result);
  let assemblyFormat = "$value `,` $carrier attr-dict `:` type($result)";
}

def AD_ScatterAddOp : AD_Op<"scatter_add", [
    RecursiveMemoryEffects, DestinationStyleOpInterface, SingleBlock,
    AllTypesMatch<["dest", "result"]>, AllElementTypesMatch<["updates", "dest"]>]> {
  let summary = "Adds each element of a tensor into another, at a computed position";
  let description = [{
    The transpose of a gather. The region maps the position of an update to a position in `dest`.
    Positions may repeat, and must be in range.

    ```mlir
    %sums = ad.scatter_add %rows into %table {
    ^bb0(%i: index, %j: index):
      %word = tensor.extract %words[%i] : tensor<8xindex>
      ad.yield %word, %j : index, index
    } : tensor<8x64xf32> into tensor<100x64xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$updates, AnyRankedTensor:$dest);
  let results = (outs AnyRankedTensor:$result);
  let regions = (region SizedRegion<1>:$position);
  let assemblyFormat = [{
    $updates `into` $dest $position attr-dict `:` type($updates) `into` type($dest)
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getDestMutable(); }
  }];
  let hasRegionVerifier = 1;
}

def AD_ScatterOp : AD_Op<"scatter", [
    RecursiveMemoryEffects, DestinationStyleOpInterface, SingleBlock,
    AllTypesMatch<["dest", "result"]>, AllElementTypesMatch<["updates", "dest"]>]> {
  let summary = "Combines each element of a tensor into another, at a computed position";
  let description = [{
    As `ad.scatter_add`, with a choice of how the elements combine.

    | Elements | Combiners |
    | --- | --- |
    | Floats | `assign`, `addf`, `mulf`, `minimumf`, `maximumf` |
    | Complex numbers | `assign`, `addf`, `mulf` |
    | Integers | `assign`, `addi`, `muli`, `mins`, `maxs`, `minu`, `maxu` |

    Of the updates that `assign` puts at one position, the last in row-major order stays. Elements
    that tie for a minimum or a maximum share its derivative as they do in a reduction.

    ```mlir
    %largest = ad.scatter maximumf %values into %bins {
    ^bb0(%i: index):
      %bin = tensor.extract %labels[%i] : tensor<100xindex>
      ad.yield %bin : index
    } : tensor<100xf32> into tensor<8xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$updates, AnyRankedTensor:$dest,
                       AtomicRMWKindAttr:$combiner);
  let results = (outs AnyRankedTensor:$result);
  let regions = (region SizedRegion<1>:$position);
  let assemblyFormat = [{
    $combiner $updates `into` $dest $position attr-dict `:` type($updates) `into` type($dest)
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getDestMutable(); }
  }];
  let hasRegionVerifier = 1;
}

def AD_YieldOp : AD_Op<"yield", [
    Pure, ReturnLike, Terminator, ParentOneOf<["LinearOp", "ScatterAddOp", "ScatterOp"]>]> {
  let summary = "Ends the region of an `ad` op";
  let description = [{
    ```mlir
    ad.yield %dy : f64
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def AD_LinearOp : AD_Op<"linear", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Applies a region that is linear in its arguments";
  let description = [{
    Runs the region on the operands. What the region captures are residuals, which it may use in
    any way. Every pass of this project checks that the results are linear in the arguments, and
    reports the op that breaks it.

    ```mlir
    %dy = ad.linear(%dx) : (f64) -> f64 {
    ^bb0(%t: f64):
      %slope = math.cos %x : f64
      %0 = ad.scale %t, %slope : f64
      ad.yield %0 : f64
    }
    ```
  }];
  let arguments = (ins Variadic<AD_Differentiable>:$inputs);
  let results = (outs Variadic<AD_Differentiable>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` functional-type($inputs, $results) $region";
  let hasRegionVerifier = 1;
}

def AD_ZeroOp : AD_Op<"zero", [Pure]> {
  let summary = "A tangent that is zero";
  let description = [{
    Stands for an absent tangent where a signature or a loop demands a value. Unlike a constant it
    counts as linear, so it never becomes a residual. It takes one operand for each dynamic size.

    ```mlir
    %dx = ad.zero [%n] : tensor<?x3xf32>
    ```
  }];
  let arguments = (ins Variadic<Index>:$sizes);
  let results = (outs AD_Differentiable:$result);
  let assemblyFormat = "(` ` `[` $sizes^ `]`)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def AD_SizedOp : AD_Op<"sized", [AllTypesMatch<["input", "result"]>]> {
  let summary = "States the dynamic sizes of a tangent";
  let description = [{
    Returns its input. A transpose needs the sizes of tangents that it never computes, and this op
    makes them residuals. It is kept even if its result is unused.

    ```mlir
    %n = tensor.dim %x, %c0 : tensor<?x3xf32>
    %t = ad.sized %dx [%n] : tensor<?x3xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$input, Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input ` ` `[` $sizes `]` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def AD_TapeOp : AD_Op<"tape", [Pure]> {
  let summary = "Packs residuals into one value";
  let description = [{
    A tape is immutable, so it serves any number of sweeps. `--ad-differentiate` replaces it by its
    residuals, in signatures too.

    ```mlir
    %tape = ad.tape %x, %n : !ad.tape<f64, index>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$residuals);
  let results = (outs AD_TapeType:$tape);
  let assemblyFormat = "$residuals attr-dict `:` custom<Tape>(type($tape), type($residuals))";
  let hasVerifier = 1;
}

def AD_UntapeOp : AD_Op<"untape", [Pure]> {
  let summary = "Unpacks the residuals of a tape";
  let description = [{
    Folds with the `ad.tape` that made its operand.

    ```mlir
    %x, %n = ad.untape %tape : !ad.tape<f64, index>
    ```
  }];
  let arguments = (ins AD_TapeType:$tape);
  let results = (outs Variadic<AnyType>:$residuals);
  let assemblyFormat = "$tape attr-dict `:` custom<Tape>(type($tape), type($residuals))";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def AD_BarrierOp : AD_Op<"barrier", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Keeps a recomputation apart from the computation that it repeats";
  let description = [{
    Returns its input, but is never folded, merged or moved. It stands on the arguments of a
    checkpoint's recomputation, which CSE would otherwise replace by the values that the
    checkpoint was meant to free.

    ```mlir
    %again = ad.barrier %x : tensor<8xf32>
    ```
  }];
  let arguments = (ins AnyType:$input);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

#endif // AD_IR_LINEAROPS_TD

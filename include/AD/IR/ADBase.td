// The dialect and its types.

#ifndef AD_IR_ADBASE_TD
#define AD_IR_ADBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def AD_Dialect : Dialect {
  let name = "ad";
  let cppNamespace = "::mlir::ad";
  let summary = "Automatic differentiation";
  let description = [{
    Requests ask for a derivative of a function, and custom rules give the user a say in it.
    Factorizations, solves, Fourier transforms, sorts and scatters are ops that upstream lacks. The
    remaining ops are what derived code is made of.

    The leading dimensions of a factorization, a solve, a transform or a sort are a batch. Any size
    may be dynamic. A matrix with an element that is not finite gives NaN, in its own element of
    the batch alone.

    A *float* value is a float or a complex number, a ranked tensor or fixed-size vector of them, or
    a value whose type is a `DifferentiableType`. Only float values have tangents and cotangents,
    which have the value's own type. `wrt` lists argument positions, and seeds and results follow
    its order.

    The dialect has these attributes:

    | Attribute | On | Meaning |
    | --- | --- | --- |
    | `ad.checkpoint = "sqrt"` or `"log"` | `scf.for` | Reverse mode recomputes steps, so that the tape of n steps grows as √n or log n. |
    | `ad.pure` | `func.func` without a body | It has no side effects, and its results depend on its arguments alone. A call may be repeated or dropped. |
    | `ad.host = <integer>` | `func.func` without a body | A callback, which no derivative can pass through unseen. Unless it is pure, each call runs exactly once, in the primal. |
    | `ad.exact_zero` | `ad.scale` | Its second operand absorbs a pole wherever it is 0, even if it depends on a pole itself. |
    | `ad.reorders_sums` | `scf.for` | A transpose made the loop, so a back end may reorder the sum in a carry that the steps only add to. |
  }];
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kCheckpointAttrName = "ad.checkpoint";
    static constexpr ::llvm::StringLiteral kExactZeroAttrName = "ad.exact_zero";
    static constexpr ::llvm::StringLiteral kHostAttrName = "ad.host";
    static constexpr ::llvm::StringLiteral kPureAttrName = "ad.pure";
    static constexpr ::llvm::StringLiteral kReordersSumsAttrName = "ad.reorders_sums";
  }];
}

class AD_Op<string mnemonic, list<Trait> traits = []> : Op<AD_Dialect, mnemonic, traits>;

// These ops are not `CallOpInterface`s, so that the inliner leaves them alone.
class AD_CallLikeOp<string mnemonic, dag attributes, string format>
    : AD_Op<mnemonic, [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = !con((ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$inputs), attributes);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = "$callee `(` $inputs `)` " # format #
                       " attr-dict `:` functional-type($inputs, $results)";
}

def AD_Differentiable : Type<CPred<"::mlir::ad::isDifferentiable($_self)">,
                             "a float or complex number, or a tensor or vector of them">;

def AD_TapeType : TypeDef<AD_Dialect, "Tape"> {
  let mnemonic = "tape";
  let summary = "All that a linear function needs from the primal";
  let description = [{
    ```mlir
    !ad.tape<f64, tensor<?xf32>>
    ```
  }];
  let parameters = (ins OptionalArrayRefParameter<"::mlir::Type">:$residuals);
  let assemblyFormat = "`<` (`>`) : ($residuals^ `>`)?";
}

def AD_TapeOfType : TypeDef<AD_Dialect, "TapeOf"> {
  let mnemonic = "tape_of";
  let summary = "The tape of a function, before its residuals are known";
  let description = [{
    Names the function and the `wrt` of an `ad.linearize`. `--ad-unzip` makes it an `!ad.tape`.

    ```mlir
    !ad.tape_of<@f, [0, 1]>
    ```
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$function, "::mlir::DenseI64ArrayAttr":$wrt);
  let assemblyFormat = "`<` $function `,` $wrt `>`";
}

#endif // AD_IR_ADBASE_TD

#ifndef AD_IR_ADOPS_TD
#define AD_IR_ADOPS_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def AD_Dialect : Dialect {
  let name = "ad";
  let cppNamespace = "::mlir::ad";
  let summary = "Automatic differentiation";
}

class AD_Op<string mnemonic, list<Trait> traits = []> : Op<AD_Dialect, mnemonic, traits>;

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
}

def AD_YieldOp : AD_Op<"yield", [Pure, ReturnLike, Terminator]> {
  let summary = "Ends the region of an `ad` op";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // AD_IR_ADOPS_TD

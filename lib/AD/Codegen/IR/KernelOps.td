#ifndef AD_CODEGEN_IR_KERNELOPS_TD
#define AD_CODEGEN_IR_KERNELOPS_TD

include "mlir/Dialect/Arith/IR/ArithBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "ad_kernel";
  let cppNamespace = "::mlir::ad::kernel";
  let summary = "The back end's working form. It is internal, and not meant to be stored.";
}

class Kernel_Op<string mnemonic, list<Trait> traits = []> : Op<Kernel_Dialect, mnemonic, traits>;

class Kernel_DestinationOp<string mnemonic, list<Trait> traits = []>
    : Kernel_Op<mnemonic, traits # [AttrSizedOperandSegments, DestinationStyleOpInterface]> {
  let results = (outs Variadic<AnyRankedTensor>:$results);
  code operandsFormat = [{
    (`ins` `(` $inputs^ `:` type($inputs) `)`)? (`outs` `(` $outputs^ `:` type($outputs) `)`)?
    (`->` type($results)^)? attr-dict-with-keyword
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputsMutable(); }
  }];
}

def Kernel_LaunchOp : Kernel_DestinationOp<"launch", [IsolatedFromAbove, NoTerminator]> {
  let summary = "Runs loop nests in turn on each tile of a loop that they share";
  let description = [{
    The block has an argument for each operand, a memref for a tensor. With `tile`, every nest
    names its `swept` loop. Tasks divide that loop at multiples of `granule`, and walk their part
    in steps of `tile`. With `owned_rows` the one nest is a scatter, and tasks divide the rows of
    its destination.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Variadic<AnyShaped>:$outputs,
                       OptionalAttr<I64Attr>:$tile, OptionalAttr<I64Attr>:$granule,
                       UnitAttr:$owned_rows);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = operandsFormat # "$body";
}

def Kernel_HostCallOp : Kernel_DestinationOp<"host_call"> {
  let summary = "Calls back into the program that runs the compiled code";
  let arguments = (ins Variadic<AnyShaped>:$inputs, Variadic<AnyShaped>:$outputs, I64Attr:$id);
  let assemblyFormat = "$id" # operandsFormat;
}

def Kernel_BufferOp : Kernel_Op<"buffer", [AttrSizedOperandSegments]> {
  let summary = "Gives the dynamic sizes of a kernel's operand, or makes a buffer for one tile";
  let arguments = (ins Optional<AnyMemRef>:$source, Variadic<Index>:$sizes);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    (`(` $source^ `:` type($source) `)`)? (`sizes` `[` $sizes^ `]`)? attr-dict `:` type($result)
  }];
}

def Kernel_NestOp : Kernel_Op<"nest", [NoTerminator]> {
  let summary = "Loops around a scalar body, which may run in any order";
  let arguments = (ins Variadic<Index>:$sizes, OptionalAttr<I64Attr>:$swept);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`[` $sizes `]` (`swept` $swept^)? attr-dict-with-keyword $body";
}

class ElementOfBuffer<string value> : TypesMatchWith<value # " is an element of the buffer",
    "buffer", value, "::llvm::cast<MemRefType>($_self).getElementType()">;

def Kernel_ReadOp : Kernel_Op<"read", [ElementOfBuffer<"result">]> {
  let summary = "Reads an element. Out of range, `checked` fails the call and `padded` gives 0.";
  let arguments = (ins AnyMemRef:$buffer, Variadic<Index>:$indices, UnitAttr:$checked,
                       UnitAttr:$padded);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$buffer `[` $indices `]` attr-dict `:` type($buffer)";
}

def Kernel_WriteOp : Kernel_Op<"write", [ElementOfBuffer<"value">]> {
  let summary = "Combines a value into an element, which starts as `init` if that is given";
  let arguments = (ins AtomicRMWKindAttr:$combiner, AnyType:$value, AnyMemRef:$buffer,
                       Variadic<Index>:$indices, OptionalAttr<AnyAttr>:$init, UnitAttr:$checked);
  let assemblyFormat = "$combiner $value `,` $buffer `[` $indices `]` attr-dict `:` type($buffer)";
}

def Kernel_CheckOp : Kernel_Op<"check"> {
  let summary = "Unless the condition holds, ends the call with an `AdStatus` and a message";
  let description = [{
    The `details` follow the message. Without a message the fault has been reported already.
  }];
  let arguments = (ins I1:$condition, I64Attr:$status, StrAttr:$message, Variadic<I64>:$details);
  let assemblyFormat = "$condition `,` $status `,` $message (`(` $details^ `)`)? attr-dict";
}

def Kernel_StringOp : Kernel_Op<"string", [Pure]> {
  let summary = "A pointer to text that ends in a zero";
  let arguments = (ins StrAttr:$text);
  let results = (outs AnyType:$pointer);
  let assemblyFormat = "$text attr-dict `:` type($pointer)";
}

#endif // AD_CODEGEN_IR_KERNELOPS_TD

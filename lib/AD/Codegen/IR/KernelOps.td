#ifndef AD_CODEGEN_IR_KERNELOPS_TD
#define AD_CODEGEN_IR_KERNELOPS_TD

include "mlir/Dialect/Arith/IR/ArithBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "ad_kernel";
  let cppNamespace = "::mlir::ad::kernel";
  let summary = "The back end's working form. It is internal, and not meant to be stored.";
  let useDefaultAttributePrinterParser = 1;
}

// A schedule numbers loops as its nest does. Loops that step through memory as one count as the
// innermost of them, and loops of size 1 are left out.
class Kernel_Schedule<string name> : AttrDef<Kernel_Dialect, name> {
  let mnemonic = !tolower(name);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Kernel_LoopsAttr : Kernel_Schedule<"Loops"> {
  let summary = "Loops in `order`, outermost first, of which `vector` takes `lanes` steps at once";
  let parameters = (ins "DenseI64ArrayAttr":$order,
                        OptionalParameter<"std::optional<unsigned>">:$vector,
                        DefaultValuedParameter<"unsigned", "1">:$lanes);
}

def Kernel_ProductAttr : Kernel_Schedule<"Product"> {
  let summary = "A matrix product that keeps `rows` by `vectors` sums in registers";
  let parameters = (ins OptionalParameter<"std::optional<unsigned>">:$row, "unsigned":$column,
                        "unsigned":$rows, "unsigned":$vectors);
}

def Kernel_TranspositionAttr : Kernel_Schedule<"Transposition"> {
  let summary = "A copy that exchanges two loops, in squares of `side` registers";
  let parameters = (ins "unsigned":$row, "unsigned":$column, "unsigned":$side);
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
    its destination. With `interleaved`, the buffers of a tile keep short rows side by side, so
    that vectors can run across the rows. A `brief` kernel has so little work that its code is made
    small rather than fast.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Variadic<AnyShaped>:$outputs,
                       OptionalAttr<I64Attr>:$tile, OptionalAttr<I64Attr>:$granule,
                       UnitAttr:$owned_rows, UnitAttr:$interleaved, UnitAttr:$brief);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = operandsFormat # "$body";
  let hasRegionVerifier = 1;
}

def Kernel_ForallOp : Kernel_DestinationOp<"forall", [IsolatedFromAbove, NoTerminator]> {
  let summary = "Runs scalar code, with any loops and branches, for each number below a count";
  let description = [{
    The first input is the count. The block has an argument for each operand, a flat memref for an
    array, and then the number. A `memref.alloca` is private to its iteration. Only the last ops of
    the block write an output, so an iteration that has not ended may start again.

    `--ad-schedule-kernels` gives it `lanes`, the number of iterations that run side by side, and
    `cycles`, which estimates one iteration and decides how many tasks start.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Variadic<AnyShaped>:$outputs,
                       OptionalAttr<I64Attr>:$lanes, OptionalAttr<F64Attr>:$cycles);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = operandsFormat # "$body";
  let hasRegionVerifier = 1;
}

def Kernel_StackOp : Kernel_Op<"stack"> {
  let summary = "An array that is private to an iteration, and has rows of `width` elements";
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$width);
  let results = (outs MemRefRankOf<[AnyType], [1]>:$result);
  let assemblyFormat = "$width attr-dict `:` type($result)";
}

def Kernel_ReserveOp : Kernel_Op<"reserve"> {
  let summary = "Gives every stack of its kernel at least this many rows";
  let arguments = (ins Index:$rows);
  let assemblyFormat = "$rows attr-dict";
}

def Kernel_GreatestOp : Kernel_Op<"greatest", [NoMemoryEffect]> {
  let summary = "A number that is no less than the operand, and is the same in all lanes";
  let arguments = (ins Index:$own);
  let results = (outs Index:$result);
  let assemblyFormat = "$own attr-dict";
}

class Kernel_RowOp<string mnemonic, list<Trait> traits = []>
    : Kernel_Op<mnemonic, traits # [AllElementTypesMatch<["row", "array"]>]> {
  let arguments = (ins StaticShapeMemRefOf<[AnyType]>:$row, AnyMemRef:$array, Index:$offset);
  let assemblyFormat = "$row `,` $array `[` $offset `]` attr-dict `:` type($row) `,` type($array)";
}

def Kernel_LoadRowOp : Kernel_RowOp<"load_row"> {
  let summary = "Gives a new private array the elements of an operand, from an offset on";
}

def Kernel_StoreRowOp : Kernel_RowOp<"store_row", [HasParent<"ForallOp">]> {
  let summary = "Copies a private array into an output, from an offset on";
}

class Kernel_VectorAccessOp<string mnemonic, list<Trait> traits = []>
    : Kernel_Op<mnemonic, traits # [AllElementTypesMatch<["vector", "array"]>,
                                    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]>;

def Kernel_LoadOp : Kernel_VectorAccessOp<"load"> {
  let summary = "The elements of a dense array, in the order of memory, from an offset on";
  let arguments = (ins AnyTypeOf<[AnyRankedTensor, AnyMemRef]>:$array, Index:$offset);
  let results = (outs FixedVectorOfRank<[1]>:$vector);
  let assemblyFormat = "$array `[` $offset `]` attr-dict `:` type($array) `,` type($vector)";
}

def Kernel_StoreOp : Kernel_VectorAccessOp<"store", [DestinationStyleOpInterface]> {
  let summary = "Replaces the elements that `ad_kernel.load` would read";
  let arguments = (ins FixedVectorOfRank<[1]>:$vector,
                       AnyTypeOf<[AnyRankedTensor, AnyMemRef]>:$array, Index:$offset);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat = [{
    $vector `,` $array `[` $offset `]` attr-dict `:` type($vector) `,` type($array)
    (`->` type($result)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getArrayMutable(); }
  }];
}

def Kernel_HostCallOp : Kernel_DestinationOp<"host_call"> {
  let summary = "Calls back into the program that runs the compiled code";
  let arguments = (ins Variadic<AnyShaped>:$inputs, Variadic<AnyShaped>:$outputs, I64Attr:$id);
  let assemblyFormat = "$id" # operandsFormat;
}

def Kernel_RoutineOp : Kernel_DestinationOp<"routine"> {
  let summary = "Calls the `AdRoutine` of this name, which may start tasks of its own";
  let arguments = (ins Variadic<AnyShaped>:$inputs, Variadic<AnyShaped>:$outputs, StrAttr:$name,
                       I64Attr:$options);
  let assemblyFormat = "$name $options" # operandsFormat;
}

def Kernel_BufferOp : Kernel_Op<"buffer", [AttrSizedOperandSegments, HasParent<"LaunchOp">]> {
  let summary = "Gives the dynamic sizes of a kernel's operand, or makes a buffer for one tile";
  let arguments = (ins Optional<AnyMemRef>:$source, Variadic<Index>:$sizes);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    (`(` $source^ `:` type($source) `)`)? (`sizes` `[` $sizes^ `]`)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Kernel_NestOp : Kernel_Op<"nest", [NoTerminator, HasParent<"LaunchOp">]> {
  let summary = "Loops around a scalar body, which may run in any order";
  let description = [{
    `--ad-schedule-kernels` gives it `product` or else `loops`, and perhaps a `transposition`, which
    takes the place of the loops where both sizes reach its side. `cycles` estimates one iteration,
    and decides how many tasks start.
  }];
  let arguments = (ins Variadic<Index>:$sizes, OptionalAttr<I64Attr>:$swept,
                       OptionalAttr<Kernel_LoopsAttr>:$loops,
                       OptionalAttr<Kernel_ProductAttr>:$product,
                       OptionalAttr<Kernel_TranspositionAttr>:$transposition,
                       OptionalAttr<F64Attr>:$cycles);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`[` $sizes `]` (`swept` $swept^)? attr-dict-with-keyword $body";
  let hasRegionVerifier = 1;
}

class ElementOfBuffer<string value> : TypesMatchWith<value # " is an element of the buffer",
    "buffer", value, "::llvm::cast<MemRefType>($_self).getElementType()">;

def Kernel_ReadOp : Kernel_Op<"read", [ElementOfBuffer<"result">, HasParent<"NestOp">]> {
  let summary = "Reads an element. Out of range, `checked` fails the call and `padded` gives 0.";
  let arguments = (ins AnyMemRef:$buffer, Variadic<Index>:$indices, UnitAttr:$checked,
                       UnitAttr:$padded);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$buffer `[` $indices `]` attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Kernel_WriteOp : Kernel_Op<"write", [ElementOfBuffer<"value">, HasParent<"NestOp">]> {
  let summary = "Combines a value into an element, which starts as `init` if that is given";
  let arguments = (ins AtomicRMWKindAttr:$combiner, AnyType:$value, AnyMemRef:$buffer,
                       Variadic<Index>:$indices, OptionalAttr<AnyAttr>:$init, UnitAttr:$checked);
  let assemblyFormat = "$combiner $value `,` $buffer `[` $indices `]` attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Kernel_CheckOp : Kernel_Op<"check"> {
  let summary = "Unless the condition holds, ends the call with an `AdStatus` and a message";
  let description = [{
    The `details` follow the message. Without a message the fault has been reported already.
  }];
  let arguments = (ins I1:$condition, I64Attr:$status, StrAttr:$message, Variadic<I64>:$details);
  let assemblyFormat = "$condition `,` $status `,` $message (`(` $details^ `)`)? attr-dict";
  let hasVerifier = 1;
}

def Kernel_StringOp : Kernel_Op<"string", [Pure]> {
  let summary = "A pointer to text that ends in a zero";
  let arguments = (ins StrAttr:$text);
  let results = (outs AnyType:$pointer);
  let assemblyFormat = "$text attr-dict `:` type($pointer)";
}

#endif // AD_CODEGEN_IR_KERNELOPS_TD

//===- ExecOps.td - The qtexec dialect ---------------------*- tablegen -*-===//

#ifndef QTENSOR_EXEC_OPS_TD
#define QTENSOR_EXEC_OPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Exec_Dialect : Dialect {
  let name = "qtexec";
  let cppNamespace = "::mlir::qtensor::exec";
  let summary = "A schedule of kernels over flat buffers";
  let description = [{
    The form of a program between linalg and a `.qtm` file, for every back end.
    It is internal: unlike `qtensor`, it may change with any release.

    A schedule launches kernels, which are functions of byte buffers. Until its
    loops are generated, a kernel loads tensors from strided views of those
    buffers, computes on them with linalg, and stores the results. Layouts,
    padding, slices and concats are all just views.
  }];
  let useDefaultAttributePrinterParser = 1;
}

//===----------------------------------------------------------------------===//
// Attributes and types
//===----------------------------------------------------------------------===//

// An `I64Attr` whose accessor is signed, as sizes are.
def Exec_IntAttr : TypedSignlessIntegerAttrBase<
    I64, "int64_t", "64-bit signless integer attribute"> {
  let convertFromStorage = "$_self.getInt()";
}

// A fixed place in the arena, in bytes.
def Exec_OffsetAttr : OptionalAttr<ConfinedAttr<Exec_IntAttr, [IntNonNegative]>>;

def Exec_SizeAttr : AttrDef<Exec_Dialect, "Size"> {
  let mnemonic = "size";
  let summary = "a static or symbolic size";
  let parameters = (ins "::mlir::qtensor::Size":$value);
  let assemblyFormat = "`<` custom<Size>($value) `>`";
}

def Exec_AxesAttr : AttrDef<Exec_Dialect, "Axes"> {
  let mnemonic = "axes";
  let summary = "the sizes of a tensor, with any names";
  let parameters = (ins ArrayRefParameter<"::mlir::qtensor::Axis">:$value);
  let assemblyFormat = "custom<Axes>($value)";
  let genVerifyDecl = 1;
  let returnType = "::llvm::ArrayRef<::mlir::qtensor::Axis>";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall =
      "$_builder.getAttr<::mlir::qtensor::exec::AxesAttr>($0)";
}

def Exec_Dtype
    : Type<CPred<"::mlir::qtensor::findElementType($_self, "
                 "::qtelements::kDtypes)">, "an element type that callers have">;

def Exec_ViewAttr : AttrDef<Exec_Dialect, "View"> {
  let mnemonic = "view";
  let summary = "where the elements of a tensor lie in a buffer";
  let description = [{
    Offsets and strides count elements of `storageType`, which may be a wider
    integer than the tensor's; it then holds the elements zero-extended. The
    offset is the sum of its terms.

    ```mlir
    #qtexec.view<i16, [?batch(8), 64, 56, 56], strides [215296, 1, 3712, 64],
                 offset [3776]>
    ```
  }];
  let parameters = (ins
    "::mlir::Type":$storageType,
    ArrayRefParameter<"::mlir::qtensor::Size">:$sizes,
    ArrayRefParameter<"::mlir::qtensor::Size">:$strides,
    OptionalArrayRefParameter<"::mlir::qtensor::Size">:$offset);
  let assemblyFormat = [{
    `<` $storageType `,` custom<Sizes>($sizes) `,` `strides`
    custom<Sizes>($strides) (`,` `offset` custom<Sizes>($offset)^)? `>`
  }];
  let genVerifyDecl = 1;

  let extraClassDeclaration = [{
    // These do what `StridedView`'s do. A reshape that fails gives null.
    static ViewAttr getDense(::mlir::Type storageType,
                             ::llvm::ArrayRef<Size> sizes,
                             std::optional<int64_t> innerAxis = std::nullopt);
    ViewAttr transpose(::llvm::ArrayRef<int64_t> permutation) const;
    ViewAttr slice(::llvm::ArrayRef<Size> starts,
                   ::llvm::ArrayRef<Size> sizes,
                   ::llvm::ArrayRef<int64_t> steps = {}) const;
    ViewAttr reshape(::llvm::ArrayRef<Size> sizes) const;
  }];
}

def Exec_GridAttr : AttrDef<Exec_Dialect, "Grid"> {
  let mnemonic = "grid";
  let summary = "how a GPU runs a kernel";
  let description = [{
    There are `ceil(items / itemsPerBlock) * repeats` blocks, and at least one.
    A kernel that `starts_early` itself waits for the one in front of it.
    Bit `i` of `ignores` says that it does not read symbol `i`, so that a graph
    need not be updated when only that changes.
  }];
  let parameters = (ins "::mlir::qtensor::Size":$items, "int64_t":$itemsPerBlock,
                        "int64_t":$repeats, "int64_t":$threads,
                        "int64_t":$sharedBytes,
                        DefaultValuedParameter<"bool", "false">:$startsEarly,
                        DefaultValuedParameter<"uint64_t", "0">:$ignoredSymbols);
  let assemblyFormat = [{
    `<` custom<Size>($items) `by` $itemsPerBlock `,` `repeats` $repeats `,`
    `threads` $threads `,` `shared` $sharedBytes
    (`,` `starts_early` $startsEarly^)? (`ignores` $ignoredSymbols^)? `>`
  }];
  let builders = [
    AttrBuilder<(ins "::mlir::qtensor::Size":$items, "int64_t":$itemsPerBlock,
                     "int64_t":$repeats, "int64_t":$threads,
                     "int64_t":$sharedBytes, "bool":$startsEarly), [{
      return $_get($_ctxt, items, itemsPerBlock, repeats, threads, sharedBytes,
                   startsEarly, /*ignoredSymbols=*/0);
    }]>
  ];
  let genVerifyDecl = 1;
}

def Exec_PlanAttr : AttrDef<Exec_Dialect, "Plan"> {
  let mnemonic = "plan";
  let summary = "how a contraction runs on a matrix instruction";
  let description = [{
    The contraction is `groups` matmuls of `rows` by `columns`, and its input
    number `weights` gives the columns. The terms of a row lie in `taps` runs of
    adjacent activations, which are read `unit` at a time. A tile is the sums
    that are computed together, and the options belong to the target.

    ```mlir
    #qtexec.plan<"dot", weights 1, groups 1, rows 3136, columns 64, taps 3,
                 run 192 by 4, tile 6 by 64, {wrap = 1}>
    ```
  }];
  let parameters = (ins
    StringRefParameter<>:$instruction, "unsigned":$weights,
    "::mlir::qtensor::Size":$groups, "::mlir::qtensor::Size":$rows,
    "::mlir::qtensor::Size":$columns, "int64_t":$taps, "int64_t":$run,
    "int64_t":$unit, "int64_t":$tileRows, "int64_t":$tileColumns,
    OptionalParameter<"::mlir::DictionaryAttr">:$options);
  let assemblyFormat = [{
    `<` $instruction `,` `weights` $weights `,` `groups` custom<Size>($groups)
    `,` `rows` custom<Size>($rows) `,` `columns` custom<Size>($columns) `,`
    `taps` $taps `,` `run` $run `by` $unit `,` `tile` $tileRows `by`
    $tileColumns (`,` custom<Options>($options)^)? `>`
  }];
  let genVerifyDecl = 1;
}

def Exec_WorkAttr : AttrDef<Exec_Dialect, "Work"> {
  let mnemonic = "work";
  let summary = "what a kernel has to do, however it goes about it";
  let description = [{
    Each list is the terms of a sum: the products of integers, those of floats,
    and the bytes that are read or written but for constants.
  }];
  let parameters = (ins
    ArrayRefParameter<"::mlir::qtensor::Size">:$integerProducts,
    ArrayRefParameter<"::mlir::qtensor::Size">:$floatProducts,
    ArrayRefParameter<"::mlir::qtensor::Size">:$bytes);
  let assemblyFormat = [{
    `<` `integer` custom<Sizes>($integerProducts) `,`
    `float` custom<Sizes>($floatProducts) `,` `bytes` custom<Sizes>($bytes) `>`
  }];
}

def Exec_Buffer
    : Type<CPred<"$_self == ::mlir::qtensor::exec::getBufferType("
                 "$_self.getContext())">, "a buffer of bytes">,
      BuildableType<
          "::mlir::qtensor::exec::getBufferType($_builder.getContext())">;

class Exec_Op<string mnemonic, list<Trait> traits = []>
    : Op<Exec_Dialect, mnemonic, traits>;

//===----------------------------------------------------------------------===//
// The schedule
//===----------------------------------------------------------------------===//

def Exec_ScheduleOp
    : Exec_Op<"schedule", [IsolatedFromAbove, NoTerminator, SingleBlock]> {
  let summary = "the buffers of an entry, and its launches in order";
  let arguments = (ins OptionalAttr<StrAttr>:$entry,
                       OptionalAttr<StrAttr>:$input_tree,
                       OptionalAttr<StrAttr>:$result_tree,
                       OptionalAttr<DictionaryAttr>:$least_sizes,
                       Exec_OffsetAttr:$arena_bytes);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "($entry^)? attr-dict-with-keyword $region";

  let extraClassDeclaration = [{
    /// Returns the run-time sizes, in the order that kernels are given them.
    ::llvm::SmallVector<Symbol> getSymbols();
    /// Returns all launches in order, those in loops too.
    ::llvm::SmallVector<LaunchOp> getLaunches();
  }];
}

defvar InSchedule = ParentOneOf<["ScheduleOp", "LoopOp"]>;

class Exec_BufferOp<string mnemonic, list<Trait> traits = []>
    : Exec_Op<mnemonic, traits # [InSchedule]> {
  let results = (outs Exec_Buffer:$buffer);
}

class Exec_SignatureOp<string mnemonic> : Exec_BufferOp<mnemonic, [HasParent<"ScheduleOp">]> {
  let summary = "the caller's next " # mnemonic # ", dense and row-major";
  let arguments = (ins Exec_AxesAttr:$axes, TypeAttrOf<Exec_Dtype>:$dtype);
  let assemblyFormat = "$axes `of` $dtype attr-dict";

  let extraClassDeclaration = [{
    Size getNumElements() {
      return getProduct(
          ::llvm::map_to_vector(getAxes(), std::mem_fn(&Axis::size)));
    }
  }];
}

def Exec_InputOp : Exec_SignatureOp<"input">;
def Exec_OutputOp : Exec_SignatureOp<"output">;

def Exec_StateOp : Exec_BufferOp<"state", [HasParent<"ScheduleOp">]> {
  let summary = "a tensor that an instance keeps between calls";
  let description = [{
    All schedules give a state the same `axes`, `dtype`, `strides` and `initial`
    value. The strides leave room for the bounds. If this entry reads the state,
    its `current` sizes give their symbols. If it writes the state, that has the
    `next` sizes after a run that succeeds.

    ```mlir
    qtexec.state "keys" [?past(64), 8] of i16 strides [1, 96]
        current [?past(64), 8] next [(?past(64) + 1), 8]
    ```
  }];
  let arguments = (ins StrAttr:$state, Exec_AxesAttr:$axes,
                       TypeAttrOf<Exec_Dtype>:$dtype,
                       DenseI64ArrayAttr:$strides,
                       OptionalAttr<Exec_AxesAttr>:$current,
                       OptionalAttr<Exec_AxesAttr>:$next,
                       OptionalAttr<ElementsAttr>:$initial,
                       Exec_OffsetAttr:$offset);
  let assemblyFormat = [{
    $state $axes `of` $dtype `strides` $strides (`current` $current^)?
    (`next` $next^)? (`initial` $initial^)? (`at` $offset^)? attr-dict
  }];
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    /// Returns the elements from the first to the last that there is room for.
    int64_t getSpan();
  }];
}

def Exec_ConstantOp : Exec_BufferOp<"constant", [Pure]> {
  let summary = "constant data, dense and row-major";
  let arguments = (ins ElementsAttr:$value);
  let assemblyFormat = "$value attr-dict";
  let hasVerifier = 1;
}

def Exec_AllocOp : Exec_BufferOp<"alloc"> {
  let summary = "a buffer in the arena";
  let description = [{
    The buffer starts where the highest of those that it is `above` ends. Unlike
    fixed offsets, that order is right, and tight, for any run-time sizes.

    Firmware has static sizes, and its buffers are `at` offsets.
  }];
  let arguments = (ins Exec_SizeAttr:$bytes, Variadic<Exec_Buffer>:$above,
                       Exec_OffsetAttr:$offset);
  let assemblyFormat =
      "$bytes (`above` `(` $above^ `)`)? (`at` $offset^)? attr-dict";
}

def Exec_LaunchOp : Exec_Op<"launch", [
    InSchedule,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "runs a kernel on every thread, and waits for all of them";
  let description = [{
    With `block_rows`, the kernel's stores have `row_axes` of the same sizes.
    Each block of that many rows, along the last of those axes, goes through all
    stores in turn, and reads nothing that another block writes.

    A launch that `overwrites` destroys some of a state's current value. One
    that goes `backward` runs the outermost loop of its first store from the end,
    so that this may overwrite an input as it goes.
  }];
  let arguments = (ins SymbolRefAttr:$kernel,
                       Variadic<Exec_Buffer>:$buffers,
                       OptionalAttr<Exec_GridAttr>:$grid,
                       OptionalAttr<ConfinedAttr<Exec_IntAttr,
                                                 [IntPositive]>>:$block_rows,
                       OptionalAttr<Exec_WorkAttr>:$work,
                       UnitAttr:$overwrites, UnitAttr:$backward);
  let assemblyFormat = [{
    $kernel `(` $buffers `)` (`block_rows` $block_rows^)? (`grid` $grid^)?
    (`work` $work^)? (`overwrites` $overwrites^)? (`backward` $backward^)?
    attr-dict
  }];

  let extraClassDeclaration = [{
    ::mlir::StringAttr getKernelName() { return getKernel().getLeafReference(); }
  }];
}

def Exec_FailIfOp : Exec_Op<"fail_if", [HasParent<"ScheduleOp">]> {
  let summary = "fails the run if it ends with any byte of an alloc set";
  let arguments = (ins Exec_Buffer:$flags, StrAttr:$message);
  let assemblyFormat = "$flags `,` $message attr-dict";
  let hasVerifier = 1;
}

def Exec_LoopOp : Exec_Op<"loop", [InSchedule, NoTerminator, SingleBlock]> {
  let summary = "repeats launches while the first byte of a buffer is not zero";
  let description = "The body starts with a launch of its own, not with a loop.";
  let arguments = (ins Exec_Buffer:$flag);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$flag attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

def Exec_ScratchOp : Exec_Op<"scratch"> {
  let summary = "a buffer that holds one block of rows at a time";
  let description = [{
    Its views have the strides of the whole tensor. In memory, the rows of a
    block start at multiples of 64 bytes, unless they are shorter than that.
  }];
  let arguments = (ins ConfinedAttr<Exec_IntAttr, [IntNonNegative]>:$bytes);
  let results = (outs Exec_Buffer:$buffer);
  let assemblyFormat = "$bytes attr-dict";
}

def Exec_LoadOp : Exec_Op<"load"> {
  let summary = "reads a tensor from a view of a buffer";
  let arguments = (ins Arg<Exec_Buffer, "", [MemRead]>:$buffer,
                       Exec_ViewAttr:$view);
  let results = (outs AnyRankedTensor:$tensor);
  let assemblyFormat = "$buffer $view attr-dict `->` type($tensor)";
  let hasVerifier = 1;
}

def Exec_StoreOp : Exec_Op<"store"> {
  let summary = "writes a tensor to a view of a buffer";
  let description = [{
    Only a kernel that works by rows loads an element that it has stored. If the
    tensor comes from a contraction of integers, `qtensor-plan-contractions`
    gives it a `plan`, or says why it is `unplanned`.
  }];
  let arguments = (ins AnyRankedTensor:$tensor,
                       Arg<Exec_Buffer, "", [MemWrite]>:$buffer,
                       Exec_ViewAttr:$view,
                       OptionalAttr<DenseI64ArrayAttr>:$row_axes,
                       OptionalAttr<Exec_PlanAttr>:$plan,
                       OptionalAttr<StrAttr>:$unplanned);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$tensor, "::mlir::Value":$buffer,
                   "ViewAttr":$view), [{
      build($_builder, $_state, tensor, buffer, view, /*row_axes=*/nullptr,
            /*plan=*/nullptr, /*unplanned=*/nullptr);
    }]>
  ];
  let assemblyFormat = [{
    $tensor `:` type($tensor) `to` $buffer $view (`row_axes` $row_axes^)?
    (`plan` $plan^)? (`unplanned` $unplanned^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Exec_SizeOp : Exec_Op<"size", [Pure]> {
  let summary = "the value of a symbolic size";
  let arguments = (ins Exec_SizeAttr:$size);
  let results = (outs Index:$result);
  let assemblyFormat = "$size attr-dict";
}

def Exec_LookupOp : Exec_Op<"lookup", [
    Pure, AllTypesMatch<["positions", "result"]>]> {
  let summary = "reads a byte for each lane, from a table that is in registers";
  let description = "The positions are unsigned, and lie within the table.";
  let arguments = (ins FixedVectorOfRankAndType<[1], [I8]>:$table,
                       FixedVectorOfRankAndType<[1], [I8]>:$positions);
  let results = (outs FixedVectorOfRankAndType<[1], [I8]>:$result);
  let assemblyFormat = [{
    $table `[` $positions `]` attr-dict `:` functional-type(operands, results)
  }];
}

def Exec_DotOp : Exec_Op<"dot", [
    Pure, AllTypesMatch<["lhs", "rhs"]>, AllTypesMatch<["sums", "result"]>]> {
  let summary = "adds a short dot product to each 32-bit lane";
  let description = [{
    Each lane of `sums` gains the products of the elements in the same 32 bits
    of `lhs` and `rhs`: two pairs of signed words, or four pairs of bytes that
    are unsigned in `lhs` and signed in `rhs`. With `is_signed`, those of `lhs`
    are signed too. Sums wrap, and never saturate.
  }];
  let arguments = (ins FixedVectorOfRankAndType<[1], [I8, I16]>:$lhs,
                       FixedVectorOfRankAndType<[1], [I8, I16]>:$rhs,
                       FixedVectorOfRankAndType<[1], [I32]>:$sums,
                       UnitAttr:$is_signed);
  let results = (outs FixedVectorOfRankAndType<[1], [I32]>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $sums (`is_signed` $is_signed^)? attr-dict `:` type($lhs)
    `into` type($sums)
  }];
  let hasVerifier = 1;
}

def Exec_PairDotOp : Exec_Op<"pair_dot", [
    Pure, AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "adds two products of bytes in each 16-bit lane";
  let description = [{
    Each lane is the sum of the products of the bytes in the same 16 bits of
    `lhs`, which are unsigned, and `rhs`, which are signed. It is poison if that
    sum does not fit, so a target may use an instruction that saturates.
  }];
  let arguments = (ins FixedVectorOfRankAndType<[1], [I8]>:$lhs,
                       FixedVectorOfRankAndType<[1], [I8]>:$rhs);
  let results = (outs FixedVectorOfRankAndType<[1], [I16]>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:` type($lhs) `into` type($result)
  }];
  let hasVerifier = 1;
}

#endif // QTENSOR_EXEC_OPS_TD

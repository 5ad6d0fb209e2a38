// Constants, shape arithmetic and control.
include "dialects/hs/HsOpBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Hs_Tuple : Type<TupleOf<[Hs_Tensor]>.predicate, "tuple of tensors", "::mlir::TupleType">;

def Hs_LiteralOp : Hs_InferredOp<"literal", [ConstantLike]> {
  let summary = "A constant";
  let description = [{
    The value is `dense`, with all elements or one for all, or a `dense_resource`, in which a bool
    takes a byte. The result has its shape and element type.

    ```mlir
    %w = hs.literal dense<[1.0, 2.0]> : tensor<2xf32>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

def Hs_IotaOp : Hs_TensorOp<"iota"> {
  let summary = "Each element is its index along an axis, converted as by hs.convert";
  let description = [{
    ```mlir
    %i = hs.iota along 1 : !hs.tensor<[2, n], i64>
    ```
  }];
  let arguments = (ins Hs_IntAttr:$along);
  let assemblyFormat = "`along` $along attr-dict `:` qualified(type($result))";
  let extraClassDeclaration = kAxisAccessor;
}

def Hs_SizesOp : Hs_TensorOp<"sizes", [ConstantLike]> {
  let summary = "The values of size expressions, as an i64 tensor of rank 0 or 1";
  let description = [{
    Views and integer arithmetic of sizes and small literals fold to sizes again, so they launch no
    kernel. As in any size expression, `a * b` divided by `b` is `a`, also where `b` is 0.

    ```mlir
    %s = hs.sizes [n, 2 * n + 1] : !hs.tensor<[2], i64>
    ```
  }];
  let arguments = (ins Hs_SizeListAttr:$values);
  let assemblyFormat = "$values attr-dict `:` qualified(type($result))";
  let hasFolder = 1;
}

def Hs_ShapeOfOp : Hs_InferredOp<"shape_of"> {
  let summary = "The shape of a tensor. It always folds to hs.sizes or a literal";
  let description = [{
    ```mlir
    %s = hs.shape_of %x : !hs.tensor<[n, 8], f32> -> !hs.tensor<[2], i64>
    ```
  }];
  let arguments = (ins Hs_Tensor:$input);
  let assemblyFormat = "$input " # kUnaryTypes;
  let hasFolder = 1;
}

def Hs_RequireOp : Hs_Op<"require", [MemoryEffects<[MemWrite]>]> {
  let summary = "Refuses the call, with a message, unless a condition on sizes holds";
  let description = [{
    ```mlir
    hs.require <n at_most 512>, "the model has 512 positions"
    ```
  }];
  let arguments = (ins Hs_ConditionAttr:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict";
  let hasVerifier = 1;
}

def Hs_SelectModuleOp : Hs_Op<"select_module", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Calls the first submodule whose parameters fit the inputs";
  let description = [{
    A submodule is a function that takes the inputs by position, with their ranks and element
    types. It may be dynamic, with symbols and ranges of its own, but never leads back to its
    caller. The call fails if none fits, or if the results of the chosen one do not have the
    declared shapes.

    ```mlir
    %r = hs.select_module [@batch_1, @any_batch](%x)
        : (!hs.tensor<[n, 8], f32>) -> tuple<!hs.tensor<[n, 8], f32>>
    ```
  }];
  let arguments = (ins FlatSymbolRefArrayAttr:$submodules, Variadic<Hs_Tensor>:$inputs);
  let results = (outs Hs_Tuple:$result);
  let assemblyFormat = "$submodules `` `(` $inputs `)` " # kAllTypes;
  let hasVerifier = 1;
}

def Hs_GetTupleElemOp : Hs_InferredOp<"get_tuple_elem"> {
  let summary = "One result of hs.select_module";
  let description = [{
    ```mlir
    %y = hs.get_tuple_elem %r[0] : tuple<!hs.tensor<[n, 8], f32>>
    ```
  }];
  let arguments = (ins Hs_Tuple:$tuple, Hs_IntAttr:$index);
  let hasCustomAssemblyFormat = 1;
}

def Hs_LoopOp : Hs_Op<"loop", [AttrSizedOperandSegments, RecursiveMemoryEffects]> {
  let summary = "Runs its body once per index along the first axis of some tensors";
  let description = [{
    The tensors after `over` have one first size, the number of steps, which may be dynamic or 0.
    The body takes the carried values, then one row of each of those tensors, and may also use
    values from outside. It yields the next carried values, with the same types, and then any
    outputs. The results are the last carried values, then each output stacked along a new first
    axis. A body holds no `hs.select_module`. The compiled loops of one call take at most 1,000,000
    steps, each of which launches the body's kernels.

    ```mlir
    !row = !hs.tensor<[8], f32>
    !rows = !hs.tensor<[t, 8], f32>
    %last, %all = hs.loop carrying(%zeros) over(%x) : (!row, !rows) -> (!row, !rows) {
    ^step(%total: !row, %row: !row):
      %sum = hs.add %total, %row : !row
      hs.yield %sum, %sum : !row, !row
    }
    ```
  }];
  let arguments = (ins Variadic<Hs_Tensor>:$carried, Variadic<Hs_Tensor>:$stacks);
  let results = (outs Variadic<Hs_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat =
      "`carrying` `` `(` $carried `)` `over` `` `(` $stacks `)` " # kAllTypes # " $body";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    SizeExpr getSteps() { return typeOf(getStacks().front()).getSize(0); }
  }];
}

def Hs_YieldOp : Hs_Op<"yield", [Pure, Terminator, HasParent<"LoopOp">]> {
  let summary = "Ends one step of hs.loop";
  let description = "Its operands are the next carried values, and then the step's outputs.";
  let arguments = (ins Variadic<Hs_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

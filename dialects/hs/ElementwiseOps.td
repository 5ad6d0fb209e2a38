// One op per row of the table. C++ code sees them through `ElementwiseOp` and `ElementwiseKind`.
include "dialects/hs/HsOpBase.td"

foreach row = kElementwiseRows in
def "Hs_" # row.symbol # "Op"
    : Hs_Op<row.mnemonic, [NoMemoryEffect, Hs_TensorOpInterface, Hs_ElementwiseOpInterface] #
            !if(!eq(row.form, "Convert"), []<Trait>, [Hs_InferredType])> {
  let summary = row.summary;
  let arguments = !dag(ins, !listsplat(Hs_Tensor, row.arity),
                       !foreach(i, !range(row.arity), ["a", "b", "c"][i]));
  let results = (outs Hs_Tensor:$result);
  let hasFolder = 1;
  let hasCustomAssemblyFormat = 1;
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::ValueRange":$inputs), "$_state.addOperands(inputs);">];
  let extraClassDeclaration =
      "static constexpr ElementwiseRule kRule = {ElementwiseKind::" # row.symbol # ", " #
      row.arity # ", ElementDomain::" # row.domain # ", ElementwiseForm::" # row.form # "};" # [{
    static ElementwiseKind getKind() { return kRule.kind; }
    TensorType inferType() { return inferElementwise(getOperation(), kRule); }
  }];
  let extraClassDefinition = [{
    ::mlir::ParseResult $cppClass::parse(::mlir::OpAsmParser &parser,
                                         ::mlir::OperationState &state) {
      return parseElementwise(parser, state, kRule);
    }
    void $cppClass::print(::mlir::OpAsmPrinter &printer) {
      printElementwise(printer, getOperation(), kRule);
    }
    ::mlir::OpFoldResult $cppClass::fold(FoldAdaptor) {
      return foldElementwise(getOperation(), kRule.kind);
    }
  }];
}

// The enumerations, interfaces and base classes that the families of hs ops share.
#ifndef HOTSHAPE_HS_OP_BASE
#define HOTSHAPE_HS_OP_BASE

include "dialects/hs/ElementwiseTable.td"
include "dialects/hs/HsBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Hs_Enum<string name, list<string> symbols,
              list<string> keywords = !foreach(symbol, symbols, !tolower(symbol))>
    : I32EnumAttr<name, !interleave(keywords, ", "),
                  !foreach(i, !range(symbols), I32EnumAttrCase<symbols[i], i, keywords[i]>)> {
  let cppNamespace = "::hotshape::hs";
}

def Hs_ElementwiseKind : Hs_Enum<"ElementwiseKind", !foreach(row, kElementwiseRows, row.symbol),
                                 !foreach(row, kElementwiseRows, row.mnemonic)> {
  let genSpecializedAttr = 0;
}
def Hs_ReduceKind : Hs_Enum<"ReduceKind", ["Sum", "Mean", "Prod", "Min", "Max"]>;
def Hs_PoolKind : Hs_Enum<"PoolKind", ["Max", "Average"]>;
def Hs_NormalizeKind : Hs_Enum<"NormalizeKind", ["Layer", "Rms"]>;

def Hs_TensorOpInterface : OpInterface<"TensorOp"> {
  let cppNamespace = "::hotshape::hs";
  let description = "An op with one tensor result, whose rules are all in `inferType`.";
  let methods = [
    InterfaceMethod<"The type that the result must have. Throws an `Error` for a broken rule.",
                    "::hotshape::hs::TensorType", "inferType">
  ];
  let verify = "return ::hotshape::hs::detail::verifyTensorOp($_op);";
}

def Hs_ElementwiseOpInterface : OpInterface<"ElementwiseOp"> {
  let cppNamespace = "::hotshape::hs";
  let description = [{
    The operands and the result have one shape: nothing broadcasts by itself. The type that is
    written is the last operand's.

    ```mlir
    %sum = hs.add %a, %b : !hs.tensor<[n], f32>
    %isLess = hs.less %a, %b : !hs.tensor<[n], f32>
    %least = hs.select %isLess, %a, %b : !hs.tensor<[n], f32>
    %flags = hs.convert %isLess : !hs.tensor<[n], i1> -> !hs.tensor<[n], i32>
    ```
  }];
  let methods = [InterfaceMethod<"", "::hotshape::hs::ElementwiseKind", "getKind">];
}

class Hs_Op<string mnemonic, list<Trait> traits = []> : Op<Hs_Dialect, mnemonic, traits> {
  // The ways in which an assembly format ends.
  string kOneType = "attr-dict `:` qualified(type($input))";
  string kUnaryTypes = kOneType # " `->` qualified(type($result))";
  string kAllTypes = "attr-dict `:` functional-type(operands, results)";
}

class Hs_TensorOp<string mnemonic, list<Trait> traits = []>
    : Hs_Op<mnemonic, traits # [NoMemoryEffect, DeclareOpInterfaceMethods<Hs_TensorOpInterface>]> {
  let results = (outs Hs_Tensor:$result);
}

// The result's type follows from the operands and attributes, so `hs::create` takes none.
def Hs_InferredType : NativeOpTrait<"InferredType">;

class Hs_InferredOp<string mnemonic, list<Trait> traits = []>
    : Hs_TensorOp<mnemonic, traits # [Hs_InferredType]>;

defvar kAxisAccessor = [{
  /// `along`, counted from the front.
  int64_t getAxis() {
    ::mlir::Operation *op = getOperation();
    return detail::resolveAxis(getAlong(), op->getNumOperands() ? op->getOperand(0) : getResult());
  }
}];
defvar kAxesAccessor = [{
  /// `over`, counted from the front and sorted.
  ::llvm::SmallVector<int64_t> getAxes() { return detail::resolveAxes(getOver(), getInput()); }
}];

#endif

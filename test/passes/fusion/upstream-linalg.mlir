// RUN: hotshape-opt %s --plan-fuse-kernels --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[Y:.+]] = plan.launch @contract_0 sizes [](%arg0, %arg1)
// CHECK-NEXT: return %[[Y]]
// CHECK-LABEL: func.func @contract_0
// CHECK: arith.mulf
// CHECK: math.exp
func.func @main(%a: tensor<8x4xf32>, %b: tensor<4x16xf32>) -> tensor<8x16xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<8x16xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<8x16xf32>) -> tensor<8x16xf32>
  %product = linalg.matmul ins(%a, %b : tensor<8x4xf32>, tensor<4x16xf32>)
                           outs(%zeros : tensor<8x16xf32>) -> tensor<8x16xf32>
  %y = linalg.exp ins(%product : tensor<8x16xf32>) outs(%empty : tensor<8x16xf32>) -> tensor<8x16xf32>
  return %y : tensor<8x16xf32>
}

// -----

// expected-error-re @+1 {{arith.addf at {{.*}} is no op that a kernel can hold}}
module {
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
    %y = arith.addf %x, %x : tensor<4xf32>
    return %y : tensor<4xf32>
  }
}

// RUN: hotshape-opt %s | hotshape-opt | FileCheck %s
// RUN: hotshape-opt %s --mlir-print-op-generic | hotshape-opt | FileCheck %s

// CHECK-LABEL: @every_op
func.func @every_op(%arg0: tensor<?xf32>, %arg1: i64, %arg2: tensor<2x2xf16>) {
  // CHECK-NEXT: %0 = plan.size <2 * n>
  %0 = plan.size <2 * n>
  // CHECK-NEXT: %1 = plan.constant dense<1> : tensor<2xui8> -> tensor<2xi8>
  %1 = plan.constant dense<1> : tensor<2xui8> -> tensor<2xi8>
  // CHECK-NEXT: %2 = plan.materialize %arg0 : tensor<?xf32>
  %2 = plan.materialize %arg0 : tensor<?xf32>
  // CHECK-NEXT: %3 = plan.checked_index %arg1 below %0 else "bad index"
  %3 = plan.checked_index %arg1 below %0 else "bad index"
  // CHECK-NEXT: plan.check <n at_most 9>, "too long"
  plan.check <n at_most 9>, "too long"
  // CHECK-NEXT: %4 = plan.launch once @kernel sizes [n](%arg0) shapes [#hs<size_list[n]>] : (tensor<?xf32>) -> tensor<?xf32>
  %4 = plan.launch once @kernel sizes [n](%arg0) shapes [#hs<size_list[n]>] : (tensor<?xf32>) -> tensor<?xf32>
  // CHECK-NEXT: %5 = plan.scan addf %arg0 along 0 exclusive reverse : tensor<?xf32>
  %5 = plan.scan addf %arg0 along 0 exclusive reverse : tensor<?xf32>
  // CHECK-NEXT: %6 = plan.top_k %0 of %1 along 0 : tensor<2xi8> -> tensor<?xi64>
  %6 = plan.top_k %0 of %1 along 0 : tensor<2xi8> -> tensor<?xi64>
  // CHECK-NEXT: %7 = plan.scatter assign %arg0, %6, %5 along 0 : tensor<?xf32>, tensor<?xi64>, tensor<?xf32>
  %7 = plan.scatter assign %arg0, %6, %5 along 0 : tensor<?xf32>, tensor<?xi64>, tensor<?xf32>
  // CHECK-NEXT: %8 = plan.attention %arg2, %arg2, %arg2 bias %arg2 scale 5.000000e-01 : (tensor<2x2xf16>, tensor<2x2xf16>, tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xf32>
  %8 = plan.attention %arg2, %arg2, %arg2 bias %arg2 scale 5.000000e-01 : (tensor<2x2xf16>, tensor<2x2xf16>, tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xf32>
  // CHECK-NEXT: plan.select {{\[}}[#hs.condition<n equals 1>]] else "no case" shapes [#hs<size_list[n]>] : tensor<?xf32>
  // CHECK-NEXT: plan.yield %2
  %9 = plan.select [[#hs.condition<n equals 1>]] else "no case" shapes [#hs<size_list[n]>] : tensor<?xf32> {
    plan.yield %2 : tensor<?xf32>
  }
  // CHECK: plan.repeat carrying() over(%arg0) arguments [#hs<size_list[]>] shapes [] : (tensor<?xf32>) -> ()
  plan.repeat carrying() over(%arg0) arguments [#hs<size_list[]>] shapes [] : (tensor<?xf32>) -> () {
  ^step(%row: tensor<f32>):
    plan.yield
  }
  return
}

func.func @kernel(%x: tensor<?xf32>) -> tensor<?xf32> attributes {plan.kernel = 1} {
  return %x : tensor<?xf32>
}

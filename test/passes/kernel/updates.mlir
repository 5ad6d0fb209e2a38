// RUN: hotshape-opt %s --plan-generate-kernels=chip=avx2 --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// A result that updates an argument has no buffer of its own.
// CHECK-LABEL: func.func @spread
// CHECK-SAME: (%[[X:[a-z0-9]+]]: !tile.buffer<f32>, %[[Y:[a-z0-9]+]]: !tile.buffer<f32>)
// CHECK: tile.store {{.*}}%[[Y]]{{.*}}3 * {{.*}} + 5
func.func @spread(%x: tensor<8xf32>, %y: tensor<64xf32>)
    -> (tensor<8xf32> {plan.updates = 1, plan.places = #hs<size_list[5, 3]>})
    attributes {plan.kernel = 0} {
  %empty = tensor.empty() : tensor<8xf32>
  %copy = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                          iterator_types = ["parallel"]}
      ins(%x : tensor<8xf32>) outs(%empty : tensor<8xf32>) {
  ^bb0(%element: f32, %unused: f32):
    linalg.yield %element : f32
  } -> tensor<8xf32>
  return %copy : tensor<8xf32>
}

// -----

// expected-error @+1 {{plan.updates must name an argument}}
func.func @no_such_argument()
    -> (tensor<f32> {plan.updates = 0, plan.places = #hs<size_list[0]>})
    attributes {plan.kernel = 0} {
  %empty = tensor.empty() : tensor<f32>
  %one = linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []}
      outs(%empty : tensor<f32>) {
  ^bb0(%unused: f32):
    %element = arith.constant 1.0 : f32
    linalg.yield %element : f32
  } -> tensor<f32>
  return %one : tensor<f32>
}

// RUN: hotshape-opt %s --hs-merge-sibling-dots | FileCheck %s

!input = !hs.tensor<[b, n, 1], f32>
!pair = !hs.tensor<[b, n, 2], f32>

// CHECK-LABEL: @weights_and_biases_are_joined
// CHECK-DAG: %[[WQ:.+]] = hs.literal dense<1.000000e+00>
// CHECK-DAG: %[[WK:.+]] = hs.literal dense<2.000000e+00>
// CHECK-DAG: %[[BK:.+]] = hs.literal dense<3.000000e+00>
// CHECK-DAG: hs.literal dense<-0.000000e+00>
// CHECK: hs.concat %[[WQ]], %[[WK]] along 1
// CHECK: %[[DOT:.+]] = hs.dot %arg0, {{.*}} -> !hs.tensor<[b, n, 3], f32>
// CHECK: hs.concat %{{.+}}, %[[BK]] along 0
// CHECK: %[[SUM:.+]] = hs.add %[[DOT]]
// CHECK-NEXT: %[[Q:.+]] = hs.slice %[[SUM]] starts [0, 0, 0]
// CHECK-NEXT: %[[K:.+]] = hs.slice %[[SUM]] starts [0, 0, 1]
// CHECK-NEXT: %[[E:.+]] = hs.exp %[[Q]]
// CHECK-NEXT: return %[[E]], %[[K]]
func.func @weights_and_biases_are_joined(%x: !input) -> (!input, !pair) {
  %wq = hs.literal dense<1.0> : tensor<1x1xf32>
  %wqs = hs.broadcast %wq : !hs.tensor<[1, 1], f32> -> !hs.tensor<[b, 1, 1], f32>
  %q = hs.dot %x, %wqs : (!input, !hs.tensor<[b, 1, 1], f32>) -> !input
  %e = hs.exp %q : !input
  %wk = hs.literal dense<2.0> : tensor<1x2xf32>
  %wks = hs.broadcast %wk : !hs.tensor<[1, 2], f32> -> !hs.tensor<[b, 1, 2], f32>
  %raw = hs.dot %x, %wks : (!input, !hs.tensor<[b, 1, 2], f32>) -> !pair
  %bk = hs.literal dense<3.0> : tensor<2xf32>
  %bks = hs.broadcast %bk : !hs.tensor<[2], f32> -> !pair
  %k = hs.add %bks, %raw : !pair
  return %e, %k : !input, !pair
}

// CHECK-LABEL: @weights_that_are_inputs_stay_apart
// CHECK-NOT: hs.concat
func.func @weights_that_are_inputs_stay_apart(%x: !hs.tensor<[2, 2], f32>, %w: !hs.tensor<[2, 2], f32>)
    -> (!hs.tensor<[2, 2], f32>, !hs.tensor<[2, 2], f32>) {
  %c = hs.literal dense<1.0> : tensor<2x2xf32>
  %a = hs.dot %x, %c : (!hs.tensor<[2, 2], f32>, !hs.tensor<[2, 2], f32>) -> !hs.tensor<[2, 2], f32>
  %b = hs.dot %x, %w : (!hs.tensor<[2, 2], f32>, !hs.tensor<[2, 2], f32>) -> !hs.tensor<[2, 2], f32>
  return %a, %b : !hs.tensor<[2, 2], f32>, !hs.tensor<[2, 2], f32>
}

// RUN: hotshape-opt %s --hs-simplify | FileCheck %s

// CHECK-LABEL: @repeated_and_dead_ops_go
// CHECK-NEXT: %[[E:.+]] = hs.exp %arg0
// CHECK-NEXT: %[[S:.+]] = hs.add %[[E]], %[[E]]
// CHECK-NEXT: hs.require <n at_most 8>
// CHECK-NEXT: return %[[S]]
func.func @repeated_and_dead_ops_go(%x: !hs.tensor<[n], f32>) -> !hs.tensor<[n], f32> {
  %a = hs.exp %x : !hs.tensor<[n], f32>
  %b = hs.exp %x : !hs.tensor<[n], f32>
  %dead = hs.log %a : !hs.tensor<[n], f32>
  %deader = hs.log %dead : !hs.tensor<[n], f32>
  %sum = hs.add %a, %b : !hs.tensor<[n], f32>
  hs.require <n at_most 8>, "too long"
  return %sum : !hs.tensor<[n], f32>
}

// CHECK-LABEL: @small_constants_are_computed
// CHECK-NEXT: %[[C:.+]] = hs.literal dense<2.500000e+01>
// CHECK-NEXT: return %[[C]]
func.func @small_constants_are_computed() -> !hs.tensor<[1, 1], f32> {
  %row = hs.literal dense<[[3.0, 4.0]]> : tensor<1x2xf32>
  %column = hs.transpose %row permutation [1, 0] : !hs.tensor<[1, 2], f32> -> !hs.tensor<[2, 1], f32>
  %y = hs.dot %row, %column : (!hs.tensor<[1, 2], f32>, !hs.tensor<[2, 1], f32>) -> !hs.tensor<[1, 1], f32>
  return %y : !hs.tensor<[1, 1], f32>
}

// CHECK-LABEL: @constants_are_computed_before_their_broadcast
// CHECK-NEXT: %[[C:.+]] = hs.literal dense<[3.000000e+00, 6.000000e+00]>
// CHECK-NEXT: %[[B:.+]] = hs.broadcast %[[C]]
// CHECK-NEXT: return %[[B]]
func.func @constants_are_computed_before_their_broadcast(%x: !hs.tensor<[n], f32>) -> !hs.tensor<[n, 2], f32> {
  %pair = hs.literal dense<[1.0, 2.0]> : tensor<2xf32>
  %three = hs.literal dense<3.0> : tensor<f32>
  %a = hs.broadcast %pair : !hs.tensor<[2], f32> -> !hs.tensor<[n, 2], f32>
  %b = hs.broadcast %three : !hs.tensor<[], f32> -> !hs.tensor<[n, 2], f32>
  %y = hs.mul %a, %b : !hs.tensor<[n, 2], f32>
  return %y : !hs.tensor<[n, 2], f32>
}

// CHECK-LABEL: @large_constant_work_stays
// CHECK-NEXT: hs.iota
// CHECK-NEXT: hs.exp
func.func @large_constant_work_stays() -> !hs.tensor<[5000], f32> {
  %i = hs.iota along 0 : !hs.tensor<[5000], f32>
  %y = hs.exp %i : !hs.tensor<[5000], f32>
  return %y : !hs.tensor<[5000], f32>
}

// CHECK-LABEL: @large_splats_become_views
// CHECK-NEXT: %[[C:.+]] = hs.literal dense<2.000000e+00> : tensor<f32>
// CHECK-NEXT: hs.broadcast %[[C]]
func.func @large_splats_become_views() -> !hs.tensor<[100000, 100000], f32> {
  %y = hs.literal dense<2.0> : tensor<100000x100000xf32>
  return %y : !hs.tensor<[100000, 100000], f32>
}

// CHECK-LABEL: @a_bad_constant_index_is_left_for_the_call
// CHECK: hs.gather
func.func @a_bad_constant_index_is_left_for_the_call() -> !hs.tensor<[], f32> {
  %table = hs.literal dense<[1.0, 2.0]> : tensor<2xf32>
  %i = hs.literal dense<2> : tensor<i64>
  %y = hs.gather %table, %i along 0 : (!hs.tensor<[2], f32>, !hs.tensor<[], i64>) -> !hs.tensor<[], f32>
  return %y : !hs.tensor<[], f32>
}

// CHECK-LABEL: @small_powers_are_expanded
// CHECK: %[[SQUARE:.+]] = hs.mul %arg0, %arg0
// CHECK-NEXT: %[[CUBE:.+]] = hs.mul %[[SQUARE]], %arg0
// CHECK: hs.sqrt %arg0
// CHECK: %[[ROOT:.+]] = hs.select
// CHECK-NEXT: return %[[SQUARE]], %[[CUBE]], %[[ROOT]]
func.func @small_powers_are_expanded(%x: !hs.tensor<[4], f32>) -> (!hs.tensor<[4], f32>, !hs.tensor<[4], f32>, !hs.tensor<[4], f32>) {
  %two = hs.literal dense<2.0> : tensor<4xf32>
  %three = hs.literal dense<3.0> : tensor<4xf32>
  %half = hs.literal dense<0.5> : tensor<4xf32>
  %square = hs.pow %x, %two : !hs.tensor<[4], f32>
  %cube = hs.pow %x, %three : !hs.tensor<[4], f32>
  %root = hs.pow %x, %half : !hs.tensor<[4], f32>
  return %square, %cube, %root : !hs.tensor<[4], f32>, !hs.tensor<[4], f32>, !hs.tensor<[4], f32>
}

// CHECK-LABEL: @no_position_is_negative
// CHECK-NEXT: return %arg0
func.func @no_position_is_negative(%mask: !hs.tensor<[n], i1>) -> !hs.tensor<[n], i1> {
  %positions = hs.iota along 0 : !hs.tensor<[n], i64>
  %zero = hs.literal dense<0> : tensor<i64>
  %zeros = hs.broadcast %zero : !hs.tensor<[], i64> -> !hs.tensor<[n], i64>
  %always = hs.greater_equal %positions, %zeros : !hs.tensor<[n], i64>
  %both = hs.and %always, %mask : !hs.tensor<[n], i1>
  return %both : !hs.tensor<[n], i1>
}

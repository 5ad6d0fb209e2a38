// RUN: hotshape-opt %s --split-input-file --verify-diagnostics --hs-to-linalg=chip=gfx942 | FileCheck %s

// A transpose and a proved broadcast only change indexing maps.
// CHECK-DAG: #[[ALL:.+]] = affine_map<(d0, d1) -> (d0, d1)>
// CHECK-DAG: #[[TURNED:.+]] = affine_map<(d0, d1) -> (d1, d0)>
// CHECK-DAG: #[[ROW:.+]] = affine_map<(d0, d1) -> (d1)>
// CHECK: func.func private @signature(!hs.tensor<[n, 8], f32>
// CHECK-LABEL: func.func @main(%arg0: tensor<?x8xf32> {plan.shape = #hs<size_list[n, 8]>}
// CHECK: linalg.generic {indexing_maps = [#[[ALL]], #[[TURNED]], #[[ALL]]]
// CHECK: linalg.generic {indexing_maps = [#[[ALL]], #[[ROW]], #[[ALL]]]
// CHECK-NOT: linalg.generic
!rows = !hs.tensor<[n, 8], f32>
func.func @main(%x: !rows, %columns: !hs.tensor<[8, n], f32>, %bias: !hs.tensor<[8], f32>) -> !rows {
  %turned = hs.transpose %columns permutation [1, 0] : !hs.tensor<[8, n], f32> -> !rows
  %product = hs.mul %x, %turned : !rows
  %biases = hs.broadcast %bias : !hs.tensor<[8], f32> -> !rows
  %y = hs.add %product, %biases : !rows
  return %y : !rows
}

// -----

// What the types leave open is checked by the host.
// CHECK-LABEL: func.func @main
// CHECK: plan.check <{{.*}}>, "hs.broadcast {{.*}} n is neither 1 nor 3"
// CHECK: plan.check <n at_most 9>, "hs.require {{.*}} too long"
func.func @main(%x: !hs.tensor<[n], f32>) -> !hs.tensor<[3], f32> {
  %y = hs.broadcast %x : !hs.tensor<[n], f32> -> !hs.tensor<[3], f32>
  hs.require <n at_most 9>, "too long"
  return %y : !hs.tensor<[3], f32>
}

// -----

// Unsigned integers become signless, and the op says how to read them.
// CHECK-LABEL: func.func @main(%arg0: tensor<4xi8>
// CHECK: arith.maxui
func.func @main(%x: !hs.tensor<[4], ui8>) -> !hs.tensor<[1], ui8> {
  %y = hs.reduce max %x over [0] : !hs.tensor<[4], ui8> -> !hs.tensor<[1], ui8>
  return %y : !hs.tensor<[1], ui8>
}

// -----

// Sums of narrow floats are carried out in f32.
// CHECK-LABEL: func.func @main
// CHECK: iterator_types = ["parallel", "parallel", "reduction"]
// CHECK: arith.mulf {{.*}} : f32
// CHECK: arith.truncf {{.*}} fastmath<contract> : f32 to f16
func.func @main(%a: !hs.tensor<[n, n], f16>) -> !hs.tensor<[n, n], f16> {
  %y = hs.dot %a, %a : (!hs.tensor<[n, n], f16>, !hs.tensor<[n, n], f16>) -> !hs.tensor<[n, n], f16>
  return %y : !hs.tensor<[n, n], f16>
}

// -----

// Submodules are inlined, with their symbols replaced by the caller's.
// CHECK-LABEL: func.func @main
// CHECK: plan.select {{\[}}[#hs.condition<n equals 2>], [#hs.condition<n at_most 7>]]
// CHECK: arith.negf
// CHECK: plan.size <n>
// CHECK: math.exp
// CHECK-NOT: @two
// CHECK: module
func.func @main(%x: !hs.tensor<[n], f32>) -> !hs.tensor<[n], f32> {
  %r = hs.select_module [@two, @few](%x) : (!hs.tensor<[n], f32>) -> tuple<!hs.tensor<[n], f32>>
  %y = hs.get_tuple_elem %r[0] : tuple<!hs.tensor<[n], f32>>
  return %y : !hs.tensor<[n], f32>
}

func.func @two(%x: !hs.tensor<[2], f32>) -> !hs.tensor<[2], f32> {
  %y = hs.neg %x : !hs.tensor<[2], f32>
  return %y : !hs.tensor<[2], f32>
}

func.func @few(%x: !hs.tensor<[m], f32>) -> !hs.tensor<[m], f32>
    attributes {hs.dims = {m = #hs.range<0, 7>}} {
  %y = hs.exp %x : !hs.tensor<[m], f32>
  return %y : !hs.tensor<[m], f32>
}

// -----

// Rows of 3 elements are padded, so that each starts aligned.
// CHECK-LABEL: func.func @main
// CHECK: %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0] high[0, 13]
// CHECK: plan.repeat carrying() over(%[[PADDED]]) arguments [#hs<size_list[3]>] shapes [#hs<size_list[t, 16]>]
func.func @main(%x: !hs.tensor<[t, 3], f32>) -> !hs.tensor<[t, 3], f32> {
  %y = hs.loop carrying() over(%x) : (!hs.tensor<[t, 3], f32>) -> !hs.tensor<[t, 3], f32> {
  ^step(%row: !hs.tensor<[3], f32>):
    hs.yield %row : !hs.tensor<[3], f32>
  }
  return %y : !hs.tensor<[t, 3], f32>
}

// -----

// expected-error @+1 {{needs a body}}
module {
  func.func private @main(!hs.tensor<[2], f32>)
}

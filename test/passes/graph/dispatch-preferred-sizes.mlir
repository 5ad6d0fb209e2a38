// RUN: hotshape-opt %s --split-input-file --hs-dispatch-preferred-sizes --hs-dispatch-preferred-sizes | FileCheck %s
// RUN: hotshape-opt %s --split-input-file --hs-dispatch-preferred-sizes=max-submodules=1 | FileCheck %s --check-prefix=ONE

// CHECK-LABEL: func.func @main(%arg0: !hs.tensor<[batch, n], f32> {hs.name = "x"})
// CHECK-SAME: hs.dims = {batch = #hs.range<1, 4096>, n = #hs.range<1, ?>}
// CHECK-NEXT: %[[R:.+]] = hs.select_module [@main_1, @main_8, @main_any](%arg0)
// CHECK-NEXT: %[[Y:.+]] = hs.get_tuple_elem %[[R]][0]
// CHECK-NEXT: return %[[Y]]
// CHECK: func.func private @main_1(%arg0: !hs.tensor<[1, n], f32>
// CHECK-SAME: hs.dims = {n = #hs.range<1, ?>}
// CHECK: func.func private @main_8(%arg0: !hs.tensor<[8, n], f32>
// CHECK-NEXT: hs.require <8 at_most n>
// CHECK-NEXT: hs.pad %arg0 before [0, 8] {{.*}} -> !hs.tensor<[8, n + 8], f32>
// CHECK: func.func private @main_any(%arg0: !hs.tensor<[batch, n], f32>
// ONE: hs.select_module [@main_1, @main_any]
func.func @main(%x: !hs.tensor<[batch, n], f32> {hs.name = "x"}) -> !hs.tensor<[batch, batch + n], f32>
    attributes {hs.dims = {batch = #hs.range<1, 4096, preferred [1, 8, 1]>, n = #hs.range<1, ?>}} {
  hs.require <batch at_most n>, "too wide"
  %y = hs.pad %x before [0, batch] after [0, 0] fill(0.0 : f32)
      : !hs.tensor<[batch, n], f32> -> !hs.tensor<[batch, batch + n], f32>
  return %y : !hs.tensor<[batch, batch + n], f32>
}

// -----

// The reshape must fail for 3, which is the fallback's to report.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: hs.select_module [@main_4, @main_any]
// CHECK-NOT: @main_3
func.func @main(%x: !hs.tensor<[n], f32>) -> !hs.tensor<[n floordiv 2, 2], f32>
    attributes {hs.dims = {n = #hs.range<0, 8, preferred [3, 4]>}} {
  %y = hs.reshape %x : !hs.tensor<[n], f32> -> !hs.tensor<[n floordiv 2, 2], f32>
  return %y : !hs.tensor<[n floordiv 2, 2], f32>
}

// -----

// CHECK-LABEL: func.func @main
// CHECK-NOT: hs.select_module
func.func @main(%x: !hs.tensor<[n], f32>) -> !hs.tensor<[n], f32>
    attributes {hs.dims = {n = #hs.range<1, 4>}} {
  return %x : !hs.tensor<[n], f32>
}

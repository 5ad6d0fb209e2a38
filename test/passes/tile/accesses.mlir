// RUN: hotshape-opt %s --split-input-file --verify-diagnostics --tile-to-vector | FileCheck %s

!tile = tensor<256x1xf32, #tile.layout<"r4:0 t64:0">>
!buffer = !tile.buffer<f32>

// Contiguous, aligned registers are one access, and strided ones an access each.
// CHECK-LABEL: gpu.func @widths
// CHECK: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// CHECK: arith.negf {{.*}} : vector<4xf32>
// CHECK-COUNT-4: llvm.store {{.*}} : f32, !llvm.ptr<1>
func.func @widths(%x: !buffer, %y: !buffer) attributes {tile.kernel = #tile.kernel<chip = "gfx942",
    variant = "", indexBits = 32, threads = 64, blocks = <1>, cycles = <0>, sizes = {}>} {
  %values = tile.load %x[<i>] if [] with [] : !buffer -> !tile
  %negated = arith.negf %values : !tile
  tile.store %negated to %y[<3 * i>] if [] with [] : !tile to !buffer
  return
}

// -----

// expected-error @+1 {{the kernel has no size 'n'}}
func.func @unknown_size() attributes {tile.kernel = #tile.kernel<chip = "gfx942", variant = "",
    indexBits = 32, threads = 64, blocks = <n>, cycles = <0>, sizes = {}>} {
  return
}

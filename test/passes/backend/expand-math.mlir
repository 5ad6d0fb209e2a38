// RUN: hotshape-opt %s --hs-expand-math=chip=avx512 | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: hotshape-opt %s --hs-expand-math=chip=sm_80 | FileCheck %s --check-prefixes=CHECK,NVIDIA

// CHECK-LABEL: @relu_is_one_comparison
// CHECK-SAME: (%[[X:.+]]: vector<16xf32>)
// CPU: %[[BELOW:.+]] = llvm.fcmp "olt" %[[X]], %[[ZERO:.+]] :
// CPU-NEXT: %[[Y:.+]] = llvm.select %[[BELOW]], %[[ZERO]], %[[X]]
// NVIDIA: %[[Y:.+]] = arith.maximumf
// CHECK-NEXT: return %[[Y]]
func.func @relu_is_one_comparison(%x: vector<16xf32>) -> vector<16xf32> {
  %zero = arith.constant dense<0.0> : vector<16xf32>
  %y = arith.maximumf %zero, %x : vector<16xf32>
  return %y : vector<16xf32>
}

// CHECK-LABEL: @halves_are_computed_in_f32
// CHECK: llvm.fpext
// CPU: llvm.x86.avx512.mask.scalef.ps.512
// NVIDIA: llvm.nvvm.ex2.approx
// CHECK: llvm.fptrunc
func.func @halves_are_computed_in_f32(%x: vector<16xf16>) -> vector<16xf16> {
  %y = math.exp %x : vector<16xf16>
  return %y : vector<16xf16>
}

// CHECK-LABEL: @only_sums_fuse
// CHECK-NEXT: arith.mulf %{{.+}}, %{{[^ ]+}} : f32
// CHECK-NEXT: arith.subf %{{.+}}, %{{[^ ]+}} : f32
// CHECK-NEXT: arith.mulf {{.*}} fastmath<contract>
// CHECK-NEXT: arith.addf {{.*}} fastmath<contract>
func.func @only_sums_fuse(%x: f32, %y: f32) -> f32 {
  %scaled = arith.mulf %x, %y : f32
  %difference = arith.subf %scaled, %y : f32
  %product = arith.mulf %difference, %y : f32
  %sum = arith.addf %product, %x : f32
  return %sum : f32
}

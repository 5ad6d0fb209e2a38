// RUN: hotshape-opt %s --hs-to-rocdl=chip=gfx942 | FileCheck %s --check-prefixes=CHECK,AMD
// RUN: hotshape-opt %s --hs-to-nvvm=chip=sm_80 | FileCheck %s --check-prefixes=CHECK,NVIDIA
// RUN: hotshape-opt %s --hs-to-llvm | FileCheck %s
// RUN: not hotshape-opt %s --hs-to-nvvm=chip=gfx942 2>&1 | FileCheck %s --check-prefix=WRONG

// Each phase reads the text of the one before it, in both of MLIR's forms.
// DEFINE: %{chip} = gfx942
// DEFINE: %{tiles} = hotshape-opt %s --hs-to-linalg=chip=%{chip} | hotshape-opt --plan-fuse-kernels \
// DEFINE:   | hotshape-opt --plan-generate-kernels=chip=%{chip}
// RUN: %{tiles} | hotshape-opt --tile-to-vector | FileCheck %s --check-prefix=VECTORS
// REDEFINE: %{chip} = sm_90a
// RUN: %{tiles} --mlir-print-op-generic | hotshape-opt --tile-to-vector | FileCheck %s --check-prefix=VECTORS

// CHECK: llvm.func @contract_0
// AMD: rocdl.mfma
// NVIDIA: mma.sync
// CHECK: llvm.func @reduce_1
// WRONG: hs-to-nvvm cannot compile for gfx942
// VECTORS: gpu.func @contract_0
// VECTORS: gpu.func @reduce_1
func.func @main(%a: !hs.tensor<[m, 256], f16>, %b: !hs.tensor<[256, 256], f16>) -> !hs.tensor<[m, 256], f16> {
  %product = hs.dot %a, %b : (!hs.tensor<[m, 256], f16>, !hs.tensor<[256, 256], f16>) -> !hs.tensor<[m, 256], f16>
  %y = hs.softmax %product along 1 : !hs.tensor<[m, 256], f16>
  return %y : !hs.tensor<[m, 256], f16>
}

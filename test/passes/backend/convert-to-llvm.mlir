// RUN: hotshape-opt %s --hs-backend=chip=gfx942 | FileCheck %s --check-prefixes=CHECK,AMD,CDNA
// RUN: hotshape-opt %s --hs-backend=chip=gfx1201 | FileCheck %s --check-prefixes=CHECK,AMD,RDNA
// RUN: hotshape-opt %s --hs-backend=chip=sm_90a | FileCheck %s --check-prefixes=CHECK,NVIDIA
// RUN: not hotshape-opt %s --hs-backend=chip=gfx9999 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: error: unknown chip 'gfx9999'

// CHECK: module attributes {test.outer}
// CHECK: llvm.func @kernel
// AMD-SAME: rocdl.reqd_work_group_size = array<i32: 128, 1, 1>
// NVIDIA-SAME: nvvm.maxntid = array<i32: 128, 1, 1>
// CHECK-SAME: test.inner
// AMD: rocdl.workitem.id.x
// NVIDIA: nvvm.read.ptx.sreg.tid.x
// CHECK: llvm.cond_br
// CHECK: llvm.intr.maxnum
// CHECK: llvm.intr.fmuladd
// CDNA: rocdl.ds_swizzle
// RDNA: rocdl.update.dpp
// NVIDIA: nvvm.shfl.sync bfly
// CHECK-NOT: unrealized_conversion_cast
module attributes {test.outer} {
  gpu.module @kernels {
    gpu.func @kernel(%buffer: !llvm.ptr<1>, %count: i64) kernel
        attributes {known_block_size = array<i32: 128, 1, 1>, test.inner} {
      %thread = gpu.thread_id x
      %end = arith.index_cast %count : i64 to index
      %step = arith.constant 128 : index
      %zeros = arith.constant dense<0.0> : vector<4xf32>
      %sums = scf.for %i = %thread to %end step %step iter_args(%sum = %zeros) -> vector<4xf32> {
        %wide = llvm.load %buffer : !llvm.ptr<1> -> vector<16xf16>
        %floats = vector.bitcast %wide : vector<16xf16> to vector<8xf32>
        %half = vector.extract_strided_slice %floats {offsets = [4], sizes = [4], strides = [1]}
            : vector<8xf32> to vector<4xf32>
        %larger = arith.maxnumf %half, %sum : vector<4xf32>
        %next = vector.fma %half, %larger, %sum : vector<4xf32>
        scf.yield %next : vector<4xf32>
      }
      %parts:4 = vector.to_elements %sums : vector<4xf32>
      %distance = arith.constant 4 : i32
      %width = arith.constant 32 : i32
      %other, %valid = gpu.shuffle xor %parts#1, %distance, %width : f32
      %pair = vector.from_elements %other, %parts#3 : vector<2xf32>
      %same = vector.broadcast %other : f32 to vector<4xf32>
      %mixed = vector.insert_strided_slice %pair, %same {offsets = [2], strides = [1]}
          : vector<2xf32> into vector<4xf32>
      %indices = vector.step : vector<4xindex>
      %integers = arith.index_cast %indices : vector<4xindex> to vector<4xi32>
      %isFirst = arith.cmpi ult, %thread, %step : index
      %chosen = scf.if %isFirst -> vector<4xf32> {
        llvm.store %integers, %buffer : vector<4xi32>, !llvm.ptr<1>
        scf.yield %mixed : vector<4xf32>
      } else {
        %nothing = ub.poison : vector<4xf32>
        scf.yield %nothing : vector<4xf32>
      }
      gpu.barrier
      llvm.store %chosen, %buffer : vector<4xf32>, !llvm.ptr<1>
      gpu.return
    }
  }
}

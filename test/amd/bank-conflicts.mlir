// In the main loop of an aligned product, with k contiguous in neither, one or both operands, no LDS
// cycle is lost to a bank conflict. Tiles of 128 and of 64 are read in different ways.

// DEFINE: %{chip} =
// DEFINE: %{verify} = env ROCM_PATH=%simulated_rocm HOTSHAPE_SIMULATOR_COUNTS=1 \
// DEFINE:   HOTSHAPE_SIMULATOR_CHIP=%{chip} HOTSHAPE_SIMULATOR_UNITS=1 \
// DEFINE:   hotshape verify %s --target hip --no-cache 2>&1 \
// DEFINE:   | FileCheck %s --implicit-check-not='lost={{[1-9].*}}elsewhere'

// REDEFINE: %{chip} = gfx942
// RUN: %{verify}
// REDEFINE: %{chip} = gfx950
// RUN: %{verify}
// REDEFINE: %{chip} = gfx1100
// RUN: %{verify}
// REDEFINE: %{chip} = gfx1201
// RUN: %{verify}

// CHECK-COUNT-4: main loop: matrix={{[1-9][0-9]*}} lds_read={{[1-9][0-9]*}} lost=0 lds_write={{[1-9][0-9]*}} lost=0;

!large = !hs.tensor<[128, 128], f16>
!wide = !hs.tensor<[64, 256], f16>
!tall = !hs.tensor<[256, 64], f16>
!small = !hs.tensor<[64, 64], f16>

func.func @main(%a: !hs.tensor<[128, 256], f16>, %b: !hs.tensor<[256, 128], f16>, %c: !wide, %d: !tall)
    -> (!large, !large, !large, !small) {
  %at = hs.transpose %a permutation [1, 0] : !hs.tensor<[128, 256], f16> -> !hs.tensor<[256, 128], f16>
  %bt = hs.transpose %b permutation [1, 0] : !hs.tensor<[256, 128], f16> -> !hs.tensor<[128, 256], f16>
  %one = hs.dot %a, %b : (!hs.tensor<[128, 256], f16>, !hs.tensor<[256, 128], f16>) -> !large
  %both = hs.dot %a, %at : (!hs.tensor<[128, 256], f16>, !hs.tensor<[256, 128], f16>) -> !large
  %neither = hs.dot %bt, %b : (!hs.tensor<[128, 256], f16>, !hs.tensor<[256, 128], f16>) -> !large
  %narrow = hs.dot %c, %d : (!wide, !tall) -> !small
  return %one, %both, %neither, %narrow : !large, !large, !large, !small
}

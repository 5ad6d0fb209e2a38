// Sums that are rounded and widened again go in pairs, or the assembler runs each wgmma alone.
// RUN: rm -rf %t && hotshape compile %s --target sm_90a -o %t.hsb --dump-dir %t --no-cache
// RUN: grep -q cvt.rn.f16x2.f32 %t/contract*/kernel.ptx
// RUN: not grep cvt.rn.f16.f32 %t/contract*/kernel.ptx
!a = !hs.tensor<[8192, 768], f16>
!b = !hs.tensor<[768, 3072], f16>
!c = !hs.tensor<[8192, 3072], f16>
!wide = !hs.tensor<[8192, 3072], f32>
func.func @main(%a: !a, %b: !b) -> !c {
  %c = hs.dot %a, %b : (!a, !b) -> !c
  %wide = hs.convert %c : !c -> !wide
  %active = hs.sigmoid %wide : !wide
  %y = hs.convert %active : !wide -> !c
  return %y : !c
}

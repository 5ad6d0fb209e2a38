// RUN: hotshape-opt %s --hs-narrow-precision=type=f16 | FileCheck %s

// Of two branches that are added, the earlier is stored, and so is rounded. The later is not.
// CHECK-LABEL: func.func @main
// CHECK: %[[EARLIER:.+]] = hs.tanh
// CHECK-NEXT: %[[ROUNDED:.+]] = hs.convert %[[EARLIER]] {{.*}}f16>
// CHECK-NEXT: %[[WIDENED:.+]] = hs.convert %[[ROUNDED]] {{.*}}f32>
// CHECK: %[[LATER:.+]] = hs.sigmoid
// CHECK-NEXT: hs.add %[[LATER]], %[[WIDENED]]
!x = !hs.tensor<[8, 8], f32>
func.func @main(%x: !x, %v: !x, %w: !x) -> !x {
  %0 = hs.dot %x, %v : (!x, !x) -> !x
  %earlier = hs.tanh %0 : !x
  %1 = hs.dot %x, %w : (!x, !x) -> !x
  %later = hs.sigmoid %1 : !x
  %y = hs.add %later, %earlier : !x
  return %y : !x
}

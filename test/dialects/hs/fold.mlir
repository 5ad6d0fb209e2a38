// RUN: hotshape-opt %s --canonicalize | FileCheck %s

!rows = !hs.tensor<[n, 8], f32>
!one = !hs.tensor<[1], i64>
!two = !hs.tensor<[2], i64>

// CHECK-LABEL: @identity_views
// CHECK-NEXT: return %arg0
func.func @identity_views(%x: !rows, %none: !hs.tensor<[0, 8], f32>) -> !rows {
  %0 = hs.transpose %x permutation [0, 1] : !rows -> !rows
  %1 = hs.broadcast %0 : !rows -> !rows
  %2 = hs.reshape %1 : !rows -> !rows
  %3 = hs.slice %2 starts [0, 0] steps [1, 1] : !rows -> !rows
  %4 = hs.pad %3 before [0, 0] after [0, 0] fill(1.0 : f32) : !rows -> !rows
  %5 = hs.concat %none, %4 along 0 : (!hs.tensor<[0, 8], f32>, !rows) -> !rows
  %6 = hs.convert %5 : !rows -> !rows
  return %6 : !rows
}

// CHECK-LABEL: @transposes_compose
// CHECK-NEXT: hs.transpose %arg0 permutation [2, 1, 0]
// CHECK-NEXT: return
func.func @transposes_compose(%x: !hs.tensor<[2, 3, 4], f32>) -> !hs.tensor<[4, 3, 2], f32> {
  %0 = hs.transpose %x permutation [1, 2, 0] : !hs.tensor<[2, 3, 4], f32> -> !hs.tensor<[3, 4, 2], f32>
  %1 = hs.transpose %0 permutation [1, 0, 2] : !hs.tensor<[3, 4, 2], f32> -> !hs.tensor<[4, 3, 2], f32>
  return %1 : !hs.tensor<[4, 3, 2], f32>
}

// CHECK-LABEL: @reshapes_and_broadcasts_compose
// CHECK-NEXT: hs.broadcast %arg0 : {{.*}} -> !hs.tensor<[3, 2, n, 8], f32>
// CHECK-NEXT: return
func.func @reshapes_and_broadcasts_compose(%x: !rows) -> !hs.tensor<[3, 2, n, 8], f32> {
  %0 = hs.reshape %x : !rows -> !hs.tensor<[8 * n], f32>
  %1 = hs.reshape %0 : !hs.tensor<[8 * n], f32> -> !rows
  %2 = hs.broadcast %1 : !rows -> !hs.tensor<[2, n, 8], f32>
  %3 = hs.broadcast %2 : !hs.tensor<[2, n, 8], f32> -> !hs.tensor<[3, 2, n, 8], f32>
  return %3 : !hs.tensor<[3, 2, n, 8], f32>
}

// CHECK-LABEL: @an_unproved_reshape_keeps_its_check
// CHECK-COUNT-2: hs.reshape
func.func @an_unproved_reshape_keeps_its_check(%x: !rows) -> !rows {
  %0 = hs.reshape %x : !rows -> !hs.tensor<[16], f32>
  %1 = hs.reshape %0 : !hs.tensor<[16], f32> -> !rows
  return %1 : !rows
}

// CHECK-LABEL: @slices_compose
// CHECK-NEXT: hs.slice %arg0 starts [0, 5] steps [1, -4]
// CHECK-NEXT: return
func.func @slices_compose(%x: !rows) -> !hs.tensor<[n, 2], f32> {
  %0 = hs.slice %x starts [0, 7] steps [1, -2] : !rows -> !hs.tensor<[n, 4], f32>
  %1 = hs.slice %0 starts [0, 1] steps [1, 2] : !hs.tensor<[n, 4], f32> -> !hs.tensor<[n, 2], f32>
  return %1 : !hs.tensor<[n, 2], f32>
}

// CHECK-LABEL: @exact_identities
// CHECK-NEXT: return %arg0
func.func @exact_identities(%x: !hs.tensor<[2], f16>, %other: !hs.tensor<[2], f16>) -> !hs.tensor<[2], f16> {
  %one = hs.literal dense<1.0> : tensor<2xf16>
  %zero = hs.literal dense<0.0> : tensor<2xf16>
  %minusZero = hs.literal dense<-0.0> : tensor<2xf16>
  %no = hs.literal dense<false> : tensor<2xi1>
  %0 = hs.mul %one, %x : !hs.tensor<[2], f16>
  %1 = hs.div %0, %one : !hs.tensor<[2], f16>
  %2 = hs.pow %1, %one : !hs.tensor<[2], f16>
  %3 = hs.sub %2, %zero : !hs.tensor<[2], f16>
  %4 = hs.add %3, %minusZero : !hs.tensor<[2], f16>
  %5 = hs.max %4, %4 : !hs.tensor<[2], f16>
  %6 = hs.neg %5 : !hs.tensor<[2], f16>
  %7 = hs.neg %6 : !hs.tensor<[2], f16>
  %8 = hs.select %no, %other, %7 : !hs.tensor<[2], f16>
  %9 = hs.convert %8 : !hs.tensor<[2], f16> -> !hs.tensor<[2], f32>
  %10 = hs.convert %9 : !hs.tensor<[2], f32> -> !hs.tensor<[2], f16>
  return %10 : !hs.tensor<[2], f16>
}

// CHECK-LABEL: @inexact_identities_stay
// CHECK: hs.add
// CHECK-NEXT: hs.mul
// CHECK-COUNT-2: hs.convert
func.func @inexact_identities_stay(%x: !hs.tensor<[2], f32>) -> !hs.tensor<[2], f32> {
  %zero = hs.literal dense<0.0> : tensor<2xf32>
  %0 = hs.add %x, %zero : !hs.tensor<[2], f32>
  %1 = hs.mul %0, %zero : !hs.tensor<[2], f32>
  %2 = hs.convert %1 : !hs.tensor<[2], f32> -> !hs.tensor<[2], f16>
  %3 = hs.convert %2 : !hs.tensor<[2], f16> -> !hs.tensor<[2], f32>
  return %3 : !hs.tensor<[2], f32>
}

// CHECK-LABEL: @shape_arithmetic
// CHECK-NEXT: %[[S:.+]] = hs.sizes [4 * n, 4]
// CHECK-NEXT: return %[[S]]
func.func @shape_arithmetic(%x: !rows) -> !two {
  %shape = hs.shape_of %x : !rows -> !two
  %first = hs.literal dense<-2> : tensor<i64>
  %n = hs.gather %shape, %first along 0 : (!two, !hs.tensor<[], i64>) -> !hs.tensor<[], i64>
  %rows = hs.reshape %n : !hs.tensor<[], i64> -> !one
  %columns = hs.slice %shape starts [1] steps [1] : !two -> !one
  %count = hs.mul %rows, %columns : !one
  %joined = hs.concat %count, %columns along 0 : (!one, !one) -> !two
  %divisor = hs.literal dense<2> : tensor<i64>
  %divisors = hs.broadcast %divisor : !hs.tensor<[], i64> -> !two
  %halves = hs.div %joined, %divisors : !two
  return %halves : !two
}

// CHECK-LABEL: @a_proved_comparison_selects
// CHECK-NEXT: %[[S:.+]] = hs.sizes [n, 1]
// CHECK-NEXT: return %[[S]]
func.func @a_proved_comparison_selects(%x: !rows) -> !two {
  %wanted = hs.sizes [n, -1] : !two
  %unset = hs.literal dense<-1> : tensor<2xi64>
  %ones = hs.literal dense<1> : tensor<2xi64>
  %isUnset = hs.equal %wanted, %unset : !two
  %shape = hs.select %isUnset, %ones, %wanted : !two
  return %shape : !two
}

// CHECK-LABEL: @an_open_comparison_becomes_an_expression
// CHECK-NEXT: %[[S:.+]] = hs.sizes [min(
// CHECK-NEXT: return %[[S]]
func.func @an_open_comparison_becomes_an_expression(%x: !rows) -> !one {
  %n = hs.sizes [n] : !one
  %four = hs.literal dense<4> : tensor<1xi64>
  %isLong = hs.greater %n, %four : !one
  %flag = hs.convert %isLong : !hs.tensor<[1], i1> -> !one
  return %flag : !one
}

// CHECK-LABEL: @overflow_does_not_fold
// CHECK: hs.add
func.func @overflow_does_not_fold() -> !one {
  %greatest = hs.literal dense<9223372036854775807> : tensor<1xi64>
  %sum = hs.add %greatest, %greatest : !one
  return %sum : !one
}

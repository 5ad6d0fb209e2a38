// RUN: hotshape-opt %s | hotshape-opt | FileCheck %s
// RUN: hotshape-opt %s --mlir-print-op-generic | hotshape-opt | FileCheck %s

// CHECK: module attributes {hs.version = 1 : i64}
module attributes {hs.version = 1} {

// CHECK-LABEL: @sizes_are_normalized
// CHECK-SAME: !hs.tensor<[a, f32, "past + 1", "min"], f16>
// CHECK-SAME: !hs.tensor<[a * f32 + a, 2 * a - 1, min(a, 3), "past + 1" mod 4], i1>
// CHECK-SAME: hs.dims = {a = #hs.range<1, ?>, "past + 1" = #hs.range<0, 9, preferred [2, 4]>}
// CHECK-SAME: size = #hs.size<a + 1>
func.func @sizes_are_normalized(
    %x: !hs.tensor<[a, f32, "past + 1", "min"], f16>,
    %y: !hs.tensor<[a*(f32+1), a-1+a, min(3, a), ("past + 1" + 8) mod 4], i1>)
    attributes {hs.dims = {a = #hs.range<1, ?>, "past + 1" = #hs.range<0, 9, preferred [2, 4]>},
                size = #hs.size<1 + a>} {
  return
}

// CHECK-LABEL: @every_op
func.func @every_op(%x: !hs.tensor<[n, 8], f32>, %signal: !hs.tensor<[n, 4, t], f32>) {
  // CHECK-NEXT: %0 = hs.add %arg0, %arg0 : !hs.tensor<[n, 8], f32>
  %0 = hs.add %x, %x : !hs.tensor<[n, 8], f32>
  // CHECK-NEXT: %1 = hs.less %arg0, %arg0 : !hs.tensor<[n, 8], f32>
  %1 = hs.less %x, %x : !hs.tensor<[n, 8], f32>
  // CHECK-NEXT: %2 = hs.select %1, %arg0, %0 : !hs.tensor<[n, 8], f32>
  %2 = hs.select %1, %x, %0 : !hs.tensor<[n, 8], f32>
  // CHECK-NEXT: %3 = hs.convert %arg0 : !hs.tensor<[n, 8], f32> -> !hs.tensor<[n, 8], i64>
  %3 = hs.convert %x : !hs.tensor<[n, 8], f32> -> !hs.tensor<[n, 8], i64>
  // CHECK-NEXT: %4 = hs.transpose %arg0 permutation [1, 0] : !hs.tensor<[n, 8], f32> -> !hs.tensor<[8, n], f32>
  %4 = hs.transpose %x permutation [1, 0] : !hs.tensor<[n, 8], f32> -> !hs.tensor<[8, n], f32>
  // CHECK-NEXT: %5 = hs.dot %arg0, %4 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[8, n], f32>) -> !hs.tensor<[n, n], f32>
  %5 = hs.dot %x, %4 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[8, n], f32>) -> !hs.tensor<[n, n], f32>
  // CHECK-NEXT: %6 = hs.literal dense<2.000000e+00> : tensor<6x2x3xf32>
  %6 = hs.literal dense<2.000000e+00> : tensor<6x2x3xf32>
  // CHECK-NEXT: %7 = hs.convolution %arg1, %6 strides [2] dilations [1] pads [1, 1] groups 2 : (!hs.tensor<[n, 4, t], f32>, !hs.tensor<[6, 2, 3], f32>) -> !hs.tensor<[n, 6, (t + 1) floordiv 2], f32>
  %7 = hs.convolution %signal, %6 strides [2] dilations [1] pads [1, 1] groups 2 : (!hs.tensor<[n, 4, t], f32>, !hs.tensor<[6, 2, 3], f32>) -> !hs.tensor<[n, 6, (t + 1) floordiv 2], f32>
  // CHECK-NEXT: %8 = hs.pool max %arg1 window [3] strides [1] dilations [1] pads [0, 0] : !hs.tensor<[n, 4, t], f32> -> !hs.tensor<[n, 4, max(t - 2, 0)], f32>
  %8 = hs.pool max %signal window [3] strides [1] dilations [1] pads [0, 0] : !hs.tensor<[n, 4, t], f32> -> !hs.tensor<[n, 4, max(t - 2, 0)], f32>
  // CHECK-NEXT: %9 = hs.pool average %8 window [3] strides [1] dilations [1] pads [0, 0] count_include_pad : !hs.tensor<[n, 4, max(t - 2, 0)], f32> -> !hs.tensor<[n, 4, max(t - 4, 0)], f32>
  %9 = hs.pool average %8 window [3] strides [1] dilations [1] pads [0, 0] count_include_pad : !hs.tensor<[n, 4, max(t - 2, 0)], f32> -> !hs.tensor<[n, 4, max(t - 4, 0)], f32>
  // CHECK-NEXT: %10 = hs.pool max %arg1 window [2] strides [2] dilations [1] pads [0, 0] ceil_mode : !hs.tensor<[n, 4, t], f32> -> !hs.tensor<[n, 4, (t + 1) floordiv 2], f32>
  %10 = hs.pool max %signal window [2] strides [2] dilations [1] pads [0, 0] ceil_mode : !hs.tensor<[n, 4, t], f32> -> !hs.tensor<[n, 4, (t + 1) floordiv 2], f32>
  // CHECK-NEXT: %11 = hs.reduce mean %arg0 over [-1, 0] : !hs.tensor<[n, 8], f32> -> !hs.tensor<[1, 1], f32>
  %11 = hs.reduce mean %x over [-1, 0] : !hs.tensor<[n, 8], f32> -> !hs.tensor<[1, 1], f32>
  // CHECK-NEXT: %12 = hs.argmax %arg0 along -2 select_last_index : !hs.tensor<[n, 8], f32> -> !hs.tensor<[1, 8], i64>
  %12 = hs.argmax %x along -2 select_last_index : !hs.tensor<[n, 8], f32> -> !hs.tensor<[1, 8], i64>
  // CHECK-NEXT: %13 = hs.argmin %arg0 along 1 : !hs.tensor<[n, 8], f32> -> !hs.tensor<[n, 1], i64>
  %13 = hs.argmin %x along 1 : !hs.tensor<[n, 8], f32> -> !hs.tensor<[n, 1], i64>
  // CHECK-NEXT: %14 = hs.softmax %arg0 along 1 log : !hs.tensor<[n, 8], f32>
  %14 = hs.softmax %x along 1 log : !hs.tensor<[n, 8], f32>
  // CHECK-NEXT: %15 = hs.normalize rms %arg0 over [1] epsilon 1.000000e-05 : !hs.tensor<[n, 8], f32>
  %15 = hs.normalize rms %x over [1] epsilon 1.000000e-05 : !hs.tensor<[n, 8], f32>
  // CHECK-NEXT: %16 = hs.attention %arg0, %arg0, %arg0 bias %5 scale 1.250000e-01 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>, !hs.tensor<[n, n], f32>) -> !hs.tensor<[n, 8], f32>
  %16 = hs.attention %x, %x, %x bias %5 scale 1.250000e-01 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>, !hs.tensor<[n, n], f32>) -> !hs.tensor<[n, 8], f32>
  // CHECK-NEXT: %17 = hs.broadcast %arg0 : !hs.tensor<[n, 8], f32> -> !hs.tensor<[2, t, 8], f32>
  %17 = hs.broadcast %x : !hs.tensor<[n, 8], f32> -> !hs.tensor<[2, t, 8], f32>
  // CHECK-NEXT: %18 = hs.reshape %arg0 : !hs.tensor<[n, 8], f32> -> !hs.tensor<[2 * n, 4], f32>
  %18 = hs.reshape %x : !hs.tensor<[n, 8], f32> -> !hs.tensor<[2 * n, 4], f32>
  // CHECK-NEXT: %19 = hs.slice %arg0 starts [n - 1, 2] steps [-1, 2] : !hs.tensor<[n, 8], f32> -> !hs.tensor<[n, 3], f32>
  %19 = hs.slice %x starts [n - 1, 2] steps [-1, 2] : !hs.tensor<[n, 8], f32> -> !hs.tensor<[n, 3], f32>
  // CHECK-NEXT: %20 = hs.concat %arg0, %0 along 0 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>) -> !hs.tensor<[2 * n, 8], f32>
  %20 = hs.concat %x, %0 along 0 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>) -> !hs.tensor<[2 * n, 8], f32>
  // CHECK-NEXT: %21 = hs.pad %arg0 before [0, 1] after [t, 2] fill(1.000000e+00 : f32) : !hs.tensor<[n, 8], f32> -> !hs.tensor<[n + t, 11], f32>
  %21 = hs.pad %x before [0, 1] after [t, 2] fill(1.000000e+00 : f32) : !hs.tensor<[n, 8], f32> -> !hs.tensor<[n + t, 11], f32>
  // CHECK-NEXT: %22 = hs.gather %arg0, %13 along 1 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 1], i64>) -> !hs.tensor<[n, n, 1], f32>
  %22 = hs.gather %x, %13 along 1 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 1], i64>) -> !hs.tensor<[n, n, 1], f32>
  // CHECK-NEXT: %23 = hs.gather_elements %arg0, %13 along 1 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 1], i64>) -> !hs.tensor<[n, 1], f32>
  %23 = hs.gather_elements %x, %13 along 1 : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 1], i64>) -> !hs.tensor<[n, 1], f32>
  // CHECK-NEXT: %24 = hs.iota along 0 : !hs.tensor<[t], ui8>
  %24 = hs.iota along 0 : !hs.tensor<[t], ui8>
  // CHECK-NEXT: %25 = hs.sizes [n * t, -1] : !hs.tensor<[2], i64>
  %25 = hs.sizes [n * t, -1] : !hs.tensor<[2], i64>
  // CHECK-NEXT: %26 = hs.shape_of %arg0 : !hs.tensor<[n, 8], f32> -> !hs.tensor<[2], i64>
  %26 = hs.shape_of %x : !hs.tensor<[n, 8], f32> -> !hs.tensor<[2], i64>
  // CHECK-NEXT: hs.require <n mod 2 equals 0>, "n is even"
  hs.require <n mod 2 equals 0>, "n is even"
  // CHECK-NEXT: %27 = hs.select_module [@callee](%arg0) : (!hs.tensor<[n, 8], f32>) -> tuple<!hs.tensor<[n, 8], f32>>
  %27 = hs.select_module [@callee](%x) : (!hs.tensor<[n, 8], f32>) -> tuple<!hs.tensor<[n, 8], f32>>
  // CHECK-NEXT: %28 = hs.get_tuple_elem %27[0] : tuple<!hs.tensor<[n, 8], f32>>
  %28 = hs.get_tuple_elem %27[0] : tuple<!hs.tensor<[n, 8], f32>>
  // CHECK-NEXT: %29 = hs.scan prod %arg0 along 1 exclusive reverse : !hs.tensor<[n, 8], f32>
  %29 = hs.scan prod %x along 1 exclusive reverse : !hs.tensor<[n, 8], f32>
  // CHECK-NEXT: %30 = hs.top_k <t> of %arg0 along 0 smallest : !hs.tensor<[n, 8], f32> -> !hs.tensor<[t, 8], i64>
  %30 = hs.top_k <t> of %x along 0 smallest : !hs.tensor<[n, 8], f32> -> !hs.tensor<[t, 8], i64>
  // CHECK-NEXT: %31 = hs.scatter %arg0, %3, %0 along 0 by max : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], i64>, !hs.tensor<[n, 8], f32>) -> !hs.tensor<[n, 8], f32>
  %31 = hs.scatter %x, %3, %0 along 0 by max : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], i64>, !hs.tensor<[n, 8], f32>) -> !hs.tensor<[n, 8], f32>
  // CHECK-NEXT: hs.loop carrying(%0) over(%arg0) : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>) -> (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>) {
  %32:2 = hs.loop carrying(%0) over(%x) : (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>) -> (!hs.tensor<[n, 8], f32>, !hs.tensor<[n, 8], f32>) {
  ^step(%carried: !hs.tensor<[n, 8], f32>, %row: !hs.tensor<[8], f32>):
    hs.yield %carried, %row : !hs.tensor<[n, 8], f32>, !hs.tensor<[8], f32>
  }
  return
}

func.func @callee(%x: !hs.tensor<[m, 8], f32>) -> !hs.tensor<[m, 8], f32> {
  return %x : !hs.tensor<[m, 8], f32>
}

// CHECK-LABEL: @every_elementwise_op
func.func @every_elementwise_op(%arg0: !hs.tensor<[], bf16>, %arg1: !hs.tensor<[], ui8>) {
  %0 = hs.add %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.add %arg0
  %1 = hs.sub %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.sub %arg0
  %2 = hs.mul %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.mul %arg0
  %3 = hs.div %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.div %arg0
  %4 = hs.mod %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.mod %arg0
  %5 = hs.rem %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.rem %arg0
  %6 = hs.pow %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.pow %arg0
  %7 = hs.min %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.min %arg0
  %8 = hs.max %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.max %arg0
  %9 = hs.equal %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.equal %arg0
  %10 = hs.not_equal %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.not_equal %arg0
  %11 = hs.less %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.less %arg0
  %12 = hs.less_equal %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.less_equal %arg0
  %13 = hs.greater %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.greater %arg0
  %14 = hs.greater_equal %arg0, %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.greater_equal %arg0
  %15 = hs.and %arg1, %arg1 : !hs.tensor<[], ui8> // CHECK-NEXT: hs.and %arg1
  %16 = hs.or %arg1, %arg1 : !hs.tensor<[], ui8> // CHECK-NEXT: hs.or %arg1
  %17 = hs.xor %arg1, %arg1 : !hs.tensor<[], ui8> // CHECK-NEXT: hs.xor %arg1
  %18 = hs.not %arg1 : !hs.tensor<[], ui8> // CHECK-NEXT: hs.not %arg1
  %19 = hs.shift_left %arg1, %arg1 : !hs.tensor<[], ui8> // CHECK-NEXT: hs.shift_left %arg1
  %20 = hs.shift_right %arg1, %arg1 : !hs.tensor<[], ui8> // CHECK-NEXT: hs.shift_right %arg1
  %21 = hs.neg %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.neg %arg0
  %22 = hs.abs %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.abs %arg0
  %23 = hs.sign %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.sign %arg0
  %24 = hs.sqrt %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.sqrt %arg0
  %25 = hs.rsqrt %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.rsqrt %arg0
  %26 = hs.exp %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.exp %arg0
  %27 = hs.expm1 %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.expm1 %arg0
  %28 = hs.log %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.log %arg0
  %29 = hs.log1p %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.log1p %arg0
  %30 = hs.tanh %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.tanh %arg0
  %31 = hs.erf %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.erf %arg0
  %32 = hs.sigmoid %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.sigmoid %arg0
  %33 = hs.sin %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.sin %arg0
  %34 = hs.cos %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.cos %arg0
  %35 = hs.tan %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.tan %arg0
  %36 = hs.asin %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.asin %arg0
  %37 = hs.acos %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.acos %arg0
  %38 = hs.atan %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.atan %arg0
  %39 = hs.sinh %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.sinh %arg0
  %40 = hs.cosh %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.cosh %arg0
  %41 = hs.asinh %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.asinh %arg0
  %42 = hs.acosh %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.acosh %arg0
  %43 = hs.atanh %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.atanh %arg0
  %44 = hs.floor %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.floor %arg0
  %45 = hs.ceil %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.ceil %arg0
  %46 = hs.round %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.round %arg0
  %47 = hs.isnan %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.isnan %arg0
  %48 = hs.isinf %arg0 : !hs.tensor<[], bf16> // CHECK-NEXT: hs.isinf %arg0
  return
}

}

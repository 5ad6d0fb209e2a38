// RUN: hotshape-opt %s --hs-recognize-normalization | FileCheck %s

!rows = !hs.tensor<[n, 8], f32>
!column = !hs.tensor<[n, 1], f32>

// CHECK-LABEL: @layer_norm
// CHECK-NEXT: %[[Y:.+]] = hs.normalize layer %arg0 over [1] epsilon 2.500000e-01
// CHECK-NEXT: return %[[Y]]
func.func @layer_norm(%x: !rows) -> !rows {
  %mean = hs.reduce mean %x over [-1] : !rows -> !column
  %means = hs.broadcast %mean : !column -> !rows
  %centered = hs.sub %x, %means : !rows
  %square = hs.mul %centered, %centered : !rows
  %variance = hs.reduce mean %square over [1] : !rows -> !column
  %epsilon = hs.literal dense<0.25> : tensor<f32>
  %epsilons = hs.broadcast %epsilon : !hs.tensor<[], f32> -> !column
  %sum = hs.add %variance, %epsilons : !column
  %root = hs.sqrt %sum : !column
  %roots = hs.broadcast %root : !column -> !rows
  %y = hs.div %centered, %roots : !rows
  return %y : !rows
}

// CHECK-LABEL: @rms_norm_by_reciprocal
// CHECK-NEXT: %[[Y:.+]] = hs.normalize rms %arg0 over [1] epsilon 0.0
// CHECK-NEXT: return %[[Y]]
func.func @rms_norm_by_reciprocal(%x: !rows) -> !rows {
  %square = hs.mul %x, %x : !rows
  %mean = hs.reduce mean %square over [1] : !rows -> !column
  %root = hs.sqrt %mean : !column
  %one = hs.literal dense<1.0> : tensor<f32>
  %ones = hs.broadcast %one : !hs.tensor<[], f32> -> !column
  %factor = hs.div %ones, %root : !column
  %factors = hs.broadcast %factor : !column -> !rows
  %y = hs.mul %factors, %x : !rows
  return %y : !rows
}

// CHECK-LABEL: @centered_along_another_axis
// CHECK: %[[D:.+]] = hs.sub
// CHECK-NEXT: hs.normalize rms %[[D]] over [1]
func.func @centered_along_another_axis(%x: !rows) -> !rows {
  %mean = hs.reduce mean %x over [0] : !rows -> !hs.tensor<[1, 8], f32>
  %means = hs.broadcast %mean : !hs.tensor<[1, 8], f32> -> !rows
  %centered = hs.sub %x, %means : !rows
  %square = hs.mul %centered, %centered : !rows
  %variance = hs.reduce mean %square over [1] : !rows -> !column
  %factor = hs.rsqrt %variance : !column
  %factors = hs.broadcast %factor : !column -> !rows
  %y = hs.mul %centered, %factors : !rows
  return %y : !rows
}

// CHECK-LABEL: @scaled_by_another_tensor
// CHECK-NOT: hs.normalize
func.func @scaled_by_another_tensor(%x: !rows, %other: !rows) -> !rows {
  %square = hs.mul %other, %other : !rows
  %mean = hs.reduce mean %square over [1] : !rows -> !column
  %factor = hs.rsqrt %mean : !column
  %factors = hs.broadcast %factor : !column -> !rows
  %y = hs.mul %x, %factors : !rows
  return %y : !rows
}

!image = !hs.tensor<[n, 8, h, 5], f32>
!groups = !hs.tensor<[n, 2, 20 * h], f32>

// CHECK-LABEL: @flattened_group_norm
// CHECK-NEXT: %[[X:.+]] = hs.reshape %arg0 {{.*}} -> !hs.tensor<[n, 2, 4, h, 5], f32>
// CHECK-NEXT: %[[Y:.+]] = hs.normalize layer %[[X]] over [2, 3, 4]
// CHECK-NEXT: hs.reshape %[[Y]]
func.func @flattened_group_norm(%x: !image) -> !image {
  %flat = hs.reshape %x : !image -> !groups
  %normal = hs.normalize layer %flat over [2] epsilon 0.25 : !groups
  %y = hs.reshape %normal : !groups -> !image
  return %y : !image
}

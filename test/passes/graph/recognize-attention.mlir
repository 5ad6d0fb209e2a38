// RUN: hotshape-opt %s --hs-recognize-attention | FileCheck %s

!rows = !hs.tensor<[2, n, 8], f16>
!columns = !hs.tensor<[2, 8, n], f16>
!scores = !hs.tensor<[2, n, n], f16>

// CHECK-LABEL: @scaled_scores_and_mask
// CHECK-NEXT: %[[Y:.+]] = hs.attention %arg0, %arg1, %arg2 bias %arg3 scale 2.500000e-01
// CHECK-NEXT: return %[[Y]]
func.func @scaled_scores_and_mask(%q: !rows, %k: !rows, %v: !rows, %mask: !scores) -> !rows {
  %kt = hs.transpose %k permutation [0, 2, 1] : !rows -> !columns
  %raw = hs.dot %q, %kt : (!rows, !columns) -> !scores
  %four = hs.literal dense<4.0> : tensor<f16>
  %fours = hs.broadcast %four : !hs.tensor<[], f16> -> !scores
  %scaled = hs.div %raw, %fours : !scores
  %masked = hs.add %mask, %scaled : !scores
  %p = hs.softmax %masked along -1 : !scores
  %y = hs.dot %p, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @nan_weights_become_zero
// CHECK: %[[Y:.+]] = hs.attention %arg0, %{{.+}}, %arg2 scale 1.0{{.*}} zero_nan
// CHECK-NEXT: return %[[Y]]
func.func @nan_weights_become_zero(%q: !rows, %kt: !columns, %v: !rows) -> !rows {
  %raw = hs.dot %q, %kt : (!rows, !columns) -> !scores
  %p = hs.softmax %raw along -1 : !scores
  %bad = hs.isnan %p : !scores
  %zero = hs.literal dense<0.0> : tensor<f16>
  %zeros = hs.broadcast %zero : !hs.tensor<[], f16> -> !scores
  %safe = hs.select %bad, %zeros, %p : !scores
  %y = hs.dot %safe, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @scaled_operands_and_wide_softmax
// CHECK-NEXT: %[[K:.+]] = hs.transpose %arg1 permutation [0, 2, 1]
// CHECK-NEXT: %[[Y:.+]] = hs.attention %arg0, %[[K]], %arg2 scale 2.500000e-01
// CHECK-NEXT: return %[[Y]]
func.func @scaled_operands_and_wide_softmax(%q: !rows, %kt: !columns, %v: !rows) -> !rows {
  %half = hs.literal dense<0.5> : tensor<f16>
  %qScale = hs.broadcast %half : !hs.tensor<[], f16> -> !rows
  %kScale = hs.broadcast %half : !hs.tensor<[], f16> -> !columns
  %qs = hs.mul %q, %qScale : !rows
  %ks = hs.mul %kScale, %kt : !columns
  %raw = hs.dot %qs, %ks : (!rows, !columns) -> !scores
  %wide = hs.convert %raw : !scores -> !hs.tensor<[2, n, n], f32>
  %p = hs.softmax %wide along 2 : !hs.tensor<[2, n, n], f32>
  %narrow = hs.convert %p : !hs.tensor<[2, n, n], f32> -> !scores
  %y = hs.dot %narrow, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @heads_unfolded_for_the_mask
// CHECK: %[[MASK:.+]] = hs.reshape %arg3 : {{.*}} -> !hs.tensor<[2, n, n], f16>
// CHECK-NEXT: hs.attention %arg0, %{{.+}}, %arg2 bias %[[MASK]] scale 1.0
func.func @heads_unfolded_for_the_mask(%q: !rows, %kt: !columns, %v: !rows,
                                       %mask: !hs.tensor<[1, 2, n, n], f16>) -> !rows {
  %raw = hs.dot %q, %kt : (!rows, !columns) -> !scores
  %unfolded = hs.reshape %raw : !scores -> !hs.tensor<[1, 2, n, n], f16>
  %masked = hs.add %unfolded, %mask : !hs.tensor<[1, 2, n, n], f16>
  %folded = hs.reshape %masked : !hs.tensor<[1, 2, n, n], f16> -> !scores
  %p = hs.softmax %folded along 2 : !scores
  %y = hs.dot %p, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @softmax_over_the_queries
// CHECK-NOT: hs.attention
func.func @softmax_over_the_queries(%q: !rows, %kt: !columns, %v: !rows) -> !rows {
  %raw = hs.dot %q, %kt : (!rows, !columns) -> !scores
  %p = hs.softmax %raw along 1 : !scores
  %y = hs.dot %p, %v : (!scores, !rows) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @probabilities_are_an_output
// CHECK-NOT: hs.attention
func.func @probabilities_are_an_output(%q: !rows, %kt: !columns, %v: !rows) -> (!rows, !scores) {
  %raw = hs.dot %q, %kt : (!rows, !columns) -> !scores
  %p = hs.softmax %raw along 2 : !scores
  %y = hs.dot %p, %v : (!scores, !rows) -> !rows
  return %y, %p : !rows, !scores
}

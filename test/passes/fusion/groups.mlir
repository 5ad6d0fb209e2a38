// RUN: hotshape-opt %s --split-input-file --hs-to-linalg=chip=gfx942 --plan-fuse-kernels | FileCheck %s

// Views and maps make one kernel, whose one size is the host's to work out.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[Y:.+]] = plan.launch @map_0 sizes [n](%arg0)
// CHECK-NEXT: return %[[Y]]
func.func @main(%x: !hs.tensor<[n, 8], f32>) -> !hs.tensor<[8 * n], f32> {
  %e = hs.exp %x : !hs.tensor<[n, 8], f32>
  %t = hs.transpose %e permutation [1, 0] : !hs.tensor<[n, 8], f32> -> !hs.tensor<[8, n], f32>
  %r = hs.reshape %t : !hs.tensor<[8, n], f32> -> !hs.tensor<[8 * n], f32>
  %y = hs.tanh %r : !hs.tensor<[8 * n], f32>
  return %y : !hs.tensor<[8 * n], f32>
}

// -----

// Both reductions of a softmax, and the map before them, share a kernel.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[Y:.+]] = plan.launch @reduce_0 sizes [{{m, n|n, m}}](%arg0)
// CHECK-NEXT: return %[[Y]]
func.func @main(%x: !hs.tensor<[m, n], f32>) -> !hs.tensor<[m, n], f32> {
  %negated = hs.neg %x : !hs.tensor<[m, n], f32>
  %y = hs.softmax %negated along 1 : !hs.tensor<[m, n], f32>
  return %y : !hs.tensor<[m, n], f32>
}

// -----

// A result that follows from another, element for element, comes from the same kernel.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[Y:.+]]:3 = plan.launch @map_0 sizes [n](%arg0)
// CHECK-NEXT: return %[[Y]]#1, %[[Y]]#0, %[[Y]]#2
!row = !hs.tensor<[n], f32>
func.func @main(%x: !row) -> (!row, !row, !row) {
  %memory = hs.exp %x : !row
  %output = hs.tanh %memory : !row
  return %output, %memory, %output : !row, !row, !row
}

// -----

// A later kernel reads a result in its narrow type, and widens it by itself.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[A:.+]] = plan.launch @contract_0 {{.*}} -> tensor<?x8xf16>
// CHECK-NEXT: plan.launch @contract_1 {{.*}} -> tensor<?x8xf32>
!rows = !hs.tensor<[n, 8], f16>
!wide = !hs.tensor<[n, 8], f32>
func.func @main(%x: !rows, %w: !hs.tensor<[8, 8], f16>) -> !wide {
  %0 = hs.dot %x, %w : (!rows, !hs.tensor<[8, 8], f16>) -> !rows
  %1 = hs.convert %0 : !rows -> !wide
  %2 = hs.dot %0, %w : (!rows, !hs.tensor<[8, 8], f16>) -> !rows
  %3 = hs.convert %2 : !rows -> !wide
  %4 = hs.add %1, %3 : !wide
  return %4 : !wide
}

// -----

// A concatenation that a product reads is stored first. A serial op on constants runs once.
// CHECK-LABEL: func.func @main
// CHECK: %[[W:.+]] = plan.launch once @scan
// CHECK: %[[BOTH:.+]] = plan.launch @map{{.*}}(%arg0)
// CHECK-NEXT: plan.launch @contract{{.*}}(%[[BOTH]],
!half = !hs.tensor<[n, 1], f32>
!rows = !hs.tensor<[n, 2], f32>
func.func @main(%x: !half) -> !rows {
  %steps = hs.literal dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %w = hs.scan sum %steps along 0 : !hs.tensor<[2, 2], f32>
  %both = hs.concat %x, %x along 1 : (!half, !half) -> !rows
  %y = hs.dot %both, %w : (!rows, !hs.tensor<[2, 2], f32>) -> !rows
  return %y : !rows
}

// -----

// Constant work keeps its own order, though an earlier product's epilogue reads its result.
// CHECK-LABEL: func.func @main
// CHECK: %[[SUM:.+]] = plan.launch once @scan
// CHECK-NEXT: %[[BIAS:.+]] = plan.launch once @map{{.*}}(%[[SUM]])
// CHECK-NEXT: plan.launch @contract{{.*}}%[[BIAS]]
!square = !hs.tensor<[2, 2], f32>
func.func @main(%x: !square) -> !square {
  %product = hs.dot %x, %x : (!square, !square) -> !square
  %steps = hs.literal dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %sums = hs.scan sum %steps along 0 : !square
  %bias = hs.exp %sums : !square
  %y = hs.add %product, %bias : !square
  return %y : !square
}

// -----

// Equal products with their epilogues share one kernel.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[A:.+]] = plan.launch @contract_0 sizes [n](%arg0, %arg1)
// CHECK-NEXT: %[[B:.+]] = plan.launch @contract_0 sizes [n](%[[A]], %arg1)
// CHECK-NEXT: return %[[B]]
!rows = !hs.tensor<[n, 8], f32>
func.func @main(%x: !rows, %w: !hs.tensor<[8, 8], f32>) -> !rows {
  %0 = hs.dot %x, %w : (!rows, !hs.tensor<[8, 8], f32>) -> !rows
  %1 = hs.tanh %0 : !rows
  %2 = hs.dot %1, %w : (!rows, !hs.tensor<[8, 8], f32>) -> !rows
  %3 = hs.tanh %2 : !rows
  return %3 : !rows
}

// -----

// Costly work on constants runs once, and a gather's message stays outside its kernel.
// CHECK-LABEL: func.func @main
// CHECK: %[[TABLE:.+]] = plan.launch once @map_0
// CHECK-NEXT: plan.launch @map_1 {{.*}}%[[TABLE]]{{.*}}failures = ["hs.gather 'lookup' has an index
// CHECK: plan.checked_index {{.*}} else ""
func.func @main(%i: !hs.tensor<[n], i64>) -> !hs.tensor<[n], f32> {
  %raw = hs.literal dense<[1.0, 2.0]> : tensor<2xf32>
  %table = hs.exp %raw : !hs.tensor<[2], f32>
  %y = hs.gather %table, %i along 0 : (!hs.tensor<[2], f32>, !hs.tensor<[n], i64>) -> !hs.tensor<[n], f32> loc("lookup")
  return %y : !hs.tensor<[n], f32>
}

// -----

// A serial op reads and writes memory, in a kernel of its own. A GPU scans in chunks, on two levels.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[A:.+]] = plan.launch @map_0 sizes [n](%arg0)
// CHECK-NEXT: %[[T:.+]] = plan.launch @chunk_totals_1 {{.*}}(%[[A]])
// CHECK-NEXT: %[[U:.+]] = plan.launch @chunk_totals_{{.*}}(%[[T]])
// CHECK-NEXT: %[[V:.+]] = plan.launch @scan_{{.*}}(%[[U]])
// CHECK-NEXT: %[[W:.+]] = plan.launch @scan_{{.*}}(%[[T]], %[[V]])
// CHECK-NEXT: %[[B:.+]] = plan.launch @scan_{{.*}}(%[[A]], %[[W]])
// CHECK-NEXT: plan.launch @map_{{.}} sizes [n](%[[B]])
func.func @main(%x: !hs.tensor<[n], f16>) -> !hs.tensor<[n], f16> {
  %y = hs.scan sum %x along 0 : !hs.tensor<[n], f16>
  return %y : !hs.tensor<[n], f16>
}

// -----

// Aligned rows are used where they lie.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: plan.repeat carrying(%arg0) over(%arg1)
// CHECK-NEXT: ^bb0(%[[H:.+]]: tensor<16xf32>, %[[ROW:.+]]: tensor<16xf32>):
// CHECK-NEXT: %[[NEXT:.+]] = plan.launch @map_{{.}} sizes [](%[[H]], %[[ROW]])
// CHECK-NEXT: plan.yield %[[NEXT]]
!row = !hs.tensor<[16], f32>
func.func @main(%first: !row, %x: !hs.tensor<[t, 16], f32>) -> !row {
  %last = hs.loop carrying(%first) over(%x) : (!row, !hs.tensor<[t, 16], f32>) -> !row {
  ^step(%h: !row, %row: !row):
    %next = hs.mul %h, %row : !row
    hs.yield %next : !row
  }
  return %last : !row
}

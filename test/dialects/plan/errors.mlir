// RUN: hotshape-opt %s --split-input-file --verify-diagnostics

func.func @main() {
  // expected-error @+1 {{expects @absent to be a kernel}}
  plan.launch @absent sizes []() shapes [] : () -> ()
  return
}

// -----

func.func private @kernel(tensor<?xf32>) -> tensor<?xf32> attributes {plan.kernel = 1}
func.func @main(%x: tensor<?xf32>) {
  // expected-error @+1 {{does not fit the kernel}}
  %y = plan.launch @kernel sizes [](%x) shapes [#hs<size_list[n]>] : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func private @kernel(tensor<?xf32>) -> tensor<?xf32> attributes {plan.kernel = 1}
func.func @main(%x: tensor<?xf32>) {
  // expected-error @+1 {{expects one shape per result}}
  %y = plan.launch @kernel sizes [n](%x) shapes [] : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{expects one list of conditions per region}}
  plan.select [] else "none" shapes [] {
    plan.yield
  }
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{expects a stack}}
  plan.repeat carrying() over() arguments [] shapes [] : () -> () {
    plan.yield
  }
  return
}

// -----

func.func @main(%x: tensor<?xf32>) {
  // expected-error @+1 {{expects an axis in [0, 1), but got 1}}
  %y = plan.scan addf %x along 1 : tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32>) {
  // expected-error @+1 {{expects a kind that combines}}
  %y = plan.scan assign %x along 0 : tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<4xi32>, %k: index) {
  // expected-error @+1 {{expects a result of i64}}
  %y = plan.top_k %k of %x along 0 : tensor<4xi32> -> tensor<?xi32>
  return
}

// -----

func.func @main(%x: tensor<?xf32>, %i: tensor<i64>) {
  // expected-error @+1 {{expects operands of rank 1}}
  %y = plan.scatter assign %x, %i, %x along 0 : tensor<?xf32>, tensor<i64>, tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32>) {
  // expected-error @+1 {{expects seeds and a positive chunk, or neither}}
  %y = plan.scan addf %x along 0 seeds %x : tensor<?xf32> : tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<4xi64>, %k: index) {
  // expected-error @+1 {{expects a positive width}}
  %y = plan.merge %k of %k in %x along 0 width 0 : tensor<4xi64> -> tensor<?xi64>
  return
}

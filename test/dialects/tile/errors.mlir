// RUN: hotshape-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: !tile.buffer<f16>) {
  // expected-error @+1 {{expects a buffer of 'f32'}}
  %y = tile.load %x[<i>] if [] with [] : !tile.buffer<f16> -> tensor<4x1xf32, #tile.layout<"r4:0">>
  return
}

// -----

func.func @main(%t: tensor<4x1xf32, #tile.layout<"r4:0">>, %x: !tile.buffer<i32>) {
  // expected-error @+1 {{expects a buffer of 'f32'}}
  tile.store %t to %x[<i>] if [] with [] : tensor<4x1xf32, #tile.layout<"r4:0">> to !tile.buffer<i32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{there is one name for each value}}
  %y = tile.index <row> with ["row"] : i32
  return
}

// -----

func.func @main(%x: !tile.buffer<f32>) {
  // expected-error @+1 {{must be tile}}
  %y = tile.load %x[<i>] if [] with [] : !tile.buffer<f32> -> tensor<4xf32>
  return
}

// -----

func.func @main(%t: tensor<1x4xf32, #tile.layout<"r4:1">>) {
  // expected-error @+1 {{and results of the layout}}
  %y = tile.reduce %t : (tensor<1x4xf32, #tile.layout<"r4:1">>) -> tensor<1x4xf32, #tile.layout<"r4:1">> {
  ^pair(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

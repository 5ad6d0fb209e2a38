// RUN: hotshape-opt %s --hs-backend=chip=gfx1201 --split-input-file --verify-diagnostics

func.func @operands_of_an_older_chip(%a: vector<16xf16>, %c: vector<8xf32>) {
  // expected-error @+1 {{16x16x16 on 'vector<16xf16>' is not an instruction of gfx1201}}
  %d = amdgpu.wmma 16x16x16 %a * %a + %c : vector<16xf16>, vector<16xf16>, vector<8xf32>
  return
}

// -----

func.func @another_family(%a: vector<4xf16>, %c: vector<4xf32>) {
  // expected-error @+1 {{is not an instruction of gfx1201}}
  %d = amdgpu.mfma 16x16x16 %a * %a + %c blgp = none : vector<4xf16>, vector<4xf16>, vector<4xf32>
  return
}

// -----

func.func @needs_a_library(%x: f32) {
  // expected-error @+1 {{has no inline expansion}}
  %y = math.cbrt %x : f32
  return
}

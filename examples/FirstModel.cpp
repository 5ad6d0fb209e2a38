// Builds y = tanh(x * w) for any batch, compiles it, and runs it on the caller's memory.
#include <hotshape/hotshape.h>

#include <cstdio>

int main() {
  using namespace hotshape;
  ProgramBuilder b;
  Value x = b.input("x", ElementType::F32, {"batch", 2});
  Value w = b.literal(Tensor::fromValues(ElementType::F32, {2, 1}, {0.5, -0.25}));
  b.output("y", b.op("tanh", {b.op("dot", {x, w})}));
  Model model = Model::compile(b.build());

  float rows[3][2] = {{1, 0}, {0, 1}, {1, 2}};
  Tensor y = model.run({{rows, ElementType::F32, {3, 2}}})[0];
  std::printf("%.3f %.3f %.3f\n", y.get(0), y.get(1), y.get(2));
}

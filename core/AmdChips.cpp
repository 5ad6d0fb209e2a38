#include "core/ChipTable.h"

namespace hotshape {
namespace {

MatrixInstruction mfma(std::string name, ElementType input, std::string_view operand,
                       std::string_view result) {
  return describeInstruction(std::move(name), MatrixInstruction::Family::Mfma, input, operand,
                             operand, result);
}

} // namespace

std::vector<Chip> amdChips() {
  std::vector<MatrixInstruction> cdna = {
      mfma("mfma_16x16x16_f16", ElementType::F16, "r4:1 t16:0 t4:1", "r4:0 t16:1 t4:0"),
      mfma("mfma_16x16x16_bf16", ElementType::BF16, "r4:1 t16:0 t4:1", "r4:0 t16:1 t4:0"),
      mfma("mfma_16x16x4_f32", ElementType::F32, "t16:0 t4:1", "r4:0 t16:1 t4:0"),
      mfma("mfma_16x16x4_f64", ElementType::F64, "t16:0 t4:1", "t16:1 t4:0 r4:0")};
  return {{"gfx90a", Backend::Amd, 64, 104, 65536, 512, 16, cdna},
          {"gfx942", Backend::Amd, 64, 304, 65536, 512, 16, cdna}};
}

} // namespace hotshape

#include "core/ChipTable.h"

namespace hotshape {
namespace {

using Family = MatrixInstruction::Family;
using Instructions = std::vector<MatrixInstruction>;

/// B always mirrors A.
void add(Instructions &list, Family family, const std::string &shape,
         std::initializer_list<ElementType> inputs, std::string_view operand,
         std::string_view result) {
  for (ElementType input : inputs) {
    std::string name = (family == Family::Mfma ? "mfma_" : "wmma_") + shape + "_";
    list.push_back(
        describeInstruction(name.append(toString(input)), family, input, operand, operand, result));
  }
}

/// The 16x16 shapes come first: they have the rate of the 32x32 ones, and fit small tiles.
Instructions cdnaInstructions(int generation) {
  using enum ElementType;
  constexpr std::string_view kResult16 = "r4:0 t16:1 t4:0", kResult32 = "r4:0 t32:1 t2:0 r4:0";
  Instructions list;
  if (generation >= 4) {
    add(list, Family::Mfma, "16x16x32", {F16, BF16}, "r8:1 t16:0 t4:1", kResult16);
    add(list, Family::Mfma, "32x32x16", {F16, BF16}, "r8:1 t32:0 t2:1", kResult32);
  }
  add(list, Family::Mfma, "16x16x16", {F16}, "r4:1 t16:0 t4:1", kResult16);
  add(list, Family::Mfma, "32x32x8", {F16}, "r4:1 t32:0 t2:1", kResult32);
  add(list, Family::Mfma, "16x16x4", {F32}, "t16:0 t4:1", kResult16);
  add(list, Family::Mfma, "32x32x2", {F32}, "t32:0 t2:1", kResult32);
  if (generation == 1) {
    add(list, Family::Mfma, "16x16x8", {BF16}, "r2:1 t16:0 t4:1", kResult16);
    return list;
  }
  add(list, Family::Mfma, "16x16x16", {BF16}, "r4:1 t16:0 t4:1", kResult16);
  add(list, Family::Mfma, "32x32x8", {BF16}, "r4:1 t32:0 t2:1", kResult32);
  add(list, Family::Mfma, "16x16x4", {F64}, "t16:0 t4:1", "t16:1 t4:0 r4:0");
  return list;
}

Instructions rdnaInstructions(std::string_view operand, std::string_view result) {
  Instructions list;
  add(list, Family::Wmma, "16x16x16", {ElementType::F16, ElementType::BF16}, operand, result);
  return list;
}

} // namespace

std::vector<Chip> amdChips() {
  constexpr int64_t kKiB = 1024;
  std::vector<Chip> chips = {
      {"gfx900", Backend::Amd, 64, 64, 64 * kKiB, 256},
      {"gfx906", Backend::Amd, 64, 60, 64 * kKiB, 256},
      {"gfx908", Backend::Amd, 64, 120, 64 * kKiB, 512, 16, cdnaInstructions(1)},
      {"gfx90a", Backend::Amd, 64, 104, 64 * kKiB, 512, 16, cdnaInstructions(2)},
      {"gfx942", Backend::Amd, 64, 304, 64 * kKiB, 512, 16, cdnaInstructions(3)},
      {"gfx950", Backend::Amd, 64, 256, 160 * kKiB, 512, 16, cdnaInstructions(4)}};
  // HIP counts RDNA's compute units in pairs, and so do these rows.
  using Products = std::initializer_list<std::pair<const char *, int>>;
  auto addRdna = [&](Products products, const Instructions &instructions) {
    for (auto [name, units] : products)
      chips.push_back({name, Backend::Amd, 32, units, 64 * kKiB, 256, 16, instructions});
  };
  addRdna({{"gfx1030", 40}}, {});
  // Both halves of a wave hold all of A and B.
  addRdna({{"gfx1100", 48},
           {"gfx1101", 30},
           {"gfx1102", 16},
           {"gfx1103", 6},
           {"gfx1150", 8},
           {"gfx1151", 20},
           {"gfx1152", 4},
           {"gfx1153", 2}},
          rdnaInstructions("r16:1 t16:0 t2:-", "t16:1 t2:0 r8:0"));
  // The hardware orders k otherwise. As A and B agree the sum is the same, from one 16-byte load.
  addRdna({{"gfx1200", 16}, {"gfx1201", 32}},
          rdnaInstructions("r8:1 t16:0 t2:1", "r8:0 t16:1 t2:0"));
  return chips;
}

} // namespace hotshape

#include "hotshape/element_type.h"

#include <array>

namespace hotshape {
namespace {

struct Row {
  std::string_view name;
  size_t bytes;
};

// In the order of the enumerators.
constexpr auto kRows = std::to_array<Row>({{"bool", 1},
                                           {"i8", 1},
                                           {"i16", 2},
                                           {"i32", 4},
                                           {"i64", 8},
                                           {"u8", 1},
                                           {"u16", 2},
                                           {"u32", 4},
                                           {"u64", 8},
                                           {"f16", 2},
                                           {"bf16", 2},
                                           {"f32", 4},
                                           {"f64", 8}});

} // namespace

size_t byteSize(ElementType type) { return kRows[static_cast<size_t>(type)].bytes; }

bool isFloat(ElementType type) { return type >= ElementType::F16; }

std::string_view toString(ElementType type) { return kRows[static_cast<size_t>(type)].name; }

std::optional<ElementType> parseElementType(std::string_view name) {
  for (size_t index = 0; index < kRows.size(); ++index)
    if (kRows[index].name == name)
      return static_cast<ElementType>(index);
  return std::nullopt;
}

} // namespace hotshape

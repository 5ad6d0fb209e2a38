#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace hotshape {

/// A `Bool` is stored as one byte that holds 0 or 1.
enum class ElementType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64
};

size_t byteSize(ElementType type);
bool isFloat(ElementType type);

/// "bool", "i8", "u8", "f16", "bf16" and so on.
std::string_view toString(ElementType type);
std::optional<ElementType> parseElementType(std::string_view name);

} // namespace hotshape

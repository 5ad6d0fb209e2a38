// JSON forms of the plain values.
#pragma once

#include "core/SizeExpr.h"
#include "hotshape/error.h"

#include <nlohmann/json.hpp>

template <>
struct nlohmann::adl_serializer<hotshape::SizeExpr> {
  // NOLINTBEGIN(readability-identifier-naming): the library fixes these names.
  static void to_json(json &out, const hotshape::SizeExpr &size) { out = size.str(); }
  static void from_json(const json &in, hotshape::SizeExpr &size);
  // NOLINTEND(readability-identifier-naming)
};

namespace hotshape {

/// `what` names the value in the error.
template <typename T>
T parseJson(std::string_view text, std::string_view what) {
  try {
    return nlohmann::json::parse(text).get<T>();
  } catch (const nlohmann::json::exception &error) {
    throw Error("malformed " + std::string(what) + ": " + error.what());
  }
}

} // namespace hotshape

#include "core/Schedule.h"

#include "hotshape/error.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>

namespace hotshape {
namespace {

struct Key {
  std::string_view name;
  int Schedule::*field;
  int least, greatest;
};

constexpr int kLongest = 1 << 20;
constexpr auto kKeys = std::to_array<Key>({{"tile_m", &Schedule::tileM, 1, kLongest},
                                           {"tile_n", &Schedule::tileN, 1, kLongest},
                                           {"tile_k", &Schedule::tileK, 1, kLongest},
                                           {"units_m", &Schedule::unitsM, 1, 1024},
                                           {"units_n", &Schedule::unitsN, 1, 1024},
                                           {"units_k", &Schedule::unitsK, 1, 1024},
                                           {"register_m", &Schedule::registerM, 1, 64},
                                           {"register_n", &Schedule::registerN, 1, 512},
                                           {"vector", &Schedule::vector, 1, 64},
                                           {"producers", &Schedule::producers, 0, 512},
                                           {"stages", &Schedule::stages, 1, 16},
                                           {"shared_pad", &Schedule::sharedPad, -1, 64},
                                           {"split_k", &Schedule::splitK, 1, 4096},
                                           {"blocks", &Schedule::blocks, 0, 4096},
                                           {"teams", &Schedule::teams, 1, 4},
                                           {"cluster", &Schedule::cluster, 1, 8},
                                           {"store_columns", &Schedule::storeColumns, 0, 256},
                                           {"band_m", &Schedule::bandM, 1, kLongest}});

void setKey(Schedule &schedule, const std::string &word) {
  size_t equals = word.find('=');
  if (equals == std::string::npos)
    throw Error("expected key=value in a schedule, but got '" + word + "'");
  std::string name = word.substr(0, equals), value = word.substr(equals + 1);
  if (name == "instruction") {
    schedule.instruction = value;
    return;
  }
  const auto *key = std::ranges::find(kKeys, name, &Key::name);
  if (key == kKeys.end()) {
    std::string known = "instruction";
    for (const Key &other : kKeys)
      known += ", " + std::string(other.name);
    throw Error("unknown schedule key '" + name + "'; the keys are " + known);
  }
  int number = 0;
  auto [end, status] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (status != std::errc() || end != value.data() + value.size() || number < key->least ||
      number > key->greatest)
    throw Error("the schedule key '" + name + "' expects a number in [" +
                std::to_string(key->least) + ", " + std::to_string(key->greatest) + "], but got '" +
                value + "'");
  schedule.*key->field = number;
}

} // namespace

Schedule Schedule::parse(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream words(spaced);
  Schedule schedule;
  for (std::string word; words >> word;)
    setKey(schedule, word);
  return schedule;
}

std::string Schedule::str(bool withDefaults) const {
  std::string text = "instruction=" + instruction;
  const Schedule defaults;
  for (const Key &key : kKeys)
    if (withDefaults || this->*key.field != defaults.*key.field)
      text += " " + std::string(key.name) + "=" + std::to_string(this->*key.field);
  return text;
}

} // namespace hotshape

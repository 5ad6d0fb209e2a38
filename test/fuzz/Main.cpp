// libFuzzer's entry points, for the parser that `--parser=NAME` names. fuzz.py starts the program.
#include "hotshape/error.h"
#include "test/fuzz/Mutators.h"
#include "test/fuzz/Parsers.h"

#include <cstdint>
#include <span>

using namespace hotshape::fuzz;

static const Parser *parser = nullptr;

// NOLINTBEGIN(readability-identifier-naming): the library fixes these names.
extern "C" int LLVMFuzzerInitialize(int *count, char ***arguments) {
  constexpr std::string_view kFlag = "--parser=";
  std::string_view name;
  for (std::string_view argument : std::span(*arguments, *count))
    if (argument.starts_with(kFlag))
      name = argument.substr(kFlag.size());
  parser = &findParser(name);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  try {
    parser->read({data, size});
  } catch (const hotshape::Error &) { // NOLINT(bugprone-empty-catch): a refusal is right.
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed) {
  if (!parser->mutate)
    return LLVMFuzzerMutate(data, size, room);
  return parser->mutate({data, size}, seed).copy(data, room);
}

/// The prebuilt MLIR does not unpoison what the inline code of its allocators poisons.
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:quarantine_size_mb=32:malloc_context_size=0";
}
// NOLINTEND(readability-identifier-naming)

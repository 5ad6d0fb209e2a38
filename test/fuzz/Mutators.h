#pragma once

#include <string>
#include <string_view>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's own mutator.
extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t room);

namespace hotshape::fuzz {

/// Changes, drops or repeats one field at any depth, or takes it from an earlier input.
std::string mutateProtobuf(std::string_view bytes, unsigned seed);

/// Changes one section, and writes new checksums. Only the build that wrote a bundle reads its
/// code, so the first sample is made here.
std::string mutateBundle(std::string_view bytes, unsigned seed);

} // namespace hotshape::fuzz

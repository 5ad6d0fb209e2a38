// What the simulated hiprtc hands to the simulated HIP: an ELF file with a code object's metadata,
// which holds each kernel's bitcode in place of machine code.
#pragma once

#include <map>
#include <string>

namespace hotshape::simulator {

struct CodeImage {
  std::string chip;
  /// By the kernel's name.
  std::map<std::string, std::string> bitcode;

  std::string write() const;
  /// Throws if `image` is anything else, such as real machine code.
  static CodeImage read(const void *image);
};

} // namespace hotshape::simulator

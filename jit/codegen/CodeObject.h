// AMD code objects: the ELF files that HIP loads.
#pragma once

#include "jit/codegen/CodeGenerator.h"

namespace hotshape::codegen {

/// Links one relocatable object with lld.
std::string linkCodeObject(std::string_view object);

/// Throws if the kernel is not there.
ResourceUse readResourceUse(std::string_view codeObject, std::string_view kernel);

/// One instruction on each line, after its offset.
std::string disassemble(std::string_view codeObject, std::string_view kernel, const Chip &chip);

} // namespace hotshape::codegen

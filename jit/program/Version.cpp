#include "hotshape/version.h"

namespace hotshape {

std::string_view version() { return HOTSHAPE_VERSION; }

} // namespace hotshape

#pragma once

namespace hotshape::onnx {

/// Takes the pages of all mapped model files out of the process's resident memory. They stay in the
/// system's cache, and come back when they are read.
void releaseMappedPages();

} // namespace hotshape::onnx

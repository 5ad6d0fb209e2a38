#include "tools/hotshape/Outputs.h"

#include <algorithm>
#include <set>

namespace hotshape::tool {
namespace {

constexpr size_t kMaxStemBytes = 200;

/// Models name their outputs freely, as in `/encoder/layer.0/Add` or `../x`.
std::string fileStemFor(std::string name) {
  auto isUnsafe = [](unsigned char c) { return c == '/' || c == '\\' || c < ' ' || c == 0x7F; };
  std::ranges::replace_if(name, isUnsafe, '_');
  if (name.empty() || name.front() == '.' || name.front() == '-')
    name.insert(0, "_");
  return name.substr(0, kMaxStemBytes);
}

} // namespace

void writeOutputs(const Arguments &arguments, size_t run, const std::vector<TensorInfo> &infos,
                  const std::vector<Tensor> &outputs) {
  std::filesystem::path folder = arguments.outputDirectory;
  if (folder.empty())
    return;
  if (arguments.runs.size() > 1)
    folder /= "run" + std::to_string(run);
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw Error("cannot create '" + folder.string() + "': " + error.message());

  // An output whose own name is safe keeps it, whatever the others become.
  std::set<std::string> taken;
  for (const TensorInfo &info : infos)
    taken.insert(info.name);
  for (size_t position = 0; position < outputs.size(); ++position) {
    std::string stem = fileStemFor(infos[position].name);
    if (stem != infos[position].name)
      while (!taken.insert(stem).second)
        stem += "_" + std::to_string(position);
    writeNpy(folder / (stem + ".npy"), outputs[position]);
  }
}

} // namespace hotshape::tool

#include "tools/hotshape/Commands.h"
#include "tools/hotshape/Report.h"

namespace hotshape::tool {

bool devices(const Arguments &arguments, Report &report) {
  for (const TargetInfo &target : listTargets()) {
    Json entries = Json::array();
    Rows rows;
    for (const DeviceInfo &device : target.devices) {
      entries.push_back({{"index", device.index},
                         {"name", device.name},
                         {"chip", device.chip},
                         {"memory_bytes", device.memoryBytes},
                         {"compute_units", device.computeUnits},
                         {"problem", device.problem}});
      rows.push_back(
          {std::to_string(device.index), device.name, device.chip, formatBytes(device.memoryBytes),
           formatCount(device.computeUnits, target.target == "cpu" ? "thread" : "compute unit"),
           device.problem.empty() ? "" : "unusable: " + device.problem});
    }
    report["targets"].push_back({{"target", target.target},
                                 {"library", target.library},
                                 {"problem", target.problem},
                                 {"devices", entries}});
    report.line(target.target + (target.library.empty() ? "" : " (" + target.library + ")") + ":" +
                (target.problem.empty() ? "" : " " + target.problem));
    report.table(rows);
  }
  DeviceInfo chosen = Device::open().info();
  report["auto"] = chosen.target;
  report.line("auto picks " + chosen.target);
  return true;
}

} // namespace hotshape::tool

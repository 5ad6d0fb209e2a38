#include "bench/service/Measure.h"

#include <fstream>

namespace hotshape::bench {

double microsecondsOf(const std::function<void()> &work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

double megabytesOf(const std::string &field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);)
    if (line.starts_with(field + ":"))
      return std::stod(line.substr(field.size() + 1)) * 1024 / 1e6;
  throw Error("the system does not report " + field);
}

DimensionSizes sizesFor(const Program &program, int64_t batch, int64_t length) {
  DimensionSizes sizes;
  for (const auto &[name, range] : program.dimensions())
    sizes[name] = name.find("batch") != std::string::npos ? batch : length;
  return sizes;
}

std::string describe(const DimensionSizes &sizes) {
  std::string text;
  for (const auto &[name, size] : sizes)
    text += (text.empty() ? "" : "×") + std::to_string(size);
  return text;
}

Request::Request(const Program &program, const Model &model, const DimensionSizes &sizes) {
  std::vector<Tensor> values = test::generateInputs(program, sizes);
  for (size_t index = 0; index < values.size(); ++index) {
    if (program.inputs()[index].name.find("mask") != std::string::npos)
      values[index] = test::filled(values[index].type(), values[index].shape(), 1);
    inputs.push_back(memory_.emplace_back(model.device().upload(values[index])));
  }
  std::vector<Shape> shapes = model.outputShapes(sizes);
  for (size_t index = 0; index < shapes.size(); ++index) {
    Tensor zeros = test::filled(program.outputs()[index].type, shapes[index], 0);
    outputs.push_back(memory_.emplace_back(model.device().upload(zeros)));
  }
}

double Request::steadyTime(const Model &model) const {
  constexpr double kBudget = 50'000;
  std::vector<double> times;
  double spent = 0;
  while (spent < kBudget || times.size() < 5)
    spent += times.emplace_back(time(model));
  return median(times);
}

} // namespace hotshape::bench

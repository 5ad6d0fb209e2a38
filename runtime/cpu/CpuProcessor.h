#pragma once

#include "runtime/Processor.h"

namespace hotshape {

class CpuProcessor : public Processor {
public:
  /// The target "ref" differs only in its name.
  static CpuProcessor &get(bool isReference = false);
  /// The same processor, held to narrower vectors. Throws if `chip` asks for more than it has.
  static CpuProcessor &as(const Chip &chip);

  std::shared_ptr<void> allocate(int64_t bytes) override;
  void upload(void *to, const void *host, int64_t bytes) override;
  void download(void *host, const void *from, int64_t bytes) override;
  double time(void *stream, const std::function<void()> &enqueue) override;
  std::unique_ptr<Executor> createExecutor(const ExecutorContext &context) override;

private:
  CpuProcessor(const std::string &target, const Chip &chip);
};

} // namespace hotshape

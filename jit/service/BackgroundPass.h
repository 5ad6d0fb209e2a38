#pragma once

namespace hotshape {

/// Held around each step of background work. A process that exits with a model alive would destroy
/// LLVM's static objects under a compile, and one that forks would copy the compile's locks. So
/// both first wait for the passes that are out, and no more are given until that is over.
class BackgroundPass {
public:
  /// To be called by whoever may later start background work.
  static void watchProcess();

  BackgroundPass();
  BackgroundPass(const BackgroundPass &) = delete;
  BackgroundPass &operator=(const BackgroundPass &) = delete;
  ~BackgroundPass();

  /// False once the process is exiting.
  explicit operator bool() const { return isValid_; }

private:
  bool isValid_;
};

} // namespace hotshape

#include "runtime/Executor.h"

namespace hotshape {

Call::Call(Call &&other) noexcept = default;

Call &Call::operator=(Call &&other) noexcept {
  Call previous(std::move(other));
  state_.swap(previous.state_);
  return *this;
}

Call::~Call() {
  if (state_)
    state_->release();
}

void Call::wait() {
  if (Call finished(std::move(*this)); finished.state_)
    finished.state_->wait();
}

} // namespace hotshape

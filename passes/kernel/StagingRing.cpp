#include "passes/kernel/StagingRing.h"

using namespace mlir;

namespace hotshape {

using tile::SignalKind;
using tile::SyncKind;
using Policy = Stager::Policy;

StagingRing::StagingRing(KernelBuilder &b, const MatrixUnit &unit, SmallVector<Stager *> operands,
                         int64_t slots, PlaceOf placeOf)
    : b_(b), unit_(unit), operands_(std::move(operands)), slots_(slots),
      placeOf_(std::move(placeOf)) {
  if (!hasProducers() && !uses(Policy::TensorCopy))
    return;
  int64_t arrivals = uses(Policy::TensorCopy) ? 1 : 0;
  for (Policy policy : {Policy::AsyncCopy, Policy::Registers})
    arrivals += uses(policy) ? b.schedule.producers : 0;
  signals_ = b.shared(b.getI64Type(), hasProducers() ? 2 * slots : slots);
  b.when(SizeList{isLeader()}, [&] {
    for (int64_t slot = 0; slot < slots; ++slot) {
      signal(SignalKind::Init, slot, arrivals);
      if (hasProducers())
        signal(SignalKind::Init, slots + slot, unit.threads() / b.chip.waveSize);
    }
    b.sync(SyncKind::Publish);
  });
}

bool StagingRing::uses(Policy policy) const {
  return llvm::any_of(operands_,
                      [&](const Stager *operand) { return operand->policy() == policy; });
}

SizeExpr StagingRing::isLeader() const {
  SizeExpr thread = SizeExpr::symbol(tile::kThread);
  return hasProducers() ? thread + 1 - b_.threads() - b_.schedule.producers : -thread;
}

void StagingRing::signal(SignalKind kind, const SizeExpr &number, const SizeExpr &amount) {
  KernelBuilder::Expressions all(b_);
  hs::SizeAttr at = all.size(number), value = all.size(amount);
  tile::SignalOp::create(b_, tile::SignalKindAttr::get(b_.getContext(), kind), signals_, at, value,
                         all.names(), all.values());
}

void StagingRing::repeat(const SizeExpr &count, std::function<void(const SizeExpr &)> enter) {
  b_.require(hasProducers(), "only blocks with producers can take several tiles");
  rounds_ = count;
  enter_ = std::move(enter);
}

void StagingRing::forEachRound(function_ref<void()> body) {
  b_.loop(rounds_, "round", [&](const SizeExpr &round) {
    if (enter_)
      enter_(round);
    passed_ = round * steps_;
    body();
  });
}

void StagingRing::awaitSlot(const SizeExpr &step, int64_t firstSignal) {
  SizeExpr turn = passed_ + step;
  signal(SignalKind::Wait, firstSignal + mod(turn, slots_), mod(floorDiv(turn, slots_), 2));
}

Stager::Place StagingRing::placeAt(size_t operand, const SizeExpr &step) const {
  Stager::Place place = placeOf_(operand, step);
  place.guard = hasProducers() ? 0 : steps_ - 1 - step;
  return place;
}

Tiles StagingRing::fetch(const SizeExpr &step) {
  Tiles fetched;
  for (auto [number, operand] : llvm::enumerate(operands_))
    fetched.push_back(operand->fetch(placeAt(number, step)));
  return fetched;
}

void StagingRing::put(const SizeExpr &step, const Tiles &fetched, Which which) {
  SizeExpr slot = b_.let(mod(passed_ + step, slots_), "slot", slots_);
  auto isDue = [&](const Stager *operand) {
    return which == Which::All || operand->startsEarly() == (which == Which::Early);
  };
  if (uses(Policy::TensorCopy))
    b_.when({isLeader(), placeAt(0, step).guard}, [&] {
      int64_t bytes = 0;
      for (const Stager *operand : operands_)
        bytes += operand->policy() == Policy::TensorCopy ? operand->bytes() : 0;
      if (which != Which::Late)
        signal(SignalKind::Expect, slot, bytes);
      for (auto [number, operand] : llvm::enumerate(operands_))
        if (operand->policy() == Policy::TensorCopy && isDue(operand))
          operand->orderBoxes(placeAt(number, step), slot, signals_);
    });
  for (auto [number, operand] : llvm::enumerate(operands_))
    if (isDue(operand))
      operand->put(placeAt(number, step), slot, fetched.empty() ? nullptr : fetched[number]);
  if (which == Which::Early)
    return;
  if (uses(Policy::AsyncCopy))
    hasProducers() ? signal(SignalKind::ArriveAfterCopies, slot) : b_.sync(SyncKind::CommitCopies);
  if (uses(Policy::Registers) && hasProducers()) {
    b_.sync(SyncKind::Publish);
    signal(SignalKind::Arrive, slot);
  }
}

bool StagingRing::putEarly(bool awaitsKernel) {
  bool hasEarly = awaitsKernel && b_.chip.overlapsLaunches &&
                  llvm::any_of(operands_, std::mem_fn(&Stager::startsEarly));
  if (hasEarly)
    b_.loop(hasProducers() ? min(steps_, ahead_) : ahead_, "step",
            [&](const SizeExpr &step) { put(step, {}, Which::Early); });
  if (awaitsKernel)
    b_.waitForPreviousKernel();
  return hasEarly;
}

void StagingRing::meet(int64_t pending) {
  if (uses(Policy::AsyncCopy))
    b_.sync(SyncKind::WaitCopies, pending);
  if (unit_.isAsynchronous() && (uses(Policy::AsyncCopy) || uses(Policy::Registers)))
    b_.sync(SyncKind::Publish);
  b_.sync(SyncKind::Barrier);
}

void StagingRing::start(const SizeExpr &steps, bool lags, bool awaitsKernel) {
  steps_ = steps;
  lags_ = lags;
  refills_ = !provablyAtMost(steps * rounds_, slots_);
  if (hasProducers()) {
    ahead_ = slots_;
    b_.sync(SyncKind::Barrier);
    b_.forkProducers([&] { produce(awaitsKernel); });
    if (awaitsKernel)
      b_.waitForPreviousKernel();
    return;
  }
  // A slot that a lagging product still reads cannot be refilled.
  ahead_ = refills_ ? slots_ - (lags && slots_ > 2 ? 1 : 0) : steps.asConstant().value_or(slots_);
  Which rest = putEarly(awaitsKernel) ? Which::Late : Which::All;
  b_.loop(ahead_, "step", [&](const SizeExpr &step) { put(step, fetch(step), rest); });
}

void StagingRing::produce(bool awaitsKernel) {
  if (enter_)
    enter_(0);
  bool hasEarly = putEarly(awaitsKernel);
  forEachRound([&] {
    b_.loop(steps_, "step", [&](const SizeExpr &step) {
      Tiles fetched = fetch(step);
      if (refills_) // One lap ahead has the parity of the lap before.
        b_.when(SizeList{passed_ + step - slots_}, [&] { awaitSlot(step + slots_, slots_); });
      if (refills_ && hasEarly)
        b_.when(SizeList{passed_ + step - min(steps_, slots_)},
                [&] { put(step, {}, Which::Early); });
      put(step, fetched, hasEarly ? Which::Late : Which::All);
    });
  });
  if (uses(Policy::AsyncCopy)) {
    b_.sync(SyncKind::CommitCopies);
    b_.sync(SyncKind::WaitCopies, 0);
  }
}

Tiles StagingRing::runBesideProducers(ValueRange initial, Consumer consume) {
  int64_t lag = lags_ && slots_ > 1 ? 1 : 0;
  SizeExpr isFirstLane = -mod(SizeExpr::symbol(tile::kThread), b_.chip.waveSize);
  return b_.loop(steps_, "step", initial, [&](const SizeExpr &step, ValueRange values) {
    SizeExpr turn = passed_ + step;
    awaitSlot(step, 0);
    if (uses(Policy::AsyncCopy))
      b_.sync(SyncKind::Publish);
    Tiles next = consume(step, b_.let(mod(turn, slots_), "slot", slots_), values);
    if (!refills_)
      return next;
    if (lags_)
      b_.sync(SyncKind::WaitProducts, lag);
    b_.when({isFirstLane, turn - lag},
            [&] { signal(SignalKind::Arrive, slots_ + mod(turn + slots_ - lag, slots_)); });
    return next;
  });
}

Tiles StagingRing::run(ValueRange initial, Consumer consume) {
  if (hasProducers())
    return runBesideProducers(initial, consume);
  meet(refills_ ? ahead_ - 1 : 0);
  Tiles results = b_.loop(steps_, "step", initial, [&](const SizeExpr &step, ValueRange values) {
    // The loads for a later step are under way while this one is multiplied.
    Tiles fetched = refills_ ? fetch(step + ahead_) : Tiles();
    if (signals_)
      awaitSlot(step, 0);
    // AMD's scheduler would save registers by moving those loads down to their use.
    bool keepsOrder = refills_ && b_.chip.backend == Backend::Amd;
    if (keepsOrder)
      b_.sync(SyncKind::KeepOrder);
    Tiles next = consume(step, b_.let(mod(step, slots_), "slot", slots_), values);
    if (keepsOrder)
      b_.sync(SyncKind::KeepOrder);
    if (!refills_)
      return next;
    if (lags_)
      b_.sync(SyncKind::WaitProducts, slots_ - ahead_);
    meet(std::max<int64_t>(ahead_ - 2, 0));
    put(step + ahead_, fetched, Which::All);
    if (ahead_ == 1)
      meet(0);
    return next;
  });
  if (refills_ && uses(Policy::AsyncCopy)) // The last copies write zeros, but they do write.
    b_.sync(SyncKind::WaitCopies, 0);
  return results;
}

} // namespace hotshape

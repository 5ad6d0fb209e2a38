#pragma once

#include "passes/kernel/Stager.h"

namespace hotshape {

/// A ring of slots that several operands fill, one step after the other.
///
/// Without producers, all threads both stage and multiply, and meet at a barrier after each step.
/// With them, the two kinds of thread run loops of their own, and hand slots over by signals.
class StagingRing {
public:
  using PlaceOf = std::function<Stager::Place(size_t operand, const SizeExpr &step)>;
  using Consumer =
      llvm::function_ref<Tiles(const SizeExpr &step, const SizeExpr &slot, mlir::ValueRange)>;

  StagingRing(KernelBuilder &builder, const MatrixUnit &unit, llvm::SmallVector<Stager *> operands,
              int64_t slots, PlaceOf placeOf);

  /// With producers, the ring can serve `count` tiles in a row. `enter` sets up `placeOf` for one.
  void repeat(const SizeExpr &count, std::function<void(const SizeExpr &round)> enter);
  /// Around `run` and all that follows it.
  void forEachRound(llvm::function_ref<void()> body);

  /// Orders the first steps. If `lags`, a step's products may go on until the next has started. If
  /// it `awaitsKernel`, it also waits for the previous kernel. Producers never return from here.
  void start(const SizeExpr &steps, bool lags, bool awaitsKernel);
  /// Calls `consume` for each step, with the slot that holds it.
  Tiles run(mlir::ValueRange initial, Consumer consume);

private:
  /// Early are the operands whose copies need not wait for the previous kernel.
  enum class Which : uint8_t { All, Early, Late };

  bool uses(Stager::Policy policy) const;
  bool hasProducers() const { return b_.schedule.producers > 0; }
  /// The guard of the one thread that stages boxes.
  SizeExpr isLeader() const;
  Stager::Place placeAt(size_t operand, const SizeExpr &step) const;
  Tiles fetch(const SizeExpr &step);
  void put(const SizeExpr &step, const Tiles &fetched, Which which);
  /// Says whether any operand is early.
  bool putEarly(bool awaitsKernel);
  /// Waits for this thread's copies but the last `pending` steps, and then for the other threads.
  void meet(int64_t pending);
  void signal(tile::SignalKind kind, const SizeExpr &number, const SizeExpr &amount = 0);
  void awaitSlot(const SizeExpr &step, int64_t firstSignal);

  void produce(bool awaitsKernel);
  Tiles runBesideProducers(mlir::ValueRange initial, Consumer consume);

  KernelBuilder &b_;
  const MatrixUnit &unit_;
  llvm::SmallVector<Stager *> operands_;
  int64_t slots_;
  PlaceOf placeOf_;
  std::function<void(const SizeExpr &)> enter_;
  /// `passed_` counts the steps of the rounds before.
  SizeExpr steps_, rounds_ = 1, passed_ = 0;
  bool lags_ = false, refills_ = true;
  /// How many steps are ordered before the first is used.
  int64_t ahead_ = 0;
  /// For each slot, that it is full; with producers, then for each that it is free.
  mlir::Value signals_;
};

} // namespace hotshape

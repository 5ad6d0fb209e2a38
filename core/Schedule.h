#pragma once

#include "core/Chip.h"

namespace hotshape {

/// How one kernel divides its work. It changes speed and rounding, never the meaning.
///
/// A contraction has the axes m, n and k. A reduction keeps m (rows) and n (adjacent outputs) and
/// sums along k. A map has only m and n. Prints and parses as `tile_m=128 tile_n=64 ...`, where a
/// key that is left out has its default.
struct Schedule {
  /// One block's share of each axis; along k, of one step.
  int tileM = 1, tileN = 1, tileK = 1;
  /// "fma", or the name of one of the chip's matrix instructions.
  std::string instruction = "fma";
  /// How many of the instruction's units (threads, waves or wave groups) a block has on each axis.
  int unitsM = 1, unitsN = 1, unitsK = 1;
  /// On the CPU, the part of a tile that stays in registers.
  int registerM = 1, registerN = 1;
  /// The most elements that one access moves.
  int vector = 1;
  /// Further threads of a block, which only stage its operands.
  int producers = 0;
  /// Steps along k that are in shared memory or on their way there.
  int stages = 1;
  /// Elements after each row of a tile in shared memory; -1 lets the generator avoid bank
  /// conflicts.
  int sharedPad = -1;
  /// Blocks that share one tile's k. Their partial results are added in a fixed order.
  int splitK = 1;
  /// If not 0, at most so many blocks are launched, and each takes tile after tile.
  int blocks = 0;
  /// Groups of such a block's threads that take its tiles in turn, so that one multiplies while
  /// another finishes.
  int teams = 1;
  /// Blocks that reach each other's shared memory. They lie one below the other, and each fetches a
  /// part of B for all; or they are the `splitK` blocks of one tile, and exchange their sums there.
  int cluster = 1;
  /// If not 0, the copy engine stores the results, from a buffer of so many columns.
  int storeColumns = 0;
  /// Blocks go through the tiles in bands this many tiles high; 1 means n is fastest.
  int bandM = 1;

  static Schedule parse(std::string_view text);
  /// A text `withDefaults` replaces any schedule that it is laid over.
  std::string str(bool withDefaults = false) const;
  auto operator<=>(const Schedule &) const = default;
};

} // namespace hotshape

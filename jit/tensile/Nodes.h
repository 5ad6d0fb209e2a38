// The tree that leads from a problem to a solution.
#pragma once

#include "jit/tensile/Predicates.h"

namespace hotshape::tensile {

/// A solution, with what decides whether it is chosen.
struct Candidate {
  const TensileSolution *solution;
  /// The hardware, problem and task predicates together.
  Predicate applies;
  /// Its best speed, by k.
  std::map<int64_t, double> ideals;
};

/// Gives null if it has no answer.
using Node = std::function<const TensileSolution *(const Problem &)>;

struct NodeContext {
  /// By index. They must outlive the nodes.
  const std::map<int64_t, Candidate> &candidates;
  /// The node that asks another file, given its stem.
  std::function<Node(const std::string &)> openSibling;
};

Node readNode(const Document &node, const NodeContext &context);

} // namespace hotshape::tensile

#include "jit/tuning/Search.h"

#include "hotshape/error.h"
#include "runtime/Executor.h"

#include <cmath>
#include <set>

namespace hotshape {
namespace {

/// The share of the budget that is left for the play-off.
constexpr double kPlayOffShare = 0.12;
/// In microseconds, for each candidate.
constexpr double kTimingBudget = 2000;
/// A schedule replaces the heuristic's only if it takes at most this share of its time.
constexpr double kClearWin = 0.98;
constexpr size_t kParents = 6, kFinalists = 3;

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[std::lround(share * static_cast<double>(values.size() - 1))];
}

struct Candidate {
  Schedule schedule;
  Runner runner;
  double microseconds;
  /// One for each round of the play-off.
  std::vector<double> finals = {};
};
using CandidatePointer = std::shared_ptr<Candidate>;

class Search {
public:
  Search(const Solution &problem, const SearchSpace &space, const TuneOptions &options)
      : space_(space), options_(options), random_(options.seed), tuned_{problem} {}

  SearchResult run() {
    start();
    double longestRound = 0;
    while (!isInterrupted() && seconds() + longestRound < options_.seconds * (1 - kPlayOffShare)) {
      double before = seconds();
      std::vector<Schedule> round = propose();
      if (round.empty())
        break;
      admit(measure(round));
      longestRound = std::max(longestRound / 2, seconds() - before);
      record(*leaders_.front());
    }
    const Candidate &winner = playOff();
    record(winner);
    bool isBest = !space_.constrainedStart || std::ranges::all_of(rivals_, [&](const auto &rival) {
      return winner.microseconds <= kClearWin * rival->microseconds;
    });
    return {tuned_, isBest && tuned_.measured > 1};
  }

private:
  double seconds() const { return microsecondsSince(start_) * 1e-6; }
  bool isInterrupted() const { return options_.isInterrupted && options_.isInterrupted(); }

  void start() {
    rivals_ = measure({space_.rivals.front()});
    if (rivals_.empty())
      throw Error("the heuristic's schedule does not run" + lastFailure_);
    tuned_.heuristicSchedule = rivals_.front()->schedule.str();
    for (size_t index = 1; index < space_.rivals.size(); ++index)
      if (!seen_.contains(space_.rivals[index]))
        std::ranges::copy(measure({space_.rivals[index]}), std::back_inserter(rivals_));
    admit(space_.constrainedStart ? measure({*space_.constrainedStart}) : rivals_);
    // The fixed keys may not suit the heuristic's others, such as its instruction.
    constexpr int kMostRounds = 8;
    for (int round = 0; leaders_.empty() && round < kMostRounds && !isInterrupted(); ++round)
      admit(measure(propose()));
    if (leaders_.empty())
      throw Error("neither the schedule '" + space_.constrainedStart->str() +
                  "' nor any near it with the same fixed keys runs" + lastFailure_);
  }

  const Schedule &pickParent() {
    if (leaders_.empty())
      return *space_.constrainedStart;
    return leaders_[std::min<size_t>(std::countr_zero(random_()), leaders_.size() - 1)]->schedule;
  }

  /// Mostly from the best. When its neighbours run out, through ones that were never measured.
  std::vector<Schedule> propose() {
    constexpr int kPatience = 2000, kNearby = 50;
    std::vector<Schedule> round;
    std::optional<Schedule> last;
    for (int misses = 0; round.size() < space_.roundSize && misses < kPatience; ++misses) {
      last = space_.propose(last && misses > kNearby ? *last : pickParent(), random_);
      if (last && seen_.insert(*last).second) {
        round.push_back(*last);
        misses = 0;
      }
    }
    return round;
  }

  std::vector<CandidatePointer> measure(const std::vector<Schedule> &schedules) {
    std::vector<std::optional<Runner>> runners = space_.compile(schedules);
    std::vector<CandidatePointer> measured;
    for (size_t index = 0; index < runners.size(); ++index) {
      seen_.insert(schedules[index]);
      if (!leaders_.empty() && (isInterrupted() || seconds() > options_.seconds))
        break;
      if (!runners[index])
        ++tuned_.failed;
      else if (std::optional<double> time = checkAndTime(*runners[index]))
        measured.push_back(std::make_shared<Candidate>(schedules[index], *runners[index], *time));
    }
    return measured;
  }

  std::optional<double> checkAndTime(const Runner &runner) {
    try {
      std::optional<double> rough = runner.check();
      if (!rough) {
        ++tuned_.wrong;
        return std::nullopt;
      }
      bool isHopeless =
          !leaders_.empty() && *rough > 3 * leaders_.front()->microseconds + kTimingBudget;
      double time = isHopeless ? *rough : runner.time(kTimingBudget);
      ++tuned_.measured;
      return time;
    } catch (const Error &error) {
      ++tuned_.failed;
      lastFailure_ = std::string(": ") + error.what();
      return std::nullopt;
    }
  }

  void admit(const std::vector<CandidatePointer> &candidates) {
    leaders_.insert(leaders_.end(), candidates.begin(), candidates.end());
    std::ranges::sort(leaders_, {}, &Candidate::microseconds);
    leaders_.resize(std::min(leaders_.size(), kParents));
  }

  /// The fastest of many noisy times is biased, so the finalists are timed afresh, in turns.
  const Candidate &playOff() {
    leaders_.resize(std::min(leaders_.size(), kFinalists));
    std::vector<CandidatePointer> eligible = leaders_;
    if (!space_.constrainedStart)
      eligible.insert(eligible.end(), rivals_.begin(), rivals_.end());
    std::set<CandidatePointer> finalists(eligible.begin(), eligible.end());
    finalists.insert(rivals_.begin(), rivals_.end());
    if (finalists.size() == 1 || !timeInTurns(finalists))
      return *leaders_.front();
    const Candidate &best = **std::ranges::min_element(eligible, {}, &Candidate::microseconds);
    const Candidate &heuristic = *rivals_.front();
    std::vector<double> ratios;
    for (size_t round = 0; round < best.finals.size(); ++round)
      ratios.push_back(best.finals[round] / std::max(heuristic.finals[round], 1e-9));
    bool isClear = quantile(ratios, 0.5) <= kClearWin && quantile(ratios, 0.75) < 1;
    return isClear || space_.constrainedStart ? best : heuristic;
  }

  /// Returns false if the device has failed.
  bool timeInTurns(const std::set<CandidatePointer> &finalists) {
    constexpr int kLeastRounds = 3, kMostRounds = 41;
    try {
      for (int round = 0; round < kLeastRounds ||
                          (round < kMostRounds && !isInterrupted() && seconds() < options_.seconds);
           ++round)
        for (const CandidatePointer &finalist : finalists)
          finalist->finals.push_back(finalist->runner.time(kTimingBudget));
    } catch (const Error &) {
      return false;
    }
    for (const CandidatePointer &finalist : finalists)
      finalist->microseconds = quantile(finalist->finals, 0.5);
    return true;
  }

  void record(const Candidate &best) {
    tuned_.solution.schedule = best.schedule.str();
    tuned_.replacement = best.schedule.str(/*withDefaults=*/true);
    tuned_.solution.microseconds = best.microseconds;
    tuned_.solution.heuristicMicroseconds = rivals_.front()->microseconds;
    if (options_.progress)
      options_.progress(tuned_, seconds());
  }

  const SearchSpace &space_;
  const TuneOptions &options_;
  std::mt19937_64 random_;
  Clock::time_point start_ = Clock::now();
  TunedKernel tuned_;
  std::set<Schedule> seen_;
  /// The leaders are sorted, the fastest first.
  std::vector<CandidatePointer> rivals_, leaders_;
  std::string lastFailure_;
};

} // namespace

SearchResult search(const Solution &problem, const SearchSpace &space, const TuneOptions &options) {
  return Search(problem, space, options).run();
}

} // namespace hotshape

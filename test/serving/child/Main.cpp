// `serving-child TARGET CACHE TROUBLE`: loads and checks a model in a process of its own.
#include "test/serving/Network.h"

#include <csignal>
#include <sys/resource.h>
#include <unistd.h>

using namespace hotshape;

int main(int count, char **words) {
  std::vector<std::string> arguments(words + 1, words + count);
  const std::string &trouble = arguments.at(2);
  CompileOptions options{.target = arguments[0], .cache = {.directory = arguments[1]}};
  if (trouble == "killed" || trouble == "full-disk") {
    // Past this length a write kills the process, or fails if the signal is ignored.
    rlimit length{200, 200}, none{0, 0};
    setrlimit(RLIMIT_FSIZE, &length);
    setrlimit(RLIMIT_CORE, &none);
    std::signal(SIGXFSZ, trouble == "killed" ? SIG_DFL : SIG_IGN);
  } else if (trouble == "read-only" && geteuid() == 0) {
    constexpr uid_t kNobody = 65534;
    if (seteuid(kNobody) != 0)
      std::perror("staying root");
  } else if (trouble == "homeless") {
    clearenv();
    options.cache = {};
  } else if (trouble == "tiny-cache") {
    options.cache.maxBytes = 12'000;
  }

  Program program = test::network();
  // Never destroyed, as in a process that calls `exit`.
  static const auto *model = new Model(Model::compile(program, options));
  bool isRight = test::answersRightly(*model, program);
  if (trouble == "exit-while-compiling") {
    for (int64_t batch = 1; batch < 2000; ++batch)
      model->warm({{{"batch", batch}}});
    return isRight ? 0 : 1;
  }
  model->wait({{"batch", 3}});
  model->waitUntilSettled();
  return isRight && test::answersRightly(*model, program) ? 0 : 1;
}

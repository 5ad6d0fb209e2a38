// `serving-child TARGET CACHE TROUBLE`: loads and checks a model in a process of its own.
#include "test/serving/Network.h"

#include <csignal>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace hotshape;

/// Ends only if the child compiles in the background by itself.
static bool servesAfterFork(const Model &model, const Program &program) {
  while (model.tierOf({{"batch", 150}}) != Tier::Specialised)
    if (!test::answersRightly(model, program, 150))
      return false;
  model.wait({{"batch", 1}});
  return test::answersRightly(model, program, 1);
}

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
  if (trouble == "exit-while-compiling" || trouble == "fork-while-compiling") {
    isRight = isRight && test::answersRightly(*model, program, 100);
    for (int64_t batch = 1000; batch < 3000; ++batch)
      model->warm({{{"batch", batch}}});
    int status = 0;
    if (trouble == "fork-while-compiling") {
      if (fork() == 0)
        return servesAfterFork(*model, program) ? 0 : 1;
      wait(&status);
    }
    return isRight && status == 0 ? 0 : 1;
  }
  model->wait({{"batch", 3}});
  model->waitUntilSettled();
  return isRight && test::answersRightly(*model, program) ? 0 : 1;
}

#include "Fixtures.h"

#include <cfenv>
#include <fstream>
#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>

namespace gradus::api {
namespace {

std::vector<float> trainClassifier(const Graph &graph, const Options &more) {
  Session session(graph, classifierOptions(more));
  for (int64_t step = 0; step < 6; ++step)
    session.step(LabelledRows(step, 4 + step % 2).views());
  return modelOf(session);
}

struct WideModel {
  static constexpr int64_t Side = 256;
  Floats x{"x", {Side, Side}, std::vector<float>(Side *Side, 0x1p-8F)};
  Floats w{"w", {Side, Side}, std::vector<float>(Side *Side, 0x1p-16F)};
  Graph graph = Graph::load(GRADUS_ROOT "/test/api/Inputs/wide.ir");

  Session session() const { return {graph, {{"threads", "2"}, {"lr", "0"}}, Views{w}}; }
  bool steps(Session &session) const { return session.step(Views{x}).loss == 1; }
};

/// The exit status of a child that runs `work`, or minus the signal that ends it.
int statusOfChild(const std::function<int()> &work) {
  pid_t child = fork();
  if (child == 0) {
    alarm(300);
    _exit(work());
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

TEST(Threads, SessionsWorkAtOnce) {
  Graph graph = classifierGraph();
  std::vector<Options> options = {
      {{"seed", "1"}}, {{"seed", "1"}}, {{"precision", "bf16"}}, {{"backend", "reference"}}};
  std::vector<std::vector<float>> results(options.size());
  {
    std::vector<std::jthread> threads;
    for (size_t index = 0; index < options.size(); ++index)
      threads.emplace_back([&, index] { results[index] = trainClassifier(graph, options[index]); });
  }
  for (size_t index = 0; index < options.size(); ++index)
    EXPECT_EQ(results[index], trainClassifier(graph, options[index]));
}

TEST(Threads, SessionsHaveTeamsOfTheirOwn) {
  WideModel model;
  auto work = [&] {
    Session session = model.session();
    for (int step = 0; step < 10; ++step)
      EXPECT_TRUE(model.steps(session));
  };
  std::jthread other(work);
  work();
}

TEST(Threads, CallsOnOneSessionTakeTurns) {
  Session session = dotSession({{"lr", "1"}});
  auto work = [&](size_t count) {
    for (int step = 0; step < 200; ++step) {
      session.step(Views{rows(std::vector<float>(count, 1))});
      session.read("w");
    }
  };
  {
    std::jthread one(work, 1), two(work, 2);
  }
  EXPECT_EQ(weightOf(session), 1 - 600);
}

TEST(Guest, LeavesTheFloatingPointModesAndIgnoresThem) {
  Graph graph = classifierGraph();
  Floats tiny{"x", {1, 1}, {0x1p-140F}};
  auto work = [&] {
    std::vector<float> bits = trainClassifier(graph, {});
    bits.push_back(floatsOf(run(dotGraph(), Views{tiny, Floats{"w", {1}, {3}}}).at(0)).front());
    EXPECT_EQ(dotSession({{"precision", "fp16"}}).step(Views{rows({INFINITY})}).skipped, 1);
    EXPECT_REFUSED(dotSession({{"lr", "1e999"}}), "--lr");
    return bits;
  };
  std::vector<float> expected = work();

  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
#ifdef __x86_64__
  constexpr unsigned FlushSubnormals = 0x8040;
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | FlushSubnormals);
#endif
  femode_t before{}, after{};
  fegetmode(&before);
  std::vector<float> found = work();
  fegetmode(&after);
  int raised = std::fetestexcept(FE_ALL_EXCEPT);
  std::fesetenv(FE_DFL_ENV);

  EXPECT_EQ(std::memcmp(&before, &after, sizeof before), 0);
  EXPECT_EQ(raised, 0);
  EXPECT_EQ(found, expected);
  EXPECT_EQ(found.back(), 3 * 0x1p-140F);
}

TEST(Guest, KeepsNoFileMapped) {
  Scratch scratch;
  WideModel model;
  writeTensors(scratch / "params", Views{model.w, model.x});
  Session session(dotGraph(), {{"params", scratch / "params"}});
  std::vector<Tensor> tensors = readTensors(scratch / "params");
  std::filesystem::resize_file(scratch / "params", 0);
  EXPECT_EQ(floatsOf(session.read("x")), model.x.values);
  EXPECT_EQ(floatsOf(tensors.at(0)), model.w.values);
}

TEST(Fork, AnInheritedSessionFailsAndANewOneWorks) {
  WideModel model;
  std::optional<Session> session = model.session();
  ASSERT_TRUE(model.steps(*session));
  // The child then inherits the session's lock as held.
  std::jthread busy([&](const std::stop_token &stop) {
    while (!stop.stop_requested())
      EXPECT_TRUE(model.steps(*session));
  });
  EXPECT_EQ(0, statusOfChild([&] {
              if (errorOf([&] { model.steps(*session); }).find("made before a fork") == std::string::npos)
                return 1;
              session.reset();
              session = model.session();
              return model.steps(*session) ? 0 : 2;
            }));
}

TEST(Fork, DuringACompilationIsAnErrorInTheChild) {
  Pipeline pipeline;
  pipeline.addPass("wait", [](Editor &) {
    std::jthread([] {
      EXPECT_EQ(
          0, statusOfChild([] { return errorOf(dotGraph).find("forked while another thread") == std::string::npos; }));
    });
  });
  pipeline.run(dotGraph(), std::vector<std::string>{"wait"});
  EXPECT_EQ(0, statusOfChild([] { return dotSession({}).step(Views{rows({2})}).loss != 2; }));
}

TEST(Fork, ALackOfMemoryIsAnErrorAtAnyPoint) {
  WideModel model;
  int refusals = 0, status = 1;
  for (size_t spare = 0; status == 1 && spare < size_t{1} << 30; spare += spare / 4 + (64 << 10)) {
    status = statusOfChild([&] {
      // Without a cache the code generator runs too.
      setenv("GRADUS_CACHE_DIR", "/dev/null/none", 1);
      size_t pages = 0;
      std::ifstream("/proc/self/statm") >> pages;
      rlimit limit{pages * getpagesize() + spare, RLIM_INFINITY};
      setrlimit(RLIMIT_AS, &limit);
      try {
        Session session = model.session();
        return model.steps(session) ? 0 : 2;
      } catch (const Error &) {
        return 1;
      } catch (const std::bad_alloc &) {
        return 1;
      }
    });
    refusals += status == 1;
    ASSERT_TRUE(status == 0 || status == 1) << "status " << status << " with " << spare << " bytes to spare";
  }
  EXPECT_EQ(status, 0);
  EXPECT_GT(refusals, 0);
}

} // namespace
} // namespace gradus::api

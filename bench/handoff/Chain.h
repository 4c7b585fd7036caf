#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <future>
#include <vector>

/// A chain of tasks, each of which launches the next with a copy of its payload.
template <class Launch> class Chain {
public:
  static constexpr int Length = 1'000'000;

  explicit Chain(Launch launch) : launch(launch) {}

  double nanosecondsPerTask(int payloadInts) {
    std::future<void> end = done.get_future();
    auto start = std::chrono::steady_clock::now();
    handOn(std::vector<int>(payloadInts));
    end.wait();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / Length;
  }

private:
  void handOn(std::vector<int> payload) {
    // The promise moves out, since the chain may be gone before `set_value` returns.
    if (++count > Length)
      return std::promise<void>(std::move(done)).set_value();
    launch([this, payload = std::move(payload)] { handOn(payload); });
  }

  Launch launch;
  int count = 0;
  std::promise<void> done;
};

/// Prints a row of the table: the median of five chains for each payload.
template <class Launch> void measureChains(const char *name, Launch launch) {
  std::printf("%-12s", name);
  for (int payloadInts : {0, 4, 256}) {
    std::vector<double> times(5);
    for (double &time : times)
      time = Chain<Launch>(launch).nanosecondsPerTask(payloadInts);
    std::sort(times.begin(), times.end());
    std::printf(" %9.0f", times[times.size() / 2]);
  }
  std::printf("\n");
}

#include "tools/train/Signals.h"

#include <chrono>
#include <csignal>
#include <string_view>
#include <unistd.h>

namespace gradus {

using SteadyClock = std::chrono::steady_clock;

// A handler can reach nothing but globals.
static std::atomic<std::atomic<bool> *> stopFlag;
static std::atomic<SteadyClock::time_point> firstSignalAt;

static void requestStop(int signal) {
  std::atomic<bool> *flag = stopFlag;
  if (!flag)
    return;
  // `timeout` and some schedulers send one signal twice, so an echo is not impatience.
  if (!flag->exchange(true)) {
    firstSignalAt = SteadyClock::now();
  } else if (SteadyClock::now() - firstSignalAt.load() >= std::chrono::seconds(1)) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

StopOnSignal::StopOnSignal(std::atomic<bool> &stopRequested) {
  stopFlag = &stopRequested;
  // An echo can reach another thread before the first signal's time is stored.
  firstSignalAt = SteadyClock::time_point::max();
  std::signal(SIGINT, requestStop);
  std::signal(SIGTERM, requestStop);
}

StopOnSignal::~StopOnSignal() { stopFlag = nullptr; }

static void reportLostMapping(int /*signal*/) {
  constexpr std::string_view Message = "\nerror: a tensor file was cut short, or became unreadable, during the run\n";
  [[maybe_unused]] ssize_t written = write(STDERR_FILENO, Message.data(), Message.size());
  _exit(1);
}

void exitOnLostMapping() { std::signal(SIGBUS, reportLostMapping); }

} // namespace gradus

#pragma once

#include <atomic>

namespace gradus {

/// While it lives, SIGINT and SIGTERM set a flag. Another of them, a second or more later, ends the process at once.
class StopOnSignal {
public:
  explicit StopOnSignal(std::atomic<bool> &stopRequested);
  ~StopOnSignal();
  StopOnSignal(const StopOnSignal &) = delete;
  StopOnSignal &operator=(const StopOnSignal &) = delete;
};

/// Makes it an error, and no crash, when a mapped file is cut short or cannot be read any more.
void exitOnLostMapping();

} // namespace gradus

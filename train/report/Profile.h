#pragma once

#include "interpreter/Backend.h"

#include <array>

namespace gradus {

/// The kernels of one program. Their locations and scopes are valid while the program lives.
struct ProgramProfile {
  std::string name;
  std::vector<KernelProfile> kernels;
};

/// The seconds in forward, backward and update kernels, told by their scopes. A kernel that does the work of two, such
/// as a weight's gradient with its update, counts once.
std::array<double, 3> secondsByPhase(ArrayRef<ProgramProfile> programs);

/// Lists kernels by time.
void printProfile(ArrayRef<ProgramProfile> programs, raw_ostream &out);

/// The last run of each program, as a track of a Chrome trace.
void writeChromeTrace(ArrayRef<ProgramProfile> programs, raw_ostream &out);

} // namespace gradus

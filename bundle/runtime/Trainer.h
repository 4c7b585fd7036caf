#pragma once

#include "bundle/runtime/State.h"
#include "interpreter/runtime/ThreadChoice.h"

namespace gradus::runtime {

// The next three are what the header declares.

enum Status : int { Ok, Failed, Diverged };

struct Batch {
  int64_t rows;

  /// A pointer for each input follows.
  std::byte *const *inputs() const { return reinterpret_cast<std::byte *const *>(this + 1); }
};

struct Report {
  double loss;
  double learningRate;
  double lossScale;
  int64_t step;
  int64_t skipped;

  double *metrics() { return reinterpret_cast<double *>(this + 1); }
};

/// One model in training, with memory and threads of its own.
class Trainer {
public:
  Trainer(const Image &image, Tables tables, const Kernel *kernels) : state(image, tables), kernels(kernels) {}
  ~Trainer();

  /// Gives null, or the reason why it cannot.
  const char *start(unsigned maxThreads);
  Status step(const Batch &batch, Report *report);
  Status evaluate(const Batch &batch, Report *report);

  State state;

private:
  struct BoundProgram {
    const Program *program;
    std::byte **variables;
    std::byte **pointers;
    Frame frame;
  };

  bool bindPrograms(std::byte *initialiserMemory);
  bool initialise(BoundProgram &bound);
  /// Sets the message if there is none.
  BoundProgram *programFor(Program::Role role, int64_t rows);
  bool feed(BoundProgram &bound, const Batch &batch);
  bool execute(BoundProgram &bound);
  bool runRegions(BoundProgram &bound, unsigned count);
  void leaveParentsThreads();
  void explain(const Check &check, int64_t offender);
  void fillIn(const BoundProgram &bound, Report &report) const;
  Status findDivergence(const BoundProgram &bound);
  int64_t counterAt(int64_t offset) const { return *reinterpret_cast<const int64_t *>(state.memory() + offset); }
  int64_t stepsDone() const { return state.image.stepCounter < 0 ? stepCalls : counterAt(state.image.stepCounter); }

  const Kernel *kernels;
  Pages work;
  Array<BoundProgram> programs;
  /// For each program, apart from the frames that all threads read.
  Array<ThreadChoice> threadChoices;
  Array<std::byte *> pointers;
  int64_t stepCalls = 0;
  unsigned threads = 1;
  int process = 0;
  Team team;
};

} // namespace gradus::runtime

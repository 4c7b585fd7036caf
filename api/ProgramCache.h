#pragma once

#include "api/BatchForm.h"
#include "train/Session.h"
#include "train/options/Flags.h"

#include <list>

namespace gradus {

/// A session's programs for the batches that it has been given. Every failure throws a `Diagnostic`.
class ProgramCache {
public:
  enum class Purpose : uint8_t { Step, Evaluation, Forward };

  struct Run {
    ArrayRef<Tensor> values;
    const StepResults &results;
  };

  /// `flags` name the upgraders for graphs other than the session's own.
  ProgramCache(Session &session, const Flags &flags) : session(session), flags(flags) {}

  /// Compiles on first sight. `endsStep` is false for the early batches of a step. The results stay valid until the
  /// next call.
  Run run(Purpose purpose, const std::shared_ptr<const Graph> &graph, Views batch, bool endsStep = true);
  void forgetSteps();
  void forgetAll();
  /// For a state that is about to be replaced.
  void clear();

private:
  struct Compiled {
    StepResults results;
    std::vector<size_t> sources;
    std::vector<Tensor> feeds;
    std::unique_ptr<Program> program;
  };

  struct Entry {
    Purpose purpose;
    std::shared_ptr<const Graph> graph;
    BatchForm form;
    /// The 0-d tensors of the model whose values are compiled in.
    std::map<std::string, Tensor> numbers;
    /// Under accumulation, for the last batch of a step and then for the early ones.
    std::vector<Compiled> programs;
  };

  bool hasCurrentNumbers(const Entry &entry) const;
  Entry &entryFor(Purpose purpose, const std::shared_ptr<const Graph> &graph, Views batch);
  std::vector<StepGraph> addSteps(const Bindings &bindings);
  Compiled compile(StepGraph step, const BatchForm &form);

  Session &session;
  const Flags &flags;
  /// The latest used first.
  std::list<Entry> entries;
  /// What the first program over the state was for, which has fixed its layouts.
  std::optional<Purpose> layoutsFor;
};

} // namespace gradus

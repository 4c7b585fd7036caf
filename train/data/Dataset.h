#pragma once

#include "passes/Specialize.h"
#include "train/data/Column.h"

#include <map>

namespace gradus {

/// The element type in which a tensor input takes data that is `held`: the declared one, or the model's for floating
/// data, where converting loses no integer. Data of another category is an error, which calls it `origin`.
Expected<DType> feedTypeOf(const Value &input, DType held, const Bindings &model, StringRef origin);

/// The data that a graph reads: a column for each of its inputs that the model does not supply, all of one length.
/// Every failure throws a `Diagnostic`.
class Dataset {
public:
  /// Each of `paths` is `[NAME=]FILE`, where FILE may be a glob. Tensors of one name are shards, in the order given.
  /// `model` binds all but the data, and `flag` is what messages call this set. `graph` outlives the set.
  Dataset(ArrayRef<std::string> paths, const Graph &graph, const Bindings &model, std::string flag);

  /// 1 if the graph reads no rows, so that an epoch is one run.
  int64_t rows() const { return rowCount; }
  /// The first size that the graph declares for an input with rows.
  std::optional<int64_t> declaredBatchSize() const;
  /// Null if there is no such column.
  const Column *column(StringRef name) const;
  void expectShuffling();
  /// `model` and the columns, for a batch of `rows`.
  Bindings bind(Bindings model, int64_t rows) const;

  /// Adds notes on what the graph wants and what the files hold, if the declared sizes differ from theirs. Declared
  /// sizes bind nothing, so this is only a hint for when the graph has refused the data.
  void explainMisfit(Diagnostic &failure) const;
  /// The columns' names and types, and a hash of some of their rows.
  std::string fingerprint() const;

private:
  struct Input {
    const Value *value;
    /// Empty if no column has the input's name.
    std::string column;
  };

  void readShards(StringRef pattern);
  void matchInputs(const Graph &graph, const Bindings &model);
  void adaptElementTypes(const Bindings &model);
  void countRows();
  void addListing(Diagnostic &failure) const;
  [[noreturn]] void refuse(Location location, std::string text) const;

  std::string flag;
  std::map<std::string, Column, std::less<>> columns;
  std::vector<Input> inputs;
  int64_t rowCount = 1;
};

} // namespace gradus

#pragma once

#include "ir/Type.h"

#include <map>

namespace gradus {

/// What a bundle's C header tells.
struct Header {
  struct Input {
    std::string name;
    /// The first size is `Dynamic` if it is the batch's rows.
    Type type;
  };

  /// An identifier, which begins all the others.
  std::string name;
  std::string processor;
  int64_t threads = 1;
  Ints stepSizes, evaluationSizes;
  int64_t microBatches = 1;
  std::vector<Input> inputs;
  std::vector<std::string> metrics;
  std::map<std::string, Type> tensors;

  void print(raw_ostream &out) const;
};

/// With `_` for each character that C does not allow in an identifier.
std::string toIdentifier(StringRef text);

/// `16, 32 or 128`.
std::string listSizes(ArrayRef<int64_t> sizes);

} // namespace gradus

#pragma once

#include "include/gradus/base.hpp"
#include "ir/Support.h"

#include "llvm/Support/CommandLine.h"

namespace gradus {

/// The options that `--help` lists: give each one `llvm::cl::cat(toolOptions())`. LLVM's own stay hidden.
llvm::cl::OptionCategory &toolOptions();

struct CommandLine {
  /// Those that the library reads.
  api::Options options;
  /// The version of a graph that has no `version` line.
  std::optional<int64_t> opVersion;
};

/// The whole of a `main`: parses the command line, which may hold `libraryOptions`, and calls `work`. Gives 0, or
/// prints the `Diagnostic` or `api::Error` that it throws and gives 1. A closed pipe or a full disk is an error and not
/// a signal. `--help` also lists the options of `moreCategories`.
int runTool(int argc, char **argv, StringRef overview, ArrayRef<api::OptionInfo> libraryOptions,
            function_ref<void(const CommandLine &)> work,
            ArrayRef<const llvm::cl::OptionCategory *> moreCategories = {});

} // namespace gradus

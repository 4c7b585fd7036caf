#pragma once

#include "ir/Support.h"

#include "llvm/Support/CommandLine.h"

namespace gradus {

/// The options that `--help` lists: give each one `llvm::cl::cat(toolOptions())`. LLVM's own stay hidden. One whose
/// name LLVM's code generator also has is declared as `own:NAME`, and takes that name over when the tool starts.
llvm::cl::OptionCategory &toolOptions();

/// The whole of a `main`: parses the command line and calls `work`, which may also throw a `Diagnostic`. Gives 0, or
/// prints the error and gives 1. A closed pipe or a full disk is an error and not a signal. `--help` also lists
/// the options of `moreCategories`.
int runTool(int argc, char **argv, StringRef overview, function_ref<Error()> work,
            ArrayRef<const llvm::cl::OptionCategory *> moreCategories = {});

} // namespace gradus

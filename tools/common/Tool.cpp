#include "tools/common/Tool.h"

#include "ir/Diagnostic.h"

#include <csignal>
#include <cstdio>
#include <list>
#include <unistd.h>

namespace gradus {
namespace {

namespace cl = llvm::cl;

Error flushStandardOutput() {
  llvm::outs().flush();
  std::error_code code = llvm::outs().error();
  llvm::outs().clear_error();
  return code ? error("cannot write to standard output: {0}", code.message()) : Error::success();
}

/// For failures inside LLVM and its allocations, which cannot be unwound. Allocates nothing.
[[noreturn]] void exitAtOnce(const char *cause) {
  std::fprintf(stderr, "error: %s\n", cause);
  _exit(1);
}

void exitOnFatalErrors() {
  std::set_new_handler([] { exitAtOnce("out of memory"); });
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) { exitAtOnce("out of memory"); });
  llvm::install_fatal_error_handler([](void *, const char *cause, bool) { exitAtOnce(cause); });
}

/// Lets `--help` show a switch without a value.
struct TextParser : cl::parser<std::string> {
  using parser::parser;
  StringRef getValueName() const override { return valueName; }

  StringRef valueName;
};

/// Collects the values of one of the library's options, which the library then reads.
class ForwardedOption : public cl::opt<std::string, /*ExternalStorage=*/false, TextParser> {
public:
  ForwardedOption(const api::OptionInfo &info, api::Options &given)
      : opt(StringRef(info.name), cl::desc(info.help), cl::cat(toolOptions()),
            info.value.empty() || info.isValueOptional ? cl::ValueOptional : cl::ValueRequired) {
    getParser().valueName = info.value;
    setCallback([&](const std::string &value) { given.emplace_back(ArgStr, value); });
  }
};

} // namespace

cl::OptionCategory &toolOptions() {
  static cl::OptionCategory category("Gradus options");
  return category;
}

int runTool(int argc, char **argv, StringRef overview, ArrayRef<api::OptionInfo> libraryOptions,
            function_ref<void(const CommandLine &)> work, ArrayRef<const cl::OptionCategory *> moreCategories) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  exitOnFatalErrors();
  CommandLine line;
  std::list<ForwardedOption> forwarded;
  for (const api::OptionInfo &info : libraryOptions)
    forwarded.emplace_back(info, line.options);
  cl::opt<int64_t> opVersion("op-version", cl::value_desc("N"), cl::cat(toolOptions()),
                             cl::desc("The operator version of a graph with no 'version' line (default: 10)"),
                             cl::callback([&](const int64_t &version) { line.opVersion = version; }));
  SmallVector<const cl::OptionCategory *> listed(moreCategories);
  listed.push_back(&toolOptions());
  cl::HideUnrelatedOptions(listed);
  cl::SetVersionPrinter([](raw_ostream &out) { out << "Gradus " GRADUS_VERSION "\n"; });
  if (!cl::ParseCommandLineOptions(argc, argv, overview, &llvm::errs()))
    return 1;

  int status = 0;
  auto report = [&](StringRef text) {
    llvm::errs() << text.rtrim('\n') << '\n';
    status = 1;
  };
  try {
    Error failure = guarded([&] { work(line); });
    failure = llvm::joinErrors(std::move(failure), flushStandardOutput());
    if (failure)
      report(llvm::toString(std::move(failure)));
  } catch (const api::Error &failure) {
    report(failure.what());
  }
  llvm::errs().clear_error();
  return status;
}

} // namespace gradus

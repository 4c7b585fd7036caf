#include "tools/common/Tool.h"

#include "ir/Diagnostic.h"

#include <csignal>
#include <random>
#include <unistd.h>

/// LLVM names temporary files with this. It is the one function for which the tools would need glibc 2.36, which many
/// GPU machines lack.
extern "C" __attribute__((visibility("hidden"))) uint32_t arc4random() noexcept { return std::random_device()(); }

namespace gradus {
namespace {

Error flushStandardOutput() {
  llvm::outs().flush();
  std::error_code code = llvm::outs().error();
  llvm::outs().clear_error();
  return code ? error("cannot write to standard output: {0}", code.message()) : Error::success();
}

void report(const llvm::ErrorInfoBase &failure) {
  std::string text = failure.message();
  llvm::errs() << (failure.isA<Diagnostic>() ? "" : "error: ") << StringRef(text).rtrim('\n') << '\n';
}

/// For failures inside LLVM and its allocations, which cannot be unwound. Allocates nothing.
[[noreturn]] void exitAtOnce(const char *cause) {
  llvm::errs() << "error: " << cause << '\n';
  _exit(1);
}

void exitOnFatalErrors() {
  std::set_new_handler([] { exitAtOnce("out of memory"); });
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) { exitAtOnce("out of memory"); });
  llvm::install_fatal_error_handler([](void *, const char *cause, bool) { exitAtOnce(cause); });
}

void takeOverNames() {
  llvm::StringMap<llvm::cl::Option *> &registered = llvm::cl::getRegisteredOptions();
  for (llvm::cl::Option *option : llvm::to_vector(llvm::make_second_range(registered)))
    if (StringRef name = option->ArgStr; name.consume_front("own:")) {
      registered.erase(name);
      option->setArgStr(name);
    }
}

} // namespace

llvm::cl::OptionCategory &toolOptions() {
  static llvm::cl::OptionCategory category("Gradus options");
  return category;
}

int runTool(int argc, char **argv, StringRef overview, function_ref<Error()> work,
            ArrayRef<const llvm::cl::OptionCategory *> moreCategories) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  exitOnFatalErrors();
  takeOverNames();
  SmallVector<const llvm::cl::OptionCategory *> listed(moreCategories);
  listed.push_back(&toolOptions());
  llvm::cl::HideUnrelatedOptions(listed);
  llvm::cl::SetVersionPrinter([](raw_ostream &out) { out << "Gradus " GRADUS_VERSION "\n"; });
  if (!llvm::cl::ParseCommandLineOptions(argc, argv, overview, &llvm::errs()))
    return 1;

  std::optional<Error> returned;
  Error thrown = guarded([&] { returned.emplace(work()); });
  Error failure = llvm::joinErrors(returned ? std::move(*returned) : Error::success(), std::move(thrown));
  failure = llvm::joinErrors(std::move(failure), flushStandardOutput());
  int status = failure ? 1 : 0;
  llvm::handleAllErrors(std::move(failure), report);
  llvm::errs().clear_error();
  return status;
}

} // namespace gradus

#include "test/random/Apart.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <cstring>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// The child sends each verdict as its kind, its paths and its message, with blanks between and a zero byte after.
namespace gradus::test {

[[noreturn]] static void serve(int descriptor, size_t count, function_ref<Verdict(size_t)> judge) {
  constexpr unsigned MaxSeconds = 600;
  rlimit noCore{};
  setrlimit(RLIMIT_CORE, &noCore);
  llvm::raw_fd_ostream out(descriptor, true);
  for (size_t number = 0; number < count; ++number) {
    alarm(MaxSeconds);
    Verdict verdict = judge(number);
    out << static_cast<int>(verdict.kind) << ' ' << verdict.paths.to_ullong() << ' ' << verdict.message << '\0';
    out.flush();
  }
  exit(0); // NOLINT(concurrency-mt-unsafe): runs the sanitizers' last checks, and the backends' threads are gone.
}

static Verdict decode(StringRef text) {
  SmallVector<StringRef, 3> fields;
  text.split(fields, ' ', 2);
  return {static_cast<Verdict::Kind>(std::stoi(fields[0].str())), fields[2].str(), std::stoull(fields[1].str())};
}

std::vector<Verdict> judgeApart(size_t count, function_ref<Verdict(size_t)> judge) {
  llvm::outs().flush();
  int ends[2];
  pid_t child = pipe(ends) == 0 ? fork() : -1;
  if (child < 0)
    throw Diagnostic({}, "cannot start a process");
  if (child == 0)
    serve(ends[1], count, judge);
  close(ends[1]);
  SmallVector<char> reply;
  llvm::consumeError(llvm::sys::fs::readNativeFileToEOF(ends[0], reply));
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);

  std::vector<Verdict> verdicts;
  for (StringRef rest(reply.data(), reply.size()); rest.contains('\0'); rest = rest.split('\0').second)
    verdicts.push_back(decode(rest.split('\0').first));
  if (status != 0 || verdicts.size() < count) {
    verdicts.resize(std::min(verdicts.size(), count - 1));
    verdicts.push_back({Verdict::Crashes, WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the process fails"});
  }
  return verdicts;
}

} // namespace gradus::test

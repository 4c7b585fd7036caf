#include "train/files/AtomicFile.h"

#include "ir/Diagnostic.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/raw_ostream.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>
#include <unistd.h>

namespace gradus {
namespace {

namespace fs = std::filesystem;

constexpr StringRef UnfinishedPrefix = ".gradus-unfinished-";
/// The kernel's limit.
constexpr int MaxLinks = 40;

/// Where the bytes for a path go. Every failure throws a `Diagnostic` that names the path.
class Destination {
public:
  explicit Destination(StringRef path) : path(path), target(path.str()) {
    if (path.empty())
      throw Diagnostic({}, "the name of an output file is empty");
    std::error_code ignored;
    status = fs::status(target, ignored);
    if (fs::is_directory(status))
      check(std::make_error_code(std::errc::is_a_directory));
    direct = isStandardOutput(path) || (fs::exists(status) && !fs::is_regular_file(status));
    if (direct)
      return;
    if (fs::exists(status))
      checkCall(access(target.c_str(), W_OK));
    for (int links = 0; fs::is_symlink(target, ignored); ++links) {
      if (links == MaxLinks)
        check(std::make_error_code(std::errc::too_many_symbolic_link_levels));
      // A link in /proc stands for a descriptor, whose owner would not see a replacement.
      direct |= StringRef(fs::canonical(directory(), ignored).native()).starts_with("/proc/");
      target = directory() / fs::read_symlink(target, ignored);
    }
  }

  void write(function_ref<void(raw_ostream &)> produce) {
    if (direct) {
      int descriptor = checkCall(isStandardOutput(path) ? dup(STDOUT_FILENO)
                                                        : open(path.str().c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
      auto closer = llvm::make_scope_exit([&] { close(descriptor); });
      return stream(descriptor, produce);
    }
    withTemporary([&](int descriptor, const fs::path &temporary) {
      if (fs::exists(status))
        fchmod(descriptor, static_cast<mode_t>(status.permissions()));
      stream(descriptor, produce);
      checkCall(fsync(descriptor));
      checkCall(rename(temporary.c_str(), target.c_str()));
    });
    // Makes the new name durable too. The file is in place by now, and not every file system can do this.
    if (int folder = open(directory().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
      fsync(folder);
      close(folder);
    }
  }

  void probe() {
    if (!direct)
      withTemporary([](int, const fs::path &) {});
  }

private:
  fs::path directory() const { return target.has_parent_path() ? target.parent_path() : "."; }

  void check(std::error_code code) const {
    if (code)
      throw Diagnostic({}, gradus::format("cannot write {0}: {1}", path, code.message()));
  }

  int checkCall(int result) const {
    if (result < 0)
      check(llvm::errnoAsErrorCode());
    return result;
  }

  void withTemporary(function_ref<void(int, const fs::path &)> use) const {
    fs::path temporary =
        directory() / gradus::format("{0}{1}-{2}", UnfinishedPrefix, getpid(), llvm::sys::Process::GetRandomNumber());
    int descriptor = checkCall(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    auto cleanUp = llvm::make_scope_exit([&] {
      close(descriptor);
      unlink(temporary.c_str());
    });
    use(descriptor, temporary);
  }

  void stream(int descriptor, function_ref<void(raw_ostream &)> produce) const {
    llvm::raw_fd_ostream out(descriptor, /*shouldClose=*/false);
    // A stream that is destroyed with an error aborts the process.
    auto disarm = llvm::make_scope_exit([&] {
      out.flush();
      out.clear_error();
    });
    produce(out);
    out.flush();
    check(out.error());
  }

  StringRef path;
  fs::path target;
  fs::file_status status;
  bool direct = false;
};

} // namespace

bool isStandardOutput(StringRef path) { return path == "-" || path == "/dev/stdout"; }

Error writeFileAtomically(StringRef path, function_ref<void(raw_ostream &)> write) {
  return guarded([&] { Destination(path).write(write); });
}

Error checkWritable(StringRef path) {
  return guarded([&] { Destination(path).probe(); });
}

void removeUnfinishedFiles(StringRef directory) {
  std::error_code code;
  for (fs::directory_iterator entry(directory.str(), code), end; !code && entry != end; entry.increment(code))
    if (StringRef(entry->path().filename().native()).starts_with(UnfinishedPrefix))
      unlink(entry->path().c_str());
}

} // namespace gradus

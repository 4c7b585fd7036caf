#include "interpreter/cache/CacheEntry.h"

#include "test/interpreter/cache/EmptyCache.h"
#include "test/random/Job.h"

#include <fcntl.h>
#include <fstream>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gradus::test {
namespace {

namespace fs = std::filesystem;
using Objects = std::vector<std::string>;

class CacheEntryTest : public EmptyCache {
protected:
  static Observations runAGraph(StringRef tiles = "avx2") {
    Job job = Job::forward("graph(%x : Float(37)):\n  %y = aten::tanh(%x)\n  return (%y)");
    return Session(job, cpuBackend(tiles, 1)).play();
  }

  Objects objects = {std::string("12\n\0x", 5), "", "3"};
};

TEST_F(CacheEntryTest, GivesBackWhatWasWrittenUnderTheSameDescriptionOnly) {
  EXPECT_EQ(CacheEntry("one").read<Objects>(), std::nullopt);
  CacheEntry("one").write(objects);
  EXPECT_EQ(CacheEntry("one").read<Objects>(), objects);
  EXPECT_EQ(CacheEntry("other").read<Objects>(), std::nullopt);
}

TEST_F(CacheEntryTest, ADamagedEntryReadsAsNothing) {
  CacheEntry cache("one");
  cache.write(objects);
  fs::path path = entries().at(0);
  for (uintmax_t place = 0, size = fs::file_size(path); place < size; ++place) {
    cache.write(objects);
    std::fstream(path).seekp(static_cast<std::streamoff>(place)).put('#');
    EXPECT_EQ(cache.read<Objects>(), std::nullopt) << "changed at " << place;
    cache.write(objects);
    fs::resize_file(path, place);
    EXPECT_EQ(cache.read<Objects>(), std::nullopt) << "cut at " << place;
  }
}

TEST_F(CacheEntryTest, AnEntryUnderAnotherNameReadsAsNothing) {
  CacheEntry("one").write(objects);
  fs::path first = entries().at(0);
  fs::rename(first, folder / "saved");
  CacheEntry("other").write(Objects{"different"});
  fs::rename(entries().at(0), first);
  EXPECT_EQ(CacheEntry("one").read<Objects>(), std::nullopt);
}

TEST_F(CacheEntryTest, OnlyItsOwnerCanReadAnEntry) {
  mode_t mask = umask(0);
  CacheEntry("one").write(objects);
  umask(mask);
  EXPECT_EQ(fs::status(entries().at(0)).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(CacheEntryTest, AnEntryThatOthersCanWriteReadsAsNothing) {
  CacheEntry cache("one");
  for (fs::perms added : {fs::perms::group_write, fs::perms::others_write}) {
    cache.write(objects);
    EXPECT_EQ(cache.read<Objects>(), objects);
    fs::permissions(entries().at(0), added, fs::perm_options::add);
    EXPECT_EQ(cache.read<Objects>(), std::nullopt);
  }
}

TEST_F(CacheEntryTest, AnotherUsersEntryReadsAsNothing) {
  CacheEntry("one").write(objects);
  fs::permissions(entries().at(0), fs::perms::others_read, fs::perm_options::add);
  if (chown(entries()[0].c_str(), geteuid() + 1, -1))
    GTEST_SKIP() << "only root can give a file away";
  EXPECT_EQ(CacheEntry("one").read<Objects>(), std::nullopt);
}

TEST_F(CacheEntryTest, ALinkOrAPipeInAnEntrysPlaceReadsAsNothing) {
  CacheEntry cache("one");
  cache.write(objects);
  fs::path entry = entries().at(0);
  fs::rename(entry, folder / "moved");
  fs::create_symlink(folder / "moved", entry);
  EXPECT_EQ(cache.read<Objects>(), std::nullopt);
  fs::remove(entry);
  ASSERT_EQ(mkfifo(entry.c_str(), S_IRUSR | S_IWUSR), 0);
  EXPECT_EQ(cache.read<Objects>(), std::nullopt);
}

TEST_F(CacheEntryTest, PruningFollowsNoLink) {
  fs::path own = folder / "the-user's";
  std::ofstream(own) << "text";
  fs::last_write_time(own, fs::last_write_time(own) - std::chrono::hours(1));
  fs::create_symlink(own, folder / "llvmcache.timestamp");
  CacheEntry("one").write(objects);
  EXPECT_EQ(fs::file_size(own), 4);
}

TEST_F(CacheEntryTest, ASecondCompilationWritesNothing) {
  Observations first = runAGraph();
  ASSERT_EQ(entries().size(), 1);
  // Writing again would put a new file in the entry's place.
  fs::create_hard_link(entries()[0], folder / "link");
  EXPECT_EQ(runAGraph(), first);
  EXPECT_TRUE(fs::equivalent(entries().at(0), folder / "link"));
  runAGraph("neon");
  EXPECT_EQ(entries().size(), 2);
}

TEST_F(CacheEntryTest, TheBackendReplacesADamagedEntry) {
  Observations first = runAGraph();
  uintmax_t size = fs::file_size(entries().at(0));
  fs::resize_file(entries()[0], size / 2);
  EXPECT_EQ(runAGraph(), first);
  EXPECT_EQ(fs::file_size(entries().at(0)), size);
}

TEST_F(CacheEntryTest, TheBackendNeedsNoWritableFolder) {
  Observations first = runAGraph();
  // Nobody, not even root, can make a folder inside a file.
  ScopedVariable unwritable("GRADUS_CACHE_DIR", (entries().at(0) / "kernels").string());
  EXPECT_EQ(runAGraph(), first);
}

TEST_F(CacheEntryTest, PastItsBoundItDropsTheEntriesUsedLongestAgoAndNothingElse) {
  auto plant = [&](const char *name, time_t usedAt) {
    std::ofstream(folder / name).close();
    fs::resize_file(folder / name, 100 << 20);
    timespec times[] = {{usedAt, 0}, {usedAt, 0}};
    ASSERT_EQ(utimensat(AT_FDCWD, (folder / name).c_str(), times, 0), 0);
  };
  plant("the-user's", 1000);
  plant("llvmcache-b", 2000);
  plant("llvmcache-c", 3000);
  plant("llvmcache-a", 4000);
  CacheEntry("one").write(objects);
  EXPECT_EQ(CacheEntry("one").read<Objects>(), objects);
  EXPECT_EQ(entries().size(), 3);
  EXPECT_FALSE(fs::exists(folder / "llvmcache-b"));
  EXPECT_TRUE(fs::exists(folder / "the-user's"));
}

TEST_F(CacheEntryTest, TheBackendNeedsNoWritableHome) {
  Observations first = runAGraph();
  ScopedVariable unset("GRADUS_CACHE_DIR", "");
  // Nobody, not even root, can write there.
  ScopedVariable home("HOME", "/proc/self"), cacheHome("XDG_CACHE_HOME", "/proc/self/.cache");
  EXPECT_EQ(runAGraph(), first);
  CacheEntry("one").write(objects);
  EXPECT_EQ(CacheEntry("one").read<Objects>(), std::nullopt);
}

TEST_F(CacheEntryTest, TheBackendPassesOverAFolderInAnEntrysPlace) {
  Observations first = runAGraph();
  fs::path entry = entries().at(0);
  fs::remove(entry);
  fs::create_directory(entry);
  EXPECT_EQ(runAGraph(), first);
  EXPECT_EQ(entries().size(), 1);
}

TEST_F(CacheEntryTest, ProcessesThatWriteAtOnceSeeOnlyWholeEntries) {
  Objects large = {std::string(100000, 'x'), "tail"};
  std::vector<pid_t> children;
  for (int count = 0; count < 3; ++count) {
    children.push_back(fork());
    ASSERT_GE(children.back(), 0);
    if (children.back() != 0)
      continue;
    bool isWhole = true;
    for (int round = 0; round < 30; ++round) {
      CacheEntry("one").write(large);
      isWhole &= CacheEntry("one").read<Objects>() == large;
    }
    _exit(!isWhole);
  }
  for (pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(entries().size(), 1);
}

} // namespace
} // namespace gradus::test

#include "ir/Memory.h"

#include "llvm/Support/FileSystem.h"

#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>

namespace gradus {
namespace {

/// Stands in for /proc and /sys.
class AvailableMemory : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("gradus-test", root));
    write("/proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    5000 kB\nSwapFree: 1 kB\n");
  }
  void TearDown() override { std::filesystem::remove_all(root.c_str()); }

  void write(StringRef name, StringRef text) const {
    std::filesystem::path path = (root + name).str();
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text.str();
  }

  llvm::SmallString<64> root;
};

TEST_F(AvailableMemory, IsTheMachinesWithItsSwap) { EXPECT_EQ(availableMemory(root), 5001 * 1024); }

TEST_F(AvailableMemory, IsBoundByEveryGroupAboveInVersion2) {
  write("/proc/self/cgroup", "0::/job/step\n");
  write("/sys/fs/cgroup/job/step/memory.max", "max\n");
  write("/sys/fs/cgroup/job/memory.max", "100000\n");
  write("/sys/fs/cgroup/job/memory.swap.max", "0\n");
  write("/sys/fs/cgroup/job/memory.stat", "anon_thp 1\nanon 30000\nfile 60000\nshmem 2000\n");
  EXPECT_EQ(availableMemory(root), 68000);
}

// A container sees its own group at the top, under whatever name.
TEST_F(AvailableMemory, IsBoundByAContainersGroupInVersion1) {
  write("/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1234\n");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "100000\n");
  write("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "9223372036854771712\n");
  write("/sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_cache 60000\ntotal_rss 30000\ntotal_shmem 0\n");
  EXPECT_EQ(availableMemory(root), 70000 + 1024);
}

} // namespace
} // namespace gradus

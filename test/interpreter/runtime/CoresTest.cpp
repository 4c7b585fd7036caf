#include "interpreter/runtime/Cores.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace gradus::runtime {
namespace {

/// `files` lie in the folder of the control groups.
unsigned quotaWith(const std::string &groups, std::map<std::string, std::string> files) {
  std::string root = testing::TempDir() + "gradus-cores-XXXXXX";
  EXPECT_TRUE(mkdtemp(root.data()));
  files["../../../proc/self/cgroup"] = groups;
  for (const auto &[name, text] : files) {
    std::filesystem::path path = (std::filesystem::path(root) / "sys/fs/cgroup" / name).lexically_normal();
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  unsigned quota = coreQuota(root.c_str());
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Cores, TheQuotaIsTheLeastOfAGroupAndItsParents) {
  EXPECT_EQ(quotaWith("0::/", {{"cpu.max", "250000 100000"}}), 2U);
  EXPECT_EQ(quotaWith("0::/", {{"cpu.max", "max 100000"}}), UINT32_MAX);
  EXPECT_EQ(quotaWith("0::/a/b", {{"a/b/cpu.max", "1000 100000"}}), 1U);
  EXPECT_EQ(quotaWith("0::/a/b", {{"a/b/cpu.max", "500 100"}, {"a/cpu.max", "300 100"}, {"c/cpu.max", "1 1"}}), 3U);
}

TEST(Cores, TheQuotaIsFoundInVersion1) {
  EXPECT_EQ(quotaWith("5:cpuset:/b\n4:cpu,cpuacct:/a\n0::/", {{"cpu/cpu.cfs_quota_us", "-1"},
                                                              {"cpu/a/cpu.cfs_quota_us", "400"},
                                                              {"cpu/a/cpu.cfs_period_us", "100"},
                                                              {"cpu/b/cpu.cfs_quota_us", "100"},
                                                              {"cpu/b/cpu.cfs_period_us", "100"}}),
            4U);
}

} // namespace
} // namespace gradus::runtime

#pragma once

#include "test/random/ScopedVariable.h"

#include "llvm/Support/FileSystem.h"

#include <gtest/gtest.h>

#include <filesystem>

namespace gradus::test {

/// Gives each test a cache of its own.
class EmptyCache : public testing::Test {
protected:
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::vector<std::filesystem::path> entries() const {
    std::vector<std::filesystem::path> paths;
    for (const std::filesystem::directory_entry &entry : std::filesystem::directory_iterator(folder))
      if (entry.path().filename().string().starts_with("llvmcache-"))
        paths.push_back(entry.path());
    return paths;
  }

  static std::string newFolder() {
    llvm::SmallString<128> path;
    EXPECT_FALSE(llvm::sys::fs::createUniqueDirectory("gradus-kernels", path));
    return path.str().str();
  }

  std::filesystem::path folder = newFolder();
  ScopedVariable variable{"GRADUS_CACHE_DIR", folder.string()};
};

} // namespace gradus::test

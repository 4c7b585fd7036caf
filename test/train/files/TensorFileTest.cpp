#include "train/files/TensorFile.h"

#include "ir/Diagnostic.h"
#include "train/files/AtomicFile.h"

#include "llvm/Support/FileSystem.h"

#include <filesystem>
#include <gtest/gtest.h>

namespace gradus {
namespace {

class TensorFileTest : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("gradus-test", folder));
    path = (folder + "/tensors").str();
    for (DType dtype : allDTypes())
      sample.tensors[nameOf(dtype).str()] = Tensor::of(dtype, {3}, {1, 0, 5});
    sample.tensors["\"quoted\"\n"] = Tensor::full(DType::Float, {}, 2.5);
    sample.tensors["empty"] = Tensor(DType::Long, {0, 4});
    sample.metadata = {{"tied", "Float"}};
    throwIf(writeTensorFile(path, sample));
  }
  void TearDown() override { std::filesystem::remove_all(folder.c_str()); }

  llvm::SmallString<64> folder;
  std::string path;
  TensorFile sample;
};

TEST_F(TensorFileTest, ReadsBackEveryTypeAligned) {
  TensorFile file = throwIf(readTensorFile(path, "", Misaligned::Keep));
  EXPECT_TRUE(file.tensors == sample.tensors);
  EXPECT_EQ(file.metadata, sample.metadata);
  EXPECT_TRUE(llvm::all_of(llvm::make_second_range(file.tensors), isAligned));
}

TEST_F(TensorFileTest, DroppingATensorLeavesThoseOnItsPagesAsTheyWere) {
  TensorFile large;
  for (const char *name : {"a", "b", "c"})
    large.tensors[name] = Tensor::full(DType::Int, {100'001}, *name);
  throwIf(writeTensorFile(path, large));
  TensorFile file = throwIf(readTensorFile(path));
  ASSERT_TRUE(file.tensors == large.tensors);
  file.tensors.erase("b");
  large.tensors.erase("b");
  EXPECT_TRUE(file.tensors == large.tensors);
}

TEST_F(TensorFileTest, RefusesEveryTruncation) {
  for (uint64_t size = std::filesystem::file_size(path); size--;) {
    std::filesystem::resize_file(path, size);
    EXPECT_TRUE(llvm::errorToBool(readTensorFile(path).takeError())) << size;
  }
}

TEST_F(TensorFileTest, AMappedFileOutlivesItsReplacement) {
  TensorFile large{{{"x", Tensor::full(DType::Float, {1 << 16}, 3)}}};
  throwIf(writeTensorFile(path, large));
  TensorFile mapped = throwIf(readTensorFile(path));
  throwIf(writeTensorFile(path, sample));
  EXPECT_TRUE(mapped.tensors == large.tensors);
}

TEST_F(TensorFileTest, AFailedWriteLeavesNoTrace) {
  Error failure = writeFileAtomically(path, [](raw_ostream &out) {
    out << std::string(1 << 16, 'x');
    throwIf(error("no more"));
  });
  EXPECT_EQ(llvm::toString(std::move(failure)), "error: no more");
  EXPECT_TRUE(throwIf(readTensorFile(path)).tensors == sample.tensors);
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.c_str())), 1);
}

} // namespace
} // namespace gradus

#pragma once

#include <gradus/gradus.hpp>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <filesystem>
#include <unistd.h>

// These tests see only the public headers and the shared library.
namespace gradus::api {

/// Elements that a test owns.
template <class T, DType Type> struct Array {
  std::string name;
  std::vector<int64_t> sizes;
  std::vector<T> values;

  operator TensorView() const { return {name, Type, sizes, values.data()}; }
};
using Floats = Array<float, DType::Float32>;
using Longs = Array<int64_t, DType::Int64>;
using Views = std::vector<TensorView>;

inline std::vector<float> floatsOf(const Tensor &tensor) {
  EXPECT_EQ(tensor.dtype, DType::Float32);
  const auto *first = static_cast<const float *>(tensor.data.get());
  return {first, first + tensor.byteCount / sizeof(float)};
}

/// The text of the `Error` that `work` throws.
inline std::string errorOf(const std::function<void()> &work) {
  try {
    work();
  } catch (const Error &failure) {
    return failure.what();
  }
  return "no error";
}

#define EXPECT_REFUSED(statement, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, errorOf([&] { statement; }))

/// The loss is the sum of w x, so the gradient of w is the sum of the rows.
inline Graph dotGraph() {
  return Graph::parse(R"(graph(%x.1 : Float(1, 1), %w : Tensor):
  %product : Tensor = aten::mul(%x.1, %w)
  %loss : Tensor = aten::sum(%product)
  return (%loss))",
                      "dot.ir");
}

inline Session dotSession(const Options &options) { return {dotGraph(), options, Views{Floats{"w", {1}, {1}}}}; }
inline Floats rows(std::vector<float> values) { return {"x", {std::ssize(values), 1}, values}; }
inline float weightOf(const Session &session, const char *name = "w") { return floatsOf(session.read(name)).front(); }

/// A model with parameters, running statistics, dropout and a metric.
inline Graph classifierGraph() { return Graph::load(GRADUS_ROOT "/test/train/Inputs/classifier.ir"); }

inline Options classifierOptions(Options more = {}) {
  more.insert(more.begin(),
              {{"init", GRADUS_ROOT "/test/train/Inputs/classifier-init.ir"}, {"optimizer", "adam"}, {"lr", "0.05"}});
  return more;
}

struct LabelledRows {
  Floats x{"x"};
  Longs y{"y"};

  LabelledRows(int64_t first, int64_t count) {
    x.sizes = {count, 3};
    y.sizes = {count};
    for (int64_t row = first; row < first + count; ++row) {
      y.values.push_back(row % 2);
      // Exact, whatever the rounding mode.
      for (int64_t factor : {3, 5, 7})
        x.values.push_back(static_cast<float>(row * factor % 11 - 5) / 4);
    }
  }

  Views views() const { return {x, y}; }
};

/// All elements of the classifier.
inline std::vector<float> modelOf(const Session &session) {
  std::vector<float> all;
  for (const char *name : {"w1", "w2", "mean", "variance"})
    for (float value : floatsOf(session.read(name)))
      all.push_back(value);
  return all;
}

/// An empty folder for one test.
class Scratch {
public:
  Scratch() { EXPECT_TRUE(mkdtemp(path.data())); }
  ~Scratch() { std::filesystem::remove_all(path); }

  std::string operator/(const char *name) const { return path + "/" + name; }

private:
  std::string path = testing::TempDir() + "gradus-api-XXXXXX";
};

} // namespace gradus::api

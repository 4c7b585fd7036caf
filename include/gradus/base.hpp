#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#define GRADUS_API __attribute__((visibility("default")))

namespace gradus::api {

/// Such as `0.1.0`.
GRADUS_API const char *version();

/// What every function throws when it fails. The text is that which the tools print: `FILE:LINE:COL: error: ...`.
class GRADUS_API Error : public std::runtime_error {
public:
  using runtime_error::runtime_error;
};

/// Each value is PyTorch's code for the type.
enum class DType : uint8_t { UInt8, Int8, Int16, Int32, Int64, Float16, Float32, Float64, Bool = 11, BFloat16 = 15 };

/// A dense, row-major array in the caller's memory. No function writes to it, or keeps it after returning.
struct TensorView {
  std::string_view name;
  DType dtype = DType::Float32;
  std::span<const int64_t> sizes;
  const void *data = nullptr;
};

/// A dense, row-major array that the library has made. Copies share their elements, which nothing else refers to.
struct Tensor {
  std::string name;
  DType dtype = DType::Float32;
  std::vector<int64_t> sizes;
  std::shared_ptr<void> data;
  size_t byteCount = 0;

  operator TensorView() const { return {name, dtype, sizes, data.get()}; }
};

/// Reads `[NAME=]PATH`: safetensors, `.npy`, `.npz` or IDX.
GRADUS_API std::vector<Tensor> readTensors(const std::string &path);
/// Writes a safetensors file, whole or not at all.
GRADUS_API void writeTensors(const std::string &path, std::span<const TensorView> tensors,
                             const std::map<std::string, std::string> &metadata = {});

/// The tools' options, by their names without the dashes: `{{"optimizer", "adamw"}, {"lr", "3e-4"}}`. A switch takes
/// `true` or `false`. An option that may repeat gets each value; of any other, the last counts. The function that takes
/// the options checks them, and refuses one that it has no use for.
using Options = std::vector<std::pair<std::string, std::string>>;

/// What takes options.
enum class Task : uint8_t { Session, Pipeline, Run, Train };

struct OptionInfo {
  std::string_view name;
  /// What the help calls the value; empty for a switch.
  std::string_view value;
  std::string_view help;
  /// Whether a command line may give the name alone, which stands for an empty value.
  bool isValueOptional = false;
};

GRADUS_API std::vector<OptionInfo> optionsOf(Task task);

} // namespace gradus::api

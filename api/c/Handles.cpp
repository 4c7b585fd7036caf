#include "api/c/Handles.h"

#include <cstring>

struct GradusError {
  const char *message;
};

struct GradusTensors {
  std::vector<gradus::api::Tensor> owners;
  std::vector<GradusTensor> items;
};

namespace gradus::c {

/// For when there is no memory for an error.
static constexpr GradusError OutOfMemory{"error: out of memory"};

static GradusError *errorOf(const char *prefix, const char *text) noexcept {
  size_t size = std::strlen(prefix) + std::strlen(text) + 1;
  auto *error = static_cast<GradusError *>(std::malloc(sizeof(GradusError) + size));
  if (!error)
    return const_cast<GradusError *>(&OutOfMemory);
  auto *message = reinterpret_cast<char *>(error + 1);
  stpcpy(stpcpy(message, prefix), text);
  error->message = message;
  return error;
}

GradusError *attempt(llvm::function_ref<void()> work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const api::Error &failure) {
    return errorOf("", failure.what());
  } catch (const std::bad_alloc &) {
    return const_cast<GradusError *>(&OutOfMemory);
  } catch (const std::exception &failure) {
    return errorOf("error: ", failure.what());
  } catch (...) {
    return errorOf("error: ", "a callback has thrown an exception");
  }
}

void refuse(const std::string &cause) { throw api::Error("error: " + cause); }

std::string bytesOf(const char *text, size_t size) { return size ? std::string(&need(text, "text"), size) : ""; }

api::Options optionsOf(GradusOptions options) {
  api::Options pairs;
  for (; options && *options; ++options) {
    std::string_view text = *options;
    size_t end = std::min(text.find('='), text.size());
    pairs.emplace_back(text.substr(0, end), text.substr(std::min(end + 1, text.size())));
  }
  return pairs;
}

llvm::SmallVector<api::TensorView, 8> viewsOf(const GradusTensor *tensors, size_t count) {
  llvm::SmallVector<api::TensorView, 8> views;
  for (const GradusTensor &tensor : std::span(count ? &need(tensors, "tensors") : nullptr, count)) {
    if (tensor.dtype < 0 || tensor.dtype > UINT8_MAX)
      refuse("a tensor has the unknown element type " + std::to_string(tensor.dtype));
    if (tensor.rank && !tensor.sizes)
      refuse("a tensor has axes, but its sizes are NULL");
    views.push_back({tensor.name ? tensor.name : "",
                     static_cast<api::DType>(tensor.dtype),
                     {tensor.sizes, tensor.rank},
                     tensor.data});
  }
  return views;
}

GradusTensors *handleOf(std::vector<api::Tensor> tensors) {
  std::vector<GradusTensor> items;
  for (const api::Tensor &tensor : tensors)
    items.push_back({tensor.name.c_str(), static_cast<int32_t>(tensor.dtype),
                     static_cast<uint32_t>(tensor.sizes.size()), tensor.sizes.data(), tensor.data.get()});
  return new GradusTensors{std::move(tensors), std::move(items)};
}

void *allocate(size_t bytes) {
  void *memory = std::malloc(bytes);
  if (!memory)
    throw std::bad_alloc();
  return memory;
}

char *copyOut(const std::string &text) {
  return static_cast<char *>(std::memcpy(allocate(text.size() + 1), text.c_str(), text.size() + 1));
}

char **copyOut(const std::vector<std::string> &texts) {
  size_t bytes = sizeof(char *);
  for (const std::string &text : texts)
    bytes += sizeof(char *) + text.size() + 1;
  auto *list = static_cast<char **>(allocate(bytes));
  auto *next = reinterpret_cast<char *>(list + texts.size() + 1);
  for (size_t index = 0; index < texts.size(); ++index)
    next = stpcpy(list[index] = next, texts[index].c_str()) + 1;
  list[texts.size()] = nullptr;
  return list;
}

} // namespace gradus::c

using namespace gradus;
using namespace gradus::c;

const char *gradusVersion() { return api::version(); }

void gradusFree(void *memory) { std::free(memory); }

const char *gradusErrorMessage(const GradusError *error) { return error ? error->message : ""; }

GradusError *gradusErrorCreate(const char *message) { return errorOf("error: ", message ? message : ""); }

void gradusErrorFree(GradusError *error) {
  if (error != &OutOfMemory)
    std::free(error);
}

GradusError *gradusTensorsRead(const char *path, GradusTensors **tensors) {
  return produce(tensors, [&] { return handleOf(api::readTensors(needText(path, "path"))); });
}

GradusError *gradusTensorsWrite(const char *path, const GradusTensor *tensors, size_t count) {
  return attempt([&] { api::writeTensors(needText(path, "path"), viewsOf(tensors, count)); });
}

size_t gradusTensorsCount(const GradusTensors *tensors) { return tensors ? tensors->items.size() : 0; }

const GradusTensor *gradusTensorsItems(const GradusTensors *tensors) {
  return tensors ? tensors->items.data() : nullptr;
}

const GradusTensor *gradusTensorsFind(const GradusTensors *tensors, const char *name) {
  for (const GradusTensor &tensor : std::span(gradusTensorsItems(tensors), gradusTensorsCount(tensors)))
    if (name && std::strcmp(tensor.name, name) == 0)
      return &tensor;
  return nullptr;
}

void gradusTensorsFree(GradusTensors *tensors) { delete tensors; }

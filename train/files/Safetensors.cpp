#include "train/files/AtomicFile.h"
#include "train/files/Formats.h"
#include "train/files/Json.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

namespace gradus {
namespace {

namespace json = llvm::json;

/// The format's own limit.
constexpr uint64_t MaxHeaderBytes = 100'000'000;
/// Where the data begins in a file that is written here, so that mapped tensors tend to start on a cache line.
constexpr uint64_t DataAlignment = 64;
constexpr StringRef MetadataKey = "__metadata__";

using Spelling = std::pair<DType, StringRef>;
constexpr Spelling Spellings[] = {{DType::Double, "F64"},    {DType::Float, "F32"}, {DType::Half, "F16"},
                                  {DType::BFloat16, "BF16"}, {DType::Long, "I64"},  {DType::Int, "I32"},
                                  {DType::Short, "I16"},     {DType::Char, "I8"},   {DType::Byte, "U8"},
                                  {DType::Bool, "BOOL"}};

struct Entry {
  TensorHeader header;
  int64_t begin;
  int64_t end;
};

std::optional<Ints> wholeNumbers(const json::Array *array) {
  if (!array)
    return std::nullopt;
  Ints numbers;
  for (const json::Value &item : *array) {
    numbers.push_back(item.getAsInteger().value_or(-1));
    if (numbers.back() < 0)
      return std::nullopt;
  }
  return numbers;
}

Entry readEntry(const ByteReader &reader, StringRef name, const json::Object *fields) {
  std::string what = gradus::format("tensor '{0}'", name);
  std::optional<StringRef> spelled = fields ? fields->getString("dtype") : std::nullopt;
  if (!spelled)
    reader.refuse("{0} has no dtype", what);
  const Spelling *known = llvm::find_if(Spellings, [&](const Spelling &each) { return each.second == *spelled; });
  if (known == std::end(Spellings))
    reader.refuse("{0} has the element type {1}; Gradus reads {2}", what, *spelled,
                  llvm::join(llvm::make_second_range(Spellings), ", "));
  std::optional<Ints> sizes = wholeNumbers(fields->getArray("shape"));
  if (!sizes)
    reader.refuse("the shape of {0} is not a list of sizes", what);
  std::optional<Ints> offsets = wholeNumbers(fields->getArray("data_offsets"));
  if (!offsets || offsets->size() != 2)
    reader.refuse("the data_offsets of {0} are not two offsets", what);
  int64_t bytes = reader.byteCount(known->first, *sizes, what);
  if (offsets->back() - offsets->front() != bytes)
    reader.refuse("{0} is {1} {2}, which takes {3} bytes, but its data_offsets are {4}", what, *spelled,
                  toString(*sizes), bytes, toString(*offsets));
  return {{name.str(), known->first, *sizes}, offsets->front(), offsets->back()};
}

Metadata readMetadata(const ByteReader &reader, const json::Value &value) {
  Metadata metadata;
  json::Path::Root root;
  if (!value.getAsNull() && !json::fromJSON(value, metadata, root))
    reader.refuse("{0} is not a map of strings", MetadataKey);
  return metadata;
}

std::string headerText(ArrayRef<TensorHeader> headers, const Metadata &metadata) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream out(stream);
  out.object([&] {
    if (!metadata.empty())
      out.attributeObject(MetadataKey, [&] {
        for (const auto &[key, value] : metadata)
          out.attribute(toUtf8(key), toUtf8(value));
      });
    int64_t offset = 0;
    for (const TensorHeader &header : headers)
      out.attributeObject(toUtf8(header.name), [&] {
        int64_t begin = std::exchange(offset, offset + product(header.sizes) * byteSize(header.dtype));
        out.attribute("dtype", safetensorsName(header.dtype));
        out.attribute("shape", json::Array(header.sizes));
        out.attribute("data_offsets", json::Array{begin, offset});
      });
  });
  text.append(-(text.size() + sizeof(uint64_t)) % DataAlignment, ' ');
  return text;
}

} // namespace

StringRef safetensorsName(DType dtype) {
  return llvm::find_if(Spellings, [&](const Spelling &each) { return each.first == dtype; })->second;
}

std::string safetensorsOpening(std::vector<TensorHeader> &headers, const Metadata &metadata) {
  // The widest elements come first, so that every tensor is aligned.
  llvm::sort(headers, [](const TensorHeader &a, const TensorHeader &b) {
    return std::pair(-byteSize(a.dtype), StringRef(a.name)) < std::pair(-byteSize(b.dtype), StringRef(b.name));
  });
  std::string text = headerText(headers, metadata), length(sizeof(uint64_t), '\0');
  llvm::support::endian::write64le(length.data(), text.size());
  return length + text;
}

TensorFile readSafetensors(ByteReader &reader) {
  uint64_t length = llvm::support::endian::read64le(reader.take(sizeof(uint64_t), "the header's length").text.data());
  if (length > MaxHeaderBytes)
    reader.refuse("the header's length is {0} bytes, past the limit of {1}", length, MaxHeaderBytes);
  Expected<json::Value> header = parseJson(reader.take(length, "the header").text);
  if (!header)
    reader.refuse("the header is not valid JSON: {0}", llvm::toString(header.takeError()));
  if (!header->getAsObject())
    reader.refuse("the header is not a JSON object");

  TensorFile file;
  std::vector<Entry> entries;
  for (const auto &[name, value] : *header->getAsObject()) {
    if (StringRef(name) == MetadataKey)
      file.metadata = readMetadata(reader, value);
    else
      entries.push_back(readEntry(reader, name, value.getAsObject()));
  }
  llvm::sort(entries, [](const Entry &a, const Entry &b) {
    return std::tie(a.begin, a.end, a.header.name) < std::tie(b.begin, b.end, b.header.name);
  });
  int64_t offset = 0;
  for (const auto &[tensor, begin, end] : entries) {
    std::string what = gradus::format("tensor '{0}'", tensor.name);
    if (begin != offset)
      reader.refuse("{0} begins at offset {1}, but the tensors before it end at {2}", what, begin, offset);
    file.tensors[tensor.name] = reader.takeTensor(tensor.dtype, tensor.sizes, /*bigEndian=*/false, what);
    offset = end;
  }
  return file;
}

Error writeTensorFile(StringRef path, std::vector<TensorHeader> headers, const Metadata &metadata,
                      function_ref<Tensor(const TensorHeader &)> fetch) {
  if (llvm::any_of(headers, [](const TensorHeader &header) { return header.name == MetadataKey; }))
    return error("cannot write {0}: a tensor cannot be named {1}", path, MetadataKey);
  return writeFileAtomically(path, [&](raw_ostream &out) {
    out << safetensorsOpening(headers, metadata);
    for (const TensorHeader &header : headers) {
      Tensor tensor = fetch(header);
      assert(tensor.dtype() == header.dtype && tensor.sizes() == ArrayRef(header.sizes));
      out.write(tensor.dataAs<char>(), tensor.byteCount());
    }
  });
}

Error writeTensorFile(StringRef path, const TensorFile &file) {
  std::vector<TensorHeader> headers;
  headers.reserve(file.tensors.size());
  for (const auto &[name, tensor] : file.tensors)
    headers.push_back({name, tensor.dtype(), Ints(tensor.sizes())});
  return writeTensorFile(path, std::move(headers), file.metadata,
                         [&](const TensorHeader &header) { return file.tensors.at(header.name); });
}

} // namespace gradus

#include "train/files/Formats.h"

#include "ir/text/ForeignFile.h"

#include "llvm/Support/DataExtractor.h"

// A .npz file is a zip archive of .npy files. The offsets below are those of PKWARE's APPNOTE, section 4.3.
namespace gradus {
namespace {

constexpr StringRef EndSignature = "PK\5\6";
constexpr StringRef Locator64Signature = "PK\6\7";
constexpr uint64_t EndBytes = 22;
constexpr uint64_t Locator64Bytes = 20;
constexpr uint64_t MaxCommentBytes = 0xFFFF;
/// A 32-bit field with this value is found among the zip64 extras.
constexpr uint64_t Overflowed = 0xFFFFFFFF;
constexpr uint64_t Zip64Extra = 1;
constexpr uint64_t Stored = 0;
constexpr uint64_t Deflated = 8;

struct Member {
  StringRef name;
  uint64_t method;
  uint64_t crc;
  StringRef data;
};

class ZipArchive {
public:
  ZipArchive(StringRef path, StringRef bytes) : path(path), bytes(bytes) {}

  std::vector<Member> members() const {
    StringRef tail = bytes.take_back(EndBytes + MaxCommentBytes);
    size_t found = tail.rfind(EndSignature);
    require(found != StringRef::npos);
    uint64_t end = bytes.size() - tail.size() + found;
    uint64_t count = number(end + 10, 2);
    uint64_t at = number(end + 16, 4);
    if (end >= Locator64Bytes && range(end - Locator64Bytes, 4) == Locator64Signature) {
      uint64_t end64 = number(end - Locator64Bytes + 8, 8);
      require(range(end64, 4) == "PK\6\6");
      count = number(end64 + 32, 8);
      at = number(end64 + 48, 8);
    }
    std::vector<Member> all;
    uint64_t total = 0;
    while (all.size() < count) {
      all.push_back(readMember(at));
      // Members that overlap would make a small file expand without bound.
      total += all.back().data.size();
      require(total <= bytes.size());
    }
    return all;
  }

private:
  void require(bool condition) const {
    if (!condition)
      throw Diagnostic({}, gradus::format("{0}: the zip archive is damaged or cut short", path));
  }

  StringRef range(uint64_t at, uint64_t count) const {
    require(at <= bytes.size() && count <= bytes.size() - at);
    return bytes.substr(at, count);
  }

  uint64_t number(uint64_t at, unsigned width) const {
    uint64_t offset = 0;
    return llvm::DataExtractor(range(at, width), /*IsLittleEndian=*/true, 0).getUnsigned(&offset, width);
  }

  /// Reads the directory's entry at `at`, and moves past it.
  Member readMember(uint64_t &at) const {
    require(range(at, 4) == "PK\1\2");
    Member member{range(at + 46, number(at + 28, 2)), number(at + 10, 2), number(at + 16, 4), {}};
    uint64_t packedSize = number(at + 20, 4);
    uint64_t size = number(at + 24, 4);
    uint64_t local = number(at + 42, 4);
    uint64_t extra = at + 46 + member.name.size();
    uint64_t extrasEnd = extra + number(at + 30, 2);
    for (; extra + 4 <= extrasEnd; extra += 4 + number(extra + 2, 2)) {
      if (number(extra, 2) != Zip64Extra)
        continue;
      uint64_t next = extra + 4;
      for (uint64_t *field : {&size, &packedSize, &local})
        if (*field == Overflowed)
          *field = number(std::exchange(next, next + 8), 8);
    }
    at = extrasEnd + number(at + 32, 2);
    require(range(local, 4) == "PK\3\4");
    member.data = range(local + 30 + number(local + 26, 2) + number(local + 28, 2), packedSize);
    return member;
  }

  StringRef path;
  StringRef bytes;
};

} // namespace

TensorFile readNpz(StringRef path, const Bytes &archive) {
  std::vector<Member> members = ZipArchive(path, archive.text).members();
  auto isPyTorchs = [](const Member &member) {
    return member.name.ends_with(".pkl") || member.name.ends_with("/archive_format");
  };
  if (llvm::any_of(members, isPyTorchs))
    if (std::optional<std::string> description = describeForeignFile(archive.text, Wanted::Tensors))
      throw Diagnostic({}, gradus::format("{0}: {1}", path, *description));
  TensorFile file;
  for (auto [name, method, crc, data] : members) {
    ByteReader reader(gradus::format("{0}: {1}", path, name), {data, archive.owner, archive.isMapped},
                      method == Deflated ? ByteReader::Compression::Deflate : ByteReader::Compression::None);
    if (method != Stored && method != Deflated)
      reader.refuse("the compression method is {0}; Gradus reads stored and deflated arrays", method);
    name.consume_back(".npy");
    if (!file.tensors.emplace(name, readNpy(reader)).second)
      reader.refuse("the archive has two arrays of this name");
    reader.finish();
    // A stored array is not checked, since that would read all of it before the first step.
    if (method == Deflated && reader.checksum() != crc)
      reader.refuse("the compressed data is damaged");
  }
  return file;
}

} // namespace gradus

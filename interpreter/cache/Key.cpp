#include "interpreter/cache/Key.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

#include <link.h>

namespace gradus {
namespace {

class HashStream final : public raw_ostream {
public:
  std::string finish() {
    flush();
    return llvm::toHex(hash.final());
  }
  ~HashStream() override { flush(); }

private:
  void write_impl(const char *bytes, size_t count) override { hash.update(StringRef(bytes, count)); }
  uint64_t current_pos() const override { return 0; }

  llvm::BLAKE3 hash;
};

StringRef findBuildId(const char *notes, size_t size, size_t alignment) {
  for (const char *end = notes + size; notes + sizeof(ElfW(Nhdr)) <= end;) {
    const auto &note = *reinterpret_cast<const ElfW(Nhdr) *>(notes);
    size_t start = llvm::alignTo(sizeof note + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && StringRef(notes + sizeof note, note.n_namesz) == StringRef("GNU\0", 4))
      return {notes + start, note.n_descsz};
    notes += llvm::alignTo(start + note.n_descsz, alignment);
  }
  return {};
}

} // namespace

/// The linker's name for the start of the library or program that it is making.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[]; // NOLINT

/// The linker's hash of the file that this code is in, and with it the operators, the passes and LLVM.
static StringRef buildId() {
  const char *file = __ehdr_start;
  const auto &header = *reinterpret_cast<const ElfW(Ehdr) *>(file);
  ArrayRef segments(reinterpret_cast<const ElfW(Phdr) *>(file + header.e_phoff), header.e_phnum);
  const auto *first = llvm::find_if(segments, [](const auto &segment) { return segment.p_type == PT_LOAD; });
  for (const auto &segment : segments)
    if (segment.p_type == PT_NOTE)
      if (StringRef id = findBuildId(file + (segment.p_vaddr - first->p_vaddr), segment.p_memsz,
                                     std::max<size_t>(segment.p_align, 4));
          !id.empty())
        return id;
  return {};
}

std::string keyOf(Archive::SourceList sources, function_ref<void(Archive &)> describe) {
  HashStream hash;
  Archive archive(hash, sources);
  archive(buildId().str());
  describe(archive);
  return archive.isComplete && !buildId().empty() ? hash.finish() : "";
}

} // namespace gradus

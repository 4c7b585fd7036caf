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

/// The linker's hash of the file that this code is in, and with it the operators, the passes and LLVM. Tools that
/// edit a library may move its program headers, so only the loader knows where they are.
StringRef findOwnBuildId() {
  auto search = [](dl_phdr_info *file, size_t, void *found) -> int {
    ArrayRef segments(file->dlpi_phdr, file->dlpi_phnum);
    uintptr_t own = reinterpret_cast<uintptr_t>(&findOwnBuildId) - file->dlpi_addr;
    if (llvm::none_of(segments, [&](const auto &segment) {
          return segment.p_type == PT_LOAD && own - segment.p_vaddr < segment.p_memsz;
        }))
      return 0;
    StringRef &id = *static_cast<StringRef *>(found);
    for (const auto &segment : segments)
      if (segment.p_type == PT_NOTE && id.empty())
        id = findBuildId(reinterpret_cast<const char *>(file->dlpi_addr + segment.p_vaddr), // NOLINT(*-int-to-ptr)
                         segment.p_memsz, std::max<size_t>(segment.p_align, 4));
    return 1;
  };
  StringRef id;
  dl_iterate_phdr(search, &id);
  return id;
}

} // namespace

std::string keyOf(Archive::SourceList sources, function_ref<void(Archive &)> describe) {
  static const StringRef BuildId = findOwnBuildId();
  HashStream hash;
  Archive archive(hash, sources);
  archive(BuildId.str());
  describe(archive);
  return archive.isComplete && !BuildId.empty() ? hash.finish() : "";
}

} // namespace gradus

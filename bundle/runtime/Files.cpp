#include "bundle/runtime/Files.h"

#include "bundle/runtime/Json.h"

namespace gradus::runtime {
namespace {

bool startsWith(Span<char> text, const char *prefix) {
  int64_t length = strlen(prefix);
  return text.size >= length && memcmp(text.data, prefix, length) == 0;
}

bool equals(Span<char> text, const char *word) { return text.size == strlen(word) && startsWith(text, word); }

class Loader {
public:
  Loader(State &state, const char *path) : state(state), path(path) {}

  bool run(FILE *file) {
    constexpr uint64_t MaxHeaderBytes = 100'000'000;
    uint64_t length = 0;
    if (!take(file, &length, sizeof(length)))
      return false;
    if (length > MaxHeaderBytes)
      return refuse("it is not a safetensors file");
    Array<char> header;
    if (!header.allocate(length) || !ends.allocate(state.tensors.size))
      return refuse("out of memory");
    if (!take(file, header.data(), length) || !readHeader({header.data(), static_cast<int64_t>(length)}))
      return false;

    Array<std::byte> elements, spare;
    if (!elements.allocate(dataBytes) || !spare.allocate(spareBytes))
      return refuse("its tensors do not fit in memory");
    if (!take(file, elements.data(), dataBytes))
      return false;
    // A master copy comes after its weights, and so replaces what they make of it.
    for (int64_t number = 0; number < state.tensors.size; ++number)
      if (const NamedTensor &tensor = state.tensors[number]; ends[number])
        state.write(tensor, &elements[ends[number] - tensor.bytes()], spare.data());
    return true;
  }

  bool refuse(const char *reason) { return state.error.set("error: cannot load %s: %s", path, reason); }

private:
  bool take(FILE *file, void *to, size_t bytes) {
    return fread(to, 1, bytes, file) == bytes || refuse(ferror(file) ? strerror(errno) : "it is cut short");
  }

  bool readHeader(JsonReader json) {
    bool isRead = json.readObject([&](Span<char> name) {
      if (!equals(name, "__metadata__"))
        return readEntry(json, name);
      return json.readWord("null") || json.readObject([&](Span<char> text) { return json.readString(text); });
    });
    return (isRead && json.isAtEnd()) || (!isRefused && refuse("its header is not that of a safetensors file"));
  }

  bool refuseTensor(Span<char> name, const char *reason, const char *detail = "") {
    isRefused = true;
    return state.error.set("error: cannot load %s: '%s' %s%s", path, name.data, reason, detail);
  }

  bool readEntry(JsonReader &json, Span<char> name) {
    const NamedTensor *tensor = state.find(name);
    Span<int64_t> sizes = tensor ? state.tables[tensor->sizes] : Span<int64_t>();
    Span<char> type;
    int64_t rank = 0, equalSizes = 0, offsetCount = 0, offsets[2] = {};
    bool isRead = json.readObject([&](Span<char> field) {
      if (equals(field, "dtype"))
        return json.readString(type);
      if (equals(field, "shape"))
        return json.readNumbers([&](int64_t size) {
          equalSizes += rank < sizes.size && sizes[rank] == size;
          ++rank;
        });
      return equals(field, "data_offsets") &&
             json.readNumbers([&](int64_t offset) { offsets[offsetCount++ % 2] = offset; });
    });
    if (!isRead || offsetCount != 2)
      return false;
    if (!tensor && equals(name, "gradus.lr"))
      return refuseTensor(name, "is a learning rate that was set during the run, and the bundle's is compiled in");
    if (!tensor && startsWith(name, "gradus.updates."))
      return refuseTensor(name, "counts one parameter's updates, and the bundle keeps no such count");
    // A checkpoint may hold the state of another optimizer.
    if (!tensor)
      return startsWith(name, "gradus.") || refuseTensor(name, "is not a tensor of the bundle");
    if (const char *wanted = state.tables[tensor->spelledType].data; !equals(type, wanted))
      return refuseTensor(name, "must have the element type ", wanted);
    if (rank != sizes.size || equalSizes != rank)
      return refuseTensor(name, "has other sizes than in the bundle");
    if (offsets[1] - offsets[0] != tensor->bytes())
      return refuseTensor(name, "has data_offsets that do not fit its sizes");
    ends[tensor - state.tensors.data] = offsets[1];
    dataBytes = max(dataBytes, offsets[1]);
    spareBytes = max(spareBytes, state.spareBytes(*tensor));
    return true;
  }

  State &state;
  const char *path;
  /// For each tensor, where its elements end in the file; 0 if it has none there.
  Array<int64_t> ends;
  int64_t dataBytes = 0;
  int64_t spareBytes = 0;
  bool isRefused = false;
};

bool isFinite(const NamedTensor &tensor, const std::byte *elements) {
  for (int64_t position = 0; position < tensor.elements; ++position)
    if (!__builtin_isfinite(numberAt(tensor.element, elements, position)))
      return false;
  return true;
}

class Saver {
public:
  Saver(State &state, const char *path) : state(state), path(path) {}

  bool run(const FileForm &form) {
    // A symbolic link stays, and its target is replaced.
    char resolved[4096], temporary[sizeof(resolved) + 64];
    const char *target = realpath(path, resolved) ? resolved : path;
    int mode = modeOf(target);
    if (!succeeds(mode >= 0 || errno == ENOENT))
      return false;
    constexpr int KindBits = 0170000, RegularFile = 0100000;
    if (mode >= 0 && (mode & KindBits) != RegularFile)
      return state.error.set("error: cannot write %s: it is not a regular file", path);

    snprintf(temporary, sizeof(temporary), "%s.%d-%p", target, getpid(), static_cast<void *>(&state));
    FILE *file = fopen(temporary, "wbxe");
    if (!succeeds(file != nullptr))
      return false;
    bool isWritten = succeeds(mode < 0 || fchmod(fileno(file), mode & 0777) == 0) && writeAll(form, file) &&
                     succeeds(fflush(file) == 0 && fsync(fileno(file)) == 0);
    bool isClosed = fclose(file) == 0;
    if (isWritten && succeeds(isClosed && rename(temporary, target) == 0)) {
      syncFolderOf(temporary);
      return true;
    }
    remove(temporary);
    return false;
  }

private:
  /// Makes the new name durable too. The file is in place by now, and not every file system can do this.
  static void syncFolderOf(char *file) {
    size_t length = strlen(file);
    while (length > 0 && file[length - 1] != '/')
      --length;
    file[length] = '\0';
    if (FILE *folder = fopen(length ? file : ".", "re")) {
      fsync(fileno(folder));
      fclose(folder);
    }
  }

  /// Negative after an error. Unlike `stat`, `statx` has one layout on all processors.
  static int modeOf(const char *target) {
    constexpr int TypeAndMode = 3, ModeIndex = 14;
    alignas(uint64_t) uint16_t status[128];
    return syscall(SYS_statx, AT_FDCWD, target, 0, TypeAndMode, status) == 0 ? status[ModeIndex] : -1;
  }

  bool succeeds(bool outcome) {
    return outcome || state.error.set("error: cannot write %s: %s", path, strerror(errno));
  }

  bool writeAll(const FileForm &form, FILE *file) {
    auto put = [&](const void *from, size_t bytes) { return succeeds(fwrite(from, 1, bytes, file) == bytes); };
    if (!put(state.tables[form.header].data, form.header.size))
      return false;
    for (int32_t number : state.tables[form.tensors]) {
      const NamedTensor &tensor = state.tensors[number];
      Array<std::byte> elements;
      if (!state.requireValue(tensor) || !succeeds(elements.allocate(tensor.bytes())))
        return false;
      state.read(tensor, elements.data());
      if (tensor.mustStayFinite && !isFinite(tensor, elements.data()))
        return state.error.set("error: the run has diverged: '%s' is not finite, so %s was not written",
                               state.nameOf(tensor), path);
      if (!put(elements.data(), tensor.bytes()))
        return false;
    }
    return true;
  }

  State &state;
  const char *path;
};

} // namespace

bool load(State &state, const char *path) {
  Loader loader(state, path);
  FILE *file = fopen(path, "rbe");
  if (!file)
    return loader.refuse(strerror(errno));
  bool isLoaded = loader.run(file);
  fclose(file);
  return isLoaded;
}

bool save(State &state, const FileForm &form, const char *path) { return Saver(state, path).run(form); }

} // namespace gradus::runtime

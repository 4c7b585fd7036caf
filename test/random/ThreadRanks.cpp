#include "test/random/ThreadRanks.h"

#include "passes/ranks/ShareBatch.h"

#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <thread>

namespace gradus::test {
namespace {

/// What the ranks have sent, by the number of the exchange and by rank.
struct Mailbox {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<size_t, std::map<int64_t, Tensor>> sent;
  std::optional<Diagnostic> failure;
};

/// Spoils the destination at the start, and fills it only at the finish, so that a missing wait shows.
class ThreadRank : public Communicator {
public:
  ThreadRank(Mailbox &mailbox, int64_t own, int64_t count) : mailbox(mailbox), own(own), count(count) {}

  int64_t rank() const override { return own; }
  int64_t size() const override { return count; }
  int64_t localRank() const override { return own; }
  void progress() override {}

  Pending startSum(std::byte *elements, DType dtype, int64_t elementCount) override {
    return start(elements, Tensor(dtype, {elementCount}), elements, 1);
  }
  Pending startGather(const std::byte *from, std::byte *all, int64_t bytes) override {
    return start(from, Tensor(DType::Byte, {bytes}), all, count);
  }

  void finish(Pending &pending) override {
    const auto &[number, to] = *static_cast<Receipt *>(pending.pop_back_val());
    std::unique_lock lock(mailbox.mutex);
    std::map<int64_t, Tensor> &parts = mailbox.sent[number];
    mailbox.changed.wait(lock, [&] { return mailbox.failure || parts.size() == count; });
    for (const auto &[sender, part] : parts) {
      if (part.dtype() != parts[own].dtype() || part.numel() != parts[own].numel())
        mailbox.failure.emplace(Location(), "the ranks' exchanges do not match");
      else if (part.dtype() == DType::Byte || sender == 0)
        std::copy_n(part.data(), part.byteCount(), to + sender * part.byteCount());
      else if (part.dtype() == DType::Long)
        add<uint64_t>(part, to);
      else
        part.dtype() == DType::Float ? add<float>(part, to) : add<double>(part, to);
    }
  }

  void requireIntact() const override {
    std::lock_guard lock(mailbox.mutex);
    if (mailbox.failure)
      throw Diagnostic(*mailbox.failure);
  }

  void reset() { receipts.clear(); }

private:
  using Receipt = std::pair<size_t, std::byte *>;

  template <class T> static void add(const Tensor &part, std::byte *to) {
    for (int64_t index = 0; index < part.numel(); ++index)
      reinterpret_cast<T *>(to)[index] += part.dataAs<T>()[index];
  }

  Pending start(const std::byte *from, const Tensor &copy, std::byte *to, int64_t copies) {
    std::copy_n(from, copy.byteCount(), copy.data());
    std::fill_n(to, copies * copy.byteCount(), std::byte{0xFF});
    std::lock_guard lock(mailbox.mutex);
    mailbox.sent[receipts.size()][own] = copy;
    mailbox.changed.notify_all();
    return {&receipts.emplace_back(receipts.size(), to)};
  }

  Mailbox &mailbox;
  int64_t own;
  int64_t count;
  std::deque<Receipt> receipts;
};

struct World {
  Mailbox mailbox;
  std::deque<ThreadRank> ranks;

  /// Throws the first failure.
  void onEachRank(function_ref<void(int64_t)> work) {
    {
      std::vector<std::jthread> threads;
      for (ThreadRank &rank : ranks)
        threads.emplace_back([&] {
          rank.reset();
          llvm::handleAllErrors(guarded([&] { work(rank.rank()); }), [&](const Diagnostic &failure) {
            std::lock_guard lock(mailbox.mutex);
            mailbox.failure = mailbox.failure.value_or(failure);
            mailbox.changed.notify_all();
          });
        });
    }
    mailbox.sent.clear();
    if (mailbox.failure)
      throw Diagnostic(*std::exchange(mailbox.failure, std::nullopt));
  }
};

void requireEqual(const Tensor &first, const Tensor &other, StringRef name) {
  if (first != other)
    throwIf(error("the ranks differ in {0}", name));
}

struct SharedState : State {
  std::vector<std::unique_ptr<State>> parts;

  void set(StringRef name, Tensor tensor) override {
    for (const std::unique_ptr<State> &part : parts)
      part->set(name, tensor);
  }
  Tensor get(StringRef name) const override {
    for (const std::unique_ptr<State> &part : parts)
      requireEqual(parts[0]->get(name), part->get(name), name);
    return parts[0]->get(name);
  }
  bool contains(StringRef name) const override { return parts[0]->contains(name); }
};

Tensor shareOf(const Tensor &feed, int64_t rank, int64_t ranks) {
  Ints sizes(feed.sizes());
  int64_t rows = std::exchange(sizes[0], rowsOfRank(sizes[0], ranks)), rowBytes = feed.byteCount() / rows;
  Tensor share(feed.dtype(), sizes);
  for (int64_t row = 0; row < sizes[0]; ++row)
    std::copy_n(feed.data() + std::min(rank * sizes[0] + row, rows - 1) * rowBytes, rowBytes,
                share.data() + row * rowBytes);
  return share;
}

struct SharedProgram : Program {
  SharedProgram(World &world, SharedState &state) : world(world), state(state), parts(world.ranks.size()) {}

  Expected<ArrayRef<Tensor>> run(ArrayRef<Tensor> feeds) override {
    // A job ends when a rank fails, and what its other ranks did in that step is lost.
    std::map<std::string, Tensor> before;
    std::vector<ArrayRef<Tensor>> results(parts.size());
    Error failure = guarded([&] {
      for (const std::string &name : kept)
        before[name] = state.get(name);
      world.onEachRank([&](int64_t rank) {
        std::vector<Tensor> own;
        for (auto [feed, isShared] : llvm::zip_equal(feeds, isInBatch))
          own.push_back(isShared ? shareOf(feed, rank, parts.size()) : feed);
        results[rank] = throwIf(parts[rank]->run(own));
      });
      for (ArrayRef<Tensor> other : results)
        for (auto [first, own] : llvm::zip_equal(results[0], other))
          requireEqual(first, own, "a result");
    });
    if (!failure)
      return results[0];
    for (const auto &[name, tensor] : before)
      state.set(name, tensor);
    return failure;
  }

  std::vector<KernelProfile> profile() const override { return {}; }

  World &world;
  SharedState &state;
  std::vector<std::unique_ptr<Program>> parts;
  std::vector<bool> isInBatch;
  std::vector<std::string> kept;
};

struct SharedBackend : Backend {
  std::unique_ptr<State> createState() override {
    auto state = std::make_unique<SharedState>();
    for (auto [rank, part] : llvm::enumerate(parts))
      state->parts.emplace_back(part->createState())
          ->set(RankName, Tensor::full(DType::Long, {}, static_cast<int64_t>(rank)));
    return state;
  }

  Expected<std::unique_ptr<Program>> compile(std::unique_ptr<Graph> graph, State &anyState) override {
    auto &state = static_cast<SharedState &>(anyState);
    auto program = std::make_unique<SharedProgram>(world, state);
    SharingOptions options{.ranks = std::ssize(parts)};
    int64_t rows = 0;
    for (const Value *input : graph->body().inputs()) {
      if (state.contains(input->name)) {
        program->kept.push_back(input->name);
        continue;
      }
      int64_t leading = input->type.rank() ? input->type.sizes()[0] : 0;
      rows = rows > 1 ? rows : leading;
      if (program->isInBatch.emplace_back(rows > 1 && leading == rows))
        options.batch.push_back(input->name);
    }
    Error failure = guarded([&] {
      throwIf(shareBatch(*graph, options));
      world.onEachRank([&](int64_t rank) {
        program->parts[rank] = throwIf(parts[rank]->compile(graph->clone(), *state.parts[rank]));
      });
    });
    if (failure)
      return failure;
    return program;
  }

  World world;
  std::vector<std::unique_ptr<Backend>> parts;
};

} // namespace

std::unique_ptr<Backend> createThreadRanks(int64_t count,
                                           const std::function<std::unique_ptr<Backend>(Communicator &)> &create) {
  auto backend = std::make_unique<SharedBackend>();
  for (int64_t rank = 0; rank < count; ++rank)
    backend->parts.push_back(create(backend->world.ranks.emplace_back(backend->world.mailbox, rank, count)));
  return backend;
}

} // namespace gradus::test

#include <gtest/gtest.h>

#include "cache_server/entry_cache.h"
#include "cache_server/storage/backends.h"
#include "cache_server/storage/eviction.h"
#include "tests/artifact/store/fixtures.h"
#include "tests/cache_server/synced_files.h"

namespace stoker::cache_server {
namespace {

namespace fs = std::filesystem;
using test::SyncedFiles;

// All that a client can see: "TABLE/NAME" for a record, and the name of each entry and file.
using State = std::map<std::string, std::string>;

const std::vector<std::string> kWords{"one", "two", "three"};

std::string file_name(const std::string& word) {
  return item_name("a", kind::kFile, test::key(word));
}

State state_of(Storage& storage) {
  State state;
  for (const std::string table : {"releases", "tags", "pins"}) {
    for (const auto& [name, value] : storage.records().list(table))
      state[table + "/" + name] = value;
  }
  // No item may be named without its bytes, even where a lookup would hide that as a miss.
  for (const LastUse& use : storage.index().least_recently_used(1000)) {
    const Item item = storage.find({use.name}, Detail::kWithData).at(use.name);
    const SharedContent content = storage.open_stored(use.name, item);
    state[use.name] = content ? content->read(0, content->size()) : "lost";
  }
  return state;
}

class PowerCutTest : public testing::Test {
 protected:
  PowerCutTest() { fs::create_directory(scratch_ / "disk"); }

  void cut() {
    for (const auto names : {SyncedFiles::Names::kSynced, SyncedFiles::Names::kAll}) {
      files_.cut_power(copies_.emplace_back(scratch_ / std::to_string(++cuts_)), names);
    }
  }

  std::vector<State> restart_from_cuts() {
    std::vector<State> states;
    is_cutting_ = false;
    for (const fs::path& copy : std::exchange(copies_, {})) {
      Storage restarted(open_backends({copy / "server"}), 0);
      states.push_back(state_of(restarted));
    }
    is_cutting_ = true;
    return states;
  }

  // A cut during `action` must leave the state from before it or after it, and a cut once it has
  // returned the latter.
  void expect_atomic(Storage& storage, const std::function<void()>& action) {
    const State before = state_of(storage);
    action();
    const State after = state_of(storage);
    ASSERT_TRUE(before != after);
    for (const State& state : restart_from_cuts()) EXPECT_TRUE(state == before || state == after);
    cut();
    for (const State& state : restart_from_cuts()) EXPECT_TRUE(state == after);
  }

  test::ScratchDirectory scratch_;
  std::vector<fs::path> copies_;
  int cuts_ = 0;
  bool is_cutting_ = true;
  SyncedFiles files_{scratch_ / "disk", [this] {
                       if (is_cutting_) cut();
                     }};
};

TEST_F(PowerCutTest, LosesNothingAcknowledgedAndLeavesNothingPartial) {
  Storage storage(open_backends({scratch_ / "disk/server"}), 0);
  for (const State& state : restart_from_cuts()) EXPECT_TRUE(state.empty());
  EntryCache entries(storage, "a");
  for (const std::string& word : kWords) {
    SCOPED_TRACE(word);
    const artifact::Batch upload = artifact::pack({{test::key(word), {"shared", word}}});
    expect_atomic(storage, [&] { entries.commit(upload); });
    expect_atomic(storage, [&] {
      artifact::StagedFile file = storage.stage();
      file.append(test::noise(10'000) + word);
      storage.replace({file_name("file"), &file});
    });
    expect_atomic(storage, [&] { storage.records().set("releases", "a/" + word, word); });
    expect_atomic(storage, [&] { storage.records().set("tags", "a/latest", word); });
    expect_atomic(storage,
                  [&] { pin(storage, "a/" + word, *entries.items_of(keys_of(upload.entries))); });
  }
  expect_atomic(storage, [&] { unpin(storage, "a/one"); });
  expect_atomic(storage, [&] { evict(storage, 0); });
  EXPECT_GT(cuts_, 100);
}

TEST_F(PowerCutTest, TheFileLayerDoesDropWhatIsNotSynced) {
  is_cutting_ = false;
  const artifact::StoreDirectory folder(scratch_ / "disk", {});
  folder.stage("bytes").publish(scratch_ / "disk/file");
  const auto size_after_cut = [&](SyncedFiles::Names names) {
    const fs::path copy = scratch_ / std::to_string(++cuts_);
    files_.cut_power(copy, names);
    return fs::exists(copy / "file") ? static_cast<int>(fs::file_size(copy / "file")) : -1;
  };
  EXPECT_EQ(size_after_cut(SyncedFiles::Names::kAll), 0);
  artifact::sync_path(scratch_ / "disk/file");
  EXPECT_EQ(size_after_cut(SyncedFiles::Names::kSynced), -1);
  artifact::sync_path(scratch_ / "disk");
  EXPECT_EQ(size_after_cut(SyncedFiles::Names::kSynced), 5);
}

}  // namespace
}  // namespace stoker::cache_server

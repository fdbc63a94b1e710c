#include <gtest/gtest.h>

#include "artifact/compression.h"
#include "artifact/store/local_releases.h"
#include "artifact/store/local_store.h"
#include "cache_server/http/message.h"
#include "cache_server/releases/releases.h"
#include "cache_server/storage/backends.h"
#include "cache_server/storage/eviction.h"
#include "tests/artifact/store/fixtures.h"
#include "tests/cache_server/synced_files.h"

namespace stoker::cache_server {
namespace {

namespace fs = std::filesystem;
using artifact::SignedRelease;
using test::SyncedFiles;

const artifact::ReleaseReference kTag{"a", "search", "prod"};

// Uploads the blobs of a release whose one kernel is `word`.
SignedRelease upload(Storage& storage, const std::string& word) {
  const auto part = [&](const std::string& bytes) {
    const std::string frame = artifact::compress(bytes);
    storage.replace({item_name("a", kind::kBlob, artifact::Digest::of(bytes)), frame});
    return artifact::cut_into_pieces(bytes);
  };
  artifact::ReleaseModel model{.manifest = part("shared")};
  model.images[artifact::Architecture{90}] = {part(word)};
  return SignedRelease::seal(kTag, {{{"model", model}}});
}

// The digest that a node would get for the tag, after the hardest eviction.
std::string served_by(Storage& storage) {
  evict(storage, 0);
  try {
    const SignedRelease release = SignedRelease::open(kTag, Releases(storage, "a").get(kTag));
    for (const artifact::BlobRef& blob : release.release.blobs()) {
      const SharedContent frame = storage.open(item_name("a", kind::kBlob, blob.digest));
      if (!frame || !open_blob(blob, frame->read(0, frame->size()))) return "incomplete";
    }
    return release.digest().hex();
  } catch (const http::Refusal&) {
    return storage.records().list(kPinsTable).empty() ? "no tag" : "a tag without its release";
  }
}

TEST(ReleasePowerCut, ATagIsTheOldOrTheNewAndAlwaysWhole) {
  const test::ScratchDirectory scratch;
  fs::create_directory(scratch / "disk");
  std::vector<fs::path> copies;
  int cuts = 0;
  std::function<void()> on_sync = [] {};
  SyncedFiles files(scratch / "disk", [&] { on_sync(); });
  const auto cut = [&] {
    for (const auto names : {SyncedFiles::Names::kSynced, SyncedFiles::Names::kAll}) {
      files.cut_power(copies.emplace_back(scratch / std::to_string(++cuts)), names);
    }
  };
  const auto restart_from_cuts = [&] {
    std::set<std::string> served;
    for (const fs::path& copy : std::exchange(copies, {})) {
      Storage restarted(open_backends({copy / "server"}), 0);
      served.insert(served_by(restarted));
    }
    return served;
  };
  std::string before = "no tag";
  const auto expect_move_to = [&](const std::string& after, const std::function<void()>& action) {
    on_sync = cut;
    action();
    on_sync = [] {};
    for (const std::string& served : restart_from_cuts()) {
      EXPECT_TRUE(served == before || served == after) << served;
    }
    cut();
    EXPECT_EQ(restart_from_cuts(), std::set{after});
    before = after;
  };

  Storage storage(open_backends({scratch / "disk/server"}), 0);
  Releases releases(storage, "a");
  for (const char* word : {"one", "two", "one"}) {
    const SignedRelease release = upload(storage, word);
    expect_move_to(release.digest().hex(), [&] { releases.publish(release); });
  }
  expect_move_to("no tag", [&] { releases.remove(kTag); });
  EXPECT_GT(cuts, 30);
}

TEST(ReleasePowerCut, ANodeKeepsItsTagsAndPins) {
  const test::ScratchDirectory scratch;
  fs::create_directory(scratch / "disk");
  const auto store_on = [](const fs::path& disk) {
    return artifact::LocalReleases(artifact::LocalStore(disk / "store").layout());
  };
  const auto state_of = [&](const fs::path& disk) {
    std::string state;
    for (const auto& tag : store_on(disk).tags()) state += "tag " + tag.text();
    for (const auto& pin : store_on(disk).pins()) state += "pin " + pin.reference.text();
    return state;
  };
  int cuts = 0;
  std::set<std::string> found;
  std::function<void()> cut;
  const SyncedFiles files(scratch / "disk", [&] { cut(); });
  cut = [&] {
    for (const auto names : {SyncedFiles::Names::kSynced, SyncedFiles::Names::kAll}) {
      const fs::path copy = scratch / std::to_string(++cuts);
      files.cut_power(copy, names);
      found.insert(state_of(copy));
    }
  };
  const auto expect_old_or_new = [&](const std::function<void()>& change) {
    const std::string before = state_of(scratch / "disk");
    change();
    const std::string after = state_of(scratch / "disk");
    ASSERT_NE(after, before);
    found.erase(before);
    cut();
    EXPECT_EQ(std::exchange(found, {}), std::set{after});
  };

  const artifact::LocalReleases store = store_on(scratch / "disk");
  artifact::ReleaseReference tag = kTag;
  for (const char* word : {"one", "two"}) {
    tag.digest = artifact::Digest::of(word);
    expect_old_or_new([&] { store.pin({"agent", tag}); });
    expect_old_or_new([&] { store.set_tag(tag); });
  }
  expect_old_or_new([&] { store.unpin({"agent", tag}); });
  expect_old_or_new([&] { store.remove_tag(tag); });
}

}  // namespace
}  // namespace stoker::cache_server

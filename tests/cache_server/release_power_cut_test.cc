#include <gtest/gtest.h>

#include "artifact/compression.h"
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

}  // namespace
}  // namespace stoker::cache_server

// What every kind of storage must do. By itself this tests the disk. test_backends.py runs it on
// Redis and S3, which STOKER_TEST_REDIS and STOKER_TEST_S3 name.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <future>
#include <thread>

#include "cache_server/entry_cache.h"
#include "cache_server/storage/backends.h"
#include "cache_server/storage/eviction.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::cache_server {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::IsEmpty;

constexpr size_t kLarge = 300'000;

std::string name(const std::string& word) {
  return item_name("test", kind::kFile, test::key(word));
}

class StorageTest : public testing::Test {
 protected:
  StorageTest() {
    std::signal(SIGPIPE, SIG_IGN);
    settings_.directory = scratch_ / "server";
    if (const char* url = std::getenv("STOKER_TEST_REDIS")) {
      // An empty database for each test.
      static int databases = 0;
      settings_.redis = RedisAddress::parse(url);
      settings_.redis->database = databases++;
      if (const char* file = std::getenv("STOKER_CA_FILE")) settings_.redis->ca_file = file;
    }
    if (const char* url = std::getenv("STOKER_TEST_S3")) {
      settings_.s3 = S3Address::parse(url + ("/" + artifact::random_name()));
    }
    reopen();
  }

  void reopen() {
    storage_.reset();
    storage_.emplace(open_backends(settings_), 4 << 20);
  }

  void put(const std::string& word, const std::string& bytes) {
    storage_->replace({name(word), bytes});
  }

  std::optional<std::string> get(const std::string& word) {
    const SharedContent content = storage_->open(name(word));
    return content ? std::optional(content->read(0, content->size())) : std::nullopt;
  }

  // Without using them.
  std::string present(const std::string& letters) {
    std::string found;
    for (const char letter : letters) {
      if (!storage_->find({name({letter})}, Detail::kWithoutData).empty()) found += letter;
    }
    return found;
  }

  uint64_t used() { return used_bytes(index().counters()); }
  Index& index() { return storage_->index(); }

  test::ScratchDirectory scratch_;
  BackendSettings settings_;
  std::optional<Storage> storage_;
};

TEST_F(StorageTest, ItemsOfEverySizeOutliveTheServer) {
  const std::vector<size_t> sizes{0, 1, 256 << 10, (256 << 10) + 1, 3 << 20};
  for (const size_t size : sizes) put(std::to_string(size), test::noise(size));
  reopen();
  storage_->check_ready();
  for (const size_t size : sizes) {
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(get(std::to_string(size)) == test::noise(size)) << size;
  }
  EXPECT_EQ(get("absent"), std::nullopt);
  EXPECT_EQ(index().counters().at("test/cas/count"), sizes.size());
}

TEST_F(StorageTest, AStagedFileIsStoredAndReadInPart) {
  for (const size_t size : {size_t{100}, 4 * kLarge}) {
    const std::string bytes = test::noise(size);
    artifact::StagedFile file = storage_->stage();
    file.append(bytes.substr(0, 7));
    file.append(bytes.substr(7));
    storage_->replace({name("a"), &file});
    EXPECT_EQ(storage_->open(name("a"))->read(size - 30, 20), bytes.substr(size - 30, 20));
  }
}

TEST_F(StorageTest, AReplacedItemLeavesNoTrace) {
  put("a", test::noise(kLarge, 1));
  const uint64_t before = used();
  get("a");
  put("a", test::noise(kLarge, 2));
  EXPECT_TRUE(get("a") == test::noise(kLarge, 2));
  EXPECT_EQ(used(), before);
  storage_->remove({name("a"), name("absent")});
  EXPECT_EQ(storage_->open_hot(name("a")), nullptr);
  EXPECT_EQ(used(), 0);
  EXPECT_EQ(sweep(*storage_, -1h).items, 0);
}

TEST_F(StorageTest, ChangesApplyTogetherOrNotAtAll) {
  put("a", "old");
  const Item item{.version = "v", .size = 1, .data = "x"};
  std::vector<Change> changes{{name("b"), "", item}, {name("a"), "stale", item}};
  EXPECT_FALSE(index().apply(changes));
  EXPECT_EQ(present("ab"), "a");
  changes[1].expected_version =
      storage_->find({name("a")}, Detail::kWithoutData).at(name("a")).version;
  EXPECT_TRUE(index().apply(changes));
  EXPECT_EQ(get("a"), "x");
  EXPECT_EQ(get("b"), "x");
}

TEST_F(StorageTest, OneOfEightRacingResultsWinsAndTheRestLeaveNothing) {
  EntryCache entries(*storage_, "test");
  const auto result = [](int i) {
    return artifact::pack({{test::key("k"), {"shared", test::noise(kLarge, i)}}});
  };
  std::vector<std::future<bool>> accepted(8);
  for (int i = 0; i < 8; ++i) {
    accepted[i] =
        std::async(std::launch::async, [&, i] { return entries.commit(result(i)).empty(); });
  }
  int winners = 0;
  for (int i = 0; i < 8; ++i) {
    const bool won = accepted[i].get();
    winners += won;
    EXPECT_EQ(won, entries.lookup(keys_of(result(i).entries), UINT64_MAX) == result(i));
  }
  EXPECT_EQ(winners, 1);
  EXPECT_EQ(index().counters().at("test/blob/count"), 2);
  EXPECT_EQ(sweep(*storage_, -1h).items, 0);
}

TEST_F(StorageTest, EightWritersOfOneItemAllSucceed) {
  const std::string bytes = test::noise(kLarge);
  std::vector<std::future<bool>> writers(8);
  for (auto& writer : writers) {
    writer = std::async(std::launch::async, [&] {
      put("a", bytes);
      return get("a") == bytes;
    });
  }
  for (auto& writer : writers) EXPECT_TRUE(writer.get());
  EXPECT_EQ(sweep(*storage_, -1h).items, 0);
}

TEST_F(StorageTest, EvictionTakesTheLeastRecentlyUsedAndNoPin) {
  for (const char* word : {"a", "b", "c", "d", "e"}) {
    put(word, test::noise(kLarge));
    if (word == std::string("a")) {
      ASSERT_TRUE(pin(*storage_, "test/p", {name("a")}));
    }
    if (word == std::string("c")) get("c");
  }
  const uint64_t each = used() / 5;
  get("b");
  ASSERT_TRUE(storage_->open_hot(name("c")));
  EXPECT_EQ(evict(*storage_, 5 * each).items, 0);
  EXPECT_EQ(evict(*storage_, 4 * each).bytes, each);
  EXPECT_EQ(present("abcde"), "abce");
  evict(*storage_, 2 * each);
  EXPECT_EQ(present("abcde"), "ac");

  EXPECT_FALSE(pin(*storage_, "test/p", {name("c"), name("d")}));
  reopen();
  evict(*storage_, 0);
  EXPECT_EQ(present("abcde"), "a");
  EXPECT_TRUE(unpin(*storage_, "test/p"));
  EXPECT_FALSE(unpin(*storage_, "test/p"));
  evict(*storage_, 0);
  EXPECT_EQ(used(), 0);
  EXPECT_EQ(sweep(*storage_, -1h).items, 0);
}

TEST_F(StorageTest, APinFollowsItsEntryThroughAPurgeAndARebuild) {
  EntryCache entries(*storage_, "test");
  const std::vector keys{test::key("k")};
  entries.commit(artifact::pack({{keys[0], {"bad"}}}));
  ASSERT_TRUE(pin(*storage_, "test/p", *entries.items_of(keys)));
  ASSERT_TRUE(entries.purge(keys[0]));
  const artifact::Batch rebuilt = artifact::pack({{keys[0], {"sound", test::noise(kLarge)}}});
  entries.commit(rebuilt);
  put("a", "unpinned");
  evict(*storage_, 0);
  EXPECT_TRUE(entries.lookup(keys, UINT64_MAX) == rebuilt);
  EXPECT_EQ(present("a"), "");
}

TEST_F(StorageTest, AnEntryKeepsItsEarliestSignatures) {
  EntryCache entries(*storage_, "test");
  const std::vector keys{test::key("k")};
  artifact::Batch upload = artifact::pack({{keys[0], {"code"}}});
  artifact::Signatures earliest;
  // Later signers sort both before and after the earlier ones.
  for (size_t i = 0; i < 4 * artifact::kMaxSignatures; ++i) {
    upload.signatures[keys[0]] = {
        {test::key(std::to_string(i)), test::noise(artifact::kSignatureBytes, i)}};
    entries.commit(upload);
    if (i < artifact::kMaxSignatures) earliest.merge(upload.signatures[keys[0]]);
  }
  EXPECT_EQ(entries.lookup(keys, UINT64_MAX).signatures.at(keys[0]), earliest);
}

TEST_F(StorageTest, AnItemUsedAfterItWasChosenIsNotEvicted) {
  put("a", "1");
  put("b", "2");
  const std::vector<LastUse> chosen = index().least_recently_used(5);
  const std::vector<LastUse> uses{{name("a"), now()}, {name("b"), 1}, {name("absent"), now()}};
  index().touch(uses);
  EXPECT_THAT(index().remove_unused(chosen), ElementsAre(name("b")));
  EXPECT_EQ(index().least_recently_used(5).size(), 1);
}

TEST_F(StorageTest, ASweepRemovesOnlyOldObjectsThatTheIndexHasLost) {
  put("a", test::noise(kLarge));
  put("b", test::noise(kLarge));
  storage_->records().set("tags", "test/app", "v1");
  const LastUse lost{name("b"), now()};
  index().remove_unused({&lost, 1});
  EXPECT_EQ(sweep(*storage_).items, 0);
  EXPECT_EQ(sweep(*storage_, -1h).bytes, storage_->backends().objects ? kLarge : 0);
  EXPECT_TRUE(get("a") == test::noise(kLarge));
  EXPECT_EQ(storage_->records().get("tags", "test/app"), "v1");
}

TEST_F(StorageTest, ASweepSparesAPinnedObjectThatTheIndexHasLost) {
  put("a", test::noise(kLarge));
  ASSERT_TRUE(pin(*storage_, "test/p", {name("a")}));
  const LastUse lost{name("a"), now()};
  ASSERT_THAT(index().remove_unused({&lost, 1}), ElementsAre(name("a")));
  EXPECT_EQ(sweep(*storage_, -1h).items, 0);
  unpin(*storage_, "test/p");
  EXPECT_EQ(sweep(*storage_, -1h).bytes, storage_->backends().objects ? kLarge : 0);
}

TEST_F(StorageTest, ALeaseHasOneHolderUntilItEndsOrExpires) {
  const Names all{"a", "b", "c"};
  EXPECT_THAT(index().lease(all, {"first", 2, 1h}), ElementsAre("a", "b"));
  EXPECT_THAT(index().lease(all, {"second", 2, 1h}), ElementsAre("c"));
  EXPECT_THAT(index().lease(all, {"third", 0, 1h}), IsEmpty());
  EXPECT_THAT(index().lease(all, {"third", 3, 1h}), IsEmpty());
  // This renews one, for a moment, and gives up the other.
  EXPECT_THAT(index().lease(all, {"first", 1, 1ms}), ElementsAre("a"));
  index().end_leases({"c"});
  std::this_thread::sleep_for(10ms);
  EXPECT_EQ(index().lease(all, {"third", 3, 1h}), all);
}

TEST_F(StorageTest, RecordsAndCountersOutliveTheServer) {
  const std::string binary("v\0\xff", 3);
  storage_->records().set("tags", "test/app:v1 +é", binary);
  storage_->records().set("tags", "test/gone", "x");
  storage_->records().set("tags", "test/gone", "");
  storage_->records().set("releases", "test/app", "r");
  EXPECT_FALSE(index().set_record("releases", "test/app", "other", ""));
  for (int i = 0; i < 2; ++i) {
    storage_->count("test/hits", 3);
    storage_->flush();
  }
  reopen();
  EXPECT_THAT(storage_->records().list("tags"),
              ElementsAre(testing::Pair("test/app:v1 +é", binary)));
  EXPECT_EQ(storage_->records().get("releases", "test/app"), "r");
  EXPECT_EQ(index().counters().at("test/hits"), 6);
}

TEST_F(StorageTest, ManyRecordsAreExchangedEachOnItsOwnCondition) {
  for (const char* name : {"changed", "removed", "kept"}) index().set_record("t", name, "old", "");
  const std::vector<RecordChange> changes{{"changed", "old", "new"},
                                          {"kept", "", "new"},
                                          {"removed", "old", ""},
                                          {"added", "", "new"},
                                          {"absent", "old", "new"}};
  EXPECT_THAT(index().exchange_records("t", changes), ElementsAre("kept", "absent"));
  reopen();
  EXPECT_THAT(index().find_records("t", {"changed", "kept", "removed", "added", "absent"}),
              ElementsAre("new", "old", "", "new", ""));
}

TEST_F(StorageTest, HotBlobsStayWithinTheirMemoryEvenWhileBeingSent) {
  std::vector<SharedContent> being_sent;
  for (const char* word : {"a", "b", "c", "d", "e", "f"}) {
    put(word, test::noise(1'000'000));
    being_sent.push_back(storage_->open(name(word)));
    EXPECT_LE(storage_->hot_bytes(), 4 << 20);
  }
  EXPECT_GE(storage_->hot_bytes(), 4'000'000);
  EXPECT_EQ(storage_->open_hot(name("f")), nullptr);
  being_sent.clear();
  get("f");
  EXPECT_NE(storage_->open_hot(name("f")), nullptr);
}

}  // namespace
}  // namespace stoker::cache_server

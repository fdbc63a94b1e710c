#include "artifact/store/local_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "artifact/file.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::artifact {
namespace {

namespace fs = std::filesystem;
using test::error_of;
using test::files_under;
using test::key;
using testing::HasSubstr;
using testing::IsEmpty;

class LocalStoreTest : public testing::Test {
 protected:
  CacheEntries get_all() { return store_.get(keys_of(entries_)); }

  test::ScratchDirectory scratch_;
  fs::path root_ = scratch_ / "new/store";
  LocalStore store_{root_};
  CacheEntries entries_ = test::model_entries(2);
};

TEST_F(LocalStoreTest, AMissCreatesNothing) {
  EXPECT_THAT(get_all(), IsEmpty());
  EXPECT_FALSE(fs::exists(root_));
}

TEST_F(LocalStoreTest, EntriesShareTheirBlobs) {
  store_.put(entries_);
  EXPECT_EQ(get_all(), entries_);
  EXPECT_EQ(files_under(root_ / "blobs").size(), entries_.at(key("model")).size());
}

TEST_F(LocalStoreTest, ADamagedFileIsAMissUntilTheNextPut) {
  entries_ = {{key("k"), {"a cubin"}}};
  store_.put(entries_);
  for (const char* folder : {"entries", "blobs"}) {
    const fs::path file = files_under(root_ / folder).at(0);
    const std::string original = read_file(file);
    for (const std::string& damaged : test::damaged_copies(original)) {
      write_file(file, damaged);
      EXPECT_THAT(get_all(), IsEmpty()) << folder << " " << to_hex(damaged);
      store_.put(entries_);
      ASSERT_EQ(read_file(file), original);
    }
  }
}

TEST_F(LocalStoreTest, AnEntryWithoutItsBlobIsAMiss) {
  store_.put(entries_);
  const std::string cubin = Digest::of("cubin 0").hex();
  ASSERT_TRUE(fs::remove(root_ / "blobs" / cubin.substr(0, 1) / cubin));
  EXPECT_THAT(keys_of(get_all()), testing::ElementsAre(key("kernel 1")));
  store_.put(entries_);
  EXPECT_EQ(get_all(), entries_);
}

TEST_F(LocalStoreTest, OnlyItsOwnOldLeftoversAreRemoved) {
  store_.put(entries_);
  const fs::path staging = root_ / "staging";
  for (const char* name : {"dead.staged", "live.staged", "notes.txt"}) {
    write_file(staging / name, "x");
  }
  const auto yesterday = fs::file_time_type::clock::now() - std::chrono::hours(24);
  fs::last_write_time(staging / "dead.staged", yesterday);
  fs::last_write_time(staging / "notes.txt", yesterday);
  store_.put(entries_);
  EXPECT_THAT(files_under(staging),
              testing::ElementsAre(staging / "live.staged", staging / "notes.txt"));
}

TEST_F(LocalStoreTest, EightProcessesWriteOneKey) {
  entries_ = test::model_entries(50);
  std::vector<pid_t> children;
  for (int i = 0; i < 8; ++i) {
    children.push_back(fork());
    ASSERT_GE(children.back(), 0);
    if (children.back() == 0) {
      _exit(error_of([&] { store_.put(entries_); }).empty() && get_all() == entries_ ? 0 : 1);
    }
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(get_all(), entries_);
  EXPECT_THAT(files_under(root_ / "staging"), IsEmpty());
}

TEST_F(LocalStoreTest, AFullDiskLeavesNoEntry) {
  entries_ = {{key("k"), {test::noise(2 << 20)}}};
  const test::FileSizeLimit limit(1 << 20);
  EXPECT_THROW(store_.put(entries_), DiskFullError);
  EXPECT_THAT(files_under(root_), testing::ElementsAre(root_ / "FORMAT"));
}

TEST_F(LocalStoreTest, TheLimitEvictsTheLeastRecentlyUsed) {
  const LocalStore store(root_, 1'000'000);
  const auto entry = [](int i) {
    return CacheEntries{{key(std::to_string(i)), {"shared", test::noise(200'000, i)}}};
  };
  for (int i = 0; i < 5; ++i) {
    store.put(entry(i));
    // An hour passes.
    for (const fs::path& file : files_under(root_ / "entries")) {
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
    }
    store.get(keys_of(entry(0)));
    EXPECT_LE(store.usage().bytes, 1'000'000);
  }
  for (int i = 0; i < 5; ++i) EXPECT_EQ(store.get(keys_of(entry(i))).size(), i != 1) << i;
  EXPECT_EQ(store.usage().blobs, 5);

  write_file(root_ / "blobs/notes.txt", "not the store's");
  EXPECT_EQ(store.trim(0).bytes, 0);
  EXPECT_THAT(files_under(root_ / "blobs"), testing::ElementsAre(root_ / "blobs/notes.txt"));
}

TEST_F(LocalStoreTest, AFolderThatIsNoStoreIsNotTrimmed) {
  store_.put(entries_);
  fs::remove(root_ / "FORMAT");
  store_.trim(0);
  EXPECT_EQ(get_all(), entries_);
}

TEST_F(LocalStoreTest, AnotherFormatIsRefusedByNameAndLeftAlone) {
  fs::create_directories(root_);
  write_file(root_ / "FORMAT", "stoker local 2\n");
  EXPECT_THAT(error_of([&] { get_all(); }), HasSubstr("layout version 2"));
  EXPECT_THAT(error_of([&] { store_.put(entries_); }), HasSubstr("layout version 2"));
  write_file(root_ / "FORMAT", "stoker server 1\n");
  EXPECT_THAT(error_of([&] { store_.put(entries_); }), HasSubstr("holds a server store"));
  EXPECT_EQ(files_under(root_).size(), 1);
}

TEST_F(LocalStoreTest, AFormatFileCutShortIsRewritten) {
  store_.put(entries_);
  const std::string text = "stoker local 1\n";
  for (size_t size = 0; size < text.size(); ++size) {
    fs::resize_file(root_ / "FORMAT", size);
    EXPECT_EQ(get_all(), entries_);
    store_.put(entries_);
    EXPECT_EQ(read_file(root_ / "FORMAT"), text);
  }
}

}  // namespace
}  // namespace stoker::artifact

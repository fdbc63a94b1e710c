#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <memory>

#include "artifact/compression.h"
#include "artifact/file.h"
#include "client/cache/server_client.h"
#include "tests/artifact/store/fixtures.h"
#include "tests/cache_server/fixtures.h"

namespace stoker::cache_server {
namespace {

namespace fs = std::filesystem;
using artifact::Batch;
using artifact::CacheEntries;
using artifact::Digest;
using artifact::keys_of;
using artifact::pack;
using test::error_of;
using test::files_under;
using test::key;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A busy machine must not turn into a failure.
constexpr client::Patience kPatient{.balance = std::chrono::minutes(1)};

class ApiTest : public testing::Test {
 protected:
  void restart(ApiLimits limits = {}) {
    server_.reset();
    server_ = std::make_unique<test::TestServer>(root_, limits);
  }

  client::ServerUrl url() const { return client::ServerUrl::parse(server_->url()); }
  client::ServerClient api() const { return {url(), "", kPatient}; }
  client::HttpClient http() const { return {url(), "", kPatient}; }
  CacheEntries get(const CacheEntries& wanted) { return unpack(api().lookup(keys_of(wanted))); }

  void expect_nothing_stored(const Batch& upload) {
    EXPECT_EQ(api().missing(keys_of(upload.entries)), keys_of(upload.entries));
    EXPECT_THAT(files_under(root_ / "blobs"), IsEmpty());
    EXPECT_THAT(files_under(root_ / "staging"), IsEmpty());
  }

  test::ScratchDirectory scratch_;
  fs::path root_ = scratch_ / "server";
  std::unique_ptr<test::TestServer> server_ = std::make_unique<test::TestServer>(root_);
  CacheEntries entries_ = test::model_entries(2);
};

TEST_F(ApiTest, UploadsSurviveARestartAndLeftoversDoNot) {
  entries_[key("large")] = {test::noise(3 << 20), ""};
  EXPECT_THAT(get(entries_), IsEmpty());
  EXPECT_THAT(api().upload(pack(entries_)), IsEmpty());
  EXPECT_EQ(server_->counter("misses"), 4);
  EXPECT_EQ(server_->counter("uploaded_entries"), 4);
  artifact::write_file(root_ / "staging/killed.staged", "half a blob");

  restart();
  EXPECT_TRUE(get(entries_) == entries_);
  EXPECT_EQ(server_->counter("hits"), 4);
  EXPECT_THAT(files_under(root_ / "staging"), IsEmpty());
}

TEST_F(ApiTest, AnUploadWithABadOrAbsentBlobLeavesNothing) {
  Batch upload = pack(entries_);
  upload.frames.at(Digest::of("ptx 1")) = artifact::compress("ptx 2");
  EXPECT_THAT(error_of([&] { api().upload(upload); }),
              HasSubstr("400: blob " + Digest::of("ptx 1").hex() + " does not match"));
  upload.frames.erase(Digest::of("ptx 1"));
  EXPECT_THAT(error_of([&] { api().upload(upload); }), HasSubstr("400: the upload lacks blob"));
  expect_nothing_stored(upload);
  EXPECT_EQ(server_->counter("rejected_requests"), 2);
}

TEST_F(ApiTest, AnUploadCutAtAnyByteLeavesNothing) {
  const Batch upload = pack(test::model_entries(1));
  const std::string body = encode_batch(upload);
  client::HttpClient connection = http();
  for (size_t size = 0; size < body.size(); ++size) {
    ASSERT_EQ(connection.send("PUT", "/v1/entries", body.substr(0, size)).status, 400) << size;
  }
  expect_nothing_stored(upload);
}

TEST_F(ApiTest, ABlobThatNoEntryListsIsNotStored) {
  api().upload(pack(entries_));
  Batch upload = pack({{key("other"), {}}});
  upload.frames[Digest::of("plan")] = artifact::compress("not the plan");
  api().upload(upload);
  EXPECT_EQ(get(entries_), entries_);
}

TEST_F(ApiTest, SizesAreLimited) {
  restart({.max_batch_bytes = 10'000, .max_expanded_bytes = 100'000});
  const Batch large = pack({{key("k"), {test::noise(8 << 20)}}});
  EXPECT_THAT(error_of([&] { api().upload(large); }),
              HasSubstr("413: the body is over the limit of 10000 bytes"));
  const Batch expanding = pack({{key("k"), {std::string(100'001, 'x')}}});
  EXPECT_THAT(error_of([&] { api().upload(expanding); }),
              HasSubstr("413: the upload expands to 100001 bytes"));
  expect_nothing_stored(large);

  const CacheEntries two = {{key("a"), {test::noise(6000, 1)}}, {key("b"), {test::noise(6000, 2)}}};
  for (const auto& one : two) api().upload(pack({one}));
  EXPECT_EQ(get(two).size(), 1);
}

TEST_F(ApiTest, ASecondResultIsRefusedAndCounted) {
  api().upload(pack(entries_));
  EXPECT_THAT(api().upload(pack(entries_)), IsEmpty());
  EXPECT_THAT(api().upload(pack({{key("model"), {"another plan"}}, {key("new"), {"new"}}})),
              ElementsAre(key("model")));
  entries_[key("new")] = {"new"};
  EXPECT_EQ(get(entries_), entries_);
  EXPECT_FALSE(fs::exists(server_->blob_file("another plan")));
  EXPECT_EQ(server_->counter("conflicts"), 1);
}

TEST_F(ApiTest, OneOfEightRacingResultsWins) {
  const auto result = [](int i) { return CacheEntries{{key("k"), {std::to_string(i)}}}; };
  std::vector<std::future<bool>> accepted(8);
  for (int i = 0; i < 8; ++i) {
    accepted[i] = std::async([&, i] { return api().upload(pack(result(i))).empty(); });
  }
  for (int i = 0; i < 8; ++i) {
    const bool won = accepted[i].get();
    EXPECT_EQ(won, get(result(i)) == result(i));
  }
  EXPECT_EQ(server_->counter("conflicts"), 7);
  EXPECT_EQ(files_under(root_ / "blobs").size(), 1);
}

TEST_F(ApiTest, ADamagedResultDoesNotBlockItsKey) {
  api().upload(pack({{key("k"), {"first"}}}));
  artifact::write_file(server_->blob_file("first"), "rot");
  const CacheEntries second = {{key("k"), {"second"}}};
  EXPECT_THAT(api().upload(pack(second)), IsEmpty());
  EXPECT_EQ(get(second), second);
}

TEST_F(ApiTest, AnEntryWithoutItsBlobIsAMiss) {
  api().upload(pack(entries_));
  ASSERT_TRUE(fs::remove(server_->blob_file("plan")));
  EXPECT_THAT(api().missing(keys_of(entries_)), ElementsAre(key("model")));
  EXPECT_FALSE(api().lookup(keys_of(entries_)).entries.contains(key("model")));
  api().upload(pack(entries_));
  EXPECT_EQ(get(entries_), entries_);
}

TEST_F(ApiTest, AFullDiskRefusesTheUploadAndReadsGoOn) {
  api().upload(pack(entries_));
  const auto files = files_under(root_);
  const CacheEntries large_blob = {{key("a"), {"small", test::noise(2 << 20)}}};
  // Its one blob fits, and then the index does not.
  const CacheEntries large_record = {{key("b"), artifact::CacheEntry(50'000, "small")}};
  {
    const test::FileSizeLimit limit(1 << 20);
    EXPECT_THAT(error_of([&] { api().upload(pack(large_blob)); }), HasSubstr("full (HTTP 507"));
    EXPECT_THAT(error_of([&] { api().upload(pack(large_record)); }), HasSubstr("full (HTTP 507"));
    EXPECT_EQ(files_under(root_), files);
    EXPECT_EQ(get(entries_), entries_);
    EXPECT_THAT(get(large_record), IsEmpty());
  }
  EXPECT_EQ(server_->counter("storage_errors"), 2);
  api().upload(pack(large_record));
  EXPECT_TRUE(get(large_record) == large_record);
}

TEST_F(ApiTest, ReadinessFollowsTheStorage) {
  EXPECT_EQ(http().send("GET", "/readyz").status, 200);
  fs::remove_all(root_);
  EXPECT_EQ(http().send("GET", "/readyz").status, 503);
  EXPECT_EQ(http().send("GET", "/healthz").status, 200);
  EXPECT_EQ(server_->counter("requests"), 0);
}

TEST_F(ApiTest, ADirectoryThatCannotBeUsedIsRefusedWithTheReason) {
  const auto open = [&] { return error_of([&] { const DiskStorage storage(root_); }); };
  EXPECT_THAT(open(), HasSubstr("another server is using"));
  server_.reset();
  artifact::write_file(root_ / "index.sqlite", test::noise(8192));
  EXPECT_THAT(open(), HasSubstr("remove index.sqlite"));
  artifact::write_file(root_ / "FORMAT", "stoker server 2\n");
  EXPECT_THAT(open(), HasSubstr("layout version 2"));
}

}  // namespace
}  // namespace stoker::cache_server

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
using testing::Not;

class ApiTest : public testing::Test {
 protected:
  void restart(ApiOptions options = {}) {
    server_.reset();
    server_ = std::make_unique<test::TestServer>(root_, ServerSettings{.api = options});
  }

  client::ServerClient api() const { return server_->api(); }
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

TEST_F(ApiTest, AnUploadMayLeaveOutTheBlobsOfItsOwnNamespaceAlone) {
  api().upload(pack({{key("kernel"), {"cubin"}}}));
  const CacheEntries model{{key("model"), {"plan", "cubin"}}};
  Batch upload = pack(model);
  upload.frames.erase(Digest::of("cubin"));
  EXPECT_THAT(error_of([&] { server_->api("/ns/other").upload(upload); }), HasSubstr("lacks blob"));
  EXPECT_THAT(api().upload(upload), IsEmpty());
  EXPECT_EQ(get(model), model);
}

TEST_F(ApiTest, AnUploadCutAtAnyByteLeavesNothing) {
  const Batch upload = pack(test::model_entries(1));
  const std::string body = encode_batch(upload);
  client::HttpClient connection(client::ServerUrl::parse(server_->url()), "", test::kPatient);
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
  EXPECT_EQ(server_->blob_file("another plan"), "");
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
    const std::string file = test::noise(2 << 20);
    EXPECT_EQ(server_->send("PUT", "/cas/" + Digest::of(file).hex(), file).status, 507);
    EXPECT_TRUE(test::eventually([&] { return files_under(root_) == files; }));
    EXPECT_EQ(get(entries_), entries_);
    EXPECT_THAT(get(large_record), IsEmpty());
  }
  EXPECT_EQ(server_->counter("storage_errors"), 3);
  api().upload(pack(large_record));
  EXPECT_TRUE(get(large_record) == large_record);
}

TEST_F(ApiTest, APurgedKeyTakesANewResultButNotTheOldOneFromLocalStores) {
  api().upload(pack(entries_));
  EXPECT_EQ(get(entries_), entries_);
  api().purge(key("kernel 0"));
  // The model held the same cubin.
  EXPECT_THAT(keys_of(get(entries_)), ElementsAre(key("kernel 1")));
  EXPECT_THAT(api().missing(keys_of(entries_)), IsEmpty());
  EXPECT_THAT(error_of([&] { api().purge(key("kernel 0")); }), HasSubstr("not cached"));

  const CacheEntries rebuilt = {{key("kernel 0"), {"a sound cubin"}}};
  EXPECT_THAT(api().upload(pack(rebuilt)), IsEmpty());
  EXPECT_EQ(get(rebuilt), rebuilt);
}

TEST_F(ApiTest, TheLimitEvictsWhatIsNeitherPinnedNorInUse) {
  restart({.max_stored_bytes = 1'000'000});
  const auto entry = [](int i) {
    return CacheEntries{{key(std::to_string(i)), {test::noise(220'000, i)}}};
  };
  for (int i = 0; i < 4; ++i) {
    api().upload(pack(entry(i)));
    if (i == 0) api().pin("release", keys_of(entry(0)));
  }
  get(entry(1));
  api().missing(keys_of(entry(2)));  // What a local hit sends.
  api().upload(pack(entry(4)));
  ASSERT_TRUE(test::eventually([&] { return server_->counter("evicted_items") > 0; }));
  for (int i = 0; i < 5; ++i) EXPECT_EQ(get(entry(i)).size(), i != 3) << i;

  api().collect_garbage(0);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(get(entry(i)).size(), i == 0) << i;
  EXPECT_THAT(error_of([&] { api().pin("release", keys_of(entry(1))); }), HasSubstr("not cached"));
  api().unpin("release");
  EXPECT_THAT(api().collect_garbage(0), HasSubstr(R"("bytes": 0)"));
  EXPECT_THAT(files_under(root_ / "blobs"), IsEmpty());
  EXPECT_THAT(error_of([&] { api().upload(pack({{key("k"), {test::noise(1'000'001)}}})); }),
              HasSubstr("larger than the whole cache"));
}

TEST_F(ApiTest, StatisticsOutliveTheServerAndNamesStayText) {
  Batch upload = pack(entries_);
  upload.compile_ms = {{Digest::of("cubin 0"), 1500}, {Digest::of("cubin 1"), 2000}};
  api().upload(upload);
  const std::string name = "<script>alert(\"&'\")</script>\xff";
  api().describe({key("model"), name, 2, {"<i>sm_90"}, {"1 <= batch <= 64"}});
  api().describe({key("absent"), "never built"});
  get({{key("model"), {}}, {key("absent"), {}}});
  restart();

  const std::string json = api().statistics();
  for (const char* part : {R"("hits": 1,)", R"("misses": 1,)", R"("entries": 3,)",
                           R"("saved_compile_ms": 3500)", "1 <= batch <= 64"}) {
    EXPECT_THAT(json, HasSubstr(part));
  }
  const std::string page = server_->send("GET", "/").body;
  for (const char* part :
       {"50%", "3.5 s", "&#60;script&#62;alert(&#34;&#38;&#39;", "1 &#60;= batch"}) {
    EXPECT_THAT(page, HasSubstr(part));
  }
  for (const char* part : {"<script", "<i>", "never built"})
    EXPECT_THAT(page, Not(HasSubstr(part)));
  api().purge(key("model"));
  EXPECT_THAT(api().statistics(), Not(HasSubstr("batch")));
}

TEST_F(ApiTest, AFailureInMidDownloadIsCounted) {
  const std::string file(70 << 20, 'x');
  const std::string path = "/cas/" + Digest::of(file).hex();
  server_->send("PUT", path, file);
  const auto socket =
      test::Socket::connect_to(std::stoi(server_->url().substr(server_->url().rfind(':') + 1)));
  socket.send("GET " + path + " HTTP/1.1\r\n\r\n");
  socket.receive_until("\r\n\r\n");
  fs::resize_file(server_->blob_file(file), 0);
  EXPECT_LT(socket.receive_all().size(), file.size() / 2);
  EXPECT_EQ(server_->counter("storage_errors"), 1);
}

TEST_F(ApiTest, RefusalsSayWhy) {
  EXPECT_THAT(server_->exchange("GET /other HTTP/1.1"), HasSubstr("404 Not Found"));
  EXPECT_THAT(server_->exchange("GET /v1/entries HTTP/1.1"), HasSubstr("Allow: PUT"));
  EXPECT_THAT(server_->exchange("GET /cas/ABC HTTP/1.1"), HasSubstr("64 lower-case digits"));
  EXPECT_THAT(server_->exchange("POST /v1/leases?count=x HTTP/1.1"), HasSubstr("holder=NAME"));
  EXPECT_THAT(server_->exchange("POST /v1/gc?max_size=x HTTP/1.1"), HasSubstr("is not a size"));
}

TEST_F(ApiTest, ReadinessFollowsTheStorage) {
  EXPECT_EQ(server_->send("GET", "/readyz").status, 200);
  fs::remove_all(root_);
  EXPECT_TRUE(test::eventually([&] { return server_->send("GET", "/readyz").status == 503; }));
  EXPECT_EQ(server_->send("GET", "/healthz").status, 200);
  EXPECT_EQ(server_->counter("requests"), 0);
}

TEST_F(ApiTest, ADirectoryThatCannotBeUsedIsRefusedWithTheReason) {
  const auto open = [&] { return error_of([&] { open_backends({root_}); }); };
  EXPECT_THAT(open(), HasSubstr("another server is using"));
  server_.reset();
  artifact::write_file(root_ / "index.sqlite", test::noise(8192));
  EXPECT_THAT(open(), HasSubstr("remove index.sqlite"));
  artifact::write_file(root_ / "FORMAT", "stoker server 9\n");
  EXPECT_THAT(open(), HasSubstr("layout version 9"));
}

}  // namespace
}  // namespace stoker::cache_server

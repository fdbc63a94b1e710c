#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/error.h"
#include "artifact/file.h"
#include "client/cache/server_url.h"
#include "tests/cache_server/fixtures.h"
#include "tests/client/cache/cache_fixture.h"
#include "tests/client/cache/fake_server.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class SharingTest : public test::CacheFixture {
 protected:
  CacheSettings machine(std::string_view name) { return {scratch_ / name, server_.url()}; }
  CacheSettings alone(std::string_view name) { return {scratch_ / name}; }

  uint64_t new_requests() {
    const uint64_t before = std::exchange(requests_, server_.counter("requests"));
    return requests_ - before;
  }

  test::TestServer server_{scratch_ / "server", {.hot_bytes = 0}};  // Memory would hide damage.
  uint64_t requests_ = 0;
};

TEST_F(SharingTest, AServerHitIsOneRoundTripAndFillsTheLocalStore) {
  entries_ = test::model_entries(40);
  EXPECT_EQ(build(machine("a")), 40);
  EXPECT_EQ(new_requests(), 3);
  EXPECT_EQ(build(machine("b")), 0);
  EXPECT_EQ(new_requests(), 1);
  EXPECT_EQ(build(alone("b")), 0);
}

TEST_F(SharingTest, AnEditedModelCompilesOnlyItsNewKernel) {
  entries_.erase(test::key("model"));
  open(machine("a"))->put(entries_);
  entries_ = test::model_entries(kKernels + 1);
  EXPECT_EQ(build({.url = server_.url()}), 1);
}

TEST_F(SharingTest, ABlobCrossesTheNetworkOnceUnlessTheServerLosesIt) {
  constexpr size_t kSize = 100'000;
  const std::string made = test::noise(kSize, 1);
  const std::string fetched = test::noise(kSize, 2);
  const std::vector theirs{test::key("theirs")};
  open(machine("a"))->put({{theirs[0], {fetched}}});
  const auto cache = open(machine("b"));
  ASSERT_EQ(cache->get(theirs).size(), 1);
  cache->put({{test::key("ours"), {made}}});

  const auto blobs_sent_for = [&](const char* model) {
    const artifact::CacheEntries entry{{test::key(model), {model, made, fetched}}};
    const uint64_t before = server_.counter("received_bytes");
    cache->put(entry);
    EXPECT_TRUE(open({.url = server_.url()})->get(keys_of(entry)) == entry);
    return (server_.counter("received_bytes") - before) / kSize;
  };
  EXPECT_EQ(blobs_sent_for("first"), 0);
  fs::remove(server_.blob_file(made));
  EXPECT_EQ(blobs_sent_for("after a loss"), 2);
  artifact::write_file(server_.blob_file(made),
                       test::noise(fs::file_size(server_.blob_file(made))));
  EXPECT_EQ(blobs_sent_for("after damage"), 2);
}

TEST_F(SharingTest, WhatWasBuiltAloneReachesTheServerOnce) {
  EXPECT_EQ(build(alone("a")), kKernels);
  EXPECT_EQ(build(machine("a")), 0);
  EXPECT_EQ(new_requests(), 2);
  EXPECT_EQ(build(machine("a")), 0);
  EXPECT_EQ(new_requests(), 1);
  EXPECT_EQ(build(machine("b")), 0);
}

TEST_F(SharingTest, AHitSplitBetweenTheLayersIsThreeRoundTrips) {
  open(alone("a"))->put({*entries_.begin()});
  open(machine("b"))->put({std::next(entries_.begin()), entries_.end()});
  new_requests();
  EXPECT_EQ(open(machine("a"))->get(keys_of(entries_)), entries_);
  EXPECT_EQ(new_requests(), 3);
  EXPECT_EQ(open(machine("c"))->get(keys_of(entries_)), entries_);
}

TEST_F(SharingTest, TheNextBuildHealsADamagedBlobOnTheServer) {
  build(machine("a"));
  for (const auto& [blob, compiled] : {std::pair{"cubin 1", 1}, {"plan", 0}}) {
    std::string frame = artifact::read_file(server_.blob_file(blob));
    frame.back() ^= 1;
    artifact::write_file(server_.blob_file(blob), frame);
    EXPECT_EQ(build(machine(blob)), compiled);
    expect_one_warning("corrupt data");

    const uint64_t uploaded = server_.counter("uploaded_entries");
    EXPECT_EQ(build({.url = server_.url()}), 0);
    EXPECT_EQ(server_.counter("uploaded_entries"), uploaded);
  }
}

TEST_F(SharingTest, TheServerRepairsADamagedLocalStore) {
  build(machine("a"));
  for (const fs::path& blob : test::files_under(scratch_ / "a/blobs")) fs::resize_file(blob, 5);
  EXPECT_EQ(build(machine("a")), 0);
  EXPECT_EQ(build(alone("a")), 0);
}

TEST_F(SharingTest, AConflictIsOneWarning) {
  build(machine("a"));
  const auto cache = open(machine("b"));
  cache->put({{test::key("model"), {"another plan"}}});
  cache->put({{test::key("kernel 0"), {"another cubin"}}});
  expect_one_warning("different result for key " + test::key("model").hex());
}

TEST_F(SharingTest, AnUnusableLocalStoreIsOneWarningAndTheServerStillWorks) {
  artifact::write_file(scratch_ / "file", "");
  EXPECT_EQ(build(machine("file")), kKernels);
  expect_one_warning("Not a directory");
  EXPECT_EQ(build(machine("file")), 0);
  expect_one_warning("Not a directory");

  fs::create_directory(scratch_ / "newer");
  artifact::write_file(scratch_ / "newer/FORMAT", "stoker local 7\n");
  EXPECT_EQ(build(machine("newer")), 0);
  expect_one_warning("layout version 7");
}

TEST_F(SharingTest, SlashesAndPrefixesReachTheServer) {
  build(machine("a"));
  for (const char* tail : {"/", "//", "/team/cache", "/team/cache/"}) {
    EXPECT_EQ(build({.url = server_.url() + tail}), 0) << tail;
  }
}

TEST_F(SharingTest, ALocalStoreCarriesNothingBetweenNamespaces) {
  EXPECT_EQ(build({scratch_ / "a", server_.url() + "/ns/sandbox"}), kKernels);
  EXPECT_EQ(build({scratch_ / "a", server_.url() + "/ns/production"}), kKernels);
  EXPECT_EQ(build(machine("a")), kKernels);
}

TEST_F(SharingTest, LoopbackBypassesAProxy) {
  const test::FakeServer proxy(502, "");
  setenv("http_proxy", proxy.url().c_str(), 1);
  build(machine("a"));
  EXPECT_EQ(new_requests(), 3);
  EXPECT_THAT(proxy.requests(), IsEmpty());
}

TEST_F(SharingTest, OfflineOverridesAUrl) {
  setenv("STOKER_OFFLINE", "1", 1);
  EXPECT_EQ(build(machine("a")), kKernels);
  EXPECT_EQ(build(machine("a")), 0);
  EXPECT_EQ(new_requests(), 0);
  setenv("STOKER_OFFLINE", "0", 1);
  build(machine("a"));
  EXPECT_EQ(new_requests(), 2);
}

using SettingsTest = test::CacheFixture;

TEST_F(SettingsTest, ComeFromTheEnvironment) {
  const auto with = [](const char* name, const char* value) {
    setenv(name, value, 1);
    return CacheSettings::from_environment();
  };
  EXPECT_EQ(CacheSettings::from_environment().directory, std::nullopt);
  EXPECT_EQ(with("HOME", "/h").directory, "/h/.cache/stoker");
  EXPECT_EQ(with("XDG_CACHE_HOME", "relative").directory, "/h/.cache/stoker");
  EXPECT_EQ(with("XDG_CACHE_HOME", "/x").directory, "/x/stoker");
  EXPECT_EQ(with("STOKER_CACHE_DIR", "").directory, "/x/stoker");
  EXPECT_EQ(with("STOKER_CACHE_DIR", "d").directory, "d");
  EXPECT_EQ(with("STOKER_CACHE_URL", "").url, std::nullopt);
  EXPECT_EQ(with("STOKER_CACHE_URL", "u").url, "u");
  EXPECT_EQ(with("STOKER_TOKEN_FILE", "t").access.token_file, "t");
  EXPECT_EQ(with("STOKER_CA_FILE", "c").access.ca_file, "c");
  EXPECT_EQ(with("STOKER_SIGNING_KEY", "s").signing_key, "s");
  EXPECT_EQ(with("STOKER_TRUSTED_KEYS", "k").trusted_keys, "k");
  EXPECT_EQ(with("STOKER_CACHE_SIZE", "2K").max_local_bytes, 2048);
  EXPECT_THAT(test::error_of([&] { with("STOKER_CACHE_SIZE", "big"); }),
              HasSubstr("STOKER_CACHE_SIZE: 'big'"));
}

TEST_F(SettingsTest, NoLayersIsAlwaysAMiss) {
  const auto cache = open({.directory = "", .url = ""});
  EXPECT_EQ(build(*cache), kKernels);
  EXPECT_EQ(build(*cache), kKernels);
}

TEST_F(SettingsTest, AMalformedUrlIsAUsageErrorThatRepeatsNoSecret) {
  for (const char* url : {"localhost:1", "127.0.0.1", "redis://localhost", "file:///a", "http://",
                          "http://localhost:99999", "http://local host", "http://localhost/#a",
                          "http://localhost/ns/Team", "http://localhost/?token=secret",
                          "http://me:secret@localhost"}) {
    EXPECT_THROW(open({.url = url}), UsageError) << url;
    EXPECT_THAT(test::error_of([&] { open({.url = url}); }), Not(HasSubstr("secret")));
  }
}

TEST(ServerUrl, KnowsLoopback) {
  for (const char* url : {"http://LocalHost", "http://127.9.9.9:1/a", "https://[0:0::1]:1"}) {
    EXPECT_TRUE(ServerUrl::parse(url).is_loopback) << url;
  }
  for (const char* url : {"http://127.0.0.1.example", "http://cache.example/localhost"}) {
    EXPECT_FALSE(ServerUrl::parse(url).is_loopback) << url;
  }
}

}  // namespace
}  // namespace stoker::client

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/file.h"
#include "tests/cache_server/fixtures.h"
#include "tests/client/cache/cache_fixture.h"

namespace stoker::client {
namespace {

using artifact::Digest;
using testing::ElementsAre;
using testing::IsEmpty;

class LeaseTest : public test::CacheFixture {
 protected:
  // Leases outlast the test unless it says otherwise, so that a wrong wait shows.
  void start(cache_server::ApiOptions options = {.lease_time = std::chrono::hours(1)}) {
    server_.emplace(scratch_ / "server", cache_server::ServerSettings{.api = options});
  }

  std::unique_ptr<LayeredCache> builder(
      std::chrono::milliseconds max_wait = std::chrono::hours(1)) {
    return std::make_unique<LayeredCache>(
        nullptr,
        std::make_unique<ServerClient>(ServerUrl::parse(server_->url()), ServerAccess(),
                                       test::kPatient),
        collect_warnings(), Trust(), max_wait);
  }

  std::optional<test::TestServer> server_;
  const std::vector<Digest> keys_{test::key("kernel 0"), test::key("kernel 1"),
                                  test::key("kernel 2")};
};

TEST_F(LeaseTest, BuildsShareOutTheWorkAndGetEachOthersResults) {
  start();
  const auto first = builder();
  const auto second = builder();
  EXPECT_THAT(first->claim(keys_, 2).granted, ElementsAre(keys_[0], keys_[1]));
  EXPECT_THAT(second->claim(keys_, 2).granted, ElementsAre(keys_[2]));
  const artifact::CacheEntries made{*entries_.find(keys_[0])};
  first->put(made, {{keys_[0], std::chrono::seconds(7)}});
  const artifact::Claim claim = second->claim(keys_, 2);
  EXPECT_EQ(claim.found, made);
  EXPECT_THAT(claim.granted, ElementsAre(keys_[2]));
  EXPECT_EQ(server_->counter("saved_compile_seconds"), 7);
}

TEST_F(LeaseTest, ASilentHoldersLeaseExpires) {
  start({.lease_time = std::chrono::milliseconds(100)});
  const auto silent = builder();
  silent->claim(keys_, 3);
  const auto waiting = builder();
  EXPECT_TRUE(test::eventually([&] { return waiting->claim(keys_, 3).granted == keys_; }));
}

TEST_F(LeaseTest, WaitingForALiveHolderIsBounded) {
  start();
  const auto slow = builder();
  slow->claim(keys_, 3);
  const auto waiting = builder(std::chrono::milliseconds(100));
  EXPECT_THAT(waiting->claim(keys_, 3).granted, IsEmpty());
  EXPECT_TRUE(test::eventually([&] { return waiting->claim(keys_, 3).granted == keys_; }));
  expect_one_warning("taking too long");
}

TEST_F(LeaseTest, NobodyWaitsForABuildThatFailedOrWasRefused) {
  start({.max_stored_bytes = 1000, .lease_time = std::chrono::hours(1)});
  builder()->claim(keys_, 3);
  const auto refused = builder();
  EXPECT_EQ(refused->claim(keys_, 3).granted, keys_);
  refused->put({{keys_[0], {test::noise(2000)}}});
  expect_one_warning("it is full");
  EXPECT_EQ(builder()->claim(keys_, 3).granted, keys_);
  EXPECT_EQ(refused->claim(keys_, 1).granted, keys_);
}

TEST_F(LeaseTest, ADamagedResultIsMadeAgainRatherThanWaitedFor) {
  start();
  builder()->put(entries_);
  const std::filesystem::path file = server_->blob_file("cubin 1");
  artifact::write_file(file, test::noise(std::filesystem::file_size(file)));
  const auto cache = builder();
  EXPECT_EQ(cache->claim(keys_, 3).found.size(), 2);
  EXPECT_THAT(cache->claim({&keys_[1], 1}, 3).granted, ElementsAre(keys_[1]));
  expect_one_warning("corrupt data");
}

}  // namespace
}  // namespace stoker::client

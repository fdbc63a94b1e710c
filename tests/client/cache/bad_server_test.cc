#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/file.h"
#include "client/cache/layered_cache.h"
#include "tests/client/cache/cache_fixture.h"
#include "tests/client/cache/fake_server.h"

namespace stoker::client {
namespace {

using std::chrono::milliseconds;
using test::FakeServer;
using test::Socket;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr Patience kImpatient{.balance = milliseconds(200), .per_request = milliseconds(0)};

class BadServerTest : public test::CacheFixture {
 protected:
  // The build must compile, warn once, and still fill its local store.
  void expect_build_survives(const std::string& url, const std::string& cause,
                             Patience patience = {}) {
    const test::ScratchDirectory machine;
    LayeredCache cache(
        std::make_unique<artifact::LocalStore>(machine / "store"),
        std::make_unique<ServerClient>(ServerUrl::parse(url), ServerAccess(), patience),
        collect_warnings());
    EXPECT_EQ(build(cache), kKernels);
    EXPECT_EQ(build(cache), 0);
    EXPECT_THAT(warnings_, testing::Each(HasSubstr(url)));
    expect_one_warning(cause);
  }

  const std::string no_entries_ = artifact::encode_batch({});
};

TEST_F(BadServerTest, Down) {
  const Socket closed = Socket::bind_any();
  expect_build_survives("http://127.0.0.1:" + std::to_string(closed.port()), "Connection refused");
}

TEST_F(BadServerTest, AcceptsAndNeverAnswers) {
  const FakeServer server([](const Socket&) {});
  expect_build_survives(server.url(), "timed out", kImpatient);
  EXPECT_LE(server.requests().size(), 1);
}

TEST_F(BadServerTest, Trickles) {
  const FakeServer server([](const Socket& socket) {
    socket.send(FakeServer::header(200, 1'000'000));
    while (socket.send("x")) std::this_thread::sleep_for(milliseconds(5));
  });
  expect_build_survives(server.url(), "timed out", kImpatient);
}

TEST_F(BadServerTest, SlowAnswersShareOneAllowance) {
  const FakeServer server([&](const Socket& socket) {
    std::this_thread::sleep_for(kImpatient.balance * 0.6);
    socket.send(FakeServer::header(200, no_entries_.size()) + no_entries_);
  });
  expect_build_survives(server.url(), "timed out", kImpatient);
}

TEST_F(BadServerTest, ButBytesEarnTime) {
  const std::string mebibyte(1 << 20, 'x');
  const Patience patience{.balance = milliseconds(1000),
                          .per_request = milliseconds(0),
                          .per_mebibyte = std::chrono::minutes(1)};
  const FakeServer server([&](const Socket& socket) {
    socket.send(FakeServer::header(200, mebibyte.size() + 1) + mebibyte);
    std::this_thread::sleep_for(patience.balance * 1.1);
    socket.send("x");
  });
  HttpClient http(ServerUrl::parse(server.url()), "", patience);
  EXPECT_EQ(http.send("GET", "/").body.size(), mebibyte.size() + 1);
}

TEST_F(BadServerTest, HangsUpInMidAnswer) {
  const FakeServer server([](const Socket& socket) {
    socket.send(FakeServer::header(200, 100) + "STKB");
    socket.shut_down();
  });
  expect_build_survives(server.url(), "bytes missing");
}

TEST_F(BadServerTest, RefusesOrIsNotStoker) {
  for (const auto& [status, cause] : {std::pair{200, "corrupt or not Stoker's"},
                                      {302, "redirects"},
                                      {401, "STOKER_TOKEN_FILE"},
                                      {403, "lacks permission"},
                                      {404, "no Stoker API"},
                                      {503, "HTTP 503: the reason)"},
                                      {507, "it is full"}}) {
    const FakeServer server(status, "the reason\x1b[2J\nand more");
    expect_build_survives(server.url(), cause);
    EXPECT_EQ(server.requests().size(), 1);
  }
}

TEST_F(BadServerTest, AllowsReadsAlone) {
  int requests = 0;
  const FakeServer server([&](const Socket& socket) {
    const bool is_lookup = ++requests <= 2;
    socket.send(is_lookup ? FakeServer::header(200, no_entries_.size()) + no_entries_
                          : FakeServer::header(403, 0));
  });
  expect_build_survives(server.url(), "lacks permission");
  EXPECT_EQ(server.requests().size(), 3);
}

TEST_F(BadServerTest, AnswersWithKeysThatNobodyAskedFor) {
  const FakeServer server(200, encode_batch(artifact::pack(entries_)));
  const artifact::Digest other = test::key("other");
  EXPECT_THAT(open({scratch_ / "store", server.url()})->get({&other, 1}), testing::IsEmpty());
  EXPECT_EQ(build({scratch_ / "store"}), kKernels);
}

using RequestTest = test::CacheFixture;

TEST_F(RequestTest, CarriesThePrefixAndTheTokenAndExpectsNothing) {
  entries_[test::key("large")] = {test::noise(2 << 20)};
  for (const char* text : {"tok", "tok\n", "\xEF\xBB\xBFtok\r\n"}) {
    const FakeServer server(200, artifact::encode_keys({}));
    artifact::write_file(scratch_ / "token", text);
    open({.url = server.url() + "/a/b/", .access = {scratch_ / "token"}})->put(entries_);
    const std::string request = server.requests().at(0);
    EXPECT_THAT(request.substr(0, request.find("\r\n\r\n") + 2),
                AllOf(StartsWith("PUT /a/b/v1/entries "),
                      HasSubstr("\r\nAuthorization: Bearer tok\r\n"), Not(HasSubstr("Expect"))));
  }
}

TEST_F(RequestTest, IsNotSentWithoutAUsableToken) {
  const FakeServer server(401, "");
  const CacheSettings settings{.url = server.url(), .access = {scratch_ / "token"}};
  EXPECT_EQ(build(settings), kKernels);
  expect_one_warning("token: No such file");
  for (const char* text : {"", "\r\n", "two\r\nlines"}) {
    artifact::write_file(scratch_ / "token", text);
    EXPECT_EQ(build(settings), kKernels);
    expect_one_warning("must hold one line");
  }
  EXPECT_THAT(server.requests(), testing::IsEmpty());
}

}  // namespace
}  // namespace stoker::client

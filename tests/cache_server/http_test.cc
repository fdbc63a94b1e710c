#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <future>
#include <memory>

#include "artifact/error.h"
#include "cache_server/http/server.h"
#include "tests/artifact/store/fixtures.h"
#include "tests/cache_server/fixtures.h"

namespace stoker::cache_server::http {
namespace {

using test::Socket;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

constexpr std::string_view kPing = "GET /ping HTTP/1.1\r\n\r\n";

// Bytes that are not in memory.
class Letters : public Content {
 public:
  uint64_t size() const override { return 10 << 20; }
  std::string read(uint64_t offset, uint64_t length) const override {
    std::string bytes(length, '.');
    for (uint64_t at = (1000 - offset % 1000) % 1000; at < length; at += 1000) bytes[at] = 'x';
    return bytes;
  }
};

class HttpTest : public testing::Test, public Service {
 protected:
  // Time-outs are out of reach unless a test asks for them, so that a wrong wait is a hang.
  void start(ServerOptions options = {}) {
    std::signal(SIGPIPE, SIG_IGN);
    options.io_threads = 1;
    if (options.idle_timeout == ServerOptions().idle_timeout)
      options.idle_timeout = std::chrono::hours(1);
    if (options.stop_grace == ServerOptions().stop_grace)
      options.stop_grace = std::chrono::hours(1);
    server_ = std::make_unique<Server>(test::kAnyLoopbackPort, *this, options);
  }

  Reply accept(const Request& request) override {
    if (request.path == "/ping") return Response::text(200, "pong");
    if (request.path == "/letters") return Response::of(std::make_shared<Letters>(), request);
    if (request.path == "/echo") {
      return Work{10, [](std::string_view body) { return Response::text(200, body); }};
    }
    if (request.path == "/block") {
      return Work{0, [this](std::string_view) {
                    blocked_.set_value();
                    release_.get_future().wait();
                    return Response::text(200, "released");
                  }};
    }
    const auto size = std::make_shared<size_t>();
    Work count{UINT64_MAX, [size](std::string_view rest) {
                 return Response::text(200, std::to_string(*size + rest.size()));
               }};
    if (request.path == "/stream")
      count.consume = [size](std::string_view piece) { *size += piece.size(); };
    return count;
  }
  Response explain(const std::exception& error) override {
    return Response::text(500, error.what());
  }
  void record(const Exchange& /*exchange*/) override {}

  Socket send(std::string_view request) {
    Socket socket = Socket::connect_to(server_->address().port);
    socket.send(request);
    return socket;
  }

  std::string exchange(std::string_view request) { return send(request).receive_all(); }

  // Before the service's methods go.
  void TearDown() override { server_.reset(); }

  std::promise<void> blocked_;
  std::promise<void> release_;
  std::unique_ptr<Server> server_;
};

TEST_F(HttpTest, AnswersPipelinedRequestsInOrder) {
  start();
  const std::string answers = exchange(
      "PUT /echo HTTP/1.1\r\nContent-Length: 10\r\n\r\n0123456789"
      "PUT /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"
      "GET /ping?x=1 HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_THAT(answers, AllOf(HasSubstr("0123456789\nHTTP/1.1 200"), HasSubstr("abc\nHTTP/1.1 200"),
                             EndsWith("pong\n")));
}

TEST_F(HttpTest, HeadHasNoBody) {
  start();
  EXPECT_THAT(exchange("HEAD /ping HTTP/1.0\r\n\r\n"), EndsWith("Content-Length: 5\r\n\r\n"));
}

TEST_F(HttpTest, AsksForABodyThatWaitsToBeAsked) {
  start();
  const Socket socket =
      send("PUT /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
  EXPECT_EQ(socket.receive_until("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  socket.send("hi");
  EXPECT_THAT(socket.receive_until("hi\n"), StartsWith("HTTP/1.1 200"));
}

TEST_F(HttpTest, RefusalsSayWhy) {
  start();
  EXPECT_THAT(exchange("PUT /echo HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n"),
              StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(exchange("PUT /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" +
                       std::string(20'000, 'x')),
              StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(exchange("\x16\x03\x01 not HTTP\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(exchange("GET /ping HTTP/1.1\r\nX: " + std::string(20'000, 'x') + "\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 431"), HasSubstr("limit of 16384 bytes")));
}

TEST_F(HttpTest, ALargeBodyIsRefusedWithoutWaitingForIt) {
  start();
  const auto too_large = AllOf(StartsWith("HTTP/1.1 413"), HasSubstr("limit of 10 bytes"));
  EXPECT_THAT(exchange("PUT /echo HTTP/1.1\r\nContent-Length: 11\r\n\r\n"), too_large);
  EXPECT_THAT(exchange("PUT /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                       "6\r\n012345\r\n6\r\n012345\r\n"),
              too_large);
}

TEST_F(HttpTest, ARequestCutAtAnyByteHarmsNobody) {
  start();
  const std::string request = "PUT /echo HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi";
  for (size_t size = 0; size < request.size(); ++size) send(request.substr(0, size));
  EXPECT_THAT(exchange(request), EndsWith("hi\n"));
}

TEST_F(HttpTest, SilentClientsAreDisconnected) {
  start({.idle_timeout = std::chrono::milliseconds(200)});
  EXPECT_EQ(exchange(""), "");
  EXPECT_THAT(exchange("GET /pi"), HasSubstr("stalled for 200 ms"));
  EXPECT_THAT(exchange("PUT /echo HTTP/1.1\r\nContent-Length: 2\r\n\r\nh"),
              StartsWith("HTTP/1.1 408"));
}

TEST_F(HttpTest, AConnectionTooManyIsToldSo) {
  start({.max_connections = 1});
  {
    const Socket first = send(kPing);
    first.receive_until("pong\n");
    EXPECT_THAT(exchange(kPing),
                AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("limit of 1 connections")));
  }
  EXPECT_TRUE(
      test::eventually([&] { return exchange("GET /ping HTTP/1.0\r\n\r\n").ends_with("pong\n"); }));
}

TEST_F(HttpTest, OnlyAStreamedBodyMayExceedTheMemoryForBodies) {
  start({.max_buffered_bytes = 1 << 20});
  const std::string rest =
      " HTTP/1.0\r\nContent-Length: 5000000\r\n\r\n" + std::string(5'000'000, 'x');
  EXPECT_THAT(exchange("PUT /whole" + rest),
              AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("no memory")));
  EXPECT_THAT(exchange("PUT /stream" + rest), EndsWith("\r\n5000000\n"));
}

TEST_F(HttpTest, SendsStoredContentWholeOrInPart) {
  start();
  const Letters letters;
  const auto get = [&](const std::string& range) {
    return exchange("GET /letters HTTP/1.0\r\nRange: " + range + "\r\n\r\n");
  };
  EXPECT_TRUE(get("lines=1-2").ends_with("\r\n" + letters.read(0, letters.size())));
  EXPECT_TRUE(get("bytes=1-").ends_with("\r\n" + letters.read(1, letters.size() - 1)));
  EXPECT_THAT(get("bytes=999-1001"),
              AllOf(StartsWith("HTTP/1.1 206"), HasSubstr("Content-Range: bytes 999-1001/10485760"),
                    EndsWith("\r\n.x.")));
  EXPECT_THAT(get("bytes=-2"), HasSubstr("bytes 10485758-10485759/"));
  EXPECT_THAT(get("bytes=10485759-18446744073709551615"), EndsWith("\r\n."));
  EXPECT_THAT(get("bytes=10485760-"), StartsWith("HTTP/1.1 416"));
}

TEST_F(HttpTest, ABlockedHandlerHoldsUpNobodyAndOutlastsAStop) {
  start();
  const Socket busy = send("GET /block HTTP/1.1\r\n\r\n");
  blocked_.get_future().wait();
  const Socket idle = send(kPing);
  EXPECT_THAT(idle.receive_until("pong\n"), StartsWith("HTTP/1.1 200"));

  auto stopped = std::async(std::launch::async, [&] { server_.reset(); });
  EXPECT_EQ(idle.receive_all(), "");
  release_.set_value();
  EXPECT_THAT(busy.receive_all(), AllOf(HasSubstr("Connection: close"), EndsWith("released\n")));
  stopped.get();
}

TEST_F(HttpTest, AStopGivesUpOnAStalledUpload) {
  start({.stop_grace = std::chrono::milliseconds(20)});
  const Socket socket =
      send("PUT /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
  socket.receive_until("\r\n\r\n");
  server_.reset();
  EXPECT_EQ(socket.receive_all(), "");
}

TEST_F(HttpTest, APortInUseIsNamed) {
  start();
  EXPECT_THAT(test::error_of([&] { const Server second(server_->address(), *this); }),
              HasSubstr(server_->address().to_string() + ": Address already in use"));
}

TEST(Address, ParsesWhatPeopleType) {
  EXPECT_EQ(Address::parse("localhost:80").to_string(), "127.0.0.1:80");
  EXPECT_EQ(Address::parse("[0:0::1]:0").to_string(), "[::1]:0");
  for (const char* text : {"127.0.0.1:1", "127.1.2.3:1", "[::1]:1"}) {
    EXPECT_TRUE(Address::parse(text).is_loopback()) << text;
  }
  for (const char* text : {"0.0.0.0:1", "0:1", "[::]:1"}) {
    EXPECT_FALSE(Address::parse(text).is_loopback()) << text;
  }
  for (const char* text : {"", "7878", ":7878", "::1", "127.0.0.1:", "127.0.0.1:65536",
                           "127.0.0.1:-1", "127.0.0.1:80x", "http://127.0.0.1:80"}) {
    EXPECT_THROW(Address::parse(text), UsageError) << text;
  }
}

}  // namespace
}  // namespace stoker::cache_server::http

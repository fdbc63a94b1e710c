#include <gmock/gmock.h>
#include <gtest/gtest.h>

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

class HttpTest : public testing::Test {
 protected:
  // Time-outs are out of reach unless a test asks for them, so that a wrong wait is a hang.
  void start(std::chrono::milliseconds idle_timeout = std::chrono::hours(1),
             std::chrono::milliseconds stop_grace = std::chrono::hours(1)) {
    Router router;
    router.add({"GET", "/ping", RunsOn::kIoThread, 0,
                [](const Request&) { return Response::text(200, "pong"); }});
    router.add({"PUT", "/echo", RunsOn::kWorker, 10,
                [](const Request& request) { return Response::text(200, request.body); }});
    router.add({"GET", "/block", RunsOn::kWorker, 0, [this](const Request&) {
                  blocked_.set_value();
                  release_.get_future().wait();
                  return Response::text(200, "released");
                }});
    server_ = std::make_unique<Server>(
        test::kAnyLoopbackPort, router,
        ServerOptions{.io_threads = 1, .idle_timeout = idle_timeout, .stop_grace = stop_grace});
  }

  Socket send(std::string_view request) {
    Socket socket = Socket::connect_to(server_->address().port);
    socket.send(request);
    return socket;
  }

  std::string exchange(std::string_view request) { return send(request).receive_all(); }

  std::promise<void> blocked_;
  std::promise<void> release_;
  std::unique_ptr<Server> server_;
};

TEST_F(HttpTest, AnswersPipelinedRequestsInOrder) {
  start();
  const std::string answers = exchange(
      "PUT /echo HTTP/1.1\r\nContent-Length: 10\r\n\r\n0123456789"
      "PUT /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"
      "GET /behind/a/proxy/ping?x=1 HTTP/1.1\r\nConnection: close\r\n\r\n");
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
  EXPECT_THAT(exchange("GET /other HTTP/1.0\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 404"), HasSubstr("this server has /ping")));
  EXPECT_THAT(exchange("GET /echo HTTP/1.0\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 405"), HasSubstr("Allow: PUT")));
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
  start(std::chrono::milliseconds(50));
  EXPECT_EQ(exchange(""), "");
  EXPECT_EQ(exchange("GET /pi"), "");
  EXPECT_EQ(exchange("PUT /echo HTTP/1.1\r\nContent-Length: 2\r\n\r\nh"), "");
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
  start(std::chrono::hours(1), std::chrono::milliseconds(20));
  const Socket socket =
      send("PUT /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
  socket.receive_until("\r\n\r\n");
  server_.reset();
  EXPECT_EQ(socket.receive_all(), "");
}

TEST_F(HttpTest, APortInUseIsNamed) {
  start();
  EXPECT_THAT(test::error_of([&] { const Server second(server_->address(), Router()); }),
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

// The one file that includes Asio and Beast, which are slow to compile.
#include "cache_server/http/server.h"

#include <algorithm>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <deque>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "artifact/error.h"

namespace stoker::cache_server::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Parser = beast::http::request_parser<beast::http::string_body>;

constexpr std::chrono::seconds kLingerTime{2};
constexpr std::chrono::milliseconds kAcceptRetry{50};
constexpr size_t kReadBytes = 64 << 10;
constexpr unsigned kMaxDefaultIoThreads = 4;

// What every connection of a server shares.
struct Site {
  Router router;
  ServerOptions options;
  asio::thread_pool workers;
};

awaitable<Response> call_handler(const Route& route, const Request& request) {
  co_return route.handler(request);
}

// One client's requests, in order. Used only on the thread of its `Loop`. A failure of the socket
// throws, which ends the connection.
class Connection {
 public:
  Connection(Site& site, tcp::socket socket) : site_(site), stream_(std::move(socket)) {}

  awaitable<void> run() {
    stream_.socket().set_option(tcp::no_delay(true));
    while (!stopping_) {
      co_await wait_for_request();
      Parser parser;
      Response response = co_await answer(parser);
      const bool was_read = parser.is_done();
      const bool keep_alive = was_read && parser.get().keep_alive() && !stopping_;
      const bool is_head = parser.get().method() == beast::http::verb::head;
      co_await send(std::move(response), keep_alive, is_head);
      if (!was_read) co_await linger();
      if (!keep_alive) break;
    }
  }

  void stop() {
    stopping_ = true;
    if (idle_) close();
  }

  void close() { stream_.close(); }

 private:
  awaitable<void> wait_for_request() {
    stream_.expires_after(site_.options.idle_timeout);
    if (buffer_.size() > 0) co_return;
    idle_ = true;
    buffer_.commit(co_await stream_.async_read_some(buffer_.prepare(1024)));
    idle_ = false;
  }

  awaitable<Response> answer(Parser& parser) {
    parser.header_limit(site_.options.max_header_bytes);
    parser.body_limit(UINT64_MAX);  // Until the route is known.
    const auto [error, size] =
        co_await beast::http::async_read_header(stream_, buffer_, parser, asio::as_tuple);
    if (error) co_return refuse_unreadable(error);

    auto match = site_.router.match(parser.get().method_string(), parser.get().target());
    if (auto* const refusal = std::get_if<Response>(&match)) co_return std::move(*refusal);
    const Route& route = *std::get<const Route*>(match);

    const error_code body_error = co_await read_body(parser, route.max_body_bytes);
    if (body_error == beast::http::error::body_limit) {
      co_return Response::text(
          413, "the body is over the limit of " + std::to_string(route.max_body_bytes) + " bytes");
    }
    if (body_error) co_return refuse_unreadable(body_error);

    const Request request{.body = std::move(parser.get().body())};
    if (route.runs_on == RunsOn::kIoThread) co_return route.handler(request);
    co_return co_await asio::co_spawn(site_.workers, call_handler(route, request));
  }

  awaitable<error_code> read_body(Parser& parser, uint64_t max_bytes) {
    if (parser.is_done()) co_return error_code();
    if (parser.content_length().value_or(0) > max_bytes) co_return beast::http::error::body_limit;
    parser.body_limit(max_bytes);  // For a chunked body, which declares no length.
    if (beast::iequals(parser.get()[beast::http::field::expect], "100-continue")) {
      constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
      co_await asio::async_write(stream_, asio::buffer(kContinue));
    }
    // Beast reads no more at a time than the buffer has room for.
    buffer_.reserve(std::min<uint64_t>(parser.content_length().value_or(kReadBytes), kReadBytes));
    while (!parser.is_done()) {
      stream_.expires_after(site_.options.idle_timeout);
      const auto [error, size] =
          co_await beast::http::async_read_some(stream_, buffer_, parser, asio::as_tuple);
      if (error) co_return error;
    }
    co_return error_code();
  }

  Response refuse_unreadable(const error_code& error) const {
    if (error == beast::http::error::header_limit) {
      return Response::text(431, "the header is over the limit of " +
                                     std::to_string(site_.options.max_header_bytes) + " bytes");
    }
    const bool is_syntax =
        error.category() == error_code(beast::http::error::bad_method).category();
    if (!is_syntax) throw boost::system::system_error(error);
    return Response::text(400, "malformed HTTP: " + error.message());
  }

  awaitable<void> send(Response response, bool keep_alive, bool is_head) {
    beast::http::response<beast::http::string_body> message;
    message.result(response.status);
    message.set(beast::http::field::content_type, response.content_type);
    if (!response.allow.empty()) message.set(beast::http::field::allow, response.allow);
    // Spelt out, because an HTTP/1.0 client assumes the opposite of an HTTP/1.1 one.
    message.set(beast::http::field::connection, keep_alive ? "keep-alive" : "close");
    message.content_length(response.body.size());
    if (!is_head) message.body() = std::move(response.body);
    beast::http::response_serializer<beast::http::string_body> serializer(message);
    while (!serializer.is_done()) {
      stream_.expires_after(site_.options.idle_timeout);
      co_await beast::http::async_write_some(stream_, serializer);
    }
  }

  // Closing with unread input resets the connection, and the client would lose the refusal.
  awaitable<void> linger() {
    stream_.socket().shutdown(tcp::socket::shutdown_send);
    stream_.expires_after(kLingerTime);
    buffer_.clear();
    while (true) co_await stream_.async_read_some(buffer_.prepare(kReadBytes));
  }

  Site& site_;
  beast::tcp_stream stream_;
  // Bounded, since Beast buffers a chunk's size line and the trailers whole.
  beast::flat_buffer buffer_{site_.options.max_header_bytes + 2 * kReadBytes};
  bool idle_ = false;
  bool stopping_ = false;
};

// An I/O thread and its connections. They stay on it, and so need no locks or strands.
class Loop {
 public:
  explicit Loop(Site& site) : site_(site) {}
  // Returns when the last connection has ended.
  ~Loop() {
    running_.reset();
    thread_.join();
  }

  asio::any_io_executor executor() { return context_.get_executor(); }

  // These two may be called from any thread.
  void adopt(tcp::socket socket) {
    asio::co_spawn(executor(), serve(std::move(socket)), asio::detached);
  }
  void stop() { asio::co_spawn(executor(), drain(), asio::detached); }

 private:
  awaitable<void> serve(tcp::socket socket) {
    if (stopping_) co_return;
    Connection connection(site_, std::move(socket));
    connections_.insert(&connection);
    try {
      co_await connection.run();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The client left or timed out, or its request did not fit in memory. Nobody is left to tell.
    }
    connections_.erase(&connection);
    if (connections_.empty()) grace_.cancel();
  }

  awaitable<void> drain() {
    stopping_ = true;
    if (connections_.empty()) co_return;
    for (Connection* connection : connections_) connection->stop();
    grace_.expires_after(site_.options.stop_grace);
    co_await grace_.async_wait(asio::as_tuple);
    for (Connection* connection : connections_) connection->close();
  }

  Site& site_;
  asio::io_context context_{1};
  asio::executor_work_guard<asio::io_context::executor_type> running_{context_.get_executor()};
  asio::steady_timer grace_{context_};
  std::set<Connection*> connections_;
  bool stopping_ = false;
  std::thread thread_{[this] { context_.run(); }};
};

}  // namespace

class Server::Impl {
 public:
  Impl(const Address& address, Router router, const ServerOptions& options)
      : site_{std::move(router), options, asio::thread_pool(options.workers)}, address_(address) {
    listen();
    const int cores =
        static_cast<int>(std::clamp(std::thread::hardware_concurrency(), 1U, kMaxDefaultIoThreads));
    for (int left = options.io_threads > 0 ? options.io_threads : cores; left > 0; --left) {
      loops_.emplace_back(site_);
    }
    asio::co_spawn(acceptor_.get_executor(), accept(), asio::detached);
    accepting_thread_ = std::thread([this] { accepting_.run(); });
  }

  ~Impl() {
    asio::post(accepting_, [this] { acceptor_.close(); });
    accepting_thread_.join();
    for (Loop& loop : loops_) loop.stop();
  }

  const Address& address() const { return address_; }

 private:
  void listen() {
    try {
      acceptor_ = tcp::acceptor(accepting_, {asio::ip::make_address(address_.ip), address_.port});
      address_.port = acceptor_.local_endpoint().port();
    } catch (const boost::system::system_error& error) {
      throw Error("cannot listen on " + address_.to_string() + ": " + error.code().message() +
                  ". Choose another address, or port 0 for any free one.");
    }
  }

  awaitable<void> accept() {
    asio::steady_timer pause(accepting_);
    for (size_t turn = 0; acceptor_.is_open(); ++turn) {
      Loop& loop = loops_[turn % loops_.size()];
      tcp::socket socket(loop.executor());
      const auto [error] = co_await acceptor_.async_accept(socket, asio::as_tuple);
      if (!error) {
        loop.adopt(std::move(socket));
      } else if (acceptor_.is_open()) {
        // Out of descriptors, most likely: retrying at once would spin.
        pause.expires_after(kAcceptRetry);
        co_await pause.async_wait(asio::as_tuple);
      }
    }
  }

  Site site_;
  Address address_;
  std::deque<Loop> loops_;
  asio::io_context accepting_{1};
  tcp::acceptor acceptor_{accepting_};
  std::thread accepting_thread_;
};

Server::Server(const Address& address, Router router, const ServerOptions& options)
    : impl_(std::make_unique<Impl>(address, std::move(router), options)) {}

Server::~Server() = default;

Address Server::address() const { return impl_->address(); }

}  // namespace stoker::cache_server::http

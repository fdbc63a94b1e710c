#pragma once

#include <atomic>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <cstring>
#include <exception>
#include <utility>
#include <vector>

#include "cache_server/http/request_parser.h"
#include "cache_server/http/server.h"
#include "cache_server/http/stream.h"

// A part of server.cc. It is a header so that Asio is compiled once.
namespace stoker::cache_server::http {

// What every connection of a server shares.
struct Site {
  Service& service;
  ServerOptions options;
  asio::thread_pool workers;
  std::atomic<uint64_t> buffered_bytes = 0;
  std::atomic<int> connections = 0;
};

// One client's requests, in order. Used only on the thread of its loop. A failure of the socket
// throws, which ends the connection.
class Connection {
 public:
  Connection(Site& site, tcp::socket socket)
      : site_(site),
        stream_(std::move(socket), site.options.idle_timeout),
        is_over_limit_(++site.connections > site.options.max_connections) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    let_go();
    --site_.connections;
  }

  awaitable<void> run(std::shared_ptr<asio::ssl::context> tls) {
    const std::string peer = stream_.peer();
    co_await stream_.start(std::move(tls));
    for (bool keep_alive = true; keep_alive && !stopping_;) {
      if (!is_over_limit_ && unread().empty()) {
        stream_.restart_deadline();
        idle_ = true;
        const size_t count = co_await stream_.read_some(free_space(kSmallRead));
        filled_ += count;
      }
      idle_ = false;
      const Clock::time_point start = Clock::now();
      RequestParser parser;
      co_await answer(parser);
      site_.service.record(
          {parser.request(), response_, peer, parser.received_bytes(), Clock::now() - start});
      keep_alive = parser.is_done() && parser.keeps_alive() && !stopping_;
      co_await send(response_.head(keep_alive), parser.request().method == "HEAD");
      let_go();
      if (!parser.is_done()) co_await stream_.linger(free_space(kLargeRead));
    }
  }

  void stop() {
    stopping_ = true;
    if (idle_) close();
  }

  void close() { stream_.close(); }

  void check_deadline(Clock::time_point now) {
    if (!stream_.is_late(now)) return;
    // A request that stalls is told why, once.
    if (reading_ && !std::exchange(timed_out_, true)) {
      stream_.cancel();
    } else {
      close();
    }
  }

 private:
  static constexpr size_t kSmallRead = 2 << 10;
  static constexpr size_t kLargeRead = 64 << 10;
  // Of a streamed body, for each trip to a worker.
  static constexpr size_t kPieceBytes = 512 << 10;
  // Of stored content. They grow, since each may be a request to S3.
  static constexpr uint64_t kLargestPieceBytes = 4 << 20;

  awaitable<void> answer(RequestParser& parser) {
    try {
      if (is_over_limit_) {
        throw Refusal(503, "the server is at its limit of " +
                               std::to_string(site_.options.max_connections) + " connections");
      }
      stream_.restart_deadline();
      for (feed(parser); !parser.has_head(); feed(parser)) co_await read_more(kSmallRead);
      Reply reply = site_.service.accept(parser.request());
      if (auto* const response = std::get_if<Response>(&reply)) {
        response_ = std::move(*response);
      } else if (const auto* const deferral = std::get_if<Deferral>(&reply)) {
        co_await defer(parser, *deferral);
      } else {
        work_ = std::move(std::get<Work>(reply));
        co_await do_work(parser);
      }
    } catch (const Refusal& refusal) {
      response_ = Response::text(refusal.status(), refusal.what());
    } catch (const boost::system::system_error&) {
      if (!timed_out_) throw;
      response_ =
          Response::text(408, "the request stalled for " +
                                  std::to_string(site_.options.idle_timeout.count()) + " ms");
    } catch (const std::exception& error) {
      response_ = site_.service.explain(error);
    }
    reading_ = false;
  }

  awaitable<void> read_body(RequestParser& parser, uint64_t max_bytes) {
    parser.limit_body(max_bytes);
    if (!parser.is_done() && parser.expects_continue()) {
      co_await stream_.write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    std::string& body = parser.body();
    while (true) {
      feed(parser);
      if (hold(body.size()) > site_.options.max_buffered_bytes) {
        throw Refusal(503, "the server has no memory left for requests; try again");
      }
      if (parser.is_done()) break;
      if (work_.consume && body.size() >= kPieceBytes) {
        co_await on_worker([&] { work_.consume(body); });
        body.clear();
      }
      stream_.restart_deadline();
      co_await read_more(kLargeRead);
    }
  }

  awaitable<void> do_work(RequestParser& parser) {
    co_await read_body(parser, work_.max_body_bytes);
    std::string& body = parser.body();
    co_await on_worker([&] {
      response_ = std::exchange(work_, {}).finish(body);
      std::string().swap(body);
    });
    hold(response_.body.size());
  }

  awaitable<void> defer(RequestParser& parser, const Deferral& deferral) {
    co_await read_body(parser, deferral.max_body_bytes);
    const asio::any_io_executor loop = co_await asio::this_coro::executor;
    asio::steady_timer answered(loop, Clock::time_point::max());
    // The answer goes through this thread's loop, and so cannot overtake the wait below.
    deferral.start(parser.body(), [this, loop, &answered](Response response) {
      asio::post(loop, [this, &answered, response = std::move(response)]() mutable {
        response_ = std::move(response);
        answered.cancel();
      });
    });
    // Thousands may wait at once.
    std::string().swap(parser.body());
    let_go();
    stream_.clear_deadline();
    co_await answered.async_wait(asio::as_tuple);
  }

  awaitable<void> send(std::string head, bool without_body) {
    const Content* const content = response_.content.get();
    if (without_body || content == nullptr) {
      co_await stream_.write(head, without_body ? std::string_view() : response_.body);
    } else if (content->memory_file() >= 0 && stream_.can_send_file()) {
      co_await stream_.send_file(head, content->memory_file(), response_.offset, response_.length);
    } else if (const auto bytes = content->in_memory()) {
      co_await stream_.write(head, bytes->substr(response_.offset, response_.length));
    } else {
      co_await stream_.write(head);
      std::string piece;
      for (uint64_t done = 0; done < response_.length; done += piece.size()) {
        const bool is_tight = hold(piece.size()) > site_.options.max_buffered_bytes / 8;
        const uint64_t size =
            std::clamp<uint64_t>(is_tight ? 0 : done, kPieceBytes, kLargestPieceBytes);
        co_await on_worker([&] {
          try {
            piece = content->read(response_.offset + done, std::min(size, response_.length - done));
          } catch (const std::exception& error) {
            site_.service.explain(error);  // The client can only be cut off, but the log is told.
            throw;
          }
        });
        co_await stream_.write(piece);
      }
    }
  }

  awaitable<void> on_worker(std::function<void()> action) {
    stream_.clear_deadline();
    std::exception_ptr failure;
    co_await asio::co_spawn(site_.workers, call(action, failure), asio::use_awaitable);
    if (failure) std::rethrow_exception(failure);
  }

  // If Asio carried the exception, both threads would own it, through a count in libstdc++ that
  // ThreadSanitizer cannot see.
  static awaitable<void> call(const std::function<void()>& action, std::exception_ptr& failure) {
    try {
      action();
    } catch (...) {
      failure = std::current_exception();
    }
    co_return;
  }

  // Counts `bytes` as this connection's share of the memory, and returns the server's total.
  uint64_t hold(uint64_t bytes) {
    const uint64_t change = bytes - std::exchange(held_bytes_, bytes);
    return site_.buffered_bytes += change;
  }

  void let_go() {
    if (held_bytes_ > 0) hold(0);
    // Closing a stored file, or removing a staged one, may block.
    if (work_.finish || (response_.content && !response_.content->in_memory())) {
      asio::post(site_.workers,
                 [work = std::exchange(work_, {}), content = std::move(response_.content)] {});
    }
    response_ = {};
    if (buffer_.size() >= kLargeRead && unread().empty()) {
      buffer_ = std::vector<char>();
      taken_ = filled_ = 0;
    }
  }

  std::string_view unread() const { return {buffer_.data() + taken_, filled_ - taken_}; }

  void feed(RequestParser& parser) { taken_ += parser.feed(unread()); }

  std::span<char> free_space(size_t size) {
    if (!unread().empty()) std::memmove(buffer_.data(), unread().data(), unread().size());
    filled_ -= std::exchange(taken_, 0);
    if (buffer_.size() < filled_ + size) buffer_.resize(filled_ + size);
    return std::span(buffer_).subspan(filled_);
  }

  awaitable<void> read_more(size_t size) {
    reading_ = true;
    const size_t count = co_await stream_.read_some(free_space(size));
    filled_ += count;
    reading_ = false;
  }

  Site& site_;
  Stream stream_;
  const bool is_over_limit_;
  std::vector<char> buffer_;
  size_t taken_ = 0;
  size_t filled_ = 0;
  Work work_;
  Response response_;
  uint64_t held_bytes_ = 0;
  bool idle_ = true;  // Between requests, where a stop may close it.
  bool reading_ = false;
  bool timed_out_ = false;
  bool stopping_ = false;
};

}  // namespace stoker::cache_server::http

#pragma once

#include <netinet/tcp.h>
#include <sys/sendfile.h>

#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>

namespace stoker::cache_server::http {

namespace asio = boost::asio;
using asio::awaitable;
using asio::ip::tcp;
using Clock = std::chrono::steady_clock;

// A socket, with or without TLS, and a deadline. A failure throws `boost::system::system_error`.
//
// Its loop looks at the deadline now and then. A timer of its own would cost each request two more
// system calls.
class Stream {
 public:
  Stream(tcp::socket socket, std::chrono::milliseconds timeout)
      : socket_(std::move(socket)), timeout_(timeout) {}

  awaitable<void> start(std::shared_ptr<asio::ssl::context> tls) {
    socket_.set_option(tcp::no_delay(true));
    socket_.non_blocking(true);
    if (!tls) co_return;
    restart_deadline();
    tls_.emplace(socket_, *tls);
    co_await tls_->async_handshake(asio::ssl::stream_base::server, asio::use_awaitable);
  }

  std::string peer() const { return socket_.remote_endpoint().address().to_string(); }

  // Leaves the deadline alone, so that a client cannot trickle a header for ever.
  awaitable<size_t> read_some(std::span<char> space) {
    const auto buffer = asio::buffer(space.data(), space.size());
    return tls_ ? tls_->async_read_some(buffer, asio::use_awaitable)
                : socket_.async_read_some(buffer, asio::use_awaitable);
  }

  awaitable<void> write(std::string_view first, std::string_view second = {}) {
    while (!first.empty() || !second.empty()) {
      restart_deadline();
      const std::array<asio::const_buffer, 2> buffers{asio::buffer(first), asio::buffer(second)};
      const size_t count = co_await (tls_ ? tls_->async_write_some(buffers, asio::use_awaitable)
                                          : socket_.async_write_some(buffers, asio::use_awaitable));
      second.remove_prefix(count - std::min(count, first.size()));
      first.remove_prefix(std::min(count, first.size()));
    }
  }

  bool can_send_file() const { return !tls_; }

  // Only for a file in memory: any other could block the thread.
  awaitable<void> send_file(std::string_view head, int file, uint64_t offset, uint64_t length) {
    // Only full packets leave a corked socket. Uncorked, a blob took up to 30% more of them.
    set_cork(true);
    co_await write(head);
    for (auto position = static_cast<off_t>(offset); length > 0;) {
      restart_deadline();
      const ssize_t count = sendfile(socket_.native_handle(), file, &position, length);
      if (count == 0 || (count < 0 && errno != EAGAIN)) {
        throw boost::system::system_error(errno, boost::system::system_category());
      }
      length -= std::max<ssize_t>(count, 0);
      if (length > 0) co_await socket_.async_wait(tcp::socket::wait_write, asio::use_awaitable);
    }
    set_cork(false);
  }

  // Closing with unread input resets the connection, and the client would lose the last answer.
  awaitable<void> linger(std::span<char> space) {
    constexpr std::chrono::seconds kLingerTime{2};
    socket_.shutdown(tcp::socket::shutdown_send);
    deadline_ = Clock::now() + kLingerTime;
    while (true) {
      co_await socket_.async_read_some(asio::buffer(space.data(), space.size()),
                                       asio::use_awaitable);
    }
  }

  void restart_deadline() { deadline_ = Clock::now() + timeout_; }
  void clear_deadline() { deadline_ = Clock::time_point::max(); }
  bool is_late(Clock::time_point now) const { return now >= deadline_; }

  // Fails the operation in progress, and leaves the socket open.
  void cancel() {
    boost::system::error_code ignored;
    socket_.cancel(ignored);
  }

  void close() {
    boost::system::error_code ignored;
    socket_.close(ignored);
  }

 private:
  void set_cork(bool is_corked) {
    const int value = is_corked ? 1 : 0;
    setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_CORK, &value, sizeof value);
  }

  tcp::socket socket_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  std::chrono::milliseconds timeout_;
  Clock::time_point deadline_ = Clock::time_point::max();
};

}  // namespace stoker::cache_server::http

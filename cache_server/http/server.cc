// The one file that includes Asio, which is slow to compile.
#include "cache_server/http/server.h"

#include <algorithm>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <deque>
#include <set>
#include <thread>
#include <utility>

#include "artifact/error.h"
#include "cache_server/http/connection.h"

namespace stoker::cache_server::http {
namespace {

using Tls = std::shared_ptr<asio::ssl::context>;

constexpr std::chrono::milliseconds kAcceptRetry{50};
constexpr std::chrono::milliseconds kLongestTick{250};
constexpr unsigned kMaxDefaultIoThreads = 4;

Tls load_certificate(const ServerOptions& options) {
  if (options.certificate.empty()) return nullptr;
  Tls tls = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls->native_handle(), TLS1_2_VERSION);
  // OpenSSL would otherwise ask for a passphrase on the terminal.
  tls->set_password_callback([](size_t, auto) { return std::string(); });
  boost::system::error_code error;
  tls->use_certificate_chain_file(options.certificate, error);
  if (!error) tls->use_private_key_file(options.private_key, asio::ssl::context::pem, error);
  if (error || SSL_CTX_check_private_key(tls->native_handle()) != 1) {
    throw Error("cannot use the certificate " + options.certificate.string() + " with the key " +
                options.private_key.string() + ": " +
                (error ? error.message() : "they do not belong together") +
                ". Both must be PEM files, and the key must have no passphrase.");
  }
  return tls;
}

// An I/O thread and its connections. They stay on it, and so need no locks or strands.
class Loop {
 public:
  explicit Loop(Site& site) : site_(site) {
    asio::co_spawn(executor(), watch(), asio::detached);
    thread_ = std::thread([this] { context_.run(); });
  }
  // After `stop`, returns when the last connection has ended.
  ~Loop() { thread_.join(); }

  asio::any_io_executor executor() { return context_.get_executor(); }

  // These two may be called from any thread.
  void adopt(tcp::socket socket, Tls tls) {
    asio::co_spawn(executor(), serve(std::move(socket), std::move(tls)), asio::detached);
  }
  void stop() {
    asio::post(context_, [this] {
      last_moment_ = Clock::now() + site_.options.stop_grace;
      for (Connection* connection : connections_) connection->stop();
      tick_.cancel();
    });
  }

 private:
  awaitable<void> serve(tcp::socket socket, Tls tls) {
    if (last_moment_) co_return;
    Connection connection(site_, std::move(socket));
    connections_.insert(&connection);
    try {
      co_await connection.run(std::move(tls));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The client left or timed out, or storage failed in mid-answer. Nobody is left to tell.
    }
    connections_.erase(&connection);
    if (last_moment_ && connections_.empty()) tick_.cancel();
  }

  awaitable<void> watch() {
    while (!last_moment_ || !connections_.empty()) {
      tick_.expires_after(std::min(kLongestTick, site_.options.idle_timeout / 4));
      co_await tick_.async_wait(asio::as_tuple);
      const Clock::time_point now = Clock::now();
      for (Connection* connection : connections_) {
        connection->check_deadline(now);
        if (last_moment_ && now >= *last_moment_) connection->close();
      }
    }
  }

  Site& site_;
  asio::io_context context_{1};
  asio::steady_timer tick_{context_};
  std::set<Connection*> connections_;
  std::optional<Clock::time_point> last_moment_;  // Set once the server stops.
  std::thread thread_;
};

}  // namespace

class Server::Impl {
 public:
  Impl(const Address& address, Service& service, const ServerOptions& options)
      : site_{service, options, asio::thread_pool(options.workers)},
        address_(address),
        tls_(load_certificate(options)) {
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
    loops_.clear();
    site_.workers.join();
  }

  const Address& address() const { return address_; }
  bool uses_tls() const { return !site_.options.certificate.empty(); }

  void reload_certificate() {
    asio::post(accepting_, [this, tls = load_certificate(site_.options)] { tls_ = tls; });
  }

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
        loop.adopt(std::move(socket), tls_);
      } else if (acceptor_.is_open()) {
        // Out of descriptors, most likely: retrying at once would spin.
        pause.expires_after(kAcceptRetry);
        co_await pause.async_wait(asio::as_tuple);
      }
    }
  }

  Site site_;
  Address address_;
  Tls tls_;
  std::deque<Loop> loops_;
  asio::io_context accepting_{1};
  tcp::acceptor acceptor_{accepting_};
  std::thread accepting_thread_;
};

Server::Server(const Address& address, Service& service, const ServerOptions& options)
    : impl_(std::make_unique<Impl>(address, service, options)) {}

Server::~Server() = default;

Address Server::address() const { return impl_->address(); }

std::string Server::url() const {
  return (impl_->uses_tls() ? "https://" : "http://") + address().to_string();
}

void Server::reload_certificate() { impl_->reload_certificate(); }

}  // namespace stoker::cache_server::http

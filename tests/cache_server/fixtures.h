#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "cache_server/cache_server.h"
#include "client/cache/server_client.h"

namespace stoker::test {

inline const cache_server::http::Address kAnyLoopbackPort{.ip = "127.0.0.1", .port = 0};
// A busy machine must not turn into a failure.
inline constexpr client::Patience kPatient{.balance = std::chrono::minutes(1)};

// The real server, in this process, on a free port.
class TestServer {
 public:
  explicit TestServer(const std::filesystem::path& directory,
                      cache_server::ServerSettings settings = {});

  std::string url() const { return server_.url(); }
  void reload() { server_.reload(); }

  client::ServerClient api(const std::string& prefix = "") const;
  client::HttpResponse send(const char* method, const std::string& path, std::string_view body = {},
                            const std::string& token = "") const;
  // Sends `head` and an empty line, and returns the whole answer.
  std::string exchange(const std::string& head) const;

  // Reads stoker_NAME_total from /metrics.
  uint64_t counter(const std::string& name) const;
  // The file that holds a blob, or one of Bazel's files. Empty if there is none.
  std::filesystem::path blob_file(std::string_view contents) const;

 private:
  std::filesystem::path directory_;
  cache_server::CacheServer server_;
};

// Polls for up to a minute.
bool eventually(const std::function<bool()>& condition);

// A TCP socket on loopback, for saying what a well-behaved peer would not.
class Socket {
 public:
  static Socket connect_to(uint16_t port);
  // Holds a free port, which refuses connections until `listen`.
  static Socket bind_any();

  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  uint16_t port() const;
  void listen() const;
  Socket accept() const;
  void shut_down() const;
  explicit operator bool() const { return fd_ >= 0; }

  bool send(std::string_view bytes) const;
  // Reads until what has arrived holds `marker`, or the peer closes.
  std::string receive_until(std::string_view marker) const;
  std::string receive_all() const { return receive_until({}); }

 private:
  explicit Socket(int fd) : fd_(fd) {}

  int fd_;
};

}  // namespace stoker::test

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "cache_server/api.h"
#include "cache_server/http/server.h"
#include "cache_server/storage/disk_storage.h"

namespace stoker::test {

inline const cache_server::http::Address kAnyLoopbackPort{.ip = "127.0.0.1", .port = 0};

// The real server, in this process.
class TestServer {
 public:
  explicit TestServer(const std::filesystem::path& directory, cache_server::ApiLimits limits = {});

  std::string url() const { return "http://" + server_.address().to_string(); }
  // Reads stoker_NAME_total from /metrics.
  uint64_t counter(const std::string& name) const;
  std::filesystem::path blob_file(std::string_view contents) const;

 private:
  std::filesystem::path directory_;
  cache_server::DiskStorage storage_;
  cache_server::Api api_;
  cache_server::http::Server server_;
};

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

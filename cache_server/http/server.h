#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "cache_server/http/address.h"
#include "cache_server/http/message.h"

namespace stoker::cache_server::http {

struct ServerOptions {
  int io_threads = 0;  // 0 means one for each core, up to 4.
  int workers = 16;    // They mostly wait for storage, so they may outnumber the cores.
  int max_connections = 10'000;
  // The bodies and answers in memory, over all connections.
  uint64_t max_buffered_bytes = uint64_t{1} << 30;
  // For a whole header, and for each step of a body in either direction.
  std::chrono::milliseconds idle_timeout = std::chrono::seconds(30);
  // How long requests in progress may take to finish once the server stops.
  std::chrono::milliseconds stop_grace = std::chrono::seconds(10);
  // PEM files. With them, it speaks only TLS.
  std::filesystem::path certificate;
  std::filesystem::path private_key;
};

// An HTTP/1.1 server that runs on its own threads from construction to destruction. The process
// must ignore SIGPIPE.
class Server {
 public:
  // Throws `Error` if it cannot listen, or cannot use the certificate.
  Server(const Address& address, Service& service, const ServerOptions& options = {});
  // Stops accepting, closes idle connections, and waits for the requests in progress.
  ~Server();

  // With the real port.
  Address address() const;
  std::string url() const;

  // For new connections. Throws `Error`, and keeps the old one, if the files are unusable.
  void reload_certificate();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stoker::cache_server::http

#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "cache_server/http/address.h"
#include "cache_server/http/router.h"

namespace stoker::cache_server::http {

struct ServerOptions {
  int io_threads = 0;  // 0 means one for each core, up to 4.
  int workers = 16;    // They mostly wait for the disk, so they may outnumber the cores.
  uint32_t max_header_bytes = 16 << 10;
  // For a whole header, and for each step of a body in either direction.
  std::chrono::milliseconds idle_timeout = std::chrono::seconds(30);
  // How long requests in progress may take to finish once the server stops.
  std::chrono::milliseconds stop_grace = std::chrono::seconds(10);
};

// An HTTP/1.1 server that runs on its own threads from construction to destruction.
class Server {
 public:
  // Throws `Error` if it cannot listen.
  Server(const Address& address, Router router, const ServerOptions& options = {});
  // Stops accepting, closes idle connections, and waits for the requests in progress.
  ~Server();

  // With the real port.
  Address address() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stoker::cache_server::http

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache_server/storage/breaker.h"
#include "cache_server/storage/pool.h"
#include "cache_server/storage/redis_address.h"
#include "cache_server/storage/redis_tls.h"

namespace stoker::cache_server {

using RedisCommand = std::vector<std::string>;

struct RedisReply {
  bool is_nil = false;
  std::string text;  // An integer is spelt out.
  std::vector<RedisReply> elements;

  // Zero unless it is a number.
  int64_t integer() const;
};

// Commands to the present master, which it finds again after a restart or a failover. It connects
// on first use. Thread-safe. Throws as `Index` does.
class RedisClient {
 public:
  // Each new connection runs `greeting`, and is refused if that fails.
  RedisClient(RedisAddress address, RedisCommand greeting);
  ~RedisClient();

  // One round trip for all. They may run twice, if a connection breaks on the way.
  std::vector<RedisReply> run_all(std::span<const RedisCommand> commands);
  RedisReply run(const RedisCommand& command) { return std::move(run_all({&command, 1})[0]); }

 private:
  class Connection;

  std::unique_ptr<Connection> connect() const;
  std::unique_ptr<Connection> connect_to_master(const RedisHost& host) const;
  RedisHost ask_sentinel(const RedisHost& sentinel) const;

  RedisAddress address_;
  RedisCommand greeting_;
  std::optional<RedisTls> tls_;
  Pool<Connection> pool_;
  Breaker breaker_;
};

}  // namespace stoker::cache_server

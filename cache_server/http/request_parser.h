#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "cache_server/http/message.h"

namespace stoker::cache_server::http {

inline constexpr uint32_t kMaxHeaderBytes = 16 << 10;

// Reads one HTTP/1 request from bytes, however they are cut up. It knows no socket.
class RequestParser {
 public:
  RequestParser();
  ~RequestParser();

  // Returns how many bytes it took, and stops after the head. The caller offers the rest again,
  // with more. Throws `Refusal`.
  size_t feed(std::string_view bytes);

  bool has_head() const;
  // Never after a refusal, since nobody knows where the next request would start.
  bool is_done() const;

  const Request& request() const;
  bool keeps_alive() const;
  bool expects_continue() const;

  // Call it between the head and the body. Throws `Refusal` if a larger body is declared.
  void limit_body(uint64_t max_bytes);
  // What has arrived of the body, and the caller has not cleared.
  std::string& body();
  uint64_t received_bytes() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stoker::cache_server::http

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cache_server/storage/breaker.h"
#include "cache_server/storage/object_store.h"
#include "cache_server/storage/pool.h"
#include "cache_server/storage/s3_account.h"

namespace stoker::cache_server {

struct S3Request {
  std::string method;
  std::string target;  // What follows the bucket's URL.
  std::string range;   // "FIRST-LAST"
  std::optional<Payload> body;
};

struct S3Answer {
  bool is_found = true;
  uint64_t content_length = 0;
  std::string body;
};

// Signed requests to one bucket. Thread-safe.
class S3Client {
 public:
  explicit S3Client(S3Address address);
  ~S3Client();

  // Tries a few times. Throws as `Index` does, but not for an absent object.
  S3Answer send(const S3Request& request);

  const S3Address& address() const { return address_; }

 private:
  class Session;

  S3Address address_;
  Pool<Session> pool_;
  Breaker breaker_;
};

// The text of the first element with this name, or nothing. S3's answers need no more of XML.
std::string_view xml_element(std::string_view xml, const std::string& name);

}  // namespace stoker::cache_server

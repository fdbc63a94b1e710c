#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "artifact/store/batch.h"
#include "cache_server/http/router.h"
#include "cache_server/metrics.h"
#include "cache_server/storage/storage.h"

namespace stoker::cache_server {

struct ApiLimits {
  uint64_t max_key_list_bytes = 4 << 20;
  uint64_t max_batch_bytes = artifact::kMaxBatchBytes;     // An upload, or a lookup's answer.
  uint64_t max_expanded_bytes = artifact::kMaxEntryBytes;  // An upload's blobs, decompressed.
};

// Takes one line for the operator. Called from many threads at once.
using Log = std::function<void(const std::string&)>;

// Everything that the server answers, as docs/cache-formats.md describes it.
class Api {
 public:
  Api(Storage& storage, Log log, ApiLimits limits = {});

  // The routes refer to this object, which must outlive them.
  http::Router router();

 private:
  using Handler = http::Response (Api::*)(const http::Request&);

  http::Response lookup(const http::Request& request);
  http::Response missing(const http::Request& request);
  http::Response upload(const http::Request& request);
  http::Response readiness();

  // Counts the request, and turns what the handler throws into a status.
  http::Response call(Handler handler, const http::Request& request);
  http::Response report_storage_error(unsigned status, std::string_view answer, const char* cause);

  Storage& storage_;
  Log log_;
  ApiLimits limits_;
  Metrics metrics_;
};

}  // namespace stoker::cache_server

#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace stoker::cache_server {

// Counts since the server started. metrics.cc gives each its public name and meaning.
struct Metrics {
  using Counter = std::atomic<uint64_t>;

  Counter requests{0};
  Counter rejected_requests{0};
  Counter storage_errors{0};
  Counter hits{0};
  Counter misses{0};
  Counter uploaded_entries{0};
  Counter conflicts{0};
  Counter received_bytes{0};
  Counter sent_bytes{0};

  // In Prometheus's text format.
  std::string render() const;
};

}  // namespace stoker::cache_server

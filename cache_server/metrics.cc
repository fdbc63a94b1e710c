#include "cache_server/metrics.h"

namespace stoker::cache_server {

std::string Metrics::render() const {
  std::string text;
  const auto add = [&](const std::string& name, const Counter& counter, const char* help) {
    text += "# HELP " + name + " " + help + "\n";
    text += "# TYPE " + name + " counter\n";
    text += name + " " + std::to_string(counter.load()) + "\n";
  };
  add("stoker_requests_total", requests, "Requests that reached the API under /v1/.");
  add("stoker_rejected_requests_total", rejected_requests,
      "API requests that were malformed or failed a check.");
  add("stoker_storage_errors_total", storage_errors, "API requests that storage could not serve.");
  add("stoker_hits_total", hits, "Keys that were looked up and sent.");
  add("stoker_misses_total", misses, "Keys that were looked up and not sent.");
  add("stoker_uploaded_entries_total", uploaded_entries, "Entries accepted, repeats included.");
  add("stoker_conflicts_total", conflicts, "Entries refused because their key has another result.");
  add("stoker_received_bytes_total", received_bytes, "Bytes in the bodies of API requests.");
  add("stoker_sent_bytes_total", sent_bytes, "Bytes in the bodies of API answers.");
  return text;
}

}  // namespace stoker::cache_server

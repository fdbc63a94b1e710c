#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <string>

namespace stoker::cache_server {

// One server's figures, since it started. None names a namespace, as they need no token.
class Metrics {
  prometheus::Registry registry_;

 public:
  using Counter = prometheus::Counter;
  using Gauge = prometheus::Gauge;

  Counter& requests = counter("requests", "Requests to the API and to Bazel's cache.");
  Counter& rejected_requests =
      counter("rejected_requests", "Requests that were malformed or over a limit.");
  Counter& denied_requests =
      counter("denied_requests", "Requests without the token or the permission.");
  Counter& storage_errors = counter("storage_errors", "Requests that storage could not serve.");
  Counter& hits = counter("hits", "Keys that were looked up and sent.");
  Counter& misses = counter("misses", "Keys that were looked up and not sent.");
  Counter& bazel_hits = counter("bazel_hits", "Bazel actions that were found.");
  Counter& bazel_misses = counter("bazel_misses", "Bazel actions that were not found.");
  Counter& saved_seconds =
      counter("saved_compile_seconds", "What the kernels sent took to compile.");
  Counter& uploaded_entries = counter("uploaded_entries", "Entries accepted, repeats included.");
  Counter& conflicts =
      counter("conflicts", "Entries refused because their key has another result.");
  Counter& leases = counter("leases", "Leases granted or renewed.");
  Counter& evicted_items = counter("evicted_items", "Entries, blobs and files evicted.");
  Counter& received_bytes = counter("received_bytes", "Bytes in the bodies of requests.");
  Counter& sent_bytes = counter("sent_bytes", "Bytes in the bodies of answers.");
  Counter& node_reports = counter("fleet_reports", "Reports and heartbeats from agents.");
  Counter& fleet_orders = counter("fleet_orders", "Prewarms that were ordered.");

  Gauge& ready = gauge("ready", "1 if the back ends answer and the server is not stopping.");
  Gauge& tokens_valid =
      gauge("tokens_valid", "0 if the tokens file has a mistake, and an older one holds.");
  Gauge& stored_bytes = gauge("stored_bytes", "What the whole cache holds.");
  Gauge& max_stored_bytes = gauge("max_stored_bytes", "The size limit.");
  Gauge& hot_bytes = gauge("hot_bytes", "Blobs in this server's memory.");
  Gauge& waiting_agents = gauge("fleet_waiting_agents", "Agents whose polls this server holds.");
  prometheus::Family<Gauge>& nodes = gauges("fleet_nodes", "The whole fleet's nodes, by state.");

  prometheus::Histogram& request_seconds =
      histogram("request_seconds", "From a request's first byte until its answer is ready.");

  // In Prometheus's text format.
  std::string render() const;

 private:
  Counter& counter(const std::string& name, const char* help);
  Gauge& gauge(const std::string& name, const char* help);
  prometheus::Family<Gauge>& gauges(const std::string& name, const char* help);
  prometheus::Histogram& histogram(const std::string& name, const char* help);
};

}  // namespace stoker::cache_server

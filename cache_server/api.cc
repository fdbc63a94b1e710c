#include "cache_server/api.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "artifact/error.h"
#include "artifact/store/store_file.h"

namespace stoker::cache_server {
namespace {

using artifact::Batch;
using artifact::BlobRef;
using artifact::Digest;
using http::Request;
using http::Response;
using http::RunsOn;

// The client's fault, where a plain `Error` is the storage's.
class Rejection : public Error {
 public:
  Rejection(unsigned status, const std::string& reason) : Error(reason), status_(status) {}
  unsigned status() const { return status_; }

 private:
  unsigned status_;
};

template <typename Result>
Result decode_body(Result (*decode)(std::string_view), const Request& request) {
  try {
    return decode(request.body);
  } catch (const Error& error) {
    throw Rejection(400, error.what());
  }
}

std::vector<Digest> distinct_keys(const Request& request) {
  std::vector<Digest> keys = decode_body(artifact::decode_keys, request);
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  return keys;
}

void check_blobs(const Batch& batch, uint64_t max_expanded_bytes) {
  std::set<BlobRef> blobs;
  for (const auto& [key, entry] : batch.entries) blobs.insert(entry.begin(), entry.end());
  // Declared sizes will do for the limit, since `open_blob` stops at them.
  uint64_t expanded_bytes = 0;
  for (const BlobRef& blob : blobs) expanded_bytes += blob.size;
  if (expanded_bytes > max_expanded_bytes) {
    throw Rejection(413, "the upload expands to " + std::to_string(expanded_bytes) +
                             " bytes, over the limit of " + std::to_string(max_expanded_bytes));
  }
  for (const BlobRef& blob : blobs) {
    const auto frame = batch.frames.find(blob.digest);
    if (frame == batch.frames.end()) {
      throw Rejection(400, "the upload lacks blob " + blob.digest.hex());
    }
    if (!open_blob(blob, frame->second)) {
      throw Rejection(400, "blob " + blob.digest.hex() + " does not match its digest and size");
    }
  }
}

}  // namespace

Api::Api(Storage& storage, Log log, ApiLimits limits)
    : storage_(storage), log_(std::move(log)), limits_(limits) {}

http::Router Api::router() {
  http::Router router;
  const auto add_call = [&](const char* method, const char* path, uint64_t limit, Handler handler) {
    router.add({method, path, RunsOn::kWorker, limit,
                [this, handler](const Request& request) { return call(handler, request); }});
  };
  add_call("POST", "/v1/lookup", limits_.max_key_list_bytes, &Api::lookup);
  add_call("POST", "/v1/missing", limits_.max_key_list_bytes, &Api::missing);
  // A web page can make a browser POST to a loopback port, but not PUT.
  add_call("PUT", "/v1/entries", limits_.max_batch_bytes, &Api::upload);

  router.add({"GET", "/healthz", RunsOn::kIoThread, 0,
              [](const Request&) { return Response::text(200, "ok"); }});
  router.add(
      {"GET", "/readyz", RunsOn::kWorker, 0, [this](const Request&) { return readiness(); }});
  router.add({"GET", "/metrics", RunsOn::kIoThread, 0, [this](const Request&) {
                return Response{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                                .body = metrics_.render()};
              }});
  return router;
}

Response Api::lookup(const Request& request) {
  const std::vector<Digest> keys = distinct_keys(request);
  const Batch batch = artifact::gather(
      storage_.find(keys), [&](const Digest& digest) { return storage_.read_blob(digest); },
      limits_.max_batch_bytes);
  metrics_.hits += batch.entries.size();
  metrics_.misses += keys.size() - batch.entries.size();
  return Response::binary(encode_batch(batch));
}

Response Api::missing(const Request& request) {
  std::vector<Digest> keys = distinct_keys(request);
  const artifact::Entries present = storage_.find(keys);
  std::erase_if(keys, [&](const Digest& key) { return present.contains(key); });
  return Response::binary(artifact::encode_keys(keys));
}

Response Api::upload(const Request& request) {
  Batch batch = decode_body(artifact::decode_batch, request);
  check_blobs(batch, limits_.max_expanded_bytes);
  const size_t offered = batch.entries.size();
  const std::vector<Digest> conflicts = storage_.commit(std::move(batch));
  metrics_.uploaded_entries += offered - conflicts.size();
  metrics_.conflicts += conflicts.size();
  for (const Digest& key : conflicts) log_("refused a second, different result for " + key.hex());
  return Response::binary(artifact::encode_keys(conflicts));
}

Response Api::readiness() {
  try {
    storage_.check_ready();
    return Response::text(200, "ready");
  } catch (const std::exception& error) {
    log_(std::string("not ready: ") + error.what());
    return Response::text(503, "storage is unavailable; see the server's log");
  }
}

Response Api::call(Handler handler, const Request& request) {
  ++metrics_.requests;
  metrics_.received_bytes += request.body.size();
  try {
    Response response = (this->*handler)(request);
    metrics_.sent_bytes += response.body.size();
    return response;
  } catch (const Rejection& rejection) {
    ++metrics_.rejected_requests;
    return Response::text(rejection.status(), rejection.what());
  } catch (const artifact::DiskFullError& error) {
    return report_storage_error(507, "no space is left, so nothing was stored", error.what());
  } catch (const std::exception& error) {
    return report_storage_error(500, "storage failed; see the server's log", error.what());
  }
}

// The cause names paths on the server, so it goes to the log alone.
Response Api::report_storage_error(unsigned status, std::string_view answer, const char* cause) {
  ++metrics_.storage_errors;
  log_(cause);
  return Response::text(status, answer);
}

}  // namespace stoker::cache_server

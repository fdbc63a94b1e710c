// What a build calls.
#include <algorithm>
#include <charconv>
#include <set>

#include "artifact/store/blob_stream.h"
#include "artifact/store/namespace_name.h"
#include "cache_server/api/routes.h"
#include "cache_server/entry_cache.h"
#include "cache_server/operation/statistics.h"

namespace stoker::cache_server {
namespace {

using artifact::Batch;
using artifact::BlobRef;
using artifact::Digest;
using http::Refusal;
using http::Response;
using std::to_string;

constexpr uint64_t kMaxNoteBytes = 64 << 10;
constexpr uint64_t kMaxCompileMs = 3'600'000;

EntryCache entries(const Call& call) { return {call.context.storage, call.space}; }

void count_saved_time(const Call& call, const Batch& sent) {
  int64_t saved = 0;
  for (const auto& [digest, milliseconds] : sent.compile_ms)
    saved += static_cast<int64_t>(milliseconds);
  call.context.metrics.saved_seconds.Increment(static_cast<double>(saved) / 1000);
  call.context.storage.count(std::string(call.space).append("/").append(statistic::kSavedMs),
                             saved);
}

Response lookup(const Call& call, std::string_view body) {
  const std::vector<Digest> keys = decode_key_list(body);
  const Batch batch = entries(call).lookup(keys, call.context.options.max_batch_bytes);
  call.count(statistic::kHits, call.context.metrics.hits, batch.entries.size());
  call.count(statistic::kMisses, call.context.metrics.misses, keys.size() - batch.entries.size());
  count_saved_time(call, batch);
  return {.body = encode_batch(batch)};
}

Response missing(const Call& call, std::string_view body) {
  const auto signer = Digest::from_hex(call.request.parameter("signer").value_or(""));
  return {.body = artifact::encode_keys(entries(call).missing(decode_key_list(body), signer))};
}

Response lease(const Call& call, std::string_view body) {
  LeaseRequest request{.holder = std::string(call.request.parameter("holder").value_or("")),
                       .duration = call.context.options.lease_time};
  const std::string_view count = call.request.parameter("count").value_or("");
  const auto [end, error] =
      std::from_chars(count.data(), count.data() + count.size(), request.count);
  if (!artifact::is_plain_name(request.holder) || error != std::errc() ||
      end != count.data() + count.size()) {
    throw Refusal(400, "the query must be holder=NAME&count=NUMBER");
  }
  const artifact::LeaseAnswer answer =
      entries(call).lease(decode_key_list(body), request, call.context.options.max_batch_bytes);
  call.context.metrics.leases.Increment(static_cast<double>(answer.granted.size()));
  count_saved_time(call, answer.found);
  return {.body = encode_lease_answer(answer)};
}

void check_blobs(const Batch& batch, const Context& context) {
  std::set<BlobRef> blobs;
  for (const auto& [key, entry] : batch.entries) blobs.insert(entry.begin(), entry.end());
  // Declared sizes will do for the limit, since `holds_blob` stops at them.
  uint64_t expanded_bytes = 0;
  for (const BlobRef& blob : blobs) expanded_bytes += blob.size;
  if (expanded_bytes > context.options.max_expanded_bytes) {
    throw Refusal(413, "the upload expands to " + to_string(expanded_bytes) +
                           " bytes, over the limit of " +
                           to_string(context.options.max_expanded_bytes));
  }
  const uint64_t max_frame_bytes = context.storage.backends().max_blob_bytes;
  for (const BlobRef& blob : blobs) {
    const std::string name = "blob " + blob.digest.hex();
    const auto frame = batch.frames.find(blob.digest);
    if (frame == batch.frames.end()) throw Refusal(400, "the upload lacks " + name);
    if (frame->second.size() > max_frame_bytes) {
      throw Refusal(413, name + " is over the limit of " + to_string(max_frame_bytes) + " bytes");
    }
    if (!holds_blob(blob, frame->second)) {
      throw Refusal(400, name + " does not match its digest and size");
    }
  }
}

Response upload(const Call& call, std::string_view body) {
  Context& context = call.context;
  if (body.size() > context.options.max_stored_bytes) {
    throw Refusal(507, "the upload is larger than the whole cache may be");
  }
  Batch batch = decode_body(artifact::decode_batch, body);
  entries(call).add_stored_frames(batch, context.options.max_batch_bytes - body.size());
  check_blobs(batch, context);
  check_signatures(batch, call.space);
  std::erase_if(batch.compile_ms, [](const auto& time) { return time.second > kMaxCompileMs; });

  const std::vector<Digest> conflicts = entries(call).commit(batch);
  context.metrics.uploaded_entries.Increment(
      static_cast<double>(batch.entries.size() - conflicts.size()));
  call.count(statistic::kConflicts, context.metrics.conflicts, conflicts.size());
  for (const Digest& key : conflicts) {
    context.log.write(Level::kWarning, "conflict",
                      {{"namespace", call.space}, {"key", key.hex()}, {"token", call.grant->name}});
  }
  return {.body = artifact::encode_keys(conflicts)};
}

Response note_model(const Call& call, std::string_view body) {
  const bool is_kept =
      add_model_note(call.context.storage, call.space, decode_body(artifact::decode_note, body));
  return Response::text(200, is_kept ? "noted" : "ignored, as its entry is absent");
}

}  // namespace

std::vector<Route> entry_routes() {
  return {
      {"POST", "/v1/lookup", Permission::kRead, with_key_list<lookup>},
      {"POST", "/v1/missing", Permission::kRead, with_key_list<missing>},
      {"POST", "/v1/leases", Permission::kWrite, with_key_list<lease>},
      {"PUT", "/v1/entries", Permission::kWrite,
       [](const Call& call) -> http::Reply {
         return on_worker(call, call.context.options.max_batch_bytes, upload);
       }},
      {"PUT", "/v1/models", Permission::kWrite, with_body<note_model, kMaxNoteBytes>},
  };
}

}  // namespace stoker::cache_server

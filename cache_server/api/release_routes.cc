// What pushes and prewarms call.
#include "artifact/compression.h"
#include "artifact/sha256.h"
#include "cache_server/api/routes.h"
#include "cache_server/releases/releases.h"

namespace stoker::cache_server {
namespace {

using artifact::Batch;
using artifact::Digest;
using artifact::ReleaseReference;
using http::Refusal;
using http::Response;

// Of an upload or an answer. Clients stay near one piece.
constexpr uint64_t kMaxTransferBytes = 8 * artifact::kPieceBytes;

Releases releases(const Call& call) { return {call.context.storage, call.space}; }

ReleaseReference reference_in(const Call& call) {
  return decode_body(ReleaseReference::parse, call.argument);
}

std::string blob_name(const Call& call, const Digest& digest) {
  return item_name(call.space, kind::kBlob, digest);
}

Items find_blobs(const Call& call, const std::vector<Digest>& digests) {
  Names names;
  for (const Digest& digest : digests) names.push_back(blob_name(call, digest));
  return call.context.storage.find(names, Detail::kWithoutData);
}

// Nothing unless the frame holds that blob.
std::optional<uint64_t> expanded_size(const Digest& digest, std::string_view frame,
                                      uint64_t max_bytes) {
  try {
    artifact::Sha256 hash;
    const uint64_t size =
        artifact::decompress(frame, max_bytes, [&](std::string_view part) { hash.add(part); });
    return hash.finish() == digest ? std::optional(size) : std::nullopt;
  } catch (const artifact::FrameError&) {
    return std::nullopt;
  }
}

Response missing_blobs(const Call& call, std::string_view body) {
  std::vector<Digest> digests = decode_key_list(body);
  const Items items = find_blobs(call, digests);
  Storage& storage = call.context.storage;
  std::erase_if(digests, [&](const Digest& digest) {
    const auto item = items.find(blob_name(call, digest));
    if (item == items.end() || !storage.has_bytes(item->first, item->second)) return false;
    storage.mark_used(item->first);  // It must last until the push is published.
    return true;
  });
  return {.body = artifact::encode_keys(digests)};
}

// Any reader may ask, since only what really is damaged goes.
Response check_blob(const Call& call, std::string_view /*body*/) {
  Storage& storage = call.context.storage;
  const std::string name = blob_name(call, call.digest());
  const Items items = storage.find({name}, Detail::kWithData);
  const SharedContent frame = items.empty() ? nullptr : storage.open_stored(name, items.at(name));
  if (!frame) return Response::text(200, "absent");
  if (expanded_size(call.digest(), frame->read(0, frame->size()), artifact::kMaxBlobBytes)) {
    return Response::text(200, "sound");
  }
  storage.remove({name});
  call.context.log.write(Level::kWarning, "damaged blob removed", {{"item", name}});
  return Response::text(200, "removed");
}

Response fetch_blobs(const Call& call, std::string_view body) {
  const std::vector<Digest> digests = decode_key_list(body);
  const Items items = find_blobs(call, digests);
  uint64_t bytes = 0;
  for (const auto& [name, item] : items) bytes += item.size;
  if (bytes > kMaxTransferBytes) throw Refusal(413, "ask for fewer blobs at once");
  const std::map<std::string, SharedContent> contents = call.context.storage.open_all(items);
  Batch batch;
  for (const Digest& digest : digests) {
    const auto found = contents.find(blob_name(call, digest));
    if (found == contents.end()) continue;
    call.context.storage.mark_used(found->first);
    batch.frames.emplace(digest, found->second->read(0, found->second->size()));
  }
  return {.body = encode_batch(batch)};
}

Response put_blobs(const Call& call, std::string_view body) {
  const Batch batch = decode_body(artifact::decode_batch, body);
  Names names;
  std::vector<Write> writes;
  uint64_t expanded_bytes = 0;
  for (const auto& [digest, frame] : batch.frames) {
    const std::optional<uint64_t> size = expanded_size(digest, frame, artifact::kPieceBytes);
    if (!size) throw Refusal(400, "blob " + digest.hex() + " does not match its digest");
    if ((expanded_bytes += *size) > kMaxTransferBytes)
      throw Refusal(413, "send fewer blobs at once");
    writes.push_back({names.emplace_back(blob_name(call, digest)), frame});
  }
  call.context.storage.update(names, Detail::kWithoutData, [&](const Items&) { return writes; });
  return Response::text(200, "stored");
}

Response get_release(const Call& call, std::string_view /*body*/) {
  return {.body = encode_batch(releases(call).get(reference_in(call)))};
}

Response put_release(const Call& call, std::string_view body) {
  Batch envelope = decode_body(artifact::decode_batch, body);
  check_signatures(envelope, call.space);
  artifact::SignedRelease release;
  try {
    release = artifact::SignedRelease::open(reference_in(call), std::move(envelope));
  } catch (const Error& error) {
    throw Refusal(400, error.what());
  }
  std::vector<Digest> previous;
  if (const auto digest = releases(call).publish(release)) previous.push_back(*digest);
  call.context.log.write(Level::kInfo, "published",
                         {{"namespace", call.space},
                          {"of", release.reference.text()},
                          {"previous", previous.empty() ? "" : digest_text(previous.front())},
                          {"token", call.grant->name}});
  return {.body = artifact::encode_keys(previous)};
}

Response delete_release(const Call& call, std::string_view /*body*/) {
  releases(call).remove(reference_in(call));
  audit(call, "deleted");
  return Response::text(200, "deleted");
}

Response list_releases(const Call& call, std::string_view /*body*/) {
  const std::string name(call.request.parameter("name").value_or(""));
  return {.content_type = "application/json", .body = releases(call).list(name)};
}

}  // namespace

std::vector<Route> release_routes() {
  constexpr uint64_t kMaxListBytes = 1 << 20;
  return {
      {"POST", "/v1/blobs/missing", Permission::kRead, with_body<missing_blobs, kMaxListBytes>},
      {"POST", "/v1/blobs/fetch", Permission::kRead, with_body<fetch_blobs, kMaxListBytes>},
      {"POST", "/v1/blobs/check/*", Permission::kRead, with_body<check_blob>},
      {"PUT", "/v1/blobs", Permission::kWrite, with_body<put_blobs, kMaxTransferBytes>},
      {"GET", "/v1/releases", Permission::kRead, with_body<list_releases>},
      {"GET", "/v1/releases/*", Permission::kRead, with_body<get_release>},
      {"PUT", "/v1/releases/*", Permission::kWrite, with_body<put_release, kMaxTransferBytes>},
      {"DELETE", "/v1/releases/*", Permission::kAdmin, with_body<delete_release>},
  };
}

}  // namespace stoker::cache_server

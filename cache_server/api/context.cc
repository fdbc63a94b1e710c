#include "cache_server/api/context.h"

#include <set>

#include "artifact/store/signing.h"

namespace stoker::cache_server {

artifact::Digest Call::digest() const {
  const auto digest = artifact::Digest::from_hex(argument);
  if (!digest) throw http::Refusal(400, "the path must end in a SHA-256, as 64 lower-case digits");
  return *digest;
}

void Call::count(std::string_view statistic, Metrics::Counter& metric, uint64_t amount) const {
  metric.Increment(static_cast<double>(amount));
  context.storage.count(std::string(space).append("/").append(statistic),
                        static_cast<int64_t>(amount));
}

http::Work on_worker(const Call& call, uint64_t max_body_bytes,
                     http::Response (*handler)(const Call&, std::string_view body)) {
  return {.max_body_bytes = max_body_bytes,
          .finish = [call, handler](std::string_view body) { return handler(call, body); }};
}

std::vector<artifact::Digest> decode_key_list(std::string_view body) {
  std::vector<artifact::Digest> keys = decode_body(artifact::decode_keys, body);
  std::set<artifact::Digest> seen;
  std::erase_if(keys, [&](const artifact::Digest& key) { return !seen.insert(key).second; });
  return keys;
}

void audit(const Call& call, std::string_view event) {
  call.context.log.write(
      Level::kInfo, event,
      {{"namespace", call.space}, {"of", call.argument}, {"token", call.grant->name}});
}

void check_signatures(const artifact::Batch& batch, std::string_view space) {
  for (const auto& [key, signatures] : batch.signatures) {
    for (const auto& [signer, signature] : signatures) {
      if (is_signed_by(signer, signature, space, key, batch.entries.at(key))) continue;
      throw http::Refusal(400, "a signature of " + key.hex() + " is not valid in the namespace " +
                                   std::string(space));
    }
  }
}

}  // namespace stoker::cache_server

#include "client/cache/trust.h"

#include <algorithm>
#include <utility>

namespace stoker::client {

Trust::Trust(std::string space, const std::filesystem::path& signing_key,
             const std::filesystem::path& trusted_keys)
    : space_(std::move(space)) {
  if (!trusted_keys.empty()) trusted_ = artifact::read_public_keys(trusted_keys);
  if (!signing_key.empty()) trusted_.insert(signing_key_.emplace(signing_key).public_key());
}

void Trust::sign(artifact::Batch& batch) const {
  if (!signing_key_) return;
  for (const auto& [key, entry] : batch.entries) {
    batch.signatures[key] = {{signing_key_->public_key(), signing_key_->sign(space_, key, entry)}};
  }
}

size_t Trust::remove_untrusted(artifact::Batch& batch) const {
  if (trusted_.empty()) return 0;
  return std::erase_if(batch.entries, [&](const auto& entry) {
    return std::ranges::none_of(batch.signatures[entry.first], [&](const auto& signature) {
      return trusted_.contains(signature.first) &&
             is_signed_by(signature.first, signature.second, space_, entry.first, entry.second);
    });
  });
}

std::optional<artifact::PublicKey> Trust::signer() const {
  return signing_key_ ? std::optional(signing_key_->public_key()) : std::nullopt;
}

std::string Trust::local_scope() const {
  if (trusted_.empty() && space_ == artifact::kDefaultNamespace) return "";
  std::string keys;
  for (const artifact::PublicKey& key : trusted_) keys += key.hex();
  return artifact::Digest::of_fields({space_, keys}).hex().substr(0, 32);
}

}  // namespace stoker::client

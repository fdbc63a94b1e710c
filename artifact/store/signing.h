#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "artifact/store/entry.h"

// Ed25519 signatures over a namespace, a key, and the digests and sizes of the key's blobs.
namespace stoker::artifact {

class SigningKey {
 public:
  // Reads what `openssl genpkey -algorithm ed25519` writes. Throws `Error`.
  explicit SigningKey(const std::filesystem::path& file);

  const PublicKey& public_key() const { return public_key_; }
  std::string sign(std::string_view space, const Digest& key, const Entry& entry) const;

 private:
  Digest secret_;
  PublicKey public_key_;
};

// Reads one or more keys as `openssl pkey -pubout` writes them. Throws `Error`.
std::set<PublicKey> read_public_keys(const std::filesystem::path& file);

bool is_signed_by(const PublicKey& signer, std::string_view signature, std::string_view space,
                  const Digest& key, const Entry& entry);

}  // namespace stoker::artifact

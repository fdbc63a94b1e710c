// The EVP interface first loads OpenSSL's configuration and providers, which a cache hit would
// pay for on every start.
#define OPENSSL_SUPPRESS_DEPRECATED
#include "artifact/sha256.h"

namespace stoker::artifact {

Sha256::Sha256() { SHA256_Init(&state_); }

void Sha256::add(std::string_view data) { SHA256_Update(&state_, data.data(), data.size()); }

Digest Sha256::finish() {
  Digest digest;
  SHA256_Final(digest.bytes.data(), &state_);
  return digest;
}

}  // namespace stoker::artifact

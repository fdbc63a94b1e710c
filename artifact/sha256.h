#pragma once

#include <openssl/sha.h>

#include <string_view>

#include "artifact/digest.h"

namespace stoker::artifact {

// The digest of bytes that come a part at a time.
class Sha256 {
 public:
  Sha256();
  void add(std::string_view data);
  Digest finish();

 private:
  SHA256_CTX state_{};
};

}  // namespace stoker::artifact

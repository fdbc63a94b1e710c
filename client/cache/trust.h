#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "artifact/store/batch.h"
#include "artifact/store/namespace_name.h"
#include "artifact/store/signing.h"

namespace stoker::client {

// Whose entries a client takes, and how it signs its own.
//
// One that signs trusts its own key and the listed ones, and no more even if none is listed. It
// would otherwise put its name to a model made of anyone's kernels.
class Trust {
 public:
  // Takes everything, and signs nothing.
  Trust() = default;
  // Either path may be empty. Throws `Error` for a file that cannot be used.
  Trust(std::string space, const std::filesystem::path& signing_key,
        const std::filesystem::path& trusted_keys);

  void sign(artifact::Batch& batch) const;
  // Returns how many entries it removed.
  size_t remove_untrusted(artifact::Batch& batch) const;
  std::optional<artifact::PublicKey> signer() const;

  // Names the part of the local store that holds what was checked, or compiled, under this very
  // trust. What was fetched less carefully, or from another namespace, thus stays out of sight.
  std::string local_scope() const;

 private:
  std::string space_{artifact::kDefaultNamespace};
  std::optional<artifact::SigningKey> signing_key_;
  std::set<artifact::PublicKey> trusted_;
};

}  // namespace stoker::client

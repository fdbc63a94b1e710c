#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "artifact/digest.h"

namespace stoker::artifact {

// Names a release: [NAMESPACE/]NAME:TAG or [NAMESPACE/]NAME@sha256:DIGEST. With both a tag and a
// digest, it is a tag that has been resolved, and the digest decides.
struct ReleaseReference {
  std::string space;  // Empty for that of the server's URL.
  std::string name;
  std::string tag;
  std::optional<Digest> digest;

  // Throws `UsageError`.
  static ReleaseReference parse(std::string_view text);
  std::string text() const;

  ReleaseReference without_tag() const { return {space, name, "", digest}; }
  // What follows the tag when it moves. Without a tag, this is the same reference.
  ReleaseReference unresolved() const {
    return tag.empty() ? *this : ReleaseReference{space, name, tag};
  }

  auto operator<=>(const ReleaseReference&) const = default;
};

// stoker://RELEASE/MODEL
struct ModelReference {
  ReleaseReference release;
  std::string model;

  // Nothing if `text` is a file's path. Throws `UsageError` if it is a malformed reference.
  static std::optional<ModelReference> parse(std::string_view text);
};

// "sha256:DIGEST"
std::string digest_text(const Digest& digest);

}  // namespace stoker::artifact

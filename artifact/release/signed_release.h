#pragma once

#include <string>
#include <string_view>

#include "artifact/release/reference.h"
#include "artifact/release/release.h"
#include "artifact/store/batch.h"

namespace stoker::artifact {

// A release as it is stored and sent. It travels as a cache entry whose key comes from the
// release's name and whose one blob is the manifest. So it is signed and trusted as any entry is,
// and a signature covers the namespace, the name and the digest.
struct SignedRelease {
  ReleaseReference reference;  // With its namespace and digest.
  Release release;
  Batch envelope;

  // Unsigned. These two fill in the reference's digest.
  static SignedRelease seal(ReleaseReference reference, const Release& release);
  // Throws `Error` unless the envelope holds a sound manifest for that name, and with that digest
  // if the reference has one. Leaves the signatures unchecked.
  static SignedRelease open(ReleaseReference reference, Batch envelope);

  const Digest& digest() const { return manifest().digest; }
  const BlobRef& manifest() const { return envelope.entries.begin()->second.front(); }
};

Digest release_key(std::string_view name);

}  // namespace stoker::artifact

#include "artifact/release/signed_release.h"

#include <utility>

#include "artifact/error.h"

namespace stoker::artifact {

SignedRelease SignedRelease::seal(ReleaseReference reference, const Release& release) {
  Batch envelope = pack({{release_key(reference.name), {encode_release(release)}}});
  reference.digest.reset();
  return open(std::move(reference), std::move(envelope));
}

SignedRelease SignedRelease::open(ReleaseReference reference, Batch envelope) {
  const Digest key = release_key(reference.name);
  envelope = subset(std::move(envelope), {&key, 1});
  if (envelope.entries.empty() || envelope.entries.at(key).size() != 1) {
    throw Error("it is not a release of the name " + reference.name);
  }
  const BlobRef manifest = envelope.entries.at(key).front();
  const std::optional<std::string> text = open_blob(manifest, envelope.frames[manifest.digest]);
  if (!text || reference.digest.value_or(manifest.digest) != manifest.digest) {
    throw Error("the release's manifest does not match its digest");
  }
  reference.digest = manifest.digest;
  return {std::move(reference), decode_release(*text), std::move(envelope)};
}

Digest release_key(std::string_view name) { return Digest::of_fields({"stoker release", name}); }

}  // namespace stoker::artifact

#include "tests/client/runtime/local_release.h"

#include "artifact/compression.h"
#include "artifact/file.h"
#include "artifact/release/bundle_parts.h"
#include "client/release/local_space.h"
#include "client/release/registry.h"

namespace stoker::client {

void add_to_local_store(const std::string& tag, const std::string& name,
                        const artifact::Bundle& bundle, const std::filesystem::path& weights) {
  const CacheSettings settings = CacheSettings::from_environment();
  const artifact::LocalReleases local = local_releases(settings);
  const artifact::StoreDirectory& store = local.directory();
  const std::string weight_bytes = artifact::read_file(weights);
  artifact::SplitBundle parts = artifact::split_bundle(encode_bundle(bundle), name);
  parts.model.weights = {{weights.filename(), artifact::cut_into_pieces(weight_bytes)}};

  const auto release = artifact::SignedRelease::seal(
      qualified(artifact::ReleaseReference::parse(tag), settings), {{{name, parts.model}}});
  local.add(release);
  for (const auto& [digest, bytes] : parts.blobs) {
    store.stage(artifact::compress(bytes)).publish(store.blob_path(digest));
  }
  store.stage(weight_bytes).publish(local.path_of(parts.model.weights.front()));
  local.set_tag(release.reference);
}

}  // namespace stoker::client

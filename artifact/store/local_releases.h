#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "artifact/release/signed_release.h"
#include "artifact/store/store_directory.h"

namespace stoker::artifact {

struct LocalPin {
  std::string holder;          // A plain name, such as "agent". Holders leave each other's alone.
  ReleaseReference reference;  // With its namespace and digest.
};

// The releases in a local store: their manifests, tags and pins, and where their weights lie. Any
// number of threads and processes may share it. References must have their namespace. A damaged
// file counts as absent, and methods throw `Error` if they cannot write. Changes to tags and pins
// survive a power cut.
class LocalReleases {
 public:
  static constexpr std::string_view kManifestsFolder = "releases";
  static constexpr std::string_view kWeightsFolder = "weights";
  static constexpr std::string_view kCheckpointsFolder = "checkpoints";

  // Keeps a release from eviction while it lives.
  using Hold = std::shared_ptr<FileDescriptor>;

  explicit LocalReleases(StoreDirectory directory) : directory_(std::move(directory)) {}

  // By the reference's digest, or else by its tag. Its blobs may not all be here.
  std::optional<SignedRelease> find(const ReleaseReference& reference) const;
  // Stores the manifest, unless it is here already, and marks the release used.
  Hold add(const SignedRelease& release) const;
  // While the result lives, `add` waits, unless its release is pinned. Other evictions do not.
  Hold begin_eviction() const;

  // What a tag means on this machine, and so offline.
  std::optional<Digest> resolve(const ReleaseReference& tagged) const;
  void set_tag(const ReleaseReference& resolved) const;
  void remove_tag(const ReleaseReference& tagged) const;
  std::vector<ReleaseReference> tags() const;

  // A holder has one pin for each NAME:TAG, and one for each NAME@DIGEST that has no tag.
  void pin(const LocalPin& pin) const;
  // Returns whether there was one. The blobs stay until their space is needed.
  bool unpin(const LocalPin& pin) const;
  std::vector<LocalPin> pins() const;

  // Pinned or held.
  bool is_kept(const ReleaseReference& reference) const;

  std::vector<SignedRelease> list() const;
  std::optional<SignedRelease> read(const std::filesystem::path& manifest_file) const;
  // Wherever a part of it may lie.
  std::set<std::filesystem::path> paths_of(const Release& release) const;

  // Named by its contents, so that releases share it.
  std::filesystem::path path_of(const WeightsFile& file) const;
  std::filesystem::path partial_path_of(const WeightsFile& file) const;
  // Where links give those files their names.
  std::filesystem::path folder_of(const std::vector<WeightsFile>& checkpoint) const;

  const StoreDirectory& directory() const { return directory_; }

 private:
  std::filesystem::path manifest_path(const ReleaseReference& reference) const;
  std::filesystem::path tag_path(const ReleaseReference& reference) const;
  std::filesystem::path pin_path(const LocalPin& pin) const;

  StoreDirectory directory_;
};

}  // namespace stoker::artifact

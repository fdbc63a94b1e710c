#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "artifact/bundle.h"
#include "artifact/store/local_releases.h"
#include "client/release/transfer.h"

namespace stoker::client {

// What is wanted of one model.
struct ModelParts {
  std::set<artifact::Image> images;
  bool has_weights = true;
};
using ReleaseParts = std::map<std::string, ModelParts>;

// What the local store lacks, by a look at the names of its files.
struct Lack {
  Transfer::BlobSet blobs;
  uint64_t space = 0;  // The most that they will add to the store.
};
Lack find_lack(const artifact::LocalReleases& local, const artifact::Release& release,
               const ReleaseParts& parts);

// Reads one release from the local store, and fills that from the server where it must. Every blob
// is checked as it is read or arrives. Methods throw `Error`.
class Fetcher {
 public:
  Fetcher(const artifact::ReleaseReference& reference, const CacheSettings& settings,
          OnProgress on_progress = {});

  // Finds the release, checks its signature, and holds it in the store. Only a tag, or a release
  // that is not here, costs a request.
  void open();
  const artifact::SignedRelease& release() const { return release_; }
  const artifact::LocalReleases& local() const { return local_; }

  // Makes room for these parts, and counts them into the progress.
  void prepare(const ReleaseParts& parts, std::optional<uint64_t> disk_limit = {});
  artifact::Bundle bundle(const std::string& model, const std::set<artifact::Image>& images);
  // Empty if the model has none.
  std::filesystem::path weights(const std::string& model);

  Transfer& transfer() { return transfer_; }

 private:
  artifact::SignedRelease find_release();
  // For a node that may not ask the server.
  [[noreturn]] void refuse_absent(const std::string& what) const;

  CacheSettings settings_;
  artifact::ReleaseReference reference_;
  artifact::LocalReleases local_;
  Transfer transfer_;
  artifact::SignedRelease release_;
  artifact::LocalReleases::Hold hold_;
};

}  // namespace stoker::client

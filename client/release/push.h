#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "client/release/transfer.h"

// What writes releases to a server. These throw `Error`, and then no tag has moved.
namespace stoker::client {

struct ModelFiles {
  std::filesystem::path bundle;
  std::filesystem::path weights;  // May be empty.

  std::string name() const {
    return bundle.extension() == ".stk" ? bundle.stem() : bundle.filename();
  }
};

struct Pushed {
  artifact::ReleaseReference reference;      // With its namespace and digest.
  std::optional<artifact::Digest> previous;  // Where the tag pointed before.
  Progress transferred;
};

// Uploads what the server lacks, and signs the release if the settings have a key.
Pushed push(const artifact::ReleaseReference& reference, const std::vector<ModelFiles>& models,
            const CacheSettings& settings, const OnProgress& on_progress = {});

// Points `tag` at a release that the server has.
Pushed move_tag(const artifact::ReleaseReference& release, const std::string& tag,
                const CacheSettings& settings);

// The last step of a push: the blobs that the server lacks, and then the release.
Pushed publish(const artifact::SignedRelease& release, const Transfer::Source& source,
               Transfer& transfer);

}  // namespace stoker::client

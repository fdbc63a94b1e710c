#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "client/release/push.h"

// A release as one file, to carry to a site with no link to the server. docs/cache-formats.md
// describes the bytes. These throw `Error`.
namespace stoker::client {

struct Exported {
  artifact::ReleaseReference reference;  // With its namespace and digest.
  Progress transferred;
};

// Replaces `path`, or leaves it as it was.
Exported export_release(const artifact::ReleaseReference& reference,
                        const std::filesystem::path& path, const CacheSettings& settings,
                        const OnProgress& on_progress = {});

// Pushes it under the reference that it was exported by, or under `as`. A URL that names a
// namespace overrides the file's. Signatures hold for one namespace and name, so `warn` tells of
// their loss.
Pushed import_release(const std::filesystem::path& path,
                      const std::optional<artifact::ReleaseReference>& as,
                      const CacheSettings& settings, const OnProgress& on_progress,
                      const std::function<void(const std::string&)>& warn);

}  // namespace stoker::client

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "artifact/digest.h"
#include "artifact/store/model_note.h"
#include "client/cache/open_cache.h"

namespace stoker::cli {

struct CachedModel {
  artifact::Digest key;
  std::string place;      // "in the local store"
  std::string key_parts;  // encoded; its digest has been checked
};

// The local store's most recently used models, then those on the server whose notes are most like
// `own`. It sees only what a build would trust. A layer that fails calls `warn`, and gives none.
std::vector<CachedModel> cached_models(const client::CacheSettings& settings,
                                       const artifact::ModelNote& own,
                                       const std::function<void(const std::string&)>& warn);

}  // namespace stoker::cli

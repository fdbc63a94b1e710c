#pragma once

#include <filesystem>
#include <string>

#include "artifact/bundle.h"

namespace stoker::client {

// Leaves $STOKER_CACHE_DIR as a prewarm of the release `tag`, with this one model, would.
void add_to_local_store(const std::string& tag, const std::string& name,
                        const artifact::Bundle& bundle, const std::filesystem::path& weights);

}  // namespace stoker::client

#pragma once

#include <filesystem>
#include <vector>

#include "artifact/store/local_releases.h"
#include "client/release/transfer.h"

// A release's weights in the local store: whole files, which the runtime maps as any others.
namespace stoker::client {

// Whether the file is there, and has not changed since it was checked. Does not read it.
bool has_checked(const artifact::LocalReleases& local, const artifact::WeightsFile& file);

// Whether each file can be opened by its own name. A replica with a read-only store cannot mend
// that.
bool has_links(const artifact::LocalReleases& local,
               const std::vector<artifact::WeightsFile>& checkpoint);

// Completes the files, and returns the path to open. Only those pieces are downloaded that neither
// an interrupted download nor another file holds.
std::filesystem::path obtain_weights(const artifact::LocalReleases& local,
                                     const std::vector<artifact::WeightsFile>& checkpoint,
                                     Transfer& transfer);

}  // namespace stoker::client

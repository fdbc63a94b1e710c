#pragma once

#include <optional>
#include <string>

#include "artifact/bundle.h"

namespace stoker::client {

// Versions count 13000 for "13.0".
std::string cuda_version_name(int version);

// Throws `Error` if the driver is too old for cubins that were built with `cuda_version`.
void require_driver_for(int cuda_version, int driver_version);

// The architecture whose cubins suit `device` best, or nothing if the PTX must be used. Throws
// `Error` if neither can run there, or if the driver is too old.
std::optional<artifact::Architecture> choose_image(const artifact::Bundle& bundle,
                                                   artifact::Architecture device,
                                                   int driver_version);

}  // namespace stoker::client

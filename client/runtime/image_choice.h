#pragma once

#include <optional>

#include "artifact/bundle.h"

namespace stoker::client {

// The architecture whose cubins suit `device` best, or nothing if the PTX must be used. Throws
// `Error` if neither can run there, or if the driver is too old. Versions count 13000 for 13.0.
std::optional<artifact::Architecture> choose_image(const artifact::Bundle& bundle,
                                                   artifact::Architecture device,
                                                   int driver_version);

}  // namespace stoker::client

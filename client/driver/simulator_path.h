#pragma once

#include <filesystem>

namespace stoker::client {

// $STOKER_SIMULATOR, or else the libstoker_sim.so of the tree that this code was loaded from.
// Throws `Error` if there is none.
std::filesystem::path simulator_path();

}  // namespace stoker::client

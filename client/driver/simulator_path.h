#pragma once

#include <filesystem>

namespace stoker::client {

// $STOKER_SIMULATOR, or else libstoker_sim.so in the install prefix, the Bazel output tree or the
// runfiles that this code was loaded from. Throws `Error` if there is none.
std::filesystem::path simulator_path();

}  // namespace stoker::client

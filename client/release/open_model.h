#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "artifact/bundle.h"

namespace stoker::client {

struct OpenedModel {
  artifact::Bundle bundle;
  std::string name;
  std::filesystem::path weights;  // The release's, if it has any and they were asked for.
  std::shared_ptr<void> hold;     // Keeps that file from eviction.
};

// Reads a .stk file, or stoker://[NAMESPACE/]NAME:TAG/MODEL under the environment's settings.
//
// From a release, the bundle has only the code that `device` needs: "cuda", "sim", either with
// ":N", or empty for all that can be had. Throws `Error`.
OpenedModel open_model(const std::filesystem::path& where, std::string_view device,
                       bool wants_weights);

}  // namespace stoker::client

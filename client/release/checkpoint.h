#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "artifact/bundle.h"

// The weights that someone gives to a push.
namespace stoker::client {

struct Checkpoint {
  std::filesystem::path folder;
  std::vector<std::string> files;  // In it. The first is the one to open.
};

// `path` is anything that `Model::load` takes. Throws `Error` unless the model could load it, going
// by the tensors' names, types and shapes. A replica would otherwise be the first to find out.
Checkpoint find_checkpoint(const std::filesystem::path& path, const artifact::Bundle& bundle,
                           const std::string& model);

}  // namespace stoker::client

#pragma once

#include <string_view>
#include <vector>

#include "artifact/store/entry.h"

// Reads just enough of remote_execution.proto to learn which files a cached action needs. Both
// throw `Error` for bytes that are not such a message, and leave out empty files, which always
// exist.
namespace stoker::cache_server {

struct ActionOutputs {
  std::vector<artifact::BlobRef> files;
  std::vector<artifact::BlobRef> trees;  // Each is a Tree message, which lists more files.
};

ActionOutputs read_action_result(std::string_view message);
std::vector<artifact::BlobRef> read_tree(std::string_view message);

}  // namespace stoker::cache_server

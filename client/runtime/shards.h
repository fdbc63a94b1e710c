#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

// Checkpoints in several safetensors files, as Hugging Face's `save_pretrained` writes them.
namespace stoker::client {

// `path` itself unless it is a folder. Otherwise the folder's one index, or else its one
// .safetensors file. Throws `Error` if it has none or several.
std::filesystem::path checkpoint_in(const std::filesystem::path& path);

// The names of the tensors in each file.
using Shards = std::map<std::filesystem::path, std::vector<std::string>>;

// Nothing unless `path` ends in .json. Throws `Error` if it is then no index, or names a file that
// lies outside its folder.
std::optional<Shards> read_shard_index(const std::filesystem::path& path);

}  // namespace stoker::client

#include "client/runtime/shards.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/json_text.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;

Shards parse_index(std::string_view text, const fs::path& folder) {
  const nlohmann::json index = artifact::parse_json(text);
  const auto files = index.find("weight_map");
  if (files == index.end() || !files->is_object()) throw Error("it has no \"weight_map\"");
  Shards shards;
  for (const auto& [name, value] : files->get_ref<const nlohmann::json::object_t&>()) {
    const fs::path file = value.is_string() ? value.get<std::string>() : "";
    if (file.empty() || file.is_absolute() || std::ranges::count(file, "..") > 0) {
      throw Error(fmt::format("the file of tensor \"{}\" is not one in its folder", name));
    }
    shards[folder / file].push_back(name);
  }
  return shards;
}

}  // namespace

fs::path checkpoint_in(const fs::path& path) {
  std::error_code not_a_folder;
  const fs::directory_iterator entries(path, not_a_folder);
  if (not_a_folder) return path;
  std::set<std::string> indices;
  std::set<std::string> files;
  for (const fs::directory_entry& entry : entries) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".safetensors.index.json")) indices.insert(name);
    if (name.ends_with(".safetensors")) files.insert(name);
  }
  const std::set<std::string>& found = indices.empty() ? files : indices;
  if (found.size() == 1) return path / *found.begin();
  if (found.empty()) {
    throw Error(fmt::format(
        "the folder {} has no .safetensors file.\nSave the weights with save_pretrained or "
        "safetensors.torch.save_model.",
        path.string()));
  }
  throw Error(fmt::format("the folder {} has several checkpoints: {}.\nName one of them.",
                          path.string(), fmt::join(found, ", ")));
}

std::optional<Shards> read_shard_index(const fs::path& path) {
  if (path.extension() != ".json") return std::nullopt;
  const std::string text = artifact::read_file(path);
  try {
    return parse_index(text, path.parent_path());
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read {} as the index of a sharded checkpoint: {}",
                            path.string(), error.what()));
  }
}

}  // namespace stoker::client

#include "client/release/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/pt2_archive.h"
#include "client/runtime/safetensors.h"
#include "client/runtime/setup.h"
#include "client/runtime/shards.h"
#include "client/runtime/step_effects.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;

// Each like "float32[2, 3]", by name.
using Types = std::map<std::string, std::string>;

std::string describe(artifact::DType dtype, const std::vector<int64_t>& sizes) {
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(sizes, ", "));
}

Types types_in(const fs::path& path) {
  Types types;
  const artifact::MappedFile file(path);
  if (file.bytes().starts_with("PK\3\4")) {
    for (const auto& [name, tensor] : artifact::Pt2Archive(path).weights()) {
      types[name] = describe(tensor.dtype, tensor.sizes);
    }
    return types;
  }
  try {
    for (const auto& [name, tensor] : parse_safetensors(file.bytes())) {
      types[name] = describe(tensor.dtype, tensor.sizes);
    }
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read {} as safetensors: {}", path.string(), error.what()));
  }
  return types;
}

void check_types(const artifact::Variant& variant, const Types& given, const std::string& context) {
  const auto lifetimes = lifetimes_in(variant.plan);
  auto lifetime = lifetimes.begin() + first_stored(variant);
  for (const artifact::Weight& weight : variant.signature.weights) {
    if (!*lifetime++) continue;  // The plan never reads it.
    std::vector<int64_t> sizes;
    for (const artifact::Expr& size : weight.type.shape) {
      sizes.push_back(size.as_constant().value_or(-1));
    }
    const std::string wanted = describe(weight.type.dtype, sizes);
    const auto name = std::ranges::find_if(
        weight.names, [&](const std::string& tied) { return given.contains(tied); });
    const std::string problem =
        name == weight.names.end()  ? fmt::format("{} is missing", fmt::join(weight.names, " or "))
        : given.at(*name) != wanted ? fmt::format("{} is {}, but the model was built for {}", *name,
                                                  given.at(*name), wanted)
                                    : "";
    if (!problem.empty()) {
      throw Error(fmt::format("{}: weight {}.\nUse a checkpoint of this model.", context, problem));
    }
  }
}

}  // namespace

Checkpoint find_checkpoint(const fs::path& path, const artifact::Bundle& bundle,
                           const std::string& model) {
  const fs::path first = checkpoint_in(path);
  Checkpoint checkpoint{first.parent_path(), {first.filename()}};
  Types types;
  if (const std::optional<Shards> shards = read_shard_index(first)) {
    for (const auto& [file, names] : *shards) {
      const std::string name =
          (checkpoint.folder.empty() ? file : file.lexically_relative(checkpoint.folder))
              .lexically_normal();
      if (std::ranges::count(checkpoint.files, name) == 0) checkpoint.files.push_back(name);
      Types in_shard = types_in(file);
      for (const std::string& tensor : names) types.insert(in_shard.extract(tensor));
    }
  } else {
    types = types_in(first);
  }
  for (const artifact::Variant& variant : bundle.variants) {
    check_types(variant, types, fmt::format("{} does not fit {}", first.string(), model));
  }
  return checkpoint;
}

}  // namespace stoker::client

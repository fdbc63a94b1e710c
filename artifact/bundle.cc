#include "artifact/bundle.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "artifact/blob_pack.h"
#include "artifact/bundle_in_pack.h"
#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/json_text.h"
#include "artifact/program_codec.h"
#include "artifact/validate.h"

namespace stoker::artifact {
namespace {

using Json = nlohmann::json;

std::string add_blob(BlobPack& pack, std::string_view blob) {
  const Digest digest = Digest::of(blob);
  pack.blobs.try_emplace(digest, blob);
  return digest.hex();
}

Digest read_digest(const Json& hex) {
  const std::optional<Digest> digest = Digest::from_hex(hex.get<std::string>());
  if (!digest) throw Error("a digest is malformed");
  return *digest;
}

const std::string& find_blob(const BlobPack& pack, const Json& hex) {
  const auto found = pack.blobs.find(read_digest(hex));
  if (found == pack.blobs.end()) throw Error("a blob is missing");
  return found->second;
}

// A blob is stored once, but is copied each time that the manifest names it.
uint64_t size_of_named_blobs(const Json& json, const BlobPack& pack) {
  uint64_t size = 0;
  if (json.is_structured()) {
    for (const Json& item : json) size += size_of_named_blobs(item, pack);
  } else if (json.is_string()) {
    const std::optional<Digest> digest = Digest::from_hex(json.get_ref<const std::string&>());
    if (digest && pack.blobs.contains(*digest)) size = pack.blobs.at(*digest).size();
  }
  return size;
}

void check_size(const Json& manifest, const BlobPack& pack) {
  if (pack.manifest.size() + size_of_named_blobs(manifest, pack) > kMaxBundleContents) {
    throw Error("the bundle's kernels, programs and constants come to more than 16 GiB");
  }
}

Json write_kernel(const Kernel& kernel, BlobPack& pack) {
  Json json = {{"name", kernel.name},
               {"source", add_blob(pack, kernel.source)},
               {"ptx", add_blob(pack, kernel.ptx)}};
  for (const auto& [architecture, cubin] : kernel.cubins) {
    json["cubins"][architecture.name()] = add_blob(pack, cubin);
  }
  return json;
}

Kernel read_kernel(const Json& json, const BlobPack& pack,
                   const std::vector<Architecture>& architectures) {
  Kernel kernel{.name = json.at("name"),
                .source = find_blob(pack, json.at("source")),
                .cubins = {},
                .ptx = find_blob(pack, json.at("ptx"))};
  // Tools put the name into file names and into source code.
  if (kernel.name.empty() ||
      kernel.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    throw Error("a kernel's name is malformed");
  }
  for (const Architecture& architecture : architectures) {
    kernel.cubins[architecture] = find_blob(pack, json.at("cubins").at(architecture.name()));
  }
  return kernel;
}

Json write_variant(const Variant& variant, BlobPack& pack) {
  Json json = {{"graph_hash", variant.graph_hash.hex()},
               {"specialized", variant.specialized},
               {"signature", add_blob(pack, encode_signature(variant.signature))},
               {"graph", add_blob(pack, encode_program(variant.graph))},
               {"plan", add_blob(pack, encode_program(variant.plan))},
               {"constants", Json::array()},
               {"origins", Json::array()}};
  for (const Constant& constant : variant.signature.constants) {
    json["constants"].push_back(add_blob(pack, constant.bytes));
  }
  for (const Origin& origin : variant.origins) {
    json["origins"].push_back(Json::array({origin.op, origin.location}));
  }
  return json;
}

Variant read_variant(const Json& json, const BlobPack& pack) {
  Variant variant{.graph_hash = read_digest(json.at("graph_hash")),
                  .specialized = json.at("specialized"),
                  .signature = decode_signature(find_blob(pack, json.at("signature"))),
                  .graph = decode_program(find_blob(pack, json.at("graph"))),
                  .plan = decode_program(find_blob(pack, json.at("plan"))),
                  .origins = {}};
  const std::vector<Json>& constants = list_in(json.at("constants"));
  if (constants.size() != variant.signature.constants.size()) {
    throw Error("it has the wrong number of constants");
  }
  for (size_t i = 0; i < constants.size(); ++i) {
    variant.signature.constants[i].bytes = find_blob(pack, constants[i]);
  }
  for (const Json& origin : list_in(json.at("origins"))) {
    variant.origins.push_back({origin.at(0), origin.at(1)});
  }
  return variant;
}

bool called_alike(const Signature& a, const Signature& b) {
  return a.weights == b.weights &&
         std::ranges::equal(a.inputs, b.inputs, {}, &Input::name, &Input::name);
}

Bundle read_contents(const BlobPack& pack) {
  const Json manifest = parse_json(pack.manifest);
  check_size(manifest, pack);
  Bundle bundle;
  bundle.target = manifest.at("target");
  bundle.cuda_version = small_integer_in(manifest.at("cuda_version"));
  for (const Json& name : list_in(manifest.at("architectures"))) {
    bundle.architectures.push_back(parse_architecture(name.get<std::string>()));
  }
  if (const Json& name = manifest.at("ptx_architecture"); !name.is_null()) {
    bundle.ptx_architecture = parse_architecture(name.get<std::string>());
  }
  for (const Json& kernel : list_in(manifest.at("kernels"))) {
    bundle.kernels.push_back(read_kernel(kernel, pack, bundle.architectures));
  }
  for (const Json& variant : list_in(manifest.at("variants"))) {
    validate(bundle.variants.emplace_back(read_variant(variant, pack)), bundle.kernels.size());
    if (!called_alike(bundle.variants.front().signature, bundle.variants.back().signature)) {
      throw Error("its variants have different inputs or weights");
    }
  }
  if (bundle.architectures.empty() || std::ranges::all_of(bundle.variants, &Variant::specialized)) {
    throw Error("it holds no model");
  }
  return bundle;
}

Bundle decode_named(std::string_view bytes, std::string_view name) {
  BlobPack pack;
  try {
    pack = decode_pack(bytes);
  } catch (const Error& error) {
    throw Error(fmt::format("{} {}", name, error.what()));
  }
  return bundle_in(pack, name);
}

}  // namespace

Bundle bundle_in(const BlobPack& pack, std::string_view name) {
  const auto damaged = [&](const std::exception& error) {
    return Error(fmt::format("{} is damaged: {}. Build it again.", name, error.what()));
  };
  try {
    return read_contents(pack);
  } catch (const Json::exception& error) {
    throw damaged(error);
  } catch (const Error& error) {
    throw damaged(error);
  }
}

std::string encode_bundle(const Bundle& bundle) {
  BlobPack pack;
  Json manifest = {{"target", bundle.target},        {"cuda_version", bundle.cuda_version},
                   {"architectures", Json::array()}, {"ptx_architecture", nullptr},
                   {"kernels", Json::array()},       {"variants", Json::array()}};
  for (const Architecture& architecture : bundle.architectures) {
    manifest["architectures"].push_back(architecture.name());
  }
  if (bundle.ptx_architecture) manifest["ptx_architecture"] = bundle.ptx_architecture->name();
  for (const Kernel& kernel : bundle.kernels) {
    manifest["kernels"].push_back(write_kernel(kernel, pack));
  }
  for (const Variant& variant : bundle.variants) {
    manifest["variants"].push_back(write_variant(variant, pack));
  }
  pack.manifest = manifest.dump();
  check_size(manifest, pack);
  return encode_pack(pack);
}

Bundle decode_bundle(std::string_view bytes) { return decode_named(bytes, "the bundle"); }

Bundle read_bundle(const std::filesystem::path& path) {
  return decode_named(MappedFile(path).bytes(), path.string());
}

}  // namespace stoker::artifact

#include "artifact/release/bundle_parts.h"

#include <nlohmann/json.hpp>

#include "artifact/blob_pack.h"
#include "artifact/bundle_in_pack.h"
#include "artifact/error.h"
#include "artifact/json_text.h"

namespace stoker::artifact {
namespace {

using Json = nlohmann::json;

// Whatever looks like a digest, so that a new field of the bundle's manifest needs no change here.
void find_digests(const Json& json, std::set<Digest>& digests) {
  if (json.is_structured()) {
    for (const Json& item : json) find_digests(item, digests);
  } else if (json.is_string()) {
    if (const auto digest = Digest::from_hex(json.get_ref<const std::string&>())) {
      digests.insert(*digest);
    }
  }
}

Pieces add_part(std::string_view bytes, Blobs& blobs) {
  Pieces pieces = cut_into_pieces(bytes);
  for (size_t i = 0; i < pieces.size(); ++i) {
    blobs.try_emplace(pieces[i].digest, bytes.substr(i * kPieceBytes, kPieceBytes));
  }
  return pieces;
}

std::string joined(const Pieces& pieces, const Blobs& blobs) {
  std::string bytes;
  bytes.reserve(size_of(pieces));
  for (const BlobRef& piece : pieces) bytes += blobs.at(piece.digest);
  return bytes;
}

// A bundle names a part by the digest of the whole.
void add_to_pack(const std::vector<Pieces>& parts, const Blobs& blobs, BlobPack& pack) {
  for (const Pieces& pieces : parts) {
    std::string bytes = joined(pieces, blobs);
    const Digest digest = pieces.size() == 1 ? pieces.front().digest : Digest::of(bytes);
    pack.blobs.emplace(digest, std::move(bytes));
  }
}

// Each kernel's cubins and PTX, which are taken out of the manifest.
std::map<Image, std::set<Digest>> take_images(Json& manifest) {
  std::map<Image, std::set<Digest>> images;
  for (const Json& name : list_in(manifest.at("architectures"))) {
    std::set<Digest>& cubins = images[parse_architecture(name.get<std::string>())];
    for (const Json& kernel : list_in(manifest.at("kernels"))) {
      find_digests(kernel.at("cubins").at(name.get<std::string>()), cubins);
    }
  }
  const bool has_ptx = !manifest.at("ptx_architecture").is_null();
  if (has_ptx) images[Image()];
  for (Json& kernel : manifest.at("kernels")) {
    kernel.erase("cubins");
    if (!has_ptx) continue;
    find_digests(kernel.at("ptx"), images[Image()]);
    kernel.erase("ptx");
  }
  return images;
}

}  // namespace

SplitBundle split_bundle(std::string_view bytes, std::string_view name) {
  BlobPack pack;
  try {
    pack = decode_pack(bytes);
  } catch (const Error& error) {
    throw Error(std::string(name) + " " + error.what());
  }
  SplitBundle split{.bundle = bundle_in(pack, name)};
  const auto add_parts = [&](const std::set<Digest>& digests) {
    std::vector<Pieces> parts;
    for (const Digest& digest : digests) {
      if (pack.blobs.contains(digest))
        parts.push_back(add_part(pack.blobs.at(digest), split.blobs));
    }
    return parts;
  };
  ReleaseModel& model = split.model;
  model.cuda_version = split.bundle.cuda_version;
  model.ptx_architecture = split.bundle.ptx_architecture;
  model.kernels = split.bundle.kernels.size();
  model.manifest = add_part(pack.manifest, split.blobs);
  Json manifest = parse_json(pack.manifest);
  for (const auto& [image, digests] : take_images(manifest))
    model.images[image] = add_parts(digests);
  std::set<Digest> common;
  find_digests(manifest, common);
  model.common = add_parts(common);
  return split;
}

Bundle join_bundle(const ReleaseModel& model, const std::set<Image>& images, const Blobs& blobs,
                   std::string_view name) {
  BlobPack pack{.manifest = joined(model.manifest, blobs)};
  add_to_pack(model.common, blobs, pack);
  for (const Image& image : images) add_to_pack(model.images.at(image), blobs, pack);
  try {
    // The images that are left out stand in the pack as empty ones, until the bundle is read.
    Json manifest = parse_json(pack.manifest);
    for (const auto& [image, digests] : take_images(manifest)) {
      if (images.contains(image)) continue;
      for (const Digest& digest : digests) pack.blobs.try_emplace(digest);
    }
  } catch (const std::exception& error) {
    throw Error(std::string(name) + " is damaged: " + error.what() + ". Push it again.");
  }
  Bundle bundle = bundle_in(pack, name);
  std::erase_if(bundle.architectures, [&](Architecture held) { return !images.contains(held); });
  if (!images.contains(Image())) bundle.ptx_architecture.reset();
  for (Kernel& kernel : bundle.kernels) {
    std::erase_if(kernel.cubins, [&](const auto& cubin) { return !images.contains(cubin.first); });
  }
  return bundle;
}

}  // namespace stoker::artifact

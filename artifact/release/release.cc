#include "artifact/release/release.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/json_text.h"

namespace stoker::artifact {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;
constexpr const char* kPtx = "ptx";

Json write_pieces(const Pieces& pieces) {
  Json json = Json::array();
  for (const BlobRef& piece : pieces) json.push_back(Json::array({piece.digest.hex(), piece.size}));
  return json;
}

Pieces read_pieces(const Json& json) {
  Pieces pieces;
  for (const Json& piece : list_in(json)) {
    const std::optional<Digest> digest = Digest::from_hex(piece.at(0).get<std::string>());
    const auto size = static_cast<uint64_t>(integer_in(piece.at(1)));
    if (!digest || size > kPieceBytes) throw Error("a blob's digest or size is malformed");
    pieces.push_back({*digest, size});
  }
  if (pieces.empty()) throw Error("a part has no blob");
  return pieces;
}

Json write_parts(const std::vector<Pieces>& parts) {
  Json json = Json::array();
  for (const Pieces& pieces : parts) json.push_back(write_pieces(pieces));
  return json;
}

std::vector<Pieces> read_parts(const Json& json) {
  std::vector<Pieces> parts;
  for (const Json& pieces : list_in(json)) parts.push_back(read_pieces(pieces));
  return parts;
}

// Names reach terminals and paths.
bool is_file_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && name.size() <= 255 &&
         std::ranges::none_of(name,
                              [](unsigned char c) { return c < ' ' || c == 127 || c == '/'; });
}

std::vector<WeightsFile> read_weights(const Json& json) {
  std::vector<WeightsFile> files;
  std::set<std::filesystem::path> paths;
  for (const Json& file : list_in(json)) {
    files.push_back({file.at("name"), read_pieces(file.at("pieces"))});
    const std::filesystem::path path = files.back().name;
    const auto is_plain = [](const std::filesystem::path& part) {
      return is_file_name(part.native());
    };
    if (path.empty() || !std::ranges::all_of(path, is_plain) || !paths.insert(path).second) {
      throw Error("a weights file's name is repeated, or is not one inside a folder");
    }
  }
  return files;
}

Json write_model(const ReleaseModel& model) {
  Json json = {{"cuda_version", model.cuda_version},
               {"ptx_architecture", nullptr},
               {"kernels", model.kernels},
               {"manifest", write_pieces(model.manifest)},
               {"common", write_parts(model.common)},
               {"images", Json::object()},
               {"weights", Json::array()}};
  if (model.ptx_architecture) json["ptx_architecture"] = model.ptx_architecture->name();
  for (const auto& [image, parts] : model.images) {
    json["images"][image ? image->name() : kPtx] = write_parts(parts);
  }
  for (const WeightsFile& file : model.weights) {
    json["weights"].push_back({{"name", file.name}, {"pieces", write_pieces(file.pieces)}});
  }
  return json;
}

ReleaseModel read_model(const Json& json) {
  ReleaseModel model{.cuda_version = small_integer_in(json.at("cuda_version")),
                     .kernels = static_cast<uint64_t>(integer_in(json.at("kernels"))),
                     .manifest = read_pieces(json.at("manifest")),
                     .common = read_parts(json.at("common")),
                     .weights = read_weights(json.at("weights"))};
  if (const Json& name = json.at("ptx_architecture"); !name.is_null()) {
    model.ptx_architecture = parse_architecture(name.get<std::string>());
  }
  for (const auto& [name, parts] : json.at("images").items()) {
    model.images[name == kPtx ? Image() : parse_architecture(name)] = read_parts(parts);
  }
  if (model.architectures().empty() ||
      model.images.contains(Image()) != model.ptx_architecture.has_value()) {
    throw Error("a model lacks its cubins or its PTX");
  }
  return model;
}

}  // namespace

Pieces cut_into_pieces(std::string_view bytes) {
  Pieces pieces;
  do {
    const std::string_view piece = bytes.substr(0, kPieceBytes);
    pieces.push_back({Digest::of(piece), piece.size()});
    bytes.remove_prefix(piece.size());
  } while (!bytes.empty());
  return pieces;
}

uint64_t size_of(const Pieces& pieces) {
  uint64_t size = 0;
  for (const BlobRef& piece : pieces) size += piece.size;
  return size;
}

std::vector<Architecture> ReleaseModel::architectures() const {
  std::vector<Architecture> architectures;
  for (const auto& [image, parts] : images) {
    if (image) architectures.push_back(*image);
  }
  return architectures;
}

std::set<Image> ReleaseModel::all_images() const {
  std::set<Image> all;
  for (const auto& [image, parts] : images) all.insert(image);
  return all;
}

std::set<BlobRef> ReleaseModel::bundle_blobs(const std::set<Image>& wanted) const {
  std::set<BlobRef> blobs(manifest.begin(), manifest.end());
  const auto add = [&](const std::vector<Pieces>& parts) {
    for (const Pieces& pieces : parts) blobs.insert(pieces.begin(), pieces.end());
  };
  add(common);
  for (const Image& image : wanted) add(images.at(image));
  return blobs;
}

std::set<BlobRef> Release::blobs() const {
  std::set<BlobRef> blobs;
  for (const auto& [name, model] : models) {
    blobs.merge(model.bundle_blobs(model.all_images()));
    for (const WeightsFile& file : model.weights)
      blobs.insert(file.pieces.begin(), file.pieces.end());
  }
  return blobs;
}

std::string encode_release(const Release& release) try {
  Json json = {{"version", kVersion}, {"models", Json::object()}};
  for (const auto& [name, model] : release.models) json["models"][name] = write_model(model);
  return json.dump();
} catch (const Json::exception&) {
  throw Error("the name of a model or of a weights file is not UTF-8. Rename it.");
}

Release decode_release(std::string_view text) try {
  const Json json = parse_json(text);
  if (const int64_t version = integer_in(json.at("version")); version != kVersion) {
    throw Error("it has release format " + std::to_string(version) + ", but this Stoker reads " +
                "format " + std::to_string(kVersion) + ". Upgrade Stoker");
  }
  Release release;
  for (const auto& [name, model] : json.at("models").items()) {
    if (!is_file_name(name)) throw Error("a model's name is not a file's");
    release.models.emplace(name, read_model(model));
  }
  if (release.models.empty()) throw Error("it has no model");
  return release;
} catch (const std::exception& error) {
  throw Error(std::string("the release's manifest cannot be read: ") + error.what());
}

}  // namespace stoker::artifact

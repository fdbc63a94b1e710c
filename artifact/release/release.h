#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/architecture.h"
#include "artifact/store/entry.h"

// A release's manifest. docs/cache-formats.md describes the bytes.
namespace stoker::artifact {

// Whatever is larger is cut into blobs of this size. They move in parallel, fit every back end, and
// are all that an interrupted transfer loses.
inline constexpr uint64_t kPieceBytes = 8 << 20;

// The blobs that, joined, give a file or one of a bundle's parts.
using Pieces = std::vector<BlobRef>;

Pieces cut_into_pieces(std::string_view bytes);
uint64_t size_of(const Pieces& pieces);

struct WeightsFile {
  std::string name;  // Relative to the checkpoint's folder.
  Pieces pieces;

  bool operator==(const WeightsFile&) const = default;
};

// The architecture of a set of cubins, or nothing for the PTX.
using Image = std::optional<Architecture>;

// A bundle, taken apart so that a node can leave out other GPUs' code.
struct ReleaseModel {
  int cuda_version = 0;
  std::optional<Architecture> ptx_architecture;
  uint64_t kernels = 0;
  Pieces manifest;             // The bundle's own.
  std::vector<Pieces> common;  // Programs, constants and CUDA sources.
  std::map<Image, std::vector<Pieces>> images;
  std::vector<WeightsFile> weights;  // The first is the one to open. A sharded one has more.

  std::vector<Architecture> architectures() const;
  // Those of the bundle, with these images alone.
  std::set<BlobRef> bundle_blobs(const std::set<Image>& wanted) const;
  std::set<Image> all_images() const;

  bool operator==(const ReleaseModel&) const = default;
};

struct Release {
  std::map<std::string, ReleaseModel> models;  // By the bundle's file name, without ".stk".

  std::set<BlobRef> blobs() const;

  bool operator==(const Release&) const = default;
};

// Equal releases give equal text, and its digest is the release's. Both throw `Error`.
std::string encode_release(const Release& release);
Release decode_release(std::string_view text);

}  // namespace stoker::artifact

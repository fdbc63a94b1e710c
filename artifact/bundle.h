#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/architecture.h"
#include "artifact/digest.h"
#include "artifact/program.h"
#include "artifact/signature.h"

namespace stoker::artifact {

struct Kernel {
  std::string name;    // its symbol
  std::string source;  // CUDA C++ that includes nothing
  std::map<Architecture, std::string> cubins;
  std::string ptx;  // for the bundle's `ptx_architecture`

  bool operator==(const Kernel&) const = default;
};

// Where a node of the graph came from.
struct Origin {
  std::string op;
  std::string location;  // "file:line", or empty

  bool operator==(const Origin&) const = default;
};

// The model for one part of its inputs' range.
struct Variant {
  Digest graph_hash;
  // A hot shape: only faster, since a variant without this mark covers the same inputs.
  bool specialized = false;
  Signature signature;
  Program graph;
  Program plan;
  std::vector<Origin> origins;  // by `NodeId`

  bool operator==(const Variant&) const = default;
};

// The contents of a .stk file. docs/bundle-format.md describes the bytes.
struct Bundle {
  std::string target;    // the Bazel label that built it, or empty
  int cuda_version = 0;  // NVRTC's, counted as the driver counts its own: 13000 for 13.0
  std::vector<Architecture> architectures;
  std::optional<Architecture> ptx_architecture;
  std::vector<Kernel> kernels;
  // They all have the same input names, weights and parameter names. The first to accept a call
  // runs it.
  std::vector<Variant> variants;

  bool operator==(const Bundle&) const = default;
};

std::string encode_bundle(const Bundle& bundle);

// Both check every digest, and that every buffer, symbol, kernel and node that is named exists.
// They throw `Error` for a damaged, foreign or newer file.
Bundle decode_bundle(std::string_view bytes);
Bundle read_bundle(const std::filesystem::path& path);

}  // namespace stoker::artifact

#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/libtorch/libtorch.h"

namespace stoker::cli {

// How an installed tree builds its runtime again. LibTorch has no stable C++ ABI, so the tree has
// the sources of the few files that include it, and all else as a static library.
// distribution/recipe.py writes this. Paths are relative to the tree.
class Recipe {
 public:
  // Throws `Error` if the tree has none.
  explicit Recipe(std::filesystem::path prefix);

  // A digest of the tree's content.
  const std::string& identity() const { return identity_; }

  // Makes `copy` a tree like this one, whose runtime is for `torch`. It may be this tree itself,
  // which a failed compile leaves as it was.
  void build(const LibTorch& torch, const std::filesystem::path& copy) const;

 private:
  struct Program {
    std::vector<std::string> sources;
    std::vector<std::string> link_flags;
  };

  void compile(const LibTorch& torch, const std::filesystem::path& scratch) const;
  void link(const LibTorch& torch, const std::filesystem::path& scratch) const;
  void write_version(const LibTorch& torch, const std::filesystem::path& copy) const;

  std::filesystem::path prefix_;
  std::string identity_;
  std::vector<std::string> files_;
  std::vector<std::string> libraries_;
  std::map<std::string, Program> programs_;
};

// The version of LibTorch that the runtime of the tree at `prefix` was built for.
std::string built_for(const std::filesystem::path& prefix);

}  // namespace stoker::cli

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::client::simulator {

// A new private directory, removed with its contents.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// A GCC that builds kernels with every memory access and all undefined behaviour calling hooks.cc.
class HostCompiler {
 public:
  // $STOKER_SIM_CXX, or else the first that will do of $CXX, g++, c++, and the compiler of the
  // conda environment that our libraries come from.
  static HostCompiler find();

  // Covers all that decides what `compile` makes of a source.
  const std::string& identity() const { return identity_; }

  // Returns a shared object. Throws `Fault` with the compiler's messages.
  std::string compile(std::string_view source) const;

 private:
  HostCompiler(std::string program, std::string_view predefined_macros);

  std::vector<std::string> command_;
  std::string identity_;
};

}  // namespace stoker::client::simulator

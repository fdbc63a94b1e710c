#include "cli/libtorch/libtorch.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <utility>

#include "artifact/file.h"
#include "artifact/host/places.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCore = "libtorch_cpu.so";
constexpr std::pair kOldest{2, 11};

// The first word after `marker` that starts with a digit, up to any "+".
std::string version_after(const std::string& text, std::string_view marker) {
  const size_t start = text.find_first_of("0123456789", text.find(marker));
  if (start == std::string::npos) return "";
  const size_t end = text.find_first_not_of("0123456789.abcdefghijklmnopqrstuvwxyz", start);
  return text.substr(start, end - start);
}

// The header comes last, since it calls a nightly build by the name of the release to come.
std::string read_version(const fs::path& folder) {
  constexpr std::array<std::pair<const char*, const char*>, 4> kSources{{
      {"version.py", "__version__ ="},
      {"build-version", ""},
      {"include/torch/headeronly/version.h", "#define TORCH_VERSION "},
      {"include/torch/csrc/api/include/torch/version.h", "#define TORCH_VERSION "},
  }};
  for (const auto& [file, marker] : kSources) {
    if (fs::exists(folder / file)) return version_after(artifact::read_file(folder / file), marker);
  }
  throw Error(fmt::format("cannot tell the version of the LibTorch in {}: it has no headers.",
                          folder.string()));
}

std::pair<int, int> major_and_minor(std::string_view version) {
  std::pair<int, int> numbers;
  const char* const end = version.data() + version.size();
  const char* const dot = std::from_chars(version.data(), end, numbers.first).ptr;
  if (dot != end) std::from_chars(dot + 1, end, numbers.second);
  return numbers;
}

}  // namespace

LibTorch LibTorch::in(const fs::path& folder) {
  if (!fs::exists(folder / "lib" / kCore)) {
    throw Error(fmt::format(
        "{} has no lib/{}. Name an unpacked LibTorch, or the folder of Python's `torch` package:\n"
        "  python3 -c 'import torch; print(*torch.__path__)'",
        folder.string(), kCore));
  }
  // conda's package only links to the environment's files, and has the headers there too.
  const fs::path libraries = fs::canonical(folder / "lib" / kCore).parent_path();
  const fs::path top = fs::exists(folder / "include/c10") ? folder : libraries.parent_path();
  const std::string version = read_version(folder);
  if (major_and_minor(version) < kOldest) {
    throw Error(fmt::format("{} has PyTorch {}, but Stoker needs {}.{} or newer.", folder.string(),
                            version, kOldest.first, kOldest.second));
  }
  return {.libraries = libraries, .headers = fs::absolute(top / "include"), .version = version};
}

LibTorch LibTorch::find() {
  if (const auto chosen = artifact::path_variable("STOKER_TORCH")) return in(*chosen);
  const fs::path marker = "torch/version.py";
  if (const auto beside = artifact::find_in_packages(artifact::own_prefix(), marker)) {
    return in(beside->parent_path());
  }
  for (const fs::path& folder : artifact::loader_folders()) {
    std::error_code ignored;
    if (fs::exists(folder / ".." / "lib" / kCore, ignored)) return in(fs::canonical(folder / ".."));
  }
  if (const auto active = artifact::find_in_environment(marker)) return in(active->parent_path());
  if (const auto usual = artifact::find_with_python(marker)) return in(usual->parent_path());
  throw NotInstalled(
      "cannot find PyTorch. Activate a Python environment that has it, or set STOKER_TORCH to the "
      "folder of a `torch` package or of an unpacked LibTorch.");
}

}  // namespace stoker::cli

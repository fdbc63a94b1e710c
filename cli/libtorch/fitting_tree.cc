#include "cli/libtorch/fitting_tree.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "artifact/host/places.h"
#include "cli/libtorch/recipe.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;

// Processes that start together, one for each GPU, build once between them.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : descriptor_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), folder);
    while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { close(descriptor_); }

 private:
  int descriptor_;
};

std::optional<fs::path> place_of_copy(const Recipe& recipe, const LibTorch& torch) {
  const std::optional<fs::path> cache = artifact::user_cache_folder();
  if (!cache) return std::nullopt;
  return *cache / "stoker-runtimes" / fmt::format("{}-torch-{}", recipe.identity(), torch.version);
}

std::string mismatch(const LibTorch& torch) {
  return fmt::format("the runtime was built for PyTorch {}, but {} has {}",
                     built_for(artifact::own_prefix()), torch.libraries.string(), torch.version);
}

void announce_build(const LibTorch& torch) {
  fmt::print(stderr, "stoker: {}. Building one for it, which takes a few minutes, once.\n",
             mismatch(torch));
}

[[noreturn]] void explain_failure(const LibTorch& torch, const std::exception& cause) {
  const char* const need = dynamic_cast<const fs::filesystem_error*>(&cause) != nullptr
                               ? "with a folder that you can write to as $XDG_CACHE_HOME"
                               : "with GCC 12 or newer as g++ or $CXX";
  throw Error(fmt::format(
      "{}, and building one for it failed:\n{}\nInstall PyTorch {}, or run `stoker build-runtime` "
      "{}.",
      mismatch(torch), cause.what(), built_for(artifact::own_prefix()), need));
}

}  // namespace

std::optional<fs::path> find_fitting_tree(const LibTorch& torch) {
  const fs::path own = artifact::own_prefix();
  if (built_for(own) == torch.version) return own;
  const std::optional<fs::path> copy = place_of_copy(Recipe(own), torch);
  std::error_code ignored;
  return copy && fs::exists(*copy, ignored) ? copy : std::nullopt;
}

fs::path fitting_tree(const LibTorch& torch) {
  if (const auto found = find_fitting_tree(torch)) return *found;
  try {
    const Recipe recipe(artifact::own_prefix());
    const std::optional<fs::path> copy = place_of_copy(recipe, torch);
    if (!copy) throw Error("neither XDG_CACHE_HOME nor HOME says where to keep it.");
    fs::create_directories(copy->parent_path());
    announce_build(torch);
    const FolderLock lock(copy->parent_path());
    if (fs::exists(*copy)) return *copy;
    const fs::path partial = copy->native() + ".partial";
    fs::remove_all(partial);
    recipe.build(torch, partial);
    fs::rename(partial, *copy);
    return *copy;
  } catch (const std::runtime_error& error) {
    explain_failure(torch, error);
  }
}

fs::path refit_own_tree(const LibTorch& torch) {
  const fs::path own = artifact::own_prefix();
  const FolderLock lock(own);
  if (built_for(own) == torch.version) return own;
  try {
    announce_build(torch);
    Recipe(own).build(torch, own);
    return own;
  } catch (const std::runtime_error& error) {
    explain_failure(torch, error);
  }
}

}  // namespace stoker::cli

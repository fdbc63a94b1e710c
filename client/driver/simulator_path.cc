#include "client/driver/simulator_path.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <cstdlib>
#include <vector>

#include "artifact/error.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFileName = "libstoker_sim.so";
constexpr const char* kPackage = "client/simulator";

fs::path executable() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/exe", ignored);
}

// The shared library or the executable that this function was linked into.
fs::path own_file() {
  Dl_info info;
  link_map* map = nullptr;
  dladdr1(kFileName, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  return map != nullptr && *map->l_name != '\0' ? fs::path(map->l_name) : executable();
}

void add_neighbours(const fs::path& file, std::vector<fs::path>& directories) {
  const fs::path directory = file.parent_path();
  directories.insert(directories.end(), {directory, directory / "../lib", directory / "../../lib"});
  for (fs::path up = directory; up.native().find("/bazel-out/") != std::string::npos;
       up = up.parent_path()) {
    directories.push_back(up / kPackage);
  }
}

// Our repository's name there depends on who builds us, and on whether they use bzlmod.
void add_runfiles(const fs::path& root, std::vector<fs::path>& directories) {
  std::error_code ignored;
  for (const auto& repository : fs::directory_iterator(root, ignored)) {
    directories.push_back(repository.path() / kPackage);
  }
}

}  // namespace

fs::path simulator_path() {
  if (const char* path = std::getenv("STOKER_SIMULATOR"); path != nullptr && *path != '\0') {
    return fs::absolute(path);
  }
  std::error_code ignored;
  const fs::path self = own_file();
  std::vector<fs::path> directories;
  add_neighbours(self, directories);
  add_neighbours(fs::weakly_canonical(self, ignored), directories);
  add_runfiles(executable() += ".runfiles", directories);
  if (const char* root = std::getenv("RUNFILES_DIR")) add_runfiles(root, directories);

  for (const fs::path& directory : directories) {
    if (fs::exists(directory / kFileName, ignored)) return fs::canonical(directory / kFileName);
  }
  throw Error(fmt::format(
      "cannot find the simulator, {0}, near {1}.\nSet STOKER_SIMULATOR to its path. In Bazel, add "
      "@stoker//{2}:{0} to the target's data.",
      kFileName, self.string(), kPackage));
}

}  // namespace stoker::client

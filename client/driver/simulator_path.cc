#include "client/driver/simulator_path.h"

#include <fmt/format.h>

#include <vector>

#include "artifact/error.h"
#include "artifact/host/places.h"

namespace stoker::client {

namespace fs = std::filesystem;

fs::path simulator_path() {
  if (const auto chosen = artifact::path_variable("STOKER_SIMULATOR")) return fs::absolute(*chosen);

  constexpr const char* kFileName = "libstoker_sim.so";
  std::error_code ignored;
  const fs::path self = fs::weakly_canonical(artifact::own_file(), ignored);
  const fs::path here = self.parent_path();
  // From lib/, bin/ and libexec/stoker/ of an installed tree, and from the runfiles of our own
  // tests.
  std::vector<fs::path> folders{here, here / "../lib", here / "../../lib"};
  if (const auto runfiles = artifact::path_variable("RUNFILES_DIR")) {
    folders.push_back(*runfiles / "_main/client/simulator");
  }
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / kFileName, ignored)) return fs::canonical(folder / kFileName);
  }
  throw Error(
      fmt::format("cannot find the simulator, {}, near {}. Set STOKER_SIMULATOR to its path.",
                  kFileName, self.string()));
}

}  // namespace stoker::client

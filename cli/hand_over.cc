#include "cli/hand_over.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "artifact/error.h"

namespace stoker::cli {

void hand_over_to_runner(char** argv) {
  const std::filesystem::path folder = std::filesystem::canonical("/proc/self/exe").parent_path();
  const std::filesystem::path installed = folder.parent_path() / "libexec/stoker/stoker-runner";
  for (const std::filesystem::path& runner : {installed, folder / "runner/stoker-runner"}) {
    execv(runner.c_str(), argv);
    if (errno != ENOENT) {
      throw Error("cannot start " + runner.string() + ": " +
                  std::generic_category().message(errno));
    }
  }
  throw Error("this command needs " + installed.string() +
              ", which is missing. Install Stoker again, or in Bazel build "
              "@stoker//cli/runner:stoker-runner.");
}

}  // namespace stoker::cli

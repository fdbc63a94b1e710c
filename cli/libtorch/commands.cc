#include "cli/libtorch/commands.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <system_error>

#include "artifact/host/places.h"
#include "cli/libtorch/fitting_tree.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;

struct BuildRuntimeArguments {
  fs::path torch;
  bool in_place = false;
  bool json = false;
};

void build_runtime(const BuildRuntimeArguments& arguments) {
  const LibTorch torch = arguments.torch.empty() ? LibTorch::find() : LibTorch::in(arguments.torch);
  const fs::path prefix = arguments.in_place ? refit_own_tree(torch) : fitting_tree(torch);
  const nlohmann::json report{{"prefix", prefix},
                              {"torch_version", torch.version},
                              {"torch_libraries", torch.libraries},
                              {"torch_headers", torch.headers}};
  fmt::print("{}\n", arguments.json ? report.dump() : prefix.string());
}

}  // namespace

void add_build_runtime_command(const Command& root) {
  const Command command =
      root.add("build-runtime", "Build the runtime for your PyTorch, and print where it is",
               "stoker build-runtime --torch /opt/libtorch --in-place");
  BuildRuntimeArguments& arguments = command.runs(build_runtime);
  command.option("--torch", "DIR", &arguments.torch,
                 "Python's torch package or an unpacked LibTorch, in place of $STOKER_TORCH");
  command.flag("--in-place", &arguments.in_place,
               "Change this installation, in place of making a copy in your cache");
  command.json_flag(&arguments.json);
}

void hand_over_to_runner(char** argv) {
  const LibTorch torch = LibTorch::find();
  const fs::path runner = fitting_tree(torch) / "libexec/stoker/stoker-runner";
  std::string search = torch.libraries;
  if (const auto rest = artifact::path_variable("LD_LIBRARY_PATH")) search += ":" + rest->native();
  setenv("LD_LIBRARY_PATH", search.c_str(), /*overwrite=*/1);
  execv(runner.c_str(), argv);
  throw Error(fmt::format("cannot start {}: {}. Install Stoker again.", runner.string(),
                          std::generic_category().message(errno)));
}

}  // namespace stoker::cli

// The command line. Each group of subcommands declares its own flags, through cli/command.h.

#include <cstdio>

#include "cli/cache_commands.h"
#include "cli/compile.h"
#include "cli/doctor/doctor.h"
#include "cli/exit_status.h"
#include "cli/explain/explain.h"
#include "cli/fleet/commands.h"
#include "cli/inspect.h"
#include "cli/libtorch/commands.h"
#include "cli/release/commands.h"
#include "cli/runner/arguments.h"
#include "cli/serve/serve.h"
#include "compiler/nvrtc/nvrtc.h"

namespace stoker::cli {
namespace {

char** command_line = nullptr;

// The runner reads the same words again.
template <class Arguments>
void hand_over(const Arguments& /*arguments*/) {
  hand_over_to_runner(command_line);
}

void add_serve_command(const Command& root) {
  const Command command = root.add("serve", "Run a cache server",
                                   "stoker serve --dir /var/lib/stoker --listen 127.0.0.1:7878");
  ServeArguments& arguments = command.runs(serve);
  command.option("--config", "FILE", &arguments.settings_file,
                 "Lines of NAME = VALUE, for the flags below");
  for (const ServeOption& option : serve_options()) {
    const std::string flag = std::string("--") + option.name;
    const auto set = [&](const std::string& value) { arguments.flags[option.name] = value; };
    if (option.kind.empty()) {
      command.flag(flag, [set] { set("true"); }, option.help);
    } else {
      command.option(flag, std::string(option.kind), set, option.help);
    }
  }
}

void add_doctor_command(const Command& root) {
  const Command command = root.add("doctor", "Check this machine, and say how to mend it",
                                   "stoker doctor --cache http://127.0.0.1:7878");
  DoctorArguments& arguments = command.runs(doctor);
  command.cache_option(&arguments.cache_url);
  command.json_flag(&arguments.json);
}

struct NoArguments {};

// For the Bazel rules, which make it an input of their actions.
void print_nvrtc(const NoArguments& /*none*/) { std::puts(compiler::Nvrtc().library().c_str()); }

void add_commands(const Command& root) {
  add_compile_command(root);
  add_inspect_command(root);
  add_explain_command(root);
  add_runner_commands(root, {hand_over, hand_over, hand_over, hand_over});
  add_push_command(root);
  add_prewarm_command(root);
  add_release_commands(root);
  add_agent_command(root);
  add_fleet_commands(root);
  add_serve_command(root);
  add_cache_commands(root);
  add_build_runtime_command(root);
  add_doctor_command(root);
  root.add("nvrtc", "", "").runs(print_nvrtc);
}

ExitStatus dispatch(int argc, char** argv) {
  command_line = argv;
  return run_command_line(argc, argv, add_commands) ? kDone : kWrongUsage;
}

}  // namespace
}  // namespace stoker::cli

int main(int argc, char** argv) {
  return stoker::cli::report_errors([&] { return stoker::cli::dispatch(argc, argv); });
}

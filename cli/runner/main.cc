// `stoker run`, `verify` and `bench`. They are a program of their own because loading LibTorch
// takes 650 ms, which no other command should pay.

#include "cli/command.h"
#include "cli/exit_status.h"
#include "cli/runner/commands.h"

namespace stoker::cli {
namespace {

void add_commands(const Command& root) {
  add_runner_commands(root,
                      {run, verify, bench, [](const std::monostate&) { describe_libtorch(); }});
}

ExitStatus dispatch(int argc, char** argv) {
  return run_command_line(argc, argv, add_commands) ? kDone : kWrongUsage;
}

}  // namespace
}  // namespace stoker::cli

int main(int argc, char** argv) {
  return stoker::cli::report_errors([&] { return stoker::cli::dispatch(argc, argv); });
}

#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "artifact/overloaded.h"

namespace stoker::cli {
namespace {

constexpr const char* kVersion = "stoker 0.1.0";

}  // namespace

const Option& Option::required() const {
  option_->required();
  return *this;
}

const Option& Option::hidden() const {
  option_->group("");
  return *this;
}

const Option& Option::showing_default() const {
  option_->capture_default_str();
  return *this;
}

const Option& Option::within(int min, int max) const {
  option_->check(CLI::Range(min, max));
  return *this;
}

Command Command::add(const std::string& name, const std::string& summary,
                     const std::string& example) const {
  CLI::App* const command = app_->add_subcommand(name, summary);
  if (summary.empty()) command->group("");  // Leaves it out of the help.
  command->footer("Example:\n  " + example);
  return Command(command);
}

Option Command::option(const std::string& names, const std::string& kind, const Target& target,
                       const std::string& help) const {
  CLI::Option* const option =
      std::visit(Overloaded{[&](auto* value) { return app_->add_option(names, *value, help); },
                            [&](const std::function<void(const std::string&)>& on_value) {
                              return app_->add_option_function<std::string>(names, on_value, help);
                            }},
                 target);
  if (!kind.empty()) option->type_name(kind);
  if (names.starts_with('-')) option->allow_extra_args(false);
  return Option(option);
}

Option Command::flag(const std::string& names, bool* target, const std::string& help) const {
  return Option(app_->add_flag(names, *target, help));
}

Option Command::flag(const std::string& names, std::function<void()> on_given,
                     const std::string& help) const {
  return Option(app_->add_flag_callback(names, std::move(on_given), help));
}

void Command::cache_option(std::optional<std::string>* url) const {
  option("--cache", "URL", url, "The cache server, in place of $STOKER_CACHE_URL");
}

void Command::json_flag(bool* json) const { flag("--json", json, "Print one JSON object"); }

void Command::set_action(std::function<void()> action) const { app_->callback(std::move(action)); }

bool run_command_line(int argc, char** argv, void (*declare)(const Command& root)) {
  CLI::App app("Compiles PyTorch models into fused CUDA kernels, and shares them.", "stoker");
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(0, 1);
  declare(Command(&app));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0;
  }
  const CLI::App* chosen = &app;
  while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
  if (chosen->get_subcommands(nullptr).empty()) return true;
  std::cerr << app.help();  // That of the group which was named.
  return false;
}

}  // namespace stoker::cli

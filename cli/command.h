#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

// The part of CLI11 that subcommands declare their flags with. CLI11 itself takes 20 s to compile,
// so only command.cc includes it.
namespace stoker::cli {

class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  const Option& required() const;
  const Option& hidden() const;
  const Option& showing_default() const;
  const Option& within(int min, int max) const;

 private:
  CLI::Option* option_;
};

// A handle, which is valid while `run_command_line` runs.
class Command {
 public:
  using Target = std::variant<std::string*, std::optional<std::string>*, std::vector<std::string>*,
                              std::filesystem::path*, std::vector<std::filesystem::path>*, int*,
                              std::function<void(const std::string&)>>;

  explicit Command(CLI::App* app) : app_(app) {}

  // A subcommand. One that has subcommands of its own is given nothing to run.
  Command add(const std::string& name, const std::string& summary,
              const std::string& example) const;

  // Says what the command does, and returns the arguments for its flags to fill.
  template <typename Arguments>
  Arguments& runs(void (*action)(const Arguments&)) const {
    const auto arguments = std::make_shared<Arguments>();
    set_action([arguments, action] { action(*arguments); });
    return *arguments;
  }

  // `names` is like "-o,--output", or "bundle" for a positional one. `kind` stands for the value in
  // the help. A flag whose target is a list takes one value each time that it is given.
  Option option(const std::string& names, const std::string& kind, const Target& target,
                const std::string& help) const;
  Option flag(const std::string& names, bool* target, const std::string& help) const;
  Option flag(const std::string& names, std::function<void()> on_given,
              const std::string& help) const;

  // The two that many commands have.
  void cache_option(std::optional<std::string>* url) const;
  void json_flag(bool* json) const;

 private:
  void set_action(std::function<void()> action) const;

  CLI::App* app_;
};

// Has `declare` add the subcommands, and runs the one that `argv` names. Returns false after it has
// told the user of wrong usage.
bool run_command_line(int argc, char** argv, void (*declare)(const Command& root));

}  // namespace stoker::cli

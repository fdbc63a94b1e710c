// The command line. CLI11 is slow to compile, so the subcommands' own files only see their structs.

#include <CLI/CLI.hpp>

#include "cli/cache_commands.h"
#include "cli/compile.h"
#include "cli/doctor/doctor.h"
#include "cli/exit_status.h"
#include "cli/hand_over.h"
#include "cli/inspect.h"
#include "cli/serve/serve.h"

namespace stoker::cli {
namespace {

constexpr const char* kVersion = "stoker 0.1.0";

void add_compile(CLI::App& app, CompileArguments& arguments) {
  CLI::App& command = *app.add_subcommand("compile", "Compile an exported model into a bundle");
  command
      .add_option("model", arguments.models,
                  "What torch.export.save wrote; several, or a folder of them, become variants")
      ->type_name("M.pt2")
      ->required();
  command.add_option("--arch", arguments.architectures, "The GPU architectures to build for")
      ->type_name("sm_80,sm_90")
      ->allow_extra_args(false)
      ->required();
  command.add_option("-o,--output", arguments.output, "The bundle to write")
      ->type_name("M.stk")
      ->required();
  command
      .add_option("--cache", arguments.cache_url, "A cache server, in place of $STOKER_CACHE_URL")
      ->type_name("URL");
  command.add_flag("--no-local-store", arguments.no_local_store,
                   "Neither read nor write $STOKER_CACHE_DIR");
  command
      .add_option("--hot-shape", arguments.hot_shapes,
                  "Add a variant for fixed sizes; may be repeated")
      ->type_name("NAME=SIZE,...")
      ->allow_extra_args(false);
  command
      .add_option("-j,--jobs", arguments.jobs,
                  "Kernels to compile at once [default: one for each core]")
      ->check(CLI::Range(1, 1024));
  command.add_flag("--json", arguments.json, "Print one JSON object");
  // For work on the compiler, and not part of the public surface.
  command.add_flag("--dump-passes", arguments.dump_passes)->group("");
  command.footer("Example:\n  stoker compile encoder.pt2 --arch sm_80,sm_90 -o encoder.stk");
  command.callback([&] { compile(arguments); });
}

void add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App& command = *app.add_subcommand("inspect", "Show a bundle's guards, kernels and calls");
  command.add_option("bundle", arguments.bundle, "The compiled model")
      ->type_name("M.stk")
      ->required();
  command.add_flag("--source", arguments.source, "Show each kernel's CUDA source too");
  command
      .add_option("--extract", arguments.extract, "Write the sources, cubins and PTX into a folder")
      ->type_name("DIR");
  command.add_option("--shape", arguments.shape, "The sizes at which to count bytes")
      ->type_name("NAME=SIZE,...");
  command.add_flag("--json", arguments.json, "Print one JSON object");
  command.footer("Example:\n  stoker inspect encoder.stk --source");
  command.callback([&] { inspect(arguments); });
}

void add_serve(CLI::App& app, ServeArguments& arguments) {
  CLI::App& command = *app.add_subcommand("serve", "Run a cache server");
  command
      .add_option("--config", arguments.settings_file, "Lines of NAME = VALUE, for the flags below")
      ->type_name("FILE");
  for (const ServeOption& option : serve_options()) {
    const std::string flag = std::string("--") + option.name;
    const auto set = [&](const std::string& value) { arguments.flags[option.name] = value; };
    if (option.kind.empty()) {
      command.add_flag_callback(flag, [set] { set("true"); }, option.help);
    } else {
      command.add_option_function<std::string>(flag, set, option.help)
          ->type_name(std::string(option.kind));
    }
  }
  command.footer("Example:\n  stoker serve --dir /var/lib/stoker --listen 127.0.0.1:7878");
  command.callback([&] { serve(arguments); });
}

void add_cache_commands(CLI::App& app, CacheArguments& arguments) {
  const auto add = [&](const char* name, const char* summary, const char* cache_help,
                       void (*run)(const CacheArguments&),
                       const std::string& example) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, summary);
    command.add_option("--cache", arguments.url, cache_help)->type_name("URL");
    command.footer("Example:\n  " + example);
    return *command.callback([&arguments, run] { run(arguments); });
  };
  const char* const server = "The server, in place of $STOKER_CACHE_URL";
  add("stats", "Show what the local store and the server hold", server, show_statistics,
      "stoker stats --cache http://127.0.0.1:7878")
      .add_flag("--json", arguments.json, "Print one JSON object");

  CLI::App& gc =
      add("gc", "Free space in the local store, or on a server",
          "A server, in place of the local store", collect_garbage, "stoker gc --max-size 1G");
  gc.add_option("--max-size", arguments.max_size, "How much to keep [default: its limit]")
      ->type_name("SIZE");
  gc.add_flag("--json", arguments.json, "Print one JSON object");

  CLI::App& pins = add("pin", "Keep entries on a server from eviction", server, pin,
                       "stoker pin production $(jq -r '.model_keys[]' report.json)");
  pins.add_option("name", arguments.name, "Replaces any pin of this name")->required();
  pins.add_option("keys", arguments.keys, "The model_keys of `stoker compile --json`");
  pins.add_flag("--remove", arguments.remove, "Remove the pin");

  add("purge", "Remove entries, and their code, from a server", server, purge,
      "stoker purge KEY --cache http://127.0.0.1:7878")
      .add_option("keys", arguments.keys, "As a warning or the server's log names them")
      ->required();
}

void add_token_command(CLI::App& app, TokenArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("token", "Print a new token, and add it to a server's file");
  command.add_option("name", arguments.name, "Whose it is, for the logs")->required();
  command.add_option("--tokens", arguments.file, "The file, which holds only hashes")
      ->type_name("FILE")
      ->required();
  command.add_option("--role", arguments.roles, "One or more, with commas")
      ->type_name("read,write,bazel,admin")
      ->required();
  command.add_option("--namespace", arguments.namespaces, "One or more, or * for all")
      ->capture_default_str();
  command.footer("Example:\n  stoker token ci --tokens tokens.txt --role write,bazel > ci.token");
  command.callback([&] { add_token(arguments); });
}

void add_doctor(CLI::App& app, DoctorArguments& arguments) {
  CLI::App& command = *app.add_subcommand("doctor", "Check this machine, and say how to mend it");
  command
      .add_option("--cache", arguments.cache_url, "A cache server, in place of $STOKER_CACHE_URL")
      ->type_name("URL");
  command.add_flag("--json", arguments.json, "Print one JSON object");
  command.footer("Example:\n  stoker doctor --cache http://127.0.0.1:7878");
  command.callback([&] { doctor(arguments); });
}

ExitStatus dispatch(int argc, char** argv) {
  CLI::App app("Compiles PyTorch models into fused CUDA kernels, and shares them.", "stoker");
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(0, 1);
  CompileArguments compile_arguments;
  InspectArguments inspect_arguments;
  ServeArguments serve_arguments;
  CacheArguments cache_arguments;
  TokenArguments token_arguments;
  DoctorArguments doctor_arguments;
  add_compile(app, compile_arguments);
  add_inspect(app, inspect_arguments);
  add_serve(app, serve_arguments);
  add_cache_commands(app, cache_arguments);
  add_token_command(app, token_arguments);
  add_doctor(app, doctor_arguments);
  if (argc > 1 && argv[1] == std::string_view("libtorch")) hand_over_to_runner(argv);  // for doctor
  for (const auto& [name, summary] : {std::pair("run", "Run a model once, from files to a file"),
                                      std::pair("verify", "Compare a model with eager PyTorch"),
                                      std::pair("bench", "Time a model beside eager PyTorch")}) {
    if (argc > 1 && argv[1] == std::string_view(name)) hand_over_to_runner(argv);
    app.add_subcommand(name, summary);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  if (!app.get_subcommands().empty()) return kDone;
  std::cerr << app.help();
  return kWrongUsage;
}

}  // namespace
}  // namespace stoker::cli

int main(int argc, char** argv) {
  return stoker::cli::report_errors([&] { return stoker::cli::dispatch(argc, argv); });
}

// `stoker run`, `verify` and `bench`. They are a program of their own because loading LibTorch
// takes 650 ms, which no other command should pay.

#include <CLI/CLI.hpp>

#include "cli/exit_status.h"
#include "cli/runner/commands.h"

namespace stoker::cli {
namespace {

// Returns the option for the inputs.
CLI::Option* add_model_options(CLI::App& command, ModelOptions& model) {
  command.add_option("bundle", model.bundle, "The compiled model")->type_name("M.stk")->required();
  command
      .add_option("--weights", model.weights,
                  "A .safetensors or .pt2 file, or a sharded checkpoint")
      ->type_name("PATH");
  command.add_option("--device", model.device, "cuda, cuda:N, or sim for the simulator")
      ->type_name("DEVICE")
      ->capture_default_str();
  command
      .add_option("--library", model.libraries, "A library of custom operators; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
  return command.add_option("--inputs", model.inputs, "A .safetensors file, keyed by input name")
      ->type_name("FILE");
}

void add_sample_options(CLI::App& command, ModelOptions& model, SampleOptions& options) {
  CLI::Option* inputs = add_model_options(command, model);
  command.add_option("--shape", options.shapes, "Sizes for random inputs; may be repeated")
      ->type_name("NAME=SIZE,...")
      ->allow_extra_args(false)
      ->excludes(inputs);
  command.add_option("--seed", options.seed, "For everything that is random")
      ->capture_default_str();
  command.add_flag("--json", options.json, "Print one JSON object");
}

ExitStatus dispatch(int argc, char** argv) {
  CLI::App app("Runs models that Stoker compiled.", "stoker");
  app.require_subcommand(1);
  ModelOptions model;

  std::filesystem::path outputs;
  std::vector<std::string> flags;
  CLI::App& run_command = *app.add_subcommand("run", "Run a model once, from files to a file");
  add_model_options(run_command, model);
  run_command.add_option("--outputs", outputs, "The .safetensors file to write, keyed 0, 1, ...")
      ->type_name("FILE")
      ->required();
  run_command.add_option("--flag", flags, "A value for one of the rule's flags; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  run_command.footer(
      "Example:\n  stoker run encoder.stk --weights model.safetensors \\\n"
      "    --inputs in.safetensors --outputs out.safetensors --device sim");

  SampleOptions options;
  CLI::App& verify_command = *app.add_subcommand(
      "verify", "Compare a model with eager PyTorch; weights and inputs not given are random");
  add_sample_options(verify_command, model, options);
  std::filesystem::path reproducer;
  verify_command
      .add_option("--reproducer", reproducer,
                  "Where to write a kernel that differs [default: M-reproducer]")
      ->type_name("DIR");
  verify_command.footer("Example:\n  stoker verify encoder.stk --device sim --shape batch=3,seq=7");

  double seconds = 1;
  CLI::App& bench_command = *app.add_subcommand(
      "bench", "Time a model beside eager PyTorch; weights and inputs not given are random");
  add_sample_options(bench_command, model, options);
  bench_command.add_flag("--cuda-graphs", model.cuda_graphs, "Replay the model from CUDA graphs");
  bench_command.add_option("--seconds", seconds, "How long to measure each shape")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  bench_command.footer(
      "Example:\n  stoker bench encoder.stk --shape batch=1,seq=128 --cuda-graphs");

  // For `stoker doctor`, and not part of the public surface.
  const CLI::App& libtorch_command = *app.add_subcommand("libtorch")->group("");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  if (libtorch_command.parsed()) {
    describe_libtorch();
    return kDone;
  }
  if (reproducer.empty()) reproducer = model.bundle.stem().concat("-reproducer");
  if (verify_command.parsed()) return verify(model, options, reproducer) ? kDone : kFailed;
  bench_command.parsed() ? bench(model, options, seconds) : run(model, flags, outputs);
  return kDone;
}

}  // namespace
}  // namespace stoker::cli

int main(int argc, char** argv) {
  return stoker::cli::report_errors([&] { return stoker::cli::dispatch(argc, argv); });
}

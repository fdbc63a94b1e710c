#include "cli/runner/arguments.h"

#include <fmt/format.h>

#include <charconv>
#include <limits>

#include "artifact/error.h"
#include "cli/command.h"

namespace stoker::cli {
namespace {

constexpr double kMaxSeconds = 3600;

// An option whose value is a number from 0 to `max`.
template <class Number>
void add_number(const Command& command, const std::string& flag, Number* target, Number max,
                const std::string& help) {
  const auto read = [=](const std::string& text) {
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, *target);
    if (error == std::errc() && stop == end && *target >= Number() && *target <= max) return;
    throw UsageError(fmt::format("{} is \"{}\". Give a number from 0 to {}.", flag, text, max));
  };
  command.option(flag, "N", read, fmt::format("{} [default: {}]", help, *target));
}

void add_model_options(const Command& command, ModelOptions& model) {
  command.option("bundle", "M.stk", &model.bundle, "The compiled model, or stoker://NAME:TAG/MODEL")
      .required();
  command.option("--weights", "PATH", &model.weights,
                 "A .safetensors or .pt2 file, or a sharded checkpoint");
  command.option("--device", "DEVICE", &model.device, "cuda, cuda:N, or sim for the simulator")
      .showing_default();
  command.option("--library", "FILE", &model.libraries,
                 "A library of custom operators; may be repeated");
  command.option("--inputs", "FILE", &model.inputs, "A .safetensors file, keyed by input name");
}

void add_sample_options(const Command& command, SampleOptions& options) {
  add_model_options(command, options.model);
  command.option("--shape", "NAME=SIZE,...", &options.shapes,
                 "Sizes for random inputs; may be repeated");
  add_number(command, "--seed", &options.seed, std::numeric_limits<uint64_t>::max(),
             "For everything that is random");
  command.json_flag(&options.json);
}

void add_run_command(const Command& root, const RunnerActions& actions) {
  const Command command =
      root.add("run", "Run a model once, from files to a file",
               "stoker run encoder.stk --weights model.safetensors \\\n"
               "    --inputs in.safetensors --outputs out.safetensors --device sim");
  RunArguments& arguments = command.runs(actions.run);
  add_model_options(command, arguments.model);
  command
      .option("--outputs", "FILE", &arguments.outputs,
              "The .safetensors file to write, keyed 0, 1, ...")
      .required();
  command.option("--flag", "NAME=VALUE", &arguments.flags,
                 "A value for one of the rule's flags; may be repeated");
}

void add_verify_command(const Command& root, const RunnerActions& actions) {
  const Command command =
      root.add("verify", "Compare a model with eager PyTorch, by default on random values",
               "stoker verify encoder.stk --device sim --shape batch=3,seq=7");
  VerifyArguments& arguments = command.runs(actions.verify);
  add_sample_options(command, arguments.samples);
  command.option("--reproducer", "DIR", &arguments.reproducer,
                 "Where to write a kernel that differs [default: M-reproducer]");
}

void add_bench_command(const Command& root, const RunnerActions& actions) {
  const Command command =
      root.add("bench", "Time a model beside eager PyTorch, by default on random values",
               "stoker bench encoder.stk --shape batch=1,seq=128 --cuda-graphs");
  BenchArguments& arguments = command.runs(actions.bench);
  add_sample_options(command, arguments.samples);
  command.flag("--cuda-graphs", &arguments.samples.model.cuda_graphs,
               "Replay the model from CUDA graphs");
  add_number(command, "--seconds", &arguments.seconds, kMaxSeconds,
             "How long to measure each shape");
}

}  // namespace

void add_runner_commands(const Command& root, const RunnerActions& actions) {
  add_run_command(root, actions);
  add_verify_command(root, actions);
  add_bench_command(root, actions);
  // For `stoker doctor`, and not part of the public surface.
  root.add("libtorch", "", "").runs(actions.libtorch);
}

}  // namespace stoker::cli

#include "cli/compile.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <thread>

#include "artifact/error.h"
#include "artifact/file.h"
#include "cli/explain/miss.h"
#include "cli/json_report.h"
#include "cli/kernel_uses.h"
#include "cli/named_sizes.h"
#include "cli/plan_summary.h"
#include "client/cache/open_cache.h"
#include "compiler/capture/tracer/trace_file.h"
#include "compiler/compile.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;

struct CompileArguments {
  std::vector<std::filesystem::path> models;
  std::vector<std::string> architectures;
  std::filesystem::path output;
  std::optional<std::string> cache_url;
  bool no_local_store = false;
  std::vector<std::string> hot_shapes;
  int jobs = 0;  // 0 chooses
  bool explain = false;
  bool json = false;
  bool dump_passes = false;
};

std::vector<compiler::CapturedModel> read_models(const CompileArguments& arguments) {
  std::vector<compiler::CapturedModel> captures;
  for (const fs::path& given : arguments.models) {
    std::set<fs::path> files{given};
    std::error_code ignored;
    if (fs::is_directory(given, ignored)) {
      files.clear();
      for (const fs::directory_entry& entry : fs::directory_iterator(given)) {
        if (entry.path().extension() == ".pt2") files.insert(entry.path());
      }
      if (files.empty())
        throw Error(fmt::format("the folder {} has no .pt2 file in it", given.string()));
    }
    for (const fs::path& file : files) {
      if (fs::equivalent(file, arguments.output, ignored)) {
        throw UsageError(
            fmt::format("the bundle would replace {}. Give -o another name.", file.string()));
      }
      if (file.extension() == ".trace") {
        std::ranges::move(compiler::read_trace_file(file), std::back_inserter(captures));
      } else {
        captures.push_back(compiler::read_pt2(file));
      }
    }
  }
  return captures;
}

void show_progress(size_t done, size_t count) {
  constexpr size_t kWidth = 30;
  const std::string bar(kWidth * done / count, '#');
  fmt::print(
      stderr, "\r\033[K{}",
      done == count ? "" : fmt::format("[{:<{}}] {} of {} kernels", bar, kWidth, done, count));
}

compiler::CompileOptions options_from(const CompileArguments& arguments) {
  compiler::CompileOptions options{
      .architectures =
          artifact::parse_architectures(fmt::to_string(fmt::join(arguments.architectures, ","))),
      .jobs = arguments.jobs > 0
                  ? arguments.jobs
                  : std::max<int>(static_cast<int>(std::thread::hardware_concurrency()), 1)};
  for (const std::string& text : arguments.hot_shapes) {
    options.hot_shapes.push_back(parse_named_sizes("--hot-shape", text));
  }
  if (isatty(STDERR_FILENO)) options.progress = show_progress;
  if (arguments.dump_passes) {
    options.observer = [](std::string_view pass, const std::string& listing) {
      fmt::print(stderr, "== after {} ==\n{}", pass, listing);
    };
  }
  return options;
}

artifact::ModelNote note_of(const compiler::Compilation& result, const fs::path& output) {
  constexpr size_t kMaxLines = 40;
  constexpr size_t kMaxLineBytes = 500;
  const artifact::Bundle& bundle = result.bundle;
  // The general variant's, which `--explain` compares with.
  const size_t general = &general_variant(bundle) - bundle.variants.data();
  artifact::ModelNote note{.key = result.model_keys[general * bundle.architectures.size()],
                           .name = bundle.target.empty() ? output.stem().string() : bundle.target,
                           .kernels = bundle.kernels.size(),
                           .guards = describe_guards(general_variant(bundle).signature)};
  for (const artifact::Architecture& architecture : bundle.architectures) {
    note.architectures.push_back(architecture.name());
  }
  if (const size_t count = note.guards.size(); count > kMaxLines) {
    note.guards.resize(kMaxLines);
    note.guards.push_back(fmt::format("and {} more", count - kMaxLines));
  }
  for (std::string& line : note.guards) line.resize(std::min(line.size(), kMaxLineBytes));
  return note;
}

void compile(const CompileArguments& arguments) {
  const compiler::CompileOptions options = options_from(arguments);
  client::CacheSettings settings = client::CacheSettings::from_environment();
  if (arguments.cache_url) settings.url = arguments.cache_url;
  if (arguments.no_local_store) settings.directory.reset();
  bool has_warned = false;
  const auto warn = [&](const std::string& warning) {
    fmt::print(stderr, "stoker: warning: {}\n", warning);
    has_warned = true;
  };
  const auto cache = client::open_cache(settings, warn);

  const compiler::Compilation result = compiler::compile(read_models(arguments), options, *cache);
  artifact::write_file(arguments.output, encode_bundle(result.bundle));
  cache->describe([&] { return note_of(result, arguments.output); });

  fmt::print(stderr, "{} for {}: {}, {} compiled, {} from cache\n",
             arguments.output.filename().string(), to_string(options.architectures),
             counted(result.kernels, "kernel"), result.compiled, result.kernels - result.compiled);
  if (const auto fallbacks = summarize(general_variant(result.bundle)).fallbacks;
      !fallbacks.empty()) {
    fmt::print(stderr, "Not fused, and run by ATen: {}\n",
               fmt::join(std::views::keys(fallbacks), ", "));
  }
  std::optional<MissExplanation> explanation;
  if (arguments.explain) {
    // A cache that is in trouble has had its one warning.
    explanation = explain_miss(result, note_of(result, arguments.output), settings,
                               [&](const std::string& warning) {
                                 if (!has_warned) warn(warning);
                               });
  }
  if (arguments.json) {
    fmt::print("{}\n", json_report(result, explanation));
  } else if (explanation) {
    print_explanation(*explanation, result);
  }
}

}  // namespace

void add_compile_command(const Command& root) {
  const Command command = root.add("compile", "Compile an exported model into a bundle",
                                   "stoker compile encoder.pt2 --arch sm_80,sm_90 -o encoder.stk");
  CompileArguments& arguments = command.runs(compile);
  command
      .option("model", "M.pt2", &arguments.models,
              "What torch.export.save wrote; several, or a folder of them, become variants")
      .required();
  command
      .option("--arch", "sm_80,sm_90", &arguments.architectures,
              "The GPU architectures to build for")
      .required();
  command.option("-o,--output", "M.stk", &arguments.output, "The bundle to write").required();
  command.cache_option(&arguments.cache_url);
  command.flag("--no-local-store", &arguments.no_local_store,
               "Neither read nor write $STOKER_CACHE_DIR");
  command.option("--hot-shape", "NAME=SIZE,...", &arguments.hot_shapes,
                 "Add a variant for fixed sizes; may be repeated");
  command
      .option("-j,--jobs", "", &arguments.jobs,
              "Kernels to compile at once [default: one for each core]")
      .within(1, 1024);
  command.flag("--explain", &arguments.explain,
               "Say how the model differs from the nearest one that is cached");
  command.json_flag(&arguments.json);
  // For work on the compiler, and not part of the public surface.
  command.flag("--dump-passes", &arguments.dump_passes, "").hidden();
}

}  // namespace stoker::cli

#include "client/release/prewarm.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/release/commands.h"
#include "cli/release/report.h"

namespace stoker::cli {
namespace {

using artifact::ReleaseReference;
using nlohmann::json;

struct PrewarmArguments : ReleaseArguments {
  std::vector<std::string> architectures;
  std::string device = "cuda";
};

client::NodeGpus gpus_of(const PrewarmArguments& arguments) {
  if (!arguments.architectures.empty()) {
    return client::find_gpus(
        arguments.device,
        artifact::parse_architectures(fmt::to_string(fmt::join(arguments.architectures, ","))));
  }
  client::NodeGpus node = client::find_gpus(arguments.device);
  if (node.gpus.empty()) {
    warn(node.no_driver + " Fetching every architecture; --arch would name this node's.");
  }
  return node;
}

json report_of(const client::Gpu& gpu) {
  json report = {{"architecture", gpu.architecture.name()},
                 {"is_present", gpu.ordinal.has_value()}};
  if (gpu.ordinal) {
    report.update({{"name", gpu.name},
                   {"driver_version", gpu.driver_version},
                   {"is_simulated", gpu.is_simulated}});
  }
  return report;
}

std::string describe_proof(const std::vector<client::Gpu>& gpus) {
  if (gpus.empty()) return "No kernel was loaded, as there is no GPU.\n";
  std::string lines;
  for (const client::Gpu& gpu : gpus) {
    lines += gpu.ordinal
                 ? fmt::format("Every kernel loads on GPU {}, {}.\n", *gpu.ordinal, gpu.name)
                 : fmt::format("No kernel was loaded for {}, as no such GPU is here.\n",
                               gpu.architecture.name());
  }
  return lines;
}

// What a tag meant before it moved stays pinned too, so that moving it back fetches nothing.
client::Prewarmed prewarm_keeping_previous(const ReleaseReference& reference,
                                           const client::CacheSettings& settings,
                                           const std::vector<client::Gpu>& gpus) {
  const artifact::LocalReleases local = client::local_releases(settings);
  ReleaseReference previous = client::qualified(reference, settings);
  if (!previous.tag.empty()) previous.digest = local.resolve(previous);
  ProgressBar bar;
  client::Prewarmed result =
      client::prewarm(reference, settings, {.gpus = gpus, .on_progress = bar.callback()});
  if (previous.digest && previous != result.reference) local.pin({"rollback", previous});
  return result;
}

void prewarm(const PrewarmArguments& arguments) try {
  const ReleaseReference reference = ReleaseReference::parse(arguments.reference);
  const client::CacheSettings settings = arguments.settings();
  const std::vector<client::Gpu> gpus = gpus_of(arguments).gpus;
  const client::Prewarmed result = prewarm_keeping_previous(reference, settings, gpus);

  const char* const state = result.is_verified ? "verified" : "fetched";
  fmt::print(stderr, "{}: downloaded {}\n{}", fmt::join(result.models, ", "),
             describe(result.transferred), describe_proof(gpus));
  if (!arguments.json) return fmt::print("{} {}\n", state, short_text(result.reference));
  json report = cli::report_of(result.reference, result.transferred);
  report.update({{"state", state}, {"models", result.models}, {"gpus", json::array()}});
  for (const client::Gpu& gpu : gpus) report["gpus"].push_back(report_of(gpu));
  print_json(report);
} catch (const UsageError&) {
  throw;
} catch (const std::runtime_error& error) {
  if (arguments.json) {
    print_json({{"state", "failed"},
                {"reason", name_of(client::failure_of(error))},
                {"message", error.what()}});
  }
  throw;
}

}  // namespace

void add_prewarm_command(const Command& root) {
  const Command command =
      root.add("prewarm", "Make this node hold a release, so that it loads with no network",
               "stoker prewarm search:v42 --cache http://127.0.0.1:7878");
  PrewarmArguments& arguments = command.runs(prewarm);
  command.option("release", "NAME:TAG", &arguments.reference, "Or NAME@sha256:DIGEST").required();
  command.option("--arch", "sm_80,sm_90", &arguments.architectures,
                 "The GPUs to fetch for [default: this node's]");
  command.option("--device", "DEVICE", &arguments.device, "cuda, or sim for the simulator")
      .showing_default();
  arguments.add_flags_to(command);
}

}  // namespace stoker::cli

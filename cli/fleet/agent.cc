// `stoker agent`, and the hidden `stoker agent-job` that it runs for each prewarm.
#include "client/agent/agent.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <thread>

#include "artifact/store/settings_text.h"
#include "cli/fleet/commands.h"
#include "cli/fleet/flags.h"
#include "cli/serve/daemon_signals.h"
#include "client/agent/job.h"

namespace stoker::cli {
namespace {

namespace fleet = artifact::fleet;

constexpr const char* kJobCommand = "agent-job";

struct JobArguments {
  std::optional<std::string> url;
  std::string device = "cuda";
  std::vector<std::string> architectures;
  std::optional<std::string> max_size;
  std::optional<std::string> release;
};

struct AgentArguments : JobArguments {
  std::optional<std::string> name;
  std::vector<std::string> labels;
  std::string stall_time = "5m";
};

void add_job_options(const Command& command, JobArguments& arguments) {
  command.cache_option(&arguments.url);
  command.option("--max-size", "SIZE", &arguments.max_size,
                 "The most that the local store may hold [default: what the disk does]");
  command.option("--arch", "sm_80,sm_90", &arguments.architectures,
                 "Fetch for these, in place of the GPUs that it finds");
  command.option("--device", "cuda|sim", &arguments.device, "What to load the kernels on")
      .showing_default();
}

client::Job job_of(const JobArguments& arguments) {
  if (arguments.device != "cuda" && arguments.device != "sim") {
    throw UsageError("--device: '" + arguments.device + "' is neither cuda nor sim.");
  }
  client::Job job{.device = arguments.device};
  if (!arguments.architectures.empty()) {
    job.architectures = parse_flag("--arch", artifact::parse_architectures,
                                   fmt::to_string(fmt::join(arguments.architectures, ",")));
  }
  if (arguments.max_size) {
    job.disk_limit = parse_flag("--max-size", artifact::parse_size, *arguments.max_size);
  }
  if (arguments.release) job.release = artifact::ReleaseReference::parse(*arguments.release);
  return job;
}

std::vector<std::string> job_command(const JobArguments& arguments) {
  const client::Job job = job_of(arguments);
  std::vector<std::string> words{kJobCommand, "--device=" + job.device};
  if (arguments.url) words.push_back("--cache=" + *arguments.url);
  if (job.disk_limit) words.push_back(fmt::format("--max-size={}", *job.disk_limit));
  for (const artifact::Architecture& architecture : job.architectures) {
    words.push_back("--arch=" + architecture.name());
  }
  return words;
}

void run_job(const JobArguments& arguments) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Nothing else may write to the agent's pipe, or keep it open: neither a driver nor a compiler.
  const int pipe = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  client::run_job(job_of(arguments), client::CacheSettings::from_environment(arguments.url),
                  [pipe](const fleet::Inventory& inventory) {
                    // The agent may have died before the line above.
                    if (dprintf(pipe, "%s\n", encode(inventory).c_str()) < 0) _exit(1);
                  });
}

std::string host_name() {
  utsname host{};
  uname(&host);
  return host.nodename;
}

void run_agent(const AgentArguments& arguments) {
  const client::AgentSettings settings{
      .name = arguments.name.value_or(host_name()),
      .labels = parse_flag("--label", fleet::parse_labels, arguments.labels),
      .cache = client::CacheSettings::from_environment(arguments.url),
      .job_command = job_command(arguments),
      .stall_time = parse_flag("--stall-time", artifact::parse_duration, arguments.stall_time)};
  parse_flag("--name", fleet::check_node_name, settings.name);

  const DaemonSignals signals;
  const std::stop_source stop;
  // Detached, because nothing but a signal ends its wait.
  std::thread([signals, stop] {
    while (signals.wait() == SIGHUP) {
    }
    stop.request_stop();
  }).detach();
  client::run_agent(
      settings, [](const std::string& line) { std::fputs((line + "\n").c_str(), stderr); },
      stop.get_token());
}

}  // namespace

void add_agent_command(const Command& root) {
  const Command command =
      root.add("agent", "Keep this node prewarmed with what the server orders",
               "stoker agent --cache https://cache.example:7878 --label pool=search");
  AgentArguments& arguments = command.runs(run_agent);
  command.option("--name", "NAME", &arguments.name, "The node's [default: its host name]");
  command.option("--label", "KEY=VALUE", &arguments.labels, "For selectors; may be repeated");
  command.option("--stall-time", "TIME", &arguments.stall_time, "For tests").hidden();
  add_job_options(command, arguments);

  const Command job = root.add(kJobCommand, "", "");
  JobArguments& job_arguments = job.runs(run_job);
  job.option("release", "", &job_arguments.release, "");
  add_job_options(job, job_arguments);
}

}  // namespace stoker::cli

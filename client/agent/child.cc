#include "client/agent/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>
#include <thread>

#include "artifact/error.h"

namespace stoker::client {
namespace {

constexpr std::chrono::seconds kTimeToDie{2};

[[noreturn]] void fail_to_start(int code) {
  throw Error("cannot start a process: " + std::generic_category().message(code));
}

}  // namespace

Child::Child(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "stoker");
  std::vector<char*> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(), [](std::string& word) { return word.data(); });

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to_start(errno);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  // That is this very version, even after an upgrade has replaced its file.
  const int code = posix_spawn(&pid_, "/proc/self/exe", &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  output_ = ends[0];
  if (code == 0) return;
  close(output_);
  fail_to_start(code);
}

Child::~Child() {
  close(output_);
  if (has_ended()) return;
  kill(pid_, SIGKILL);
  reap_by(Clock::now() + kTimeToDie);
}

std::string Child::follow(Clock::time_point deadline, const std::stop_token& stop) {
  bool is_open = true;
  {
    // Gone before `reap_by` frees the ID for another process.
    const std::stop_callback killer(stop, [this] { kill(pid_, SIGKILL); });
    is_open = read_until(deadline);
  }
  if (!is_open) reap_by(deadline, stop);
  const size_t end = unread_.rfind('\n');
  if (end == std::string::npos) return "";
  const std::string lines = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return lines.substr(lines.rfind('\n') + 1);
}

std::string Child::trouble() const {
  if (WIFSIGNALED(status_)) return "was killed by signal " + std::to_string(WTERMSIG(status_));
  return status_ == 0 ? "" : "exited with status " + std::to_string(WEXITSTATUS(status_));
}

bool Child::read_until(Clock::time_point deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd watched{.fd = output_, .events = POLLIN};
    if (poll(&watched, 1, static_cast<int>(std::max<int64_t>(left.count(), 0))) <= 0) return true;
    std::array<char, 4096> chunk{};
    const ssize_t count = read(output_, chunk.data(), chunk.size());
    if (count <= 0) return false;
    unread_.append(chunk.data(), count);
  }
}

void Child::reap_by(Clock::time_point deadline, const std::stop_token& stop) {
  while (waitpid(pid_, &status_, WNOHANG) == 0) {
    if (Clock::now() >= deadline || stop.stop_requested()) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  pid_ = 0;
}

}  // namespace stoker::client

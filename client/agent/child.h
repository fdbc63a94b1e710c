#pragma once

#include <sys/types.h>

#include <chrono>
#include <stop_token>
#include <string>
#include <vector>

namespace stoker::client {

// This program, run again with other arguments, and the lines that it prints.
class Child {
 public:
  using Clock = std::chrono::steady_clock;

  // Throws `Error` if it cannot be started.
  explicit Child(std::vector<std::string> arguments);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  // Kills it, if need be. One that is stuck inside a driver may not die, and is left behind.
  ~Child();

  // Returns at the deadline, or when it has ended, with the last whole line since the call before.
  // `stop` kills it.
  std::string follow(Clock::time_point deadline, const std::stop_token& stop);

  bool has_ended() const { return pid_ == 0; }
  // Once it has ended: how, such as "was killed by signal 9". Empty if it exited with 0.
  std::string trouble() const;

 private:
  // Returns false at the end of the output.
  bool read_until(Clock::time_point deadline);
  void reap_by(Clock::time_point deadline, const std::stop_token& stop = {});

  pid_t pid_ = 0;
  int output_ = -1;
  int status_ = 0;
  std::string unread_;
};

}  // namespace stoker::client

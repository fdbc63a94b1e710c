#pragma once

#include <set>
#include <string>

#include "cli/fleet/gate.h"

namespace stoker::cli {

// Tells of a wait on standard error: each kind of trouble once, and a line of progress. On a
// terminal that line is redrawn, and in a log it is repeated when it changes.
class LiveProgress {
 public:
  LiveProgress();
  LiveProgress(const LiveProgress&) = delete;
  LiveProgress& operator=(const LiveProgress&) = delete;
  ~LiveProgress() { erase_line(); }

  void show(const Tally& tally);
  void warn(const std::string& text);

 private:
  void erase_line() const;

  const bool is_terminal_;
  std::string last_line_;
  std::chrono::steady_clock::time_point next_line_;
  std::set<std::string> warnings_;
  std::set<std::string> troubles_;
};

// The nodes that are not ready, with their reasons, and what would help.
std::string verdict_as_text(const Verdict& verdict);
std::string verdict_as_json(const Verdict& verdict, const Goal& goal, bool has_waited);

}  // namespace stoker::cli

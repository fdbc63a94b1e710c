#pragma once

#include <string>
#include <vector>

namespace stoker::artifact {

struct Outcome {
  bool succeeded = false;
  std::string output;  // both streams, or why the program did not start
};

// Runs a program, which is looked up on PATH, with no input, and waits for it. Thread-safe.
Outcome run_program(std::vector<std::string> command);

}  // namespace stoker::artifact

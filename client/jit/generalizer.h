#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "artifact/bundle.h"
#include "compiler/capture/tracer/trace.h"

namespace stoker::client {

// Decides which graph a jitted function runs at a new shape. A graph with symbolic sizes is only a
// guess, so it is taken only where it equals the trace at that very shape.
//
// A point lists every size of every input, and a symbol is a position in it.
class Generalizer {
 public:
  // Compiles a graph, and gives its plan. The graphs are numbered in the order that this succeeds.
  using Compile = std::function<const artifact::Program&(artifact::Variant)>;

  static constexpr size_t kMaxPrograms = 64;

  // The shapes to trace with. Each input's first size is a symbol, and so is any that has varied.
  std::vector<artifact::Shape> shapes_for(const std::vector<std::vector<int64_t>>& sizes);

  // The number of a program that is right at the trace's point. Throws `Error` at the limit.
  size_t program_for(const compiler::Trace& trace, const Compile& compile);

  size_t program_count() const { return program_count_; }

 private:
  struct Compiled {
    artifact::Program graph;
    std::vector<artifact::Expr> checks;  // what the compiler assumed of the sizes
    size_t number = 0;

    bool runs(const compiler::Sample& sample) const;
  };
  // Traces with one outline.
  struct Family {
    std::deque<compiler::Sample> recent;
    std::vector<Compiled> compiled;
  };

  static std::optional<artifact::Program> guess(const Family& family, const compiler::Trace& trace);
  const Compiled& add(Family& family, artifact::Program graph, const Compile& compile);

  std::map<std::vector<size_t>, std::deque<compiler::Point>> recent_points_;  // by ranks
  std::map<std::string, Family> families_;
  size_t program_count_ = 0;
};

}  // namespace stoker::client

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "artifact/dtype.h"

namespace stoker::cli {

// How one tensor of ours compares with eager's. Errors are the largest over the elements.
struct Comparison {
  std::string name;  // "output 0", "input cache", "state steps"
  std::string type;
  double error = 0;        // ours against float64
  double eager_error = 0;  // eager's in the same type, against float64
  std::string problem;     // empty if it matches
};

// The floor of the tolerance, as a share of an element's magnitude or of the median one.
double tolerance_floor(artifact::DType dtype);

// Applies the criterion that docs/runtime.md states to the elements of a floating tensor.
Comparison compare_floats(std::span<const double> actual, std::span<const double> eager,
                          std::span<const double> exact, artifact::DType dtype);

// Where a wrong result starts.
struct Diagnosis {
  struct Kernel {
    std::string name;
    std::vector<std::string> operators;  // "aten.relu.default at model.py:7"
  };

  // The first whose result differs, after those that feed it and have no counterpart in eager.
  std::vector<Kernel> kernels;
  std::string problem;
  std::string reproducer;  // the command that runs it
  std::string note;        // why there is no kernel, or no reproducer
};

struct CaseReport {
  std::string shape;  // "batch=3,seq=7"
  std::string note;
  std::vector<Comparison> comparisons;
  std::optional<Diagnosis> diagnosis;

  bool matches() const;
};

std::string to_text(const CaseReport& report);
std::string to_json(std::span<const CaseReport> reports, const std::string& device);

}  // namespace stoker::cli

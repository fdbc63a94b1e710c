#include "cli/runner/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace stoker::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr double kEagerErrorFactor = 4;

double median_magnitude(std::span<const double> values) {
  std::vector<double> magnitudes;
  for (const double value : values) {
    if (std::isfinite(value)) magnitudes.push_back(std::abs(value));
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 2;
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

bool identical(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

std::string to_text(const Diagnosis& diagnosis) {
  std::string text;
  const auto describe = [&](std::string_view role, const Diagnosis::Kernel& kernel) {
    text += fmt::format("  {} {}, which computes:\n", role, kernel.name);
    for (const std::string& op : kernel.operators) text += fmt::format("    {}\n", op);
  };
  if (!diagnosis.kernels.empty()) {
    describe("The first kernel that differs is", diagnosis.kernels.back());
    text += fmt::format("  Of its result, {}.\n", diagnosis.problem);
    for (const auto& kernel : std::span(diagnosis.kernels).first(diagnosis.kernels.size() - 1)) {
      describe("Eager has nothing to compare with what it reads from", kernel);
    }
  }
  if (!diagnosis.note.empty()) text += fmt::format("  {}\n", diagnosis.note);
  if (!diagnosis.reproducer.empty()) {
    text += fmt::format(
        "  This is Stoker's fault. Please report it, with the files of this reproducer, which "
        "hold\n"
        "  some of your model's values:\n    {}\n",
        diagnosis.reproducer);
  }
  return text;
}

Json to_json(const Diagnosis& diagnosis) {
  Json kernels = Json::array();
  for (const auto& [name, operators] : diagnosis.kernels) {
    kernels.push_back({{"name", name}, {"operators", operators}});
  }
  return {{"kernels", kernels},
          {"problem", diagnosis.problem},
          {"reproducer", diagnosis.reproducer},
          {"note", diagnosis.note}};
}

}  // namespace

double tolerance_floor(artifact::DType dtype) {
  using enum artifact::DType;
  if (dtype == kFloat64 || dtype == kComplex128) return 0x1p-40;
  if (dtype == kFloat16) return 0x1p-10;
  if (dtype == kBFloat16) return 0x1p-7;
  return 0x1p-20;
}

Comparison compare_floats(std::span<const double> actual, std::span<const double> eager,
                          std::span<const double> exact, artifact::DType dtype) {
  Comparison result;
  for (size_t i = 0; i < exact.size(); ++i) {
    const double error = std::abs(eager[i] - exact[i]);
    if (std::isfinite(error)) result.eager_error = std::max(result.eager_error, error);
  }

  // The median, since one masked score of -3e38 would make the largest meaningless.
  const double typical = median_magnitude(exact);
  size_t wrong = 0;
  size_t first_wrong = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    bool good = identical(actual[i], eager[i]);
    const double target = std::isfinite(exact[i]) ? exact[i] : eager[i];
    if (const double error = std::abs(actual[i] - target); std::isfinite(error)) {
      result.error = std::max(result.error, error);
      // A NaN or an infinity of eager's must be ours too, whatever float64 gives.
      good |= std::isfinite(eager[i]) &&
              error <= kEagerErrorFactor * result.eager_error +
                           tolerance_floor(dtype) * std::max(std::abs(target), typical);
    }
    if (!good && wrong++ == 0) first_wrong = i;
  }
  if (wrong > 0) {
    result.problem = fmt::format(
        "{} of {} elements are wrong; element {} is {:.9g}, but {:.9g} in eager and {:.9g} in "
        "float64",
        wrong, exact.size(), first_wrong, actual[first_wrong], eager[first_wrong],
        exact[first_wrong]);
  }
  return result;
}

bool CaseReport::matches() const {
  return std::ranges::all_of(comparisons, [](const Comparison& c) { return c.problem.empty(); });
}

std::string to_text(const CaseReport& report) {
  std::string text = (report.shape.empty() ? "fixed sizes" : report.shape) + "\n";
  if (!report.note.empty()) text += fmt::format("  note: {}\n", report.note);
  for (const auto& [name, type, error, eager_error, problem] : report.comparisons) {
    text += fmt::format("  {:<10} {:<24} error {:.2e}  eager's {:.2e}  {}\n", name, type, error,
                        eager_error, problem.empty() ? "ok" : "WRONG: " + problem);
  }
  return report.diagnosis ? text + to_text(*report.diagnosis) : text;
}

std::string to_json(std::span<const CaseReport> reports, const std::string& device) {
  Json cases = Json::array();
  for (const CaseReport& report : reports) {
    Json tensors = Json::array();
    for (const auto& [name, type, error, eager_error, problem] : report.comparisons) {
      tensors.push_back({{"name", name},
                         {"type", type},
                         {"matches", problem.empty()},
                         {"error", error},
                         {"eager_error", eager_error},
                         {"problem", problem}});
    }
    cases.push_back({{"shape", report.shape},
                     {"matches", report.matches()},
                     {"note", report.note},
                     {"tensors", tensors}});
    if (report.diagnosis) cases.back()["diagnosis"] = to_json(*report.diagnosis);
  }
  const Json json = {{"matches", std::ranges::all_of(reports, &CaseReport::matches)},
                     {"device", device},
                     {"cases", cases}};
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace stoker::cli

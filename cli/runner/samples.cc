#include "cli/runner/samples.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <set>

namespace stoker::cli {
namespace {

using artifact::BufferId;
using artifact::DType;
using artifact::GivenTensor;

constexpr int64_t kDefaultIntegerLimit = 8;

bool is_integer(DType dtype) {
  return dtype <= DType::kInt64 || (dtype >= DType::kUInt16 && dtype <= DType::kUInt64);
}

bool mentions(std::string_view name, std::string_view word) {
  return name.find(word) != std::string_view::npos;
}

size_t element_count(const GivenTensor& type) {
  return std::reduce(type.sizes.begin(), type.sizes.end(), size_t{1}, std::multiplies());
}

template <class Distribution>
std::vector<double> draw(const GivenTensor& type, Distribution distribution,
                         std::mt19937_64& random) {
  std::vector<double> values(element_count(type));
  for (double& value : values) value = static_cast<double>(distribution(random));
  return values;
}

std::vector<double> padded_mask(const GivenTensor& type, std::mt19937_64& random) {
  std::vector<double> values(element_count(type), 1);
  const size_t length = type.sizes.back();
  // The first row stays whole, as in a batch that was padded to its longest text.
  for (size_t start = length; start < values.size(); start += length) {
    for (size_t i = 1 + random() % length; i < length; ++i) values[start + i] = 0;
  }
  return values;
}

std::optional<int64_t> fewest_rows_reached(const artifact::Program& graph, BufferId input) {
  std::set<BufferId> reached = {input};
  std::optional<int64_t> fewest;
  for (const artifact::Step& step : graph.steps) {
    const auto* call = std::get_if<artifact::Call>(&step);
    bool reads = false;
    for_each_buffer(step, [&](BufferId buffer) { reads |= reached.contains(buffer); });
    if (!call || !reads) continue;
    for (const artifact::Result& result : call->results) {
      const auto* made = std::get_if<artifact::BufferResult>(&result);
      const DType dtype = made ? graph.buffers[made->buffer].type.dtype : DType::kBool;
      if (is_integer(dtype) && dtype != DType::kBool) reached.insert(made->buffer);
    }
    if (call->op != "aten.embedding.default") continue;
    for (const auto& [name, value, written] : call->arguments) {
      const auto* table = value.as<artifact::TensorRef>();
      if (name != "weight" || !table) continue;
      const auto rows = graph.buffers[table->buffer].type.shape.at(0).as_constant();
      if (rows) fewest = std::min(*rows, fewest.value_or(*rows));
    }
  }
  return fewest;
}

}  // namespace

std::vector<int64_t> index_limits(const artifact::Variant& variant) {
  std::vector<int64_t> limits;
  BufferId buffer = 0;
  for (const artifact::Input& input : variant.signature.inputs) {
    const bool is_tensor = std::holds_alternative<artifact::TensorType>(input.expected);
    const auto rows = is_tensor ? fewest_rows_reached(variant.graph, buffer++) : std::nullopt;
    limits.push_back(rows.value_or(kDefaultIntegerLimit));
  }
  return limits;
}

std::vector<double> sample_input(std::string_view name, const GivenTensor& type,
                                 IntegerRange integers, std::mt19937_64& random) {
  if (mentions(name, "mask") && !type.sizes.empty()) return padded_mask(type, random);
  if (type.dtype == DType::kBool) return draw(type, std::bernoulli_distribution(), random);
  if (!is_integer(type.dtype)) return draw(type, std::normal_distribution(), random);
  if (mentions(name, "position") && !type.sizes.empty()) {
    std::vector<double> values(element_count(type));
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<double>(i % type.sizes.back());
    }
    return values;
  }
  const int64_t max = std::max<int64_t>(integers.limit - 1, 0);
  return draw(type, std::uniform_int_distribution(std::min(integers.min, max), max), random);
}

std::vector<double> sample_weight(std::string_view name, const GivenTensor& type,
                                  std::mt19937_64& random) {
  // An integer weight is an index or a count, for which zero is safe. A bool one is a mask.
  if (is_integer(type.dtype)) {
    return std::vector<double>(element_count(type), type.dtype == DType::kBool ? 1 : 0);
  }
  const bool is_scale = type.sizes.size() <= 1 && name.ends_with("weight");
  if (is_scale || name.ends_with("var") || name.ends_with("variance")) {
    return draw(type, std::uniform_real_distribution(0.5, 1.5), random);
  }
  double bound = 0.5;
  if (type.sizes.size() > 1 && element_count(type) > 0) {
    const size_t fan_in = element_count(type) / type.sizes[0];
    bound = std::sqrt(3 / static_cast<double>(fan_in));
  }
  return draw(type, std::uniform_real_distribution(-bound, bound), random);
}

}  // namespace stoker::cli

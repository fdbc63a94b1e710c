// Values and arguments. Nodes are read in the other graph_reader files.
#include "compiler/capture/graph_reader.h"

#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/json_text.h"
#include "artifact/pt2_archive.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::choice_in;
using artifact::Expr;
using artifact::integer_in;
using artifact::list_in;
using artifact::Marker;
using Json = nlohmann::json;

constexpr int kStridedLayoutCode = 7;
constexpr size_t kMaxRank = 64;

double read_float(const Json& number) {
  using Limits = std::numeric_limits<double>;
  if (number == "Infinity") return Limits::infinity();
  if (number == "-Infinity") return -Limits::infinity();
  return number == "NaN" ? Limits::quiet_NaN() : number.get<double>();
}

Marker read_layout(const Json& code) {
  if (code != kStridedLayoutCode) throw Error("sparse and MKL-DNN tensors are not supported");
  return Marker::kStridedLayout;
}

Marker read_memory_format(const Json& code) {
  constexpr Marker kByCode[] = {Marker::kNone, Marker::kContiguousFormat, Marker::kChannelsLast,
                                Marker::kChannelsLast3d, Marker::kPreserveFormat};
  const auto index = static_cast<uint64_t>(integer_in(code));
  if (index >= std::size(kByCode)) throw Error("a memory format is unknown");
  return kByCode[index];
}

// The kind of a list's items, or empty if they carry their own.
const std::map<std::string, std::string> kListKinds = {
    {"as_tensors", "as_tensor"},
    {"as_ints", "as_int"},
    {"as_floats", "as_float"},
    {"as_strings", "as_string"},
    {"as_bools", "as_bool"},
    {"as_sym_ints", "as_sym_int"},
    {"as_sym_bools", "as_sym_bool"},
    {"as_sym_floats", "as_sym_float"},
    {"as_int_lists", "as_ints"},
    {"as_float_lists", "as_floats"},
    {"as_nested_tensors", "as_tensors"},
    {"as_optional_tensors", "as_optional_tensor"},
};

}  // namespace

std::string name_in(const Json& argument) {
  const Json& value = choice_in(argument).second;
  if (!value.is_object()) return "";
  return value.value("name", value.value("as_name", ""));
}

Expr GraphReader::read_size(const Json& size) {
  const auto [kind, value] = choice_in(size);
  if (kind == "as_expr") return context_.symbols.parse(value.at("expr_str"));
  return kind == "as_bool" ? value.get<bool>() : integer_in(value);
}

artifact::TensorType GraphReader::type_of(const std::string& name) {
  const Json& meta = graph_.at("tensor_values").at(name);
  read_layout(meta.at("layout"));
  artifact::TensorType type{artifact::dtype_from_export_code(integer_in(meta.at("dtype"))), {}};
  if (meta.at("sizes").size() > kMaxRank) throw Error("a tensor has more than 64 dimensions");
  for (const Json& size : list_in(meta.at("sizes"))) {
    if (type.shape.emplace_back(read_size(size)).as_constant().value_or(0) < 0) {
      throw Error("a tensor has a negative size");
    }
  }
  return type;
}

artifact::BufferId GraphReader::add_buffer(artifact::TensorType type) {
  artifact::Shape strides = contiguous_strides(type.shape);
  program_.buffers.push_back({std::move(type), std::move(strides)});
  return static_cast<artifact::BufferId>(program_.buffers.size() - 1);
}

artifact::BufferId GraphReader::add_tensor(const std::string& name) {
  const artifact::BufferId id = add_buffer(type_of(name));
  artifact::Buffer& buffer = program_.buffers[id];
  SymbolTable& symbols = context_.symbols;
  for (const Expr& size : buffer.type.shape) {
    if (size.as_symbol() && !symbols.unbound_in(size).empty()) {
      symbols.bind(*size.as_symbol());
      pending_checks_.push_back(symbols.in_range(*size.as_symbol()));
    }
  }
  for (const Expr& size : buffer.type.shape) symbols.known(size);

  const Json& strides = graph_.at("tensor_values").at(name).at("strides");
  for (size_t axis = 0; axis < buffer.strides.size(); ++axis) {
    const Expr stride = read_size(strides.at(axis));
    if (symbols.unbound_in(stride).empty()) buffer.strides[axis] = stride;
  }
  set(name, {artifact::TensorRef{id, {}}});
  return id;
}

const Argument& GraphReader::value_named(const std::string& name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) throw Error("the value " + name + " is used before it is defined");
  return found->second;
}

// The export records each size as an expression, so the nodes that compute sizes need no steps.
Argument GraphReader::read_symbolic(const char* table, const Json& argument) {
  if (!argument.contains("as_name")) return read_argument(argument);
  const Json& recorded = graph_.at(table).at(argument.at("as_name").get<std::string>());
  const Expr value = context_.symbols.known(read_size(recorded));
  return table == std::string_view("sym_bool_values") ? Argument{artifact::Condition{value}}
                                                      : Argument{value};
}

Argument GraphReader::read_argument(const Json& argument) {
  const auto [kind, value] = choice_in(argument);
  if (kind == "as_tensor") return value_named(value.at("name"));
  if (kind == "as_none") return {Marker::kNone};
  if (kind == "as_int") return {Expr(integer_in(value))};
  if (kind == "as_float") return {read_float(value)};
  if (kind == "as_bool") return {artifact::Condition{value.get<bool>()}};
  if (kind == "as_string") return {value.get<std::string>()};
  if (kind == "as_scalar_type") return {artifact::dtype_from_export_code(integer_in(value))};
  if (kind == "as_device") return {Marker::kModelDevice};
  if (kind == "as_layout") return {read_layout(value)};
  if (kind == "as_memory_format") return {read_memory_format(value)};
  if (kind == "as_optional_tensor") return read_argument(value);
  if (kind == "as_sym_int") return read_symbolic("sym_int_values", value);
  if (kind == "as_sym_bool") return read_symbolic("sym_bool_values", value);
  if (kind == "as_sym_float") {
    return value.contains("as_name") ? value_named(value.at("as_name")) : read_argument(value);
  }
  const auto list_kind = kListKinds.find(kind);
  if (list_kind == kListKinds.end()) {
    throw Error(kind == "as_complex"
                    ? "complex numbers are not supported as arguments. Make it a tensor of rank 0."
                    : "an argument of the kind " + kind + " is not supported");
  }
  Argument::List list;
  for (const Json& item : list_in(value))
    list.push_back(read_argument({{list_kind->second, item}}));
  return {std::move(list)};
}

}  // namespace stoker::compiler

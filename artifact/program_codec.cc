#include "artifact/program_codec.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/expr_text.h"
#include "artifact/json_text.h"

namespace stoker::artifact {
namespace {

using Json = nlohmann::json;

// The two tables below are the format: reading and writing are both derived from them.

// A struct is the list of these fields, or the field itself if there is one.
template <class T>
constexpr std::nullptr_t kFields = nullptr;
#define STOKER_FIELDS(T, ...) \
  template <>                 \
  constexpr auto kFields<T> = [](auto& x) { return std::tie(__VA_ARGS__); }
STOKER_FIELDS(TensorType, x.dtype, x.shape);
STOKER_FIELDS(Buffer, x.type, x.strides, x.mutated);
STOKER_FIELDS(View, x.shape, x.strides, x.offset);
STOKER_FIELDS(TensorRef, x.buffer, x.view);
STOKER_FIELDS(FloatRef, x.buffer);
STOKER_FIELDS(Condition, x.value);
STOKER_FIELDS(Argument, x.value);
STOKER_FIELDS(NamedArgument, x.name, x.value, x.written);
STOKER_FIELDS(BufferResult, x.buffer);
STOKER_FIELDS(SymbolResult, x.symbol);
STOKER_FIELDS(Call, x.kind, x.op, x.arguments, x.results, x.node);
STOKER_FIELDS(PointerArgument, x.buffer, x.access);
STOKER_FIELDS(IntegerArgument, x.value, x.size);
STOKER_FIELDS(KernelChoice, x.guard, x.kernel, x.blocks, x.threads, x.arguments);
STOKER_FIELDS(Witness, x.graph_buffer, x.place);
STOKER_FIELDS(Launch, x.choices, x.nodes, x.bytes_moved, x.least_bytes, x.witnesses);
STOKER_FIELDS(Check, x.condition, x.node);
STOKER_FIELDS(Branch, x.predicate, x.operands, x.arms, x.results, x.node);
STOKER_FIELDS(Program, x.parameter_count, x.buffers, x.steps, x.outputs, x.setup_steps);
STOKER_FIELDS(Symbol, x.name, x.min, x.max);
STOKER_FIELDS(Input, x.name, x.expected);
STOKER_FIELDS(Weight, x.names, x.type);
STOKER_FIELDS(Constant, x.type);
STOKER_FIELDS(Signature, x.symbols, x.inputs, x.guards, x.weights, x.constants, x.parameter_names,
              x.input_structure, x.output_structure);
#undef STOKER_FIELDS

// An enumerator is its name here, and a variant is [name of the alternative, value].
using Names = std::vector<std::string_view>;
template <class T>
const Names kNames;
template <>
const Names kNames<Marker> = {"none",          "device",           "strided", "contiguous",
                              "channels_last", "channels_last_3d", "preserve"};
template <>
const Names kNames<Call::Kind> = {"fallback", "library", "copy"};
template <>
const Names kNames<PointerArgument::Access> = {"read", "fill", "update"};
template <>
const Names kNames<decltype(Argument::value)> = {"marker", "bool",   "int",       "float", "str",
                                                 "dtype",  "tensor", "float_ref", "list"};
template <>
const Names kNames<Result> = {"ignored", "buffer", "symbol"};
template <>
const Names kNames<KernelArgument> = {"pointer", "integer", "error_word"};
template <>
const Names kNames<Step> = {"call", "launch", "check", "branch"};
template <>
const Names kNames<decltype(Input::expected)> = {"tensor", "scalar"};

template <class T, template <class...> class Template>
constexpr bool kIs = false;
template <template <class...> class Template, class... Parameters>
constexpr bool kIs<Template<Parameters...>, Template> = true;

template <class T>
concept Record = !std::is_null_pointer_v<decltype(kFields<T>)>;

std::string stored_form(const Expr& expr) {
  constexpr size_t kSurelyReadable = 18;  // too short for deep nesting, or for -2**63
  std::string text = to_string(expr);
  // What is past the parser's limits must fail the build, not the machine that loads the result.
  if (text.size() > kSurelyReadable) parse_expr(text);
  return text;
}

template <class T>
Json write(const T& value) {
  if constexpr (std::is_same_v<T, Expr>) {
    return value.as_constant() ? Json(value.constant_term()) : Json(stored_form(value));
  } else if constexpr (std::is_same_v<T, double>) {
    return fmt::format("{}", value);  // JSON's numbers lack infinity and NaN
  } else if constexpr (std::is_same_v<T, DType>) {
    return name_of(value);
  } else if constexpr (std::is_enum_v<T>) {
    return kNames<T>[static_cast<size_t>(value)];
  } else if constexpr (std::is_empty_v<T>) {
    return nullptr;
  } else if constexpr (kIs<T, std::optional>) {
    return value ? write(*value) : Json();
  } else if constexpr (kIs<T, std::vector>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(write(item));
    return list;
  } else if constexpr (kIs<T, std::variant>) {
    return Json::array({kNames<T>[value.index()],
                        std::visit([](const auto& held) { return write(held); }, value)});
  } else if constexpr (Record<T>) {
    Json list = Json::array();
    std::apply([&](const auto&... field) { (list.push_back(write(field)), ...); },
               kFields<T>(value));
    return list.size() == 1 ? std::move(list[0]) : std::move(list);
  } else {
    return value;
  }
}

void require(bool well_formed) {
  if (!well_formed) throw Error("a program is malformed");
}

template <class T>
size_t index_of_name(const Json& name) {
  const auto found = std::find(kNames<T>.begin(), kNames<T>.end(), name.get<std::string>());
  require(found != kNames<T>.end());
  return found - kNames<T>.begin();
}

template <class T>
void read(const Json& json, T& value) {
  if constexpr (std::is_same_v<T, Expr>) {
    value = json.is_string() ? parse_expr(json.get<std::string>()) : Expr(integer_in(json));
  } else if constexpr (std::is_same_v<T, double>) {
    const auto text = json.get<std::string>();
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    require(error == std::errc() && stop == text.data() + text.size());
  } else if constexpr (std::is_same_v<T, DType>) {
    const std::optional<DType> dtype = dtype_named(json.get<std::string>());
    require(dtype.has_value());
    value = *dtype;
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(index_of_name<T>(json));
  } else if constexpr (std::is_empty_v<T>) {
    require(json.is_null());
  } else if constexpr (kIs<T, std::optional>) {
    if (!json.is_null()) read(json, value.emplace());
  } else if constexpr (kIs<T, std::vector>) {
    for (const Json& item : list_in(json)) read(item, value.emplace_back());
  } else if constexpr (kIs<T, std::variant>) {
    require(list_in(json).size() == 2);
    const size_t index = index_of_name<T>(json.at(0));
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      ((index == kIndex ? read(json.at(1), value.template emplace<kIndex>()) : void()), ...);
    }(std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (Record<T>) {
    std::apply(
        [&](auto&... field) {
          require(sizeof...(field) == 1 || list_in(json).size() == sizeof...(field));
          size_t position = 0;
          (read(sizeof...(field) == 1 ? json : json.at(position++), field), ...);
        },
        kFields<T>(value));
  } else if constexpr (std::is_same_v<T, int>) {
    value = small_integer_in(json);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    value = integer_in(json);
  } else {
    json.get_to(value);
  }
}

template <class T>
T decode(std::string_view text) {
  T value;
  try {
    read(parse_json(text), value);
  } catch (const Json::exception& error) {
    throw Error(std::string("a program is malformed: ") + error.what());
  }
  return value;
}

}  // namespace

std::string encode_program(const Program& program) { return write(program).dump(); }
Program decode_program(std::string_view text) { return decode<Program>(text); }

std::string encode_signature(const Signature& signature) { return write(signature).dump(); }
Signature decode_signature(std::string_view text) { return decode<Signature>(text); }

}  // namespace stoker::artifact

#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

namespace stoker::fuzz {
namespace {

using Json = nlohmann::json;

// Longer expressions are slow to read, and reach nothing more.
constexpr size_t kShort = 100;

const Json kValues = Json::parse(R"([
  0, 1, 2, 3, -1, 7, 12, 64, 65, 2147483647, 2147483648, -2147483649, 4294967296,
  4611686018427387904, 9223372036854775807, 9223372036854775808, -9223372036854775808,
  0.5, 1e308, true, false, null, "", [], {}, [[]], [0], {"as_none": true}, {"as_int": -1}])");

// What the readers look for, and the seeds may lack.
constexpr const char* kWords[] = {"as_tensor",
                                  "as_tensors",
                                  "as_optional_tensors",
                                  "as_nested_tensors",
                                  "as_int",
                                  "as_ints",
                                  "as_int_lists",
                                  "as_float",
                                  "as_floats",
                                  "as_bool",
                                  "as_string",
                                  "as_none",
                                  "as_name",
                                  "as_expr",
                                  "as_sym_int",
                                  "as_sym_ints",
                                  "as_sym_bool",
                                  "as_sym_float",
                                  "as_memory_format",
                                  "as_layout",
                                  "as_complex",
                                  "token",
                                  "parameter",
                                  "buffer",
                                  "user_input",
                                  "constant_input",
                                  "loss_output",
                                  "parameter_mutation",
                                  "collections.namedtuple",
                                  "torch.ops.higher_order.cond",
                                  "torch.ops.higher_order.wrap_with_autocast",
                                  "torch.ops.aten._assert_scalar.default",
                                  "torch.ops.aten.",
                                  "torch.ops.aten._.default",
                                  "_operator.pow",
                                  "NaN",
                                  "-Infinity",
                                  "list",
                                  "tensor",
                                  "float_ref",
                                  "symbol",
                                  "launch",
                                  "branch",
                                  "complex128",
                                  "BOOL",
                                  "C64",
                                  "__metadata__",
                                  "File \"/\", line 1",
                                  "File \"//a/b\", line "};

constexpr const char* kTokens[] = {"s0",
                                   "s1",
                                   "s2",
                                   "u0",
                                   "s99",
                                   "0",
                                   "1",
                                   "2",
                                   "3",
                                   "64",
                                   "0.5",
                                   "1e18",
                                   "4294967296",
                                   "9223372036854775807",
                                   "(-9223372036854775807 - 1)",
                                   "(s0 + s1 + 1)",
                                   "True",
                                   "L['x']",
                                   "''"};
constexpr const char* kOperators[] = {" + ",  " - ",   "*",    " // ", " / ",
                                      " % ",  " ** ",  " == ", " != ", " < ",
                                      " >= ", " and ", " or ", ", ",   " if s0 else "};
constexpr const char* kFunctions[] = {"(",
                                      "-(",
                                      "not (",
                                      "abs(",
                                      "math.ceil(",
                                      "TruncToInt(",
                                      "max(s1, ",
                                      "Min(2, ",
                                      "Mul(s0, ",
                                      "PythonMod(s2, ",
                                      "BitwiseFn_bitwise_and(s0, ",
                                      "Symbol('",
                                      "Float('",
                                      "Piecewise(ExprCondPair("};

template <class Items>
const auto& pick(const Items& items, Mutator& mutator) {
  return items[mutator.below(std::size(items))];
}

struct Place {
  std::string key;  // for an item of a list, the list's
  Json* value;
};

void collect(const Place& place, std::vector<Place>& places) {
  places.push_back(place);
  Json& value = *place.value;
  if (!value.is_structured()) return;
  for (auto item = value.begin(); item != value.end(); ++item) {
    collect({value.is_object() ? item.key() : place.key, &*item}, places);
  }
}

// Another value that is likely to make sense here.
const Place& relative_of(const Place& place, const std::vector<Place>& places, Mutator& mutator) {
  std::vector<const Place*> alike;
  for (const Place& other : places) {
    if (other.key == place.key && other.value->type() == place.value->type())
      alike.push_back(&other);
  }
  return *pick(alike, mutator);
}

void change_members(Json& value, Mutator& mutator) {
  const auto item = std::next(value.begin(), static_cast<ptrdiff_t>(mutator.below(value.size())));
  Json taken = *item;
  if (mutator.one_in(2) || value.is_object()) value.erase(item);
  if (mutator.one_in(3)) return;
  if (value.is_object()) {
    value[pick(kWords, mutator)] = std::move(taken);
  } else {
    value.insert(value.begin() + static_cast<ptrdiff_t>(mutator.below(value.size() + 1)),
                 std::move(taken));
  }
}

void change(Json& root, Mutator& mutator) {
  std::vector<Place> places;
  collect({"", &root}, places);
  const Place& place = pick(places, mutator);
  Json& value = *place.value;
  if (mutator.one_in(3)) {
    value = Json(*relative_of(place, places, mutator).value);
  } else if (mutator.one_in(8)) {
    value = Json(mutator.one_in(2) ? pick(kValues, mutator) : *pick(places, mutator).value);
  } else if (value.is_structured() && !value.empty()) {
    change_members(value, mutator);
  } else if (value.is_string()) {
    const std::string text = value;
    if (text.starts_with('[')) {
      value = mutator.json(text);
    } else {
      value = mutator.one_in(3) ? pick(kWords, mutator) : mutator.expression(text);
    }
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else {
    value = pick(kValues, mutator);
  }
}

bool is_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

}  // namespace

std::string Mutator::bytes(std::string text) {
  const size_t at = below(text.size() + 1);
  const size_t length = std::min(1 + below(8), text.size() - at);
  switch (below(5)) {
    case 0:
      return text.erase(at, one_in(4) ? std::string::npos : length);
    case 1:
      return text.insert(at, text.substr(below(text.size() + 1), length));
    case 2:
      return text.replace(at, length, length, one_in(2) ? '\0' : '\xff');
    default:
      if (at < text.size()) text[at] = static_cast<char>(text[at] ^ (1 << below(8)));
      return text;
  }
}

std::string Mutator::expression(std::string text) {
  size_t start = below(text.size() + 1);
  size_t end = start;
  while (start > 0 && is_word(text[start - 1])) --start;
  while (end < text.size() && is_word(text[end])) ++end;
  if (one_in(3)) {
    start = 0;
    end = text.size();
  }
  std::string part = text.substr(start, end - start);
  switch (below(5)) {
    case 0:
      part = pick(kTokens, *this);
      break;
    case 1:
      part = pick(kFunctions, *this) + part + ")";
      break;
    case 2:
      part = "(" + part + ")" + pick(kOperators, *this) + "(" +
             (text.size() < kShort ? text : "s1 - 2") + ")";
      break;
    default:
      part += pick(kOperators, *this);
      part += pick(kTokens, *this);
  }
  return text.replace(start, end - start, part);
}

std::string Mutator::json(const std::string& text) {
  Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded()) return bytes(text);
  do {
    change(root, *this);
  } while (one_in(3));
  return root.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string without_unread_members(const std::string& text) {
  Json root = Json::parse(text);
  const auto strip = [](const auto& self, Json& value) -> void {
    if (!value.is_structured()) return;
    if (value.is_object()) {
      for (const char* key :
           {"device", "requires_grad", "hint", "kind", "nn_module_stack", "torch_fn",
            "source_fn_stack", "from_node", "is_hop_single_tensor_return"}) {
        value.erase(key);
      }
    }
    for (Json& item : value) self(self, item);
  };
  strip(strip, root);
  return root.dump();
}

}  // namespace stoker::fuzz

#include "compiler/capture/input_paths.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "artifact/error.h"
#include "artifact/expr_text.h"
#include "artifact/json_text.h"

namespace stoker::compiler {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxPathLength = 4096;

// The keys of a dict, the fields of a named tuple or a dataclass, or else positions.
std::vector<std::string> child_names(const Json& node, const Json& namedtuple_fields) {
  Json keys = node.at("context");
  if (node.at("type") == "collections.namedtuple") {
    keys = namedtuple_fields.value(keys.get<std::string>(), Json::object())
               .value("field_names", Json());
  } else if (keys.is_string() && keys.get<std::string>().starts_with('[')) {
    keys = artifact::parse_json(keys.get<std::string>());
    if (!keys.empty() && keys[0].is_array()) keys = Json(keys[0]);
  }
  const size_t count = artifact::list_in(node.at("children_spec")).size();
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) {
    const Json key = keys.is_array() && keys.size() == count ? keys[i] : Json(i);
    names.push_back(key.is_string() ? key.get<std::string>() : key.dump());
  }
  return names;
}

void collect_paths(const Json& node, const std::string& path, const Json& namedtuple_fields,
                   std::vector<std::string>& paths) {
  if (path.size() > kMaxPathLength) throw Error("the name of an input is longer than 4,096 bytes");
  if (node.at("type").is_null()) {
    paths.push_back(path);
    return;
  }
  const std::vector<std::string> names = child_names(node, namedtuple_fields);
  for (size_t i = 0; i < names.size(); ++i) {
    collect_paths(node.at("children_spec").at(i), path.empty() ? names[i] : path + "." + names[i],
                  namedtuple_fields, paths);
  }
}

// "pair.0" for "L['pair'][0]".
std::string path_of(std::string_view source) {
  std::string path;
  char quote = 0;
  for (size_t i = std::string_view("L[").size(); i < source.size(); ++i) {
    const char c = source[i];
    if (c == quote) {
      quote = 0;
    } else if (quote && c == '\\' && i + 1 < source.size()) {
      const char escaped = source[++i];
      if (escaped != '\\' && escaped != quote) throw Error("a key has a control character");
      path += escaped;
    } else if (!quote && (c == '\'' || c == '"')) {
      quote = c;
    } else if (quote || c != ']') {
      path += !quote && c == '[' ? '.' : c;
    }
  }
  return path;
}

const artifact::Input* input_at(const std::string& path,
                                const std::vector<artifact::Input>& inputs) {
  const size_t dot = std::min(path.find('.'), path.size());
  const std::string head = path.substr(0, dot);
  const std::string rest = path.substr(std::min(dot + 1, path.size()));
  // A strict export counts the leaves.
  for (size_t i = 0; head == "flat_args" && i < inputs.size(); ++i) {
    if (rest == std::to_string(i)) return &inputs[i];
  }
  // A guard reaches into *args and **kwargs, whose items the signature lists on their own.
  for (const std::string& name : {path, head + "_" + rest, rest}) {
    const auto input = std::ranges::find(inputs, name, &artifact::Input::name);
    if (input != inputs.end()) return &*input;
  }
  return nullptr;
}

}  // namespace

std::vector<std::string> input_paths(std::string_view structure,
                                     const std::vector<std::string>& parameter_names,
                                     const Json& namedtuple_fields) {
  const Json halves = artifact::parse_json(structure).at(1).at("children_spec");
  std::vector<std::string> paths;
  const Json& positional = halves.at(0).at("children_spec");
  for (size_t i = 0; i < positional.size(); ++i) {
    const std::string name =
        i < parameter_names.size() ? parameter_names[i] : "args_" + std::to_string(i);
    collect_paths(positional.at(i), name, namedtuple_fields, paths);
  }
  collect_paths(halves.at(1), "", namedtuple_fields, paths);
  // Guards and `stoker run` find an input by its name.
  std::set<std::string_view> seen;
  for (const std::string& path : paths) {
    if (!seen.insert(path).second) {
      throw Error("two of its inputs have the name " + path + ". Rename a key of one of them.");
    }
  }
  return paths;
}

artifact::Expr resolve_guard_source(std::string_view source,
                                    const std::vector<artifact::Input>& inputs) {
  constexpr std::string_view kSize = ".size()[";
  const size_t size_at = source.rfind(kSize);
  const artifact::Input* const input = input_at(path_of(source.substr(0, size_at)), inputs);
  if (input && size_at == std::string_view::npos) {
    const auto* scalar = std::get_if<artifact::Argument>(&input->expected);
    if (scalar && scalar->as<artifact::Expr>()) return *scalar->as<artifact::Expr>();
  } else if (const auto* type =
                 input ? std::get_if<artifact::TensorType>(&input->expected) : nullptr) {
    size_t axis = type->shape.size();
    std::from_chars(source.data() + size_at + kSize.size(), source.data() + source.size(), axis);
    if (axis < type->shape.size()) return type->shape[axis];
  }
  throw Error("it tests something that is not the size of an input");
}

std::string symbol_in_dimension(std::string_view dimension) {
  std::string symbol;
  artifact::parse_expr(dimension, [&](std::string_view name) {
    symbol = name;
    return artifact::Expr::symbol(0);
  });
  return symbol;
}

}  // namespace stoker::compiler

#include "compiler/capture/tracer/declaration.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>

#include "artifact/error.h"
#include "artifact/expr_text.h"
#include "artifact/validate.h"

namespace stoker::compiler {
namespace {

using artifact::Expr;
using artifact::Symbol;

const std::map<std::string_view, std::string_view> kShortNames = {
    {"bf16", "bfloat16"}, {"f16", "float16"}, {"f32", "float32"},
    {"f64", "float64"},   {"i8", "int8"},     {"i16", "int16"},
    {"i32", "int32"},     {"i64", "int64"},   {"u8", "uint8"},
};

// Pytree specs, as `treespec_dumps` writes them, so that Python can load the bundle too.
constexpr std::string_view kLeaf = R"({"type": null, "context": null, "children_spec": []})";
constexpr std::string_view kNoKeywords =
    R"({"type": "builtins.dict", "context": "[]", "children_spec": []})";

std::string tuple_of(const std::vector<std::string_view>& children) {
  return fmt::format(R"({{"type": "builtins.tuple", "context": "null", "children_spec": [{}]}})",
                     fmt::join(children, ", "));
}

bool read_integer(std::string_view text, int64_t& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

Symbol read_dim(const std::string& name, std::string text) {
  std::erase(text, ' ');
  Symbol symbol{name};
  const size_t dots = text.find("..");
  if (!read_integer(text.substr(0, dots), symbol.min) ||
      !read_integer(dots == std::string::npos ? text : text.substr(dots + 2), symbol.max) ||
      symbol.min < 0 || symbol.min > symbol.max) {
    throw Error(fmt::format(R"(dims["{}"] is "{}". Write the least and the greatest: "1..64".)",
                            name, text));
  }
  return symbol;
}

artifact::TensorType read_type(std::string text, const std::vector<Symbol>& symbols,
                               std::set<std::string>& used) {
  std::erase(text, ' ');
  if (text.starts_with("torch.")) text.erase(0, text.find('.') + 1);
  const size_t open = text.find('[');
  const std::string name = text.substr(0, open);
  const auto dtype =
      artifact::dtype_named(kShortNames.contains(name) ? kShortNames.at(name) : name);
  if (!dtype || open == std::string::npos || !text.ends_with(']')) {
    throw Error(R"(it is no tensor type. Write a dtype and sizes, such as "f32[batch, 3]".)");
  }
  const auto resolve = [&](std::string_view dim) {
    const auto symbol = std::ranges::find(symbols, dim, &Symbol::name);
    if (symbol == symbols.end()) {
      throw Error(fmt::format(R"(dims lacks "{0}". Give it a range: "{0}": "1..64".)", dim));
    }
    used.emplace(dim);
    return symbol->min == symbol->max ? Expr(symbol->min)
                                      : Expr::symbol(static_cast<int>(symbol - symbols.begin()));
  };
  artifact::TensorType type{*dtype, {}};
  const std::string sizes = text.substr(open + 1, text.size() - open - 2);
  for (const auto size : std::views::split(sizes, ',')) {
    const Expr& added =
        type.shape.emplace_back(artifact::parse_expr({size.begin(), size.end()}, resolve));
    if (!added.as_constant() && !symbol_fixed_by(added)) {
      throw Error(R"(write each size as a number, a name from dims, or a form such as "2*n+1".)");
    }
  }
  return type;
}

}  // namespace

artifact::Signature signature_of(const Declaration& declaration,
                                 const std::vector<std::string>& names) {
  if (!std::ranges::is_permutation(names, std::views::keys(declaration.inputs))) {
    throw Error(fmt::format("inputs has ({}), but stoker_model() names ({}). Make them agree.",
                            fmt::join(std::views::keys(declaration.inputs), ", "),
                            fmt::join(names, ", ")));
  }
  artifact::Signature signature{.parameter_names = names};
  for (const auto& [name, text] : declaration.dims)
    signature.symbols.push_back(read_dim(name, text));
  std::set<std::string> used;
  for (const std::string& name : names) {
    const std::string& text = declaration.inputs.at(name);
    try {
      signature.inputs.push_back({name, read_type(text, signature.symbols, used)});
    } catch (const Error& error) {
      throw Error(fmt::format(R"(inputs["{}"] is "{}": {})", name, text, error.what()));
    }
  }
  for (const Symbol& symbol : signature.symbols) {
    if (used.contains(symbol.name)) continue;
    throw Error(fmt::format(R"(no input uses dims["{}"]. Use it, or remove it.)", symbol.name));
  }
  const std::string positional = tuple_of(std::vector(names.size(), kLeaf));
  signature.input_structure = fmt::format("[1, {}]", tuple_of({positional, kNoKeywords}));
  return signature;
}

std::string result_structure(bool is_tuple, size_t count) {
  return fmt::format("[1, {}]",
                     is_tuple ? tuple_of(std::vector(count, kLeaf)) : std::string(kLeaf));
}

}  // namespace stoker::compiler

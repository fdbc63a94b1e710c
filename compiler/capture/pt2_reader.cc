#include "compiler/capture/pt2_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/expr_text.h"
#include "artifact/json_text.h"
#include "artifact/pt2_archive.h"
#include "artifact/validate.h"
#include "compiler/capture/graph_reader.h"
#include "compiler/capture/input_paths.h"
#include "compiler/capture/source_location.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::choice_in;
using artifact::Expr;
using artifact::integer_in;
using artifact::list_in;
using artifact::StoredTensor;
using Json = nlohmann::json;

// A later minor version may add a field that changes what a node means, which we would not see.
constexpr int kSchemaMajor = 8;
constexpr int kSchemaMinor = 20;
constexpr int64_t kMaxConstantBytes = int64_t{8} << 30;

void check_schema(const Json& model) {
  const int64_t major = integer_in(model.at("schema_version").at("major"));
  const int64_t minor = integer_in(model.at("schema_version").at("minor"));
  if (major == kSchemaMajor && minor <= kSchemaMinor) return;
  throw Error(fmt::format(
      "it has export schema {}.{} (PyTorch {}), but this Stoker reads schema {} up to {}.{}.\n{} "
      "with PyTorch 2.11 to 2.16.",
      major, minor, model.value("torch_version", "unknown"), kSchemaMajor, kSchemaMajor,
      kSchemaMinor, major < kSchemaMajor ? "Export it again" : "Upgrade Stoker, or export"));
}

artifact::TensorType type_of(const StoredTensor& stored) {
  return {stored.dtype, {stored.sizes.begin(), stored.sizes.end()}};
}

void check_size(const std::map<std::string, StoredTensor>& constants) {
  std::set<StoredTensor> distinct;
  Expr bytes;
  for (const auto& [name, stored] : constants) {
    if (distinct.insert(stored).second)
      bytes = bytes + product(type_of(stored).shape) * size_of(stored.dtype);
  }
  if (bytes.constant_term() > kMaxConstantBytes) {
    throw Error(
        "its constants come to more than 8 GiB. Register the large ones as persistent buffers, "
        "which are given as weights.");
  }
}

// The runtime takes any layout, and copies it into the one that the plan was made for.
bool tests_layout(std::string_view guard) {
  constexpr std::string_view kLayout[] = {".stride()[", ".storage_offset()"};
  return std::ranges::any_of(
      kLayout, [&](std::string_view call) { return guard.find(call) != std::string_view::npos; });
}

std::map<std::string, artifact::Symbol, std::less<>> read_ranges(const Json& model, bool ours) {
  std::map<std::string, artifact::Symbol, std::less<>> ranges;
  for (const auto& [name, range] : model.at("range_constraints").get_ref<const Json::object_t&>()) {
    artifact::Symbol symbol{name, std::numeric_limits<int64_t>::min()};
    if (!range.at("min_val").is_null()) symbol.min = integer_in(range.at("min_val"));
    if (!range.at("max_val").is_null()) symbol.max = integer_in(range.at("max_val"));
    // Export starts an input's range at 2 by itself, yet PyTorch runs the program at size 1.
    if (!ours && name.starts_with('s') && symbol.min == 2) symbol.min = 1;
    ranges[name] = std::move(symbol);
  }
  return ranges;
}

class ModelReader {
 public:
  ModelReader(const artifact::Pt2Archive& archive, const Json& model, const Json& notes)
      : archive_(archive),
        model_(model),
        module_(model.at("graph_module")),
        notes_(notes),
        context_{SymbolTable(read_ranges(model, !notes.empty())), {}, {}},
        reader_(module_.at("graph"), captured_.variant.graph, context_) {
    captured_.target = notes.value("target", "");
    context_.custom_writes = notes.value("writes", decltype(context_.custom_writes)());
  }

  CapturedModel read() && {
    read_inputs();
    read_weights_and_constants();
    captured_.variant.graph.parameter_count =
        static_cast<int>(captured_.variant.graph.buffers.size());
    read_guards();
    read_outputs(reader_.read_nodes());
    signature().symbols = std::move(context_.symbols.symbols());
    captured_.variant.origins = std::move(context_.origins);
    make_locations_relative(captured_.variant.origins);
    validate_graph(captured_.variant);
    return std::move(captured_);
  }

 private:
  artifact::Signature& signature() { return captured_.variant.signature; }
  const std::vector<Json>& input_specs() const {
    return list_in(module_.at("signature").at("input_specs"));
  }

  // A size of the form `factor * symbol + offset` gives its symbol a value, and a name.
  void bind_from_input(const Expr& size, const std::string& name) {
    const auto id = symbol_fixed_by(size);
    if (!id) return;
    if (!context_.symbols.unbound_in(size).empty() && !name.empty()) {
      context_.symbols.symbols()[*id].name = name;
    }
    context_.symbols.bind(*id);
  }

  std::string size_name(const std::string& input, size_t axis, const Expr& size) const {
    const Json::json_pointer path = Json::json_pointer("/dims") / input / axis;
    if (notes_.contains(path) && notes_.at(path).is_string()) {
      return symbol_in_dimension(notes_.at(path).get<std::string>());
    }
    return size.as_symbol() ? fmt::format("{}.size({})", input, axis) : "";
  }

  void read_inputs() {
    const Json& call = module_.at("module_call_graph").at(0).at("signature");
    signature().input_structure = call.at("in_spec");
    signature().output_structure = call.at("out_spec");
    if (const auto names = call.find("forward_arg_names");
        names != call.end() && names->is_array()) {
      names->get_to(signature().parameter_names);
    }
    const std::vector<std::string> paths =
        input_paths(signature().input_structure, signature().parameter_names,
                    module_.value("treespec_namedtuple_fields", Json::object()));

    std::vector<std::string> tensors;
    for (const Json& spec : input_specs()) {
      if (!spec.contains("user_input") && !spec.contains("constant_input")) continue;
      const Json& argument = spec.contains("user_input") ? spec.at("user_input").at("arg")
                                                         : spec.at("constant_input").at("value");
      if (signature().inputs.size() == paths.size()) throw Error("it has unnamed inputs");
      artifact::Input input{.name = paths[signature().inputs.size()]};
      if (argument.contains("as_tensor")) {
        const artifact::TensorType type = reader_.type_of(tensors.emplace_back(name_in(argument)));
        for (size_t axis = 0; axis < type.shape.size(); ++axis) {
          bind_from_input(type.shape[axis], size_name(input.name, axis, type.shape[axis]));
        }
        input.expected = type;
      } else {
        if (argument.contains("as_sym_int") && !name_in(argument).empty()) {
          const Json& sizes = module_.at("graph").at("sym_int_values");
          const Expr size = reader_.read_size(sizes.at(name_in(argument)));
          const bool declared = notes_.contains(Json::json_pointer("/dims") / input.name);
          bind_from_input(size, declared ? size_name(input.name, 0, size) : input.name);
        }
        input.expected = reader_.read_argument(argument);
      }
      signature().inputs.push_back(std::move(input));
    }
    if (signature().inputs.size() != paths.size()) throw Error("it lacks some of its inputs");
    for (const std::string& name : tensors) inputs_by_name_[name] = reader_.add_tensor(name);
  }

  void read_weights_and_constants() {
    const std::map<std::string, StoredTensor> weights = archive_.weights();
    const std::map<std::string, StoredTensor> constants = archive_.constants();
    check_size(constants);
    std::map<StoredTensor, artifact::BufferId> buffers;
    const auto first_weight = static_cast<int>(captured_.variant.graph.buffers.size());
    // Weights come first among the parameters, whatever the export's order is.
    for (const bool reading_weights : {true, false}) {
      for (const Json& spec : input_specs()) {
        const auto [kind, fields] = choice_in(spec);
        if (kind == "user_input" || kind == "constant_input") continue;
        if (kind != "parameter" && kind != "buffer" && kind != "tensor_constant") {
          throw Error("TorchBind objects and operators with effect tokens are not supported");
        }
        const std::string name = fields.at(kind + "_name");
        const std::string placeholder = fields.at("arg").at("name");
        if (fields.value("persistent", kind == "parameter") != reading_weights) continue;
        const auto& table = reading_weights ? weights : constants;
        if (!table.contains(name)) throw Error("it does not describe the tensor " + name);
        const StoredTensor& stored = table.at(name);
        const artifact::TensorType type = reader_.type_of(placeholder);
        if (type != type_of(stored)) throw Error("it gives two types for the tensor " + name);

        const auto [entry, is_new] = buffers.try_emplace(stored);
        if (is_new) {
          entry->second = reader_.add_tensor(placeholder);
          if (reading_weights) {
            signature().weights.push_back({{}, type});
          } else {
            signature().constants.push_back({type, archive_.read_elements(stored)});
          }
        }
        if (reading_weights) {
          signature().weights[entry->second - first_weight].names.push_back(name);
        }
        reader_.set(placeholder, {artifact::TensorRef{entry->second, {}}});
        attributes_by_name_[name] = entry->second;
      }
    }
    const auto same_file = [](const auto& a, const auto& b) {
      return a.first.file == b.first.file;
    };
    for (auto pair = buffers.begin();
         (pair = std::adjacent_find(pair, buffers.end(), same_file)) != buffers.end(); ++pair) {
      captured_.overlapping.insert({pair->second, std::next(pair)->second});
    }
  }

  void read_guards() {
    std::set<Expr> guards;
    const Json texts = model_.value("guards_code", Json::array());
    for (const std::string text : list_in(texts)) {
      if (tests_layout(text)) continue;
      guards.insert(artifact::parse_expr(text, [this](std::string_view source) {
        return resolve_guard_source(source, signature().inputs);
      }));
    }
    guards.erase(1);
    signature().guards.assign(guards.begin(), guards.end());
  }

  // A functional graph returns the new values of what it mutates. Here they are written back.
  void read_outputs(const std::vector<Argument>& values) {
    const std::vector<Json>& specs = list_in(module_.at("signature").at("output_specs"));
    if (specs.size() != values.size())
      throw Error("its graph and its signature list other outputs");
    for (size_t i = 0; i < values.size(); ++i) {
      const auto [kind, fields] = choice_in(specs[i]);
      if (kind == "user_output") {
        captured_.variant.graph.outputs.push_back(values[i]);
      } else if (kind.ends_with("_mutation")) {
        const auto& targets = kind == "user_input_mutation" ? inputs_by_name_ : attributes_by_name_;
        const auto target = targets.find(fields.at(kind.substr(0, kind.rfind('_')) + "_name"));
        if (target == targets.end()) throw Error("it mutates a tensor that it lacks");
        reader_.append_call(
            "aten.copy_.default",
            {{"self", {artifact::TensorRef{target->second, {}}}}, {"src", values[i]}},
            {artifact::Ignored{}});
      } else {
        throw Error("it is a training graph. Stoker compiles models for inference.");
      }
    }
  }

  const artifact::Pt2Archive& archive_;
  const Json& model_;
  const Json& module_;
  const Json& notes_;  // from our own capture
  CapturedModel captured_;
  ExportContext context_;
  GraphReader reader_;
  // Apart, since forward(self, cache) may well have a self.cache.
  std::map<std::string, artifact::BufferId> inputs_by_name_;
  std::map<std::string, artifact::BufferId> attributes_by_name_;
};

}  // namespace

CapturedModel read_pt2(const std::filesystem::path& path) {
  const artifact::Pt2Archive archive(path);
  const std::string model_text = archive.model_json();
  const std::string notes_text = archive.extra_file("stoker.json").value_or("{}");
  try {
    const Json model = artifact::parse_json(model_text);
    check_schema(model);
    return ModelReader(archive, model, artifact::parse_json(notes_text)).read();
  } catch (const Json::exception& error) {
    throw Error(fmt::format("{} is damaged: {}", path.string(), error.what()));
  } catch (const Error& error) {
    throw Error(fmt::format("cannot compile {}: {}", path.string(), error.what()));
  }
}

}  // namespace stoker::compiler

#include "compiler/capture/tracer/trace_file.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/json_text.h"
#include "artifact/program_codec.h"
#include "artifact/validate.h"

// A line of JSON, then the bytes of each variant's constants.
namespace stoker::compiler {
namespace {

using artifact::list_in;
using Json = nlohmann::json;

constexpr int kVersion = 1;

CapturedModel read_capture(const Json& json, std::string_view& bytes) {
  CapturedModel capture{.target = json.at("target")};
  artifact::Variant& variant = capture.variant;
  variant.signature = artifact::decode_signature(json.at("signature").get<std::string>());
  variant.graph = artifact::decode_program(json.at("graph").get<std::string>());
  for (const Json& origin : list_in(json.at("origins"))) {
    variant.origins.push_back({origin.at(0), origin.at(1)});
  }
  for (artifact::Constant& constant : variant.signature.constants) {
    const int64_t size = product(constant.type.shape).constant_term();
    constant.bytes = bytes.substr(0, static_cast<size_t>(size) * size_of(constant.type.dtype));
    bytes.remove_prefix(constant.bytes.size());
  }
  validate_graph(variant);
  return capture;
}

}  // namespace

void write_trace_file(const std::filesystem::path& path, std::span<const CapturedModel> captures) {
  Json head = {{"stoker_trace", kVersion}};
  std::vector<std::string_view> pieces(1);
  for (const CapturedModel& capture : captures) {
    const artifact::Variant& variant = capture.variant;
    Json origins = Json::array();
    for (const auto& [op, line] : variant.origins) origins.push_back(Json::array({op, line}));
    head["variants"].push_back({{"target", capture.target},
                                {"signature", encode_signature(variant.signature)},
                                {"graph", encode_program(variant.graph)},
                                {"origins", origins}});
    for (const auto& constant : variant.signature.constants) pieces.push_back(constant.bytes);
  }
  const std::string line = head.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  pieces.front() = line;
  artifact::write_file(path, pieces);
}

std::vector<CapturedModel> read_trace_file(const std::filesystem::path& path) {
  const artifact::MappedFile file(path);
  try {
    const size_t line_end = file.bytes().find('\n');
    if (line_end == std::string_view::npos) throw Error("it is cut short");
    const Json head = artifact::parse_json(file.bytes().substr(0, line_end));
    if (head.at("stoker_trace") != kVersion) throw Error("another version of Stoker wrote it");
    std::string_view bytes = file.bytes().substr(line_end + 1);
    std::vector<CapturedModel> captures;
    for (const Json& json : list_in(head.at("variants"))) {
      captures.push_back(read_capture(json, bytes));
    }
    if (captures.empty()) throw Error("it holds no model");
    return captures;
  } catch (const std::runtime_error& error) {
    throw Error(fmt::format("cannot read {}: {}. Build it again.", path.string(), error.what()));
  } catch (const Json::exception& error) {
    throw Error(fmt::format("{} is damaged: {}. Build it again.", path.string(), error.what()));
  }
}

}  // namespace stoker::compiler

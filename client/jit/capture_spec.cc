#include "client/jit/capture_spec.h"

#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/json_text.h"

namespace stoker::client {

CaptureSpec read_capture_spec(int argc, char** argv) {
  const std::string_view action = argc == 3 ? argv[1] : "";
  if (action != "capture" && action != "weights") {
    throw UsageError("The rule stoker_model runs this program, with: capture|weights SPEC.json");
  }
  const nlohmann::json json = artifact::parse_json(artifact::read_file(argv[2]));
  CaptureSpec spec{.wants_weights = action == "weights",
                   .target = json.at("target"),
                   .output = json.at("output").get<std::string>()};
  json.at("inputs").get_to(spec.declaration.inputs);
  json.at("dims").get_to(spec.declaration.dims);
  return spec;
}

}  // namespace stoker::client

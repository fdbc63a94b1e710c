#include <algorithm>

#include "cli/release/commands.h"
#include "cli/release/report.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;

struct PushArguments : ReleaseArguments {
  std::vector<fs::path> bundles;
  std::vector<std::string> weights;
};

// MODEL=PATH is for that model, and any other text is the path for all the rest.
std::vector<client::ModelFiles> files_of(const PushArguments& arguments) {
  std::vector<client::ModelFiles> models;
  for (const fs::path& bundle : arguments.bundles) models.push_back({bundle});
  fs::path for_the_rest;
  for (const std::string& text : arguments.weights) {
    const size_t equals = text.find('=');
    const auto model = std::ranges::find_if(models, [&](const client::ModelFiles& files) {
      return equals != std::string::npos && files.name() == text.substr(0, equals);
    });
    const bool is_named = model != models.end();
    if (std::error_code ignored;
        !is_named && equals != std::string::npos && !fs::exists(text, ignored)) {
      throw UsageError("--weights names the model " + text.substr(0, equals) +
                       ", but no bundle has that file name.");
    }
    fs::path& path = is_named ? model->weights : for_the_rest;
    if (!path.empty()) throw UsageError("a model has two checkpoints. Write --weights MODEL=PATH.");
    path = is_named ? text.substr(equals + 1) : text;
    if (path.empty()) throw UsageError("--weights is given no path.");
  }
  for (client::ModelFiles& files : models) {
    if (files.weights.empty()) files.weights = for_the_rest;
  }
  return models;
}

void push(const PushArguments& arguments) {
  const client::Pushed pushed =
      client::push(artifact::ReleaseReference::parse(arguments.reference), files_of(arguments),
                   arguments.settings(), ProgressBar().callback());
  print_pushed(pushed, arguments.json);
}

}  // namespace

void add_push_command(const Command& root) {
  const Command command =
      root.add("push", "Upload models as a release, and point a tag at it",
               "stoker push search:v42 encoder.stk --weights model.safetensors \\\n"
               "    --cache http://127.0.0.1:7878");
  PushArguments& arguments = command.runs(push);
  command.option("release", "NAME:TAG", &arguments.reference, "It may start with NAMESPACE/")
      .required();
  command.option("bundles", "M.stk", &arguments.bundles, "Each is the model M of the release")
      .required();
  command.option("--weights", "[MODEL=]PATH", &arguments.weights,
                 "A checkpoint to include, for one model or for all; may be repeated");
  arguments.add_flags_to(command);
}

}  // namespace stoker::cli

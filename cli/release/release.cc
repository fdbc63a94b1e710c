#include <fmt/format.h>

#include "cli/release/commands.h"
#include "cli/release/list.h"
#include "cli/release/report.h"
#include "client/release/archive.h"
#include "client/release/local_space.h"

namespace stoker::cli {
namespace {

using artifact::ReleaseReference;

struct Arguments : ReleaseArguments {
  bool is_local = false;       // list, delete
  std::string tag;             // tag
  std::filesystem::path file;  // export, import
};

void list(const Arguments& arguments) {
  (arguments.is_local ? list_local : list_on_server)(arguments.reference, arguments.settings(),
                                                     arguments.json);
}

void tag(const Arguments& arguments) {
  const ReleaseReference release = ReleaseReference::parse(arguments.reference);
  const bool has_name = arguments.tag.find(':') != std::string::npos;
  const ReleaseReference named =
      ReleaseReference::parse(has_name ? arguments.tag : release.name + ":" + arguments.tag);
  if (named.name != release.name || named.digest ||
      (!named.space.empty() && named.space != release.space)) {
    throw UsageError("a tag points at a release of its own name. Give the new tag alone.");
  }
  print_pushed(client::move_tag(release, named.tag, arguments.settings()), arguments.json);
}

// A tag takes its pins with it, and a digest all that point at it.
void remove_local(const ReleaseReference& reference, const client::CacheSettings& settings) {
  const artifact::LocalReleases local = client::local_releases(settings);
  const ReleaseReference full = client::qualified(reference, settings);
  const auto is_meant = [&](const ReleaseReference& other) {
    return full == other || full == other.unresolved() || full == other.without_tag();
  };
  bool is_known = local.find(full).has_value();
  for (const artifact::LocalPin& pin : local.pins()) {
    if (is_meant(pin.reference)) is_known |= local.unpin(pin);
  }
  for (const ReleaseReference& tag : local.tags()) {
    if (!is_meant(tag)) continue;
    local.remove_tag(tag);
    is_known = true;
  }
  if (!is_known) throw Error("the local store has no release " + full.text() + ".");
}

void remove(const Arguments& arguments) {
  const ReleaseReference reference = ReleaseReference::parse(arguments.reference);
  if (arguments.is_local) return remove_local(reference, arguments.settings());
  client::Registry(arguments.settings(), reference.space).remove(reference);
}

void export_file(const Arguments& arguments) {
  const client::Exported exported =
      client::export_release(ReleaseReference::parse(arguments.reference), arguments.file,
                             arguments.settings(), ProgressBar().callback());
  fmt::print(stderr, "{}: {}\n", arguments.file.string(), describe(exported.transferred));
  if (arguments.json) return print_json(report_of(exported.reference, exported.transferred));
  fmt::print("{}\n", short_text(exported.reference.without_tag()));
}

void import_file(const Arguments& arguments) {
  std::optional<ReleaseReference> as;
  if (!arguments.reference.empty()) as = ReleaseReference::parse(arguments.reference);
  const client::Pushed pushed = client::import_release(arguments.file, as, arguments.settings(),
                                                       ProgressBar().callback(), warn);
  print_pushed(pushed, arguments.json);
}

void add_reference(const Command& command, Arguments& arguments) {
  command.option("release", "NAME:TAG", &arguments.reference, "Or NAME@sha256:DIGEST").required();
}

void add_list(const Command& group) {
  const Command command = group.add("list", "Show the releases on a server, the newest first",
                                    "stoker release list search --cache http://127.0.0.1:7878");
  Arguments& arguments = command.runs(list);
  command.option("name", "[NAMESPACE/]NAME", &arguments.reference, "Only those of this name");
  command.flag("--local", &arguments.is_local, "Those in the local store instead");
  arguments.add_flags_to(command);
}

void add_tag(const Command& group) {
  const Command command = group.add("tag", "Point a tag at a release, or move it back",
                                    "stoker release tag search:v41 production");
  Arguments& arguments = command.runs(tag);
  add_reference(command, arguments);
  command.option("tag", "TAG", &arguments.tag, "A new tag, or one to move").required();
  arguments.add_flags_to(command);
}

void add_delete(const Command& group) {
  const Command command = group.add("delete", "Remove a tag, and with its last tag the release",
                                    "stoker release delete search:v40");
  Arguments& arguments = command.runs(remove);
  add_reference(command, arguments);
  command.flag("--local", &arguments.is_local, "Unpin it in the local store instead");
  command.cache_option(&arguments.cache_url);
}

void add_export(const Command& group) {
  const Command command = group.add("export", "Write a release to one file",
                                    "stoker release export search:v42 -o search-v42.stkr");
  Arguments& arguments = command.runs(export_file);
  add_reference(command, arguments);
  command.option("-o,--output", "FILE", &arguments.file, "The file to write").required();
  arguments.add_flags_to(command);
}

void add_import(const Command& group) {
  const Command command =
      group.add("import", "Push an exported release to a server",
                "stoker release import search-v42.stkr --cache http://127.0.0.1:7878");
  Arguments& arguments = command.runs(import_file);
  command.option("file", "FILE", &arguments.file, "What `stoker release export` wrote").required();
  command.option("release", "NAME:TAG", &arguments.reference, "In place of the name in the file");
  arguments.add_flags_to(command);
}

}  // namespace

void add_release_commands(const Command& root) {
  const Command group = root.add("release", "List, tag, delete, export and import releases",
                                 "stoker release list --cache http://127.0.0.1:7878");
  for (const auto add : {add_list, add_tag, add_delete, add_export, add_import}) add(group);
}

}  // namespace stoker::cli

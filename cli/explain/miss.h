#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cli/explain/difference.h"
#include "client/cache/open_cache.h"
#include "compiler/compile.h"

// `stoker compile --explain`.
namespace stoker::cli {

struct MissExplanation {
  std::optional<artifact::Digest> nearest;  // a model key; none on a hit, or if nothing is near
  std::string place;                        // of its entry: "on the server"
  Differences differences;
};

// Explains the first general variant that missed, or else the hot shapes that did. It comes after
// the build, and nothing in a cache makes it throw.
MissExplanation explain_miss(const compiler::Compilation& compilation,
                             const artifact::ModelNote& note, const client::CacheSettings& settings,
                             const std::function<void(const std::string&)>& warn);

void print_explanation(const MissExplanation& explanation,
                       const compiler::Compilation& compilation);

}  // namespace stoker::cli

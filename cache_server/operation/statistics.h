#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/store/model_note.h"
#include "cache_server/auth/tokens.h"
#include "cache_server/storage/storage.h"

// The figures of a whole cache, over all its servers and restarts.
namespace stoker::cache_server {

// Each namespace has these counters in storage, as "NAMESPACE/NAME".
namespace statistic {
inline constexpr std::string_view kHits = "hits";
inline constexpr std::string_view kMisses = "misses";
inline constexpr std::string_view kBazelHits = "bazel_hits";
inline constexpr std::string_view kBazelMisses = "bazel_misses";
inline constexpr std::string_view kConflicts = "conflicts";
inline constexpr std::string_view kSavedMs = "saved_compile_ms";
}  // namespace statistic

struct NamespaceStatistics {
  uint64_t bytes = 0;
  uint64_t entries = 0;
  uint64_t bazel_actions = 0;
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t bazel_hits = 0;
  uint64_t bazel_misses = 0;
  uint64_t conflicts = 0;
  uint64_t saved_compile_ms = 0;
  std::vector<std::string> pins;
  std::vector<artifact::ModelNote> models;  // By name.
};

struct Statistics {
  uint64_t bytes = 0;
  uint64_t max_bytes = 0;
  std::map<std::string, NamespaceStatistics> namespaces;
};

// Has only the namespaces that `grant` may read.
Statistics gather_statistics(Storage& storage, uint64_t max_bytes, const Grant& grant);
std::string to_json(const Statistics& statistics);

// Returns false, and keeps nothing, unless the note's entry is there.
bool add_model_note(Storage& storage, std::string_view space, const artifact::ModelNote& note);
// Returns the notes whose entries are still there, by namespace, and removes the others.
std::multimap<std::string, artifact::ModelNote> prune_model_notes(Storage& storage);

}  // namespace stoker::cache_server

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/digest.h"

namespace stoker::artifact {

// What a build tells a server about a model, for the status page and for `compile --explain` to
// find its entry. Entries hold no names, so that a hit never shows another model's, and no note
// changes what a build writes.
struct ModelNote {
  Digest key;  // One of the model's entries. The note goes when that does.
  std::string name;
  uint64_t kernels = 0;
  std::vector<std::string> architectures;
  std::vector<std::string> guards;
};

std::string encode_note(const ModelNote& note);
// Throws `Error`.
ModelNote decode_note(std::string_view bytes);

}  // namespace stoker::artifact

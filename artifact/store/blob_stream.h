#pragma once

#include <string_view>

#include "artifact/compression.h"
#include "artifact/store/entry.h"

namespace stoker::artifact {

// As `open_blob`, but it never holds the whole blob. Returns whether the frame is exactly that one:
// until then, nothing that `sink` has been given may be trusted. It gets no more than `blob.size`.
bool stream_blob(const BlobRef& blob, std::string_view frame, const PartSink& sink);

inline bool holds_blob(const BlobRef& blob, std::string_view frame) {
  return stream_blob(blob, frame, [](std::string_view /*part*/) {});
}

}  // namespace stoker::artifact

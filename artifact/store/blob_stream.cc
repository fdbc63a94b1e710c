#include "artifact/store/blob_stream.h"

#include "artifact/sha256.h"

namespace stoker::artifact {

bool stream_blob(const BlobRef& blob, std::string_view frame, const PartSink& sink) try {
  Sha256 hash;
  const size_t size = decompress(frame, blob.size, [&](std::string_view part) {
    hash.add(part);
    sink(part);
  });
  return size == blob.size && hash.finish() == blob.digest;
} catch (const FrameError&) {
  return false;
}

}  // namespace stoker::artifact

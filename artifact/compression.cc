#include "artifact/compression.h"

#include <zstd.h>

#include <algorithm>
#include <memory>

namespace stoker::artifact {
namespace {

constexpr int kLevel = 3;
// Of what a frame claims to hold, memory is set aside for no more than this times its own size.
constexpr size_t kCredibleRatio = 16;

}  // namespace

std::string compress(std::string_view data) {
  std::string frame(ZSTD_compressBound(data.size()), '\0');
  const size_t size = ZSTD_compress(frame.data(), frame.size(), data.data(), data.size(), kLevel);
  ensure(!ZSTD_isError(size), "zstd could not compress a blob");
  frame.resize(size);
  return frame;
}

std::string decompress(std::string_view frame, size_t max_size) {
  const size_t claimed = ZSTD_getFrameContentSize(frame.data(), frame.size());
  std::string data;
  data.reserve(std::min({claimed, max_size, kCredibleRatio * frame.size()}));
  decompress(frame, max_size, [&](std::string_view part) { data += part; });
  return data;
}

size_t decompress(std::string_view frame, size_t max_size, const PartSink& sink) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  size_t size = 0;
  std::string chunk(std::clamp<size_t>(max_size, 1, ZSTD_DStreamOutSize()), '\0');
  ZSTD_inBuffer in{frame.data(), frame.size(), 0};
  while (true) {
    ZSTD_outBuffer out{chunk.data(), chunk.size(), 0};
    const size_t remaining = ZSTD_decompressStream(context.get(), &out, &in);
    if (ZSTD_isError(remaining)) {
      throw FrameError(std::string("damaged zstd data: ") + ZSTD_getErrorName(remaining));
    }
    if (out.pos > max_size - size) {
      throw FrameError("zstd data expands to more than " + std::to_string(max_size) + " bytes");
    }
    size += out.pos;
    sink({chunk.data(), out.pos});
    if (remaining == 0) break;
    if (in.pos == in.size && out.pos < out.size) throw FrameError("zstd data is cut short");
  }
  if (in.pos != in.size) throw FrameError("zstd data is followed by other bytes");
  return size;
}

}  // namespace stoker::artifact

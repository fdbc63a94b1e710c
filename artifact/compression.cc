#include "artifact/compression.h"

#include <zstd.h>

#include <memory>

#include "artifact/error.h"

namespace stoker::artifact {
namespace {

constexpr int kLevel = 3;

}  // namespace

std::string compress(std::string_view data) {
  std::string frame(ZSTD_compressBound(data.size()), '\0');
  const size_t size = ZSTD_compress(frame.data(), frame.size(), data.data(), data.size(), kLevel);
  ensure(!ZSTD_isError(size), "zstd could not compress a blob");
  frame.resize(size);
  return frame;
}

std::string decompress(std::string_view frame, size_t max_size) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  std::string data;
  std::string chunk(ZSTD_DStreamOutSize(), '\0');
  ZSTD_inBuffer in{frame.data(), frame.size(), 0};
  while (true) {
    ZSTD_outBuffer out{chunk.data(), chunk.size(), 0};
    const size_t remaining = ZSTD_decompressStream(context.get(), &out, &in);
    if (ZSTD_isError(remaining)) {
      throw Error(std::string("damaged zstd data: ") + ZSTD_getErrorName(remaining));
    }
    if (out.pos > max_size - data.size()) {
      throw Error("zstd data expands to more than " + std::to_string(max_size) + " bytes");
    }
    data.append(chunk, 0, out.pos);
    if (remaining == 0) break;
    if (in.pos == in.size && out.pos < out.size) throw Error("zstd data is cut short");
  }
  if (in.pos != in.size) throw Error("zstd data is followed by other bytes");
  return data;
}

}  // namespace stoker::artifact

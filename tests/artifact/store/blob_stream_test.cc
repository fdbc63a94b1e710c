#include "artifact/store/blob_stream.h"

#include <gtest/gtest.h>

#include "tests/artifact/store/fixtures.h"

namespace stoker::artifact {
namespace {

TEST(BlobStream, GivesTheBlobInOrder) {
  for (const size_t size : {0, 1, 128 << 10, 1'000'001}) {
    const std::string data = test::noise(size);
    std::string parts;
    EXPECT_TRUE(stream_blob({Digest::of(data), size}, compress(data),
                            [&](std::string_view part) { parts += part; }));
    EXPECT_EQ(parts, data);
  }
}

TEST(BlobStream, AgreesWithOpenBlobOnDamageAndNeverGivesTooMuch) {
  const std::string data = test::noise(100) + std::string(100, 'x');
  const BlobRef blob{Digest::of(data), data.size()};
  std::vector<std::string> frames = test::damaged_copies(compress(data));
  frames.insert(frames.end(), {compress(data + "x"), compress(data.substr(1))});
  for (const std::string& frame : frames) {
    size_t given = 0;
    EXPECT_EQ(stream_blob(blob, frame, [&](std::string_view part) { given += part.size(); }),
              open_blob(blob, frame).has_value());
    EXPECT_LE(given, blob.size);
  }
  EXPECT_FALSE(holds_blob({blob.digest, blob.size + 1}, compress(data)));
}

TEST(BlobStream, DoesNotBlameTheFrameForAFailureToWrite) {
  const auto fail = [](std::string_view /*part*/) { throw Error("no space"); };
  EXPECT_EQ(test::error_of([&] { stream_blob({Digest::of("x"), 1}, compress("x"), fail); }),
            "no space");
}

}  // namespace
}  // namespace stoker::artifact

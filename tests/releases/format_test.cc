#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/release/bundle_parts.h"
#include "artifact/release/signed_release.h"
#include "tests/artifact/sample_bundle.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::artifact {
namespace {

using test::error_of;
using testing::HasSubstr;

Release sample_release() {
  return {{{"model", split_bundle(encode_bundle(sample_bundle()), "model").model}}};
}

TEST(BundleParts, JoinToTheBundleEvenIfOneIsCutIntoPieces) {
  Bundle bundle = sample_bundle();
  bundle.kernels.front().source = std::string(kPieceBytes, 'a') + "b";
  const SplitBundle split = split_bundle(encode_bundle(bundle), "model");
  for (const auto& [digest, blob] : split.blobs) EXPECT_LE(blob.size(), kPieceBytes);
  EXPECT_TRUE(join_bundle(split.model, split.model.all_images(), split.blobs, "model") == bundle);
}

TEST(BundleParts, OneImageNeedsNoneOfTheOthers) {
  const SplitBundle split = split_bundle(encode_bundle(sample_bundle()), "model");
  ASSERT_GT(split.model.images.size(), 1);
  for (const Image& image : split.model.all_images()) {
    Blobs blobs;
    for (const BlobRef& blob : split.model.bundle_blobs({image})) {
      blobs[blob.digest] = split.blobs.at(blob.digest);
    }
    EXPECT_LT(blobs.size(), split.blobs.size());
    const Bundle part = join_bundle(split.model, {image}, blobs, "model");
    EXPECT_EQ(part.architectures.size(), image ? 1 : 0);
    EXPECT_EQ(part.ptx_architecture.has_value(), !image);
    const Kernel& kernel = part.kernels.front();
    const Kernel& original = split.bundle.kernels.front();
    EXPECT_EQ(image ? kernel.cubins.at(*image) : kernel.ptx,
              image ? original.cubins.at(*image) : original.ptx);
  }
}

TEST(Manifest, ANewerVersionIsRefusedByName) {
  std::string text = encode_release(sample_release());
  EXPECT_TRUE(decode_release(text) == sample_release());
  text.replace(text.find("\"version\":1"), 11, "\"version\":2");
  EXPECT_THAT(error_of([&] { decode_release(text); }), HasSubstr("release format 2"));
}

TEST(Manifest, WeightsStayInsideTheirFolder) {
  for (const char* name : {"../x", "/x", "a/../../x", "", ".", "a/"}) {
    Release release = sample_release();
    release.models.at("model").weights = {{name, cut_into_pieces("bytes")}};
    EXPECT_THAT(error_of([&] { decode_release(encode_release(release)); }),
                HasSubstr("inside a folder"))
        << name;
  }
}

TEST(Envelope, NoDamageGivesAnotherRelease) {
  const SignedRelease sealed = SignedRelease::seal({"a", "search", "v1"}, sample_release());
  for (const std::string& bytes : test::damaged_copies(encode_batch(sealed.envelope))) {
    // A zstd frame has bits that change nothing.
    error_of([&] {
      EXPECT_TRUE(SignedRelease::open({"a", "search", "v1"}, decode_batch(bytes)).release ==
                  sealed.release);
    });
  }
  EXPECT_NE(error_of([&] { SignedRelease::open({"a", "other", "v1"}, sealed.envelope); }), "");
  EXPECT_NE(error_of([&] { SignedRelease::open({"a", "search", "", Digest()}, sealed.envelope); }),
            "");
}

}  // namespace
}  // namespace stoker::artifact

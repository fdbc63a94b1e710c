#include "artifact/file.h"

#include <sys/stat.h>

#include "artifact/compression.h"
#include "artifact/digest.h"
#include "tests/artifact/refusal.h"

namespace stoker::artifact {
namespace {

namespace fs = std::filesystem;

fs::path new_folder() {
  const fs::path folder =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  fs::remove_all(folder);
  fs::create_directory(folder);
  return folder;
}

TEST(FileTest, ReplacesAFileWithoutTouchingItsReaders) {
  const fs::path path = new_folder() / "a b";
  write_file(path, std::vector<std::string_view>{"one", "", " two"});
  const MappedFile before(path);
  write_file(path, "");
  EXPECT_EQ(before.bytes(), "one two");
  EXPECT_EQ(read_file(path), "");
}

TEST(FileTest, LeavesNothingAfterAFailedWrite) {
  const fs::path folder = new_folder();
  fs::create_directory(folder / "taken");
  EXPECT_THAT(refusal([&] { write_file(folder / "taken", "x"); }),
              HasSubstr("taken: Is a directory"));
  EXPECT_THAT(refusal([&] { write_file(folder / "no/file", "x"); }), HasSubstr("no/file: No such"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST(FileTest, ReadsOnlyPlainFiles) {
  const fs::path folder = new_folder();
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(refusal([&] { read_file(folder / "pipe"); }), HasSubstr("not a plain file"));
  EXPECT_THAT(refusal([&] { read_file(folder); }), HasSubstr("Is a directory"));
  EXPECT_THAT(refusal([&] { read_file(folder / "absent"); }), HasSubstr("absent: No such file"));
}

TEST(CompressionTest, GivesBackUpToTheLimitAndNoMore) {
  for (const size_t size : {1, 128 << 10, 1'000'001}) {  // zstd works in blocks of 128 KiB
    const std::string data(size, 'x');
    EXPECT_EQ(decompress(compress(data), size), data);
    EXPECT_THAT(refusal([&] { decompress(compress(data), size - 1); }),
                HasSubstr("expands to more"));
  }
  EXPECT_EQ(decompress(compress(""), 0), "");
}

TEST(CompressionTest, TakesExactlyOneFrame) {
  const std::string frame = compress("some text, some text, some text, some text");
  for (size_t size = 0; size < frame.size(); ++size) {
    EXPECT_THAT(refusal([&] { decompress(frame.substr(0, size), 100); }), HasSubstr("cut short"));
  }
  EXPECT_THAT(refusal([&] { decompress(frame + frame, 100); }), HasSubstr("followed by"));
  EXPECT_THAT(refusal([] { decompress("not zstd at all", 100); }), HasSubstr("damaged"));
}

TEST(DigestTest, IsSha256AndKeepsFieldsApart) {
  const std::string hex = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  EXPECT_EQ(Digest::of("abc").hex(), hex);
  EXPECT_EQ(Digest::from_hex(hex), Digest::of("abc"));
  EXPECT_FALSE(Digest::from_hex("B" + hex.substr(1)));
  EXPECT_FALSE(Digest::from_hex(hex + "0"));
  EXPECT_NE(Digest::of_fields({"a", "bc"}), Digest::of_fields({"ab", "c"}));
}

}  // namespace
}  // namespace stoker::artifact

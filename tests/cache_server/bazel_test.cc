#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/file.h"
#include "tests/artifact/store/fixtures.h"
#include "tests/cache_server/bazel_messages.h"
#include "tests/cache_server/fixtures.h"

namespace stoker::cache_server {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::IsEmpty;

std::string path_of(const std::string& contents) {
  return "/cas/" + artifact::Digest::of(contents).hex();
}

class BazelTest : public testing::Test {
 protected:
  long put(const std::string& contents) {
    return server_.send("PUT", path_of(contents), contents).status;
  }
  client::HttpResponse get(const std::string& contents) {
    return server_.send("GET", path_of(contents));
  }

  test::ScratchDirectory scratch_;
  test::TestServer server_{scratch_ / "server", {.hot_bytes = 10 << 20}};
  const std::string action_ = "/ac/" + test::key("action").hex();
};

TEST_F(BazelTest, FilesOfEverySizeComeBackColdAndHot) {
  EXPECT_EQ(get("").status, 200);
  // Held as a string, as a memory file, and not at all.
  for (const size_t size : {1, 8 << 10, 2 << 20, 3 << 20}) {
    const std::string file = test::noise(size);
    EXPECT_EQ(get(file).status, 404);
    EXPECT_EQ(put(file), 200);
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(get(file).body == file) << size;
    const std::string range = " HTTP/1.1\r\nRange: bytes=" + std::to_string(size / 2) + "-";
    EXPECT_TRUE(
        server_.exchange("GET " + path_of(file) + range).ends_with("\r\n" + file.substr(size / 2)));
  }
}

TEST_F(BazelTest, AHotFileNeedsNoDisk) {
  put("hot");
  get("hot");
  fs::remove_all(scratch_ / "server/blobs");
  EXPECT_EQ(get("hot").body, "hot");
}

TEST_F(BazelTest, ATamperedOrAbandonedUploadLeavesNothing) {
  for (const size_t size : {10, 2 << 20}) {
    const std::string file = test::noise(size);
    EXPECT_THAT(server_.send("PUT", path_of(file), test::noise(size, 1)).body,
                HasSubstr("SHA-256 is"));
    EXPECT_EQ(get(file).status, 404);
  }
  const auto staged = [&] { return test::files_under(scratch_ / "server/staging").size(); };
  {
    const auto socket =
        test::Socket::connect_to(std::stoi(server_.url().substr(server_.url().rfind(':') + 1)));
    socket.send("PUT " + path_of("x") + " HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n" +
                test::noise(1 << 20));
    EXPECT_TRUE(test::eventually([&] { return staged() == 1; }));
  }
  EXPECT_TRUE(test::eventually([&] { return staged() == 0; }));
  EXPECT_THAT(test::files_under(scratch_ / "server/blobs"), IsEmpty());
}

TEST_F(BazelTest, AFileThatRotsIsAMissUntilItIsUploadedAgain) {
  for (const std::string& damaged : test::damaged_copies("file")) {
    put("file");
    artifact::write_file(server_.blob_file("file"), damaged);
    EXPECT_EQ(get("file").status, 404) << damaged;
  }
  put("file");
  EXPECT_EQ(get("file").body, "file");
}

TEST_F(BazelTest, AnActionIsAMissWhileAnyOfItsFilesIsGone) {
  const std::string tree = test::tree_message("in root", "in child");
  const std::string result = test::action_result("file", tree, "out", "err");
  const std::vector<std::string> files{"file", tree, "in root", "in child", "out", "err"};
  ASSERT_EQ(server_.send("PUT", action_, result).status, 200);
  EXPECT_EQ(server_.send("GET", action_).status, 404);
  for (const std::string& file : files) put(file);
  for (const std::string& file : files) {
    EXPECT_EQ(server_.send("GET", action_).body, result);
    fs::remove(server_.blob_file(file));
    EXPECT_EQ(server_.send("GET", action_).status, 404) << file;
    put(file);
  }
  EXPECT_EQ(server_.counter("bazel_hits"), files.size());
}

TEST_F(BazelTest, ALaterActionResultReplacesAnEarlierOneButRubbishDoesNot) {
  for (const char* text : {"first", "second"}) server_.send("PUT", action_, test::field(5, text));
  EXPECT_THAT(server_.send("PUT", action_, "\x12\x7f").body, HasSubstr("not an ActionResult"));
  EXPECT_EQ(server_.send("GET", action_).body, test::field(5, "second"));
}

}  // namespace
}  // namespace stoker::cache_server

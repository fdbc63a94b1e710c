#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <optional>

#include "artifact/file.h"
#include "cache_server/auth/tokens.h"
#include "tests/artifact/store/fixtures.h"
#include "tests/cache_server/fixtures.h"

namespace stoker::cache_server {
namespace {

using artifact::Digest;
using test::error_of;
using testing::HasSubstr;
using testing::Not;

class AccessTest : public testing::Test {
 protected:
  AccessTest() {
    for (const char* role : {"read", "write", "bazel", "admin"})
      tokens_[role] = add_token(file_, role, role, "a");
    tokens_["other"] = add_token(file_, "other", "admin", "b,c");
    tokens_["root"] = add_token(file_, "root", "admin", "*");
    server_.emplace(scratch_ / "server", ServerSettings{.tokens_file = file_});
  }

  client::HttpResponse send(const std::string& who, const char* method, const std::string& path,
                            std::string_view body = {}) {
    return server_->send(method, path, body, tokens_[who]);
  }

  test::ScratchDirectory scratch_;
  std::filesystem::path file_ = scratch_ / "tokens";
  std::map<std::string, std::string> tokens_{{"wrong", "stk_wrong"}};
  std::optional<test::TestServer> server_;
  const artifact::CacheEntries entries_ = test::model_entries(1);
  const std::string keys_ = artifact::encode_keys(keys_of(entries_));
  const std::string batch_ = encode_batch(artifact::pack(entries_));
  const std::string file_name_ = Digest::of("file").hex();
  const std::string blob_name_ = Digest::of("plan").hex();
};

TEST_F(AccessTest, EachRouteTakesItsRolesAndNoOthers) {
  struct Case {
    const char* method;
    std::string path;
    std::string body;
    std::string allowed;
  };
  const std::string readers = "read write bazel admin root";
  for (const auto& [method, path, body, allowed] :
       std::vector<Case>{{"PUT", "/v1/entries", batch_, "write admin root"},
                         {"PUT", "/v1/models", artifact::encode_note({}), "write admin root"},
                         {"POST", "/v1/leases?holder=h&count=1", keys_, "write admin root"},
                         {"PUT", "/cas/" + file_name_, "file", "bazel admin root"},
                         {"PUT", "/ac/" + file_name_, "", "bazel admin root"},
                         {"POST", "/v1/lookup", keys_, readers},
                         {"POST", "/v1/missing", keys_, readers},
                         {"GET", "/v1/blobs/" + blob_name_, "", readers},
                         {"GET", "/cas/" + file_name_, "", readers},
                         {"GET", "/ac/" + file_name_, "", readers},
                         {"GET", "/v1/stats", "", readers + " other"},
                         {"GET", "/", "", readers + " other"},
                         {"PUT", "/v1/pins/p", keys_, "admin root"},
                         {"DELETE", "/v1/pins/p", "", "admin"},
                         {"DELETE", "/v1/entries/" + test::key("model").hex(), "", "admin"},
                         {"POST", "/v1/gc", "", "root"}}) {
    for (const std::string who :
         {"nobody", "wrong", "other", "read", "write", "bazel", "admin", "root"}) {
      if (who == "root" && method == std::string("DELETE")) continue;  // It has just gone.
      const int refusal = who == "nobody" || who == "wrong" ? 401 : 403;
      EXPECT_EQ(send(who, method, "/ns/a" + path, body).status,
                allowed.find(who) != std::string::npos ? 200 : refusal)
          << who << " " << method << " " << path;
    }
  }
  for (const char* path : {"/healthz", "/readyz", "/metrics"})
    EXPECT_EQ(send("nobody", "GET", path).status, 200);
}

TEST_F(AccessTest, ARefusedWriteStoresNothing) {
  EXPECT_THAT(send("read", "PUT", "/ns/a/v1/entries", batch_).body,
              HasSubstr("the token read lacks the role write in the namespace a"));
  EXPECT_EQ(send("read", "POST", "/ns/a/v1/missing", keys_).body, keys_);
  EXPECT_EQ(server_->counter("denied_requests"), 1);
}

TEST_F(AccessTest, AKnownDigestOpensNothingInAnotherNamespace) {
  send("admin", "PUT", "/ns/a/v1/entries", batch_);
  send("admin", "PUT", "/ns/a/cas/" + file_name_, "file");
  for (const std::string& path : {"/cas/" + file_name_, "/v1/blobs/" + blob_name_}) {
    ASSERT_EQ(send("read", "GET", "/proxy/ns/a" + path).status, 200);  // It is hot now.
    EXPECT_EQ(send("other", "GET", "/ns/b" + path).status, 404);
    EXPECT_EQ(send("other", "GET", "/ns/a/ns/b" + path).status, 404);
    EXPECT_EQ(send("other", "GET", "/ns/b/ns/a" + path).status, 403);
    EXPECT_THAT(server_->exchange("GET /ns/.." + path + " HTTP/1.1"), HasSubstr("400 Bad"));
  }
  EXPECT_EQ(send("other", "POST", "/ns/b/v1/lookup", keys_).body, artifact::encode_batch({}));
  // Nor can an entry borrow the blobs by listing them.
  artifact::Batch borrowed = artifact::pack(entries_);
  borrowed.frames.clear();
  EXPECT_EQ(send("other", "PUT", "/ns/b/v1/entries", encode_batch(borrowed)).status, 400);
  EXPECT_THAT(send("read", "GET", "/v1/stats").body, HasSubstr(R"("a")"));
  EXPECT_THAT(send("other", "GET", "/v1/stats").body, Not(HasSubstr(R"("a")")));
  EXPECT_THAT(send("other", "GET", "/").body, Not(HasSubstr("<h2>a<")));
}

TEST_F(AccessTest, AWebPageCannotUseTheBrowsersToken) {
  EXPECT_THAT(server_->exchange("POST /v1/gc HTTP/1.1\r\nOrigin: null\r\nAuthorization: Bearer " +
                                tokens_["root"]),
              HasSubstr("a web page may not"));
}

TEST_F(AccessTest, TheFileHoldsHashesAndIsFollowedWithoutARestart) {
  const std::string before = artifact::read_file(file_);
  EXPECT_THAT(before, Not(HasSubstr(tokens_["read"].substr(4))));
  const auto status = [&] { return send("new", "GET", "/v1/stats").status; };
  tokens_["new"] = add_token(file_, "new", "read", "a");
  EXPECT_TRUE(test::eventually([&] { return status() == 200; }));

  artifact::write_file(file_, "half a line");
  server_->reload();
  EXPECT_EQ(status(), 200);
  EXPECT_THAT(send("", "GET", "/metrics").body, HasSubstr("stoker_tokens_valid 0"));
  artifact::write_file(file_, before);
  EXPECT_TRUE(test::eventually([&] { return status() == 401; }));
}

TEST(Tokens, TakeWhatEditorsSaveAndWhatClientsSend) {
  const test::ScratchDirectory scratch;
  const std::string line = "ci\twrite,bazel  a,b sha256:" + Digest::of("t?>~~~").hex();
  for (const std::string& text :
       {line, line + " # why\n", "\xEF\xBB\xBF# note\r\n\r\n" + line + "\r\n"}) {
    artifact::write_file(scratch / "tokens", text);
    const std::string added = add_token(scratch / "tokens", "next", "read", "*");
    const Tokens tokens(scratch / "tokens");
    EXPECT_TRUE(tokens.find("Bearer " + added));
    // "u:t?>~~~", in both alphabets.
    for (const char* header :
         {"Bearer t?>~~~", "bearer  t?>~~~", "Basic dTp0Pz5+fn4=", "Basic dTp0Pz5-fn4"}) {
      ASSERT_TRUE(tokens.find(header)) << header;
      EXPECT_EQ(tokens.find(header)->name, "ci");
    }
    for (const char* header : {"", "Bearer", "Bearer ", "t?>~~~", "Digest t?>~~~", "Basic !"}) {
      EXPECT_FALSE(tokens.find(header)) << header;
    }
  }
}

TEST(Tokens, AMistakeIsNamedByItsLine) {
  const test::ScratchDirectory scratch;
  const std::string hash = " sha256:" + Digest::of("t").hex();
  for (const auto& [text, message] : std::map<std::string, std::string>{
           {"\nci write a secret", "tokens:2: expected NAME"},
           {"ci writer a" + hash, "tokens:1: 'writer' is not a role"},
           {"ci write A" + hash, "'A' is not a namespace"},
           {"a read a" + hash + "\nb admin a" + hash, "tokens:2: an earlier line"}}) {
    artifact::write_file(scratch / "tokens", text);
    EXPECT_THAT(error_of([&] { const Tokens tokens(scratch / "tokens"); }),
                testing::AllOf(HasSubstr(message), Not(HasSubstr("secret"))));
  }
  add_token(scratch / "new", "ci", "read", "a");
  EXPECT_THAT(error_of([&] { add_token(scratch / "new", "ci", "read", "a"); }),
              HasSubstr("already has"));
}

}  // namespace
}  // namespace stoker::cache_server

#include "cli/serve/settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "artifact/file.h"
#include "artifact/store/settings_text.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::cli {
namespace {

using cache_server::RedisAddress;
using cache_server::S3Address;
using cache_server::S3Credentials;
using test::error_of;
using testing::HasSubstr;
using testing::Not;
using Flags = std::map<std::string, std::string>;

class SettingsTest : public testing::Test {
 protected:
  ServeSettings resolve(const std::string& text, Flags flags = {}) {
    artifact::write_file(scratch_ / "server.conf", text);
    return resolve_settings({scratch_ / "server.conf", std::move(flags)});
  }

  test::ScratchDirectory scratch_;
};

TEST_F(SettingsTest, TheFileTakesWhatEditorsSaveAndFlagsWin) {
  artifact::write_file(scratch_ / "password", "\xEF\xBB\xBFp w\r\n");
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const cache_server::ServerSettings settings =
        resolve("\xEF\xBB\xBF# A team's" + end + end + "dir = my cache # here" + end +
                    "max_size=\"10 GiB\"" + end + "\tthreads = 2" + end + "redis = redis://r" +
                    end + "redis-password-file = 'password'" + end + "log-requests = true",
                {{"threads", "3"}})
            .server;
    EXPECT_EQ(settings.backends.directory, scratch_ / "my cache");
    EXPECT_EQ(settings.api.max_stored_bytes, uint64_t{10} << 30);
    EXPECT_EQ(settings.http.io_threads, 3);
    EXPECT_EQ(settings.backends.redis->password, "p w");
    EXPECT_TRUE(settings.api.logs_requests);
  }
}

TEST_F(SettingsTest, AMistakeIsNamed) {
  for (const auto& [text, message] :
       Flags{{"", "--dir must name"},
             {"dir = d\nsize = 1G", "conf:2: there is no setting 'size'"},
             {"dir = d\ndir = e", "already set at"},
             {"dir d", "conf:1: write NAME = VALUE"},
             {"dir = \"d", "quotes"},
             {"dir = d\ntokens =", "tokens has no value"},
             {"max-size = 10", "Give a unit"},
             {"threads = 0", "from 1 to 256"},
             {"log-requests = yes", "true or false"},
             {"dir = d\ntls-key = k", "go together"},
             {std::string("\xFF\xFE"
                          "d\0",
                          4),
              "save it as UTF-8"}}) {
    EXPECT_THAT(error_of([&] { resolve(text); }), HasSubstr(message));
  }
  EXPECT_THAT(error_of([&] { resolve("dir = d", {{"tokens", ""}}); }),
              HasSubstr("--tokens: it has no value"));
}

TEST_F(SettingsTest, OnlyLoopbackIsOpenWithoutTokens) {
  EXPECT_TRUE(resolve("dir = d").server.address.is_loopback());
  const auto refusal = [&](const std::string& more) {
    return error_of([&] { resolve("dir = d\nlisten = 0.0.0.0:1\n" + more); });
  };
  EXPECT_THAT(refusal(""), HasSubstr("--allow-anonymous"));
  EXPECT_THAT(refusal("allow-anonymous = false"), HasSubstr("--tokens"));
  EXPECT_EQ(refusal("allow-anonymous = true"), "");
  EXPECT_EQ(refusal("tokens = t"), "");
}

TEST(Quantities, AreReadAsPeopleTypeThem) {
  for (const char* text : {"10G", "10g", "10GiB", "10Gi", " 10 GiB ", "10240M", "10737418240"}) {
    EXPECT_EQ(artifact::parse_size(text), uint64_t{10} << 30) << text;
  }
  EXPECT_EQ(artifact::parse_size("10GB"), 10'000'000'000);
  EXPECT_EQ(artifact::parse_size("1.5K"), 1536);
  for (const char* text : {"", "G", "-1G", "1,5G", "10X", "10GG", "nan", "inf", "1e3", "99999P"}) {
    EXPECT_THROW(artifact::parse_size(text), UsageError) << text;
  }
  for (const char* text : {"90", "90s", "1.5m", "90000ms"}) {
    EXPECT_EQ(artifact::parse_duration(text).count(), 90'000) << text;
  }
  EXPECT_THROW(artifact::parse_duration("1 week"), UsageError);
}

TEST(RedisUrl, HasHostsAnAccountAndADatabase) {
  EXPECT_EQ(RedisAddress::parse("redis://cache/").hosts.at(0).to_string(), "cache:6379");
  const RedisAddress address = RedisAddress::parse("rediss+sentinel://me:p%40ss@a,[::1]:7/main/3");
  EXPECT_TRUE(address.uses_tls);
  EXPECT_EQ(address.user + " " + address.password + " " + address.master_name, "me p@ss main");
  EXPECT_EQ(address.hosts.at(0).to_string() + " " + address.hosts.at(1).to_string(),
            "a:26379 ::1:7");
  EXPECT_EQ(address.database, 3);
  for (const char* url :
       {"cache:6379", "http://a", "redis://", "redis://:secret@a:x", "redis://a,b", "redis://a/x",
        "redis+sentinel://a", "redis://:secret%@a"}) {
    EXPECT_THAT(error_of([&] { RedisAddress::parse(url); }),
                testing::AllOf(HasSubstr("the Redis URL"), Not(HasSubstr("secret"))));
  }
}

TEST_F(SettingsTest, S3ComesFromTheUrlTheEnvironmentAndTheCredentialsFile) {
  setenv("AWS_REGION", "eu-west-1", 1);
  EXPECT_EQ(S3Address::parse("s3://b").bucket_url, "https://s3.eu-west-1.amazonaws.com/b");
  const S3Address address = S3Address::parse("http://host:1/b/x/y/");
  EXPECT_EQ(address.bucket_url + " " + address.prefix, "http://host:1/b x/y/");
  for (const char* url : {"b", "s3://", "http://host", "s3://k:s@b", "s3://b/a b", "s3://b/.."}) {
    EXPECT_THROW(S3Address::parse(url), UsageError) << url;
  }

  artifact::write_file(scratch_ / "aws",
                       "[default]\r\naws_access_key_id=a\r\n[ci]\r\naws_access_key_id = b\r\n"
                       "aws_secret_access_key = c=\r\n");
  setenv("AWS_SHARED_CREDENTIALS_FILE", (scratch_ / "aws").c_str(), 1);
  EXPECT_THAT(error_of(S3Credentials::find), HasSubstr("under [default]"));
  setenv("AWS_PROFILE", "ci", 1);
  EXPECT_EQ(S3Credentials::find().secret, "c=");
  setenv("AWS_ACCESS_KEY_ID", "d", 1);
  EXPECT_EQ(S3Credentials::find().key_id, "d");
}

}  // namespace
}  // namespace stoker::cli

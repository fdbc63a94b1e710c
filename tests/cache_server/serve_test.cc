#include "cli/serve/serve.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <utility>

#include "artifact/error.h"
#include "artifact/file.h"
#include "client/cache/server_client.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::cli {
namespace {

using testing::HasSubstr;

// `serve` in a child process, on a free port.
class ServeProcess {
 public:
  explicit ServeProcess(const std::filesystem::path& directory) {
    std::array<int, 2> output{};
    ensure(pipe(output.data()) == 0, "cannot create a pipe");
    std::fflush(stdout);
    pid_ = fork();
    ensure(pid_ >= 0, "cannot fork");
    if (pid_ == 0) {
      dup2(output[1], STDOUT_FILENO);
      _exit(test::error_of([&] { serve({directory, "127.0.0.1:0"}); }).empty() ? 0 : 1);
    }
    close(output[1]);
    for (char c = 0; read(output[0], &c, 1) == 1 && c != '\n';) first_line_ += c;
    close(output[0]);
  }
  ServeProcess(const ServeProcess&) = delete;
  ServeProcess& operator=(const ServeProcess&) = delete;
  ~ServeProcess() {
    if (pid_ > 0) stop(SIGKILL);
  }

  int stop(int signal) {
    int status = -1;
    kill(pid_, signal);
    waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }

  const std::string& first_line() const { return first_line_; }

  client::ServerClient api() const {
    const auto url = client::ServerUrl::parse(first_line_.substr(first_line_.rfind(' ') + 1));
    return {url, "", {.balance = std::chrono::minutes(1)}};
  }

 private:
  pid_t pid_ = 0;
  std::string first_line_;
};

TEST(Serve, PrintsItsPortAndStopsCleanlyOnASignal) {
  const test::ScratchDirectory scratch;
  for (const int signal : {SIGTERM, SIGINT}) {
    ServeProcess server(scratch / "cache");
    EXPECT_THAT(server.first_line(),
                testing::MatchesRegex("listening on http://127\\.0\\.0\\.1:[1-9][0-9]*"));
    EXPECT_EQ(server.stop(signal), 0);
  }
}

TEST(Serve, AnAcknowledgedUploadSurvivesAKill) {
  const test::ScratchDirectory scratch;
  const artifact::CacheEntries entries = test::model_entries(3);
  ServeProcess killed(scratch / "cache");
  killed.api().upload(artifact::pack(entries));
  killed.stop(SIGKILL);
  const ServeProcess restarted(scratch / "cache");
  EXPECT_EQ(unpack(restarted.api().lookup(keys_of(entries))), entries);
}

TEST(Serve, RefusesBadArgumentsBeforeTouchingAnything) {
  const test::ScratchDirectory scratch;
  const auto refusal = [](const ServeArguments& arguments) {
    return test::error_of([&] { serve(arguments); });
  };
  EXPECT_THAT(refusal({scratch / "cache", "127.0.0.1:0", false, -1}), HasSubstr("--threads"));
  EXPECT_THAT(refusal({"", "127.0.0.1:0"}), HasSubstr("--dir"));
  EXPECT_FALSE(std::filesystem::exists(scratch / "cache"));
  // No store can open here, so a broken check fails this test without ever listening.
  artifact::write_file(scratch / "file", "");
  EXPECT_THAT(refusal({scratch / "file", "0.0.0.0:0"}), HasSubstr("--allow-anonymous"));
}

}  // namespace
}  // namespace stoker::cli

#include "artifact/fleet/messages.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/error.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::artifact::fleet {
namespace {

using testing::HasSubstr;

Poll example() {
  Poll poll{.report = {.run = "run", .sequence = 7, .is_known = true},
            .seen = Digest::of("seen"),
            .longest_wait = std::chrono::seconds(3)};
  const ReleaseReference release{"default", "search", "v1", Digest::of("release")};
  poll.report.node = {{.gpus = {{"H100", {90}, 13000, 8}},
                       .holdings = {{"id", release, State::kFailed, "disk_full", "why", 1, 2}}},
                      "gpu-1",
                      {{"pool", "search"}},
                      1'800'000'000'000'000};
  return poll;
}

std::string error_with(const std::string& old_text, const std::string& new_text) {
  std::string text = encode(example());
  text.replace(text.find(old_text), old_text.size(), new_text);
  return test::error_of([&] { decode<Poll>(text); });
}

Labels labels(const std::vector<std::string>& texts) { return parse_labels(texts); }

TEST(FleetMessages, ComeBackAsTheyWent) {
  const Poll poll = decode<Poll>(encode(example()));
  EXPECT_EQ(encode(poll), encode(example()));
  EXPECT_EQ(poll.report.node.roll_call, 1'800'000'000'000'000);
  EXPECT_EQ(poll.report.node.gpus.at(0).to_string(), "8 x H100 (sm_90, CUDA 13.0)");
}

TEST(FleetMessages, AreRefusedWhenCutAtAnyByte) {
  const std::string text = encode(example());
  for (size_t size = 0; size < text.size(); ++size) {
    EXPECT_THROW(decode<Poll>(text.substr(0, size)), Error);
  }
}

TEST(FleetMessages, AreRefusedWithTheCause) {
  EXPECT_THAT(error_with(R"("version":1)", R"("version":2)"), HasSubstr("it has version 2"));
  EXPECT_THAT(error_with("gpu-1", "../gpu"), HasSubstr("a node's name"));
  EXPECT_THAT(error_with(R"("search")", R"("<b>")"), HasSubstr("a label is"));
  EXPECT_THAT(error_with("failed", "ready"), HasSubstr("no state 'ready'"));
  EXPECT_THAT(error_with("13000", "-1"), HasSubstr("out of range"));
  EXPECT_THAT(error_with("13000", "4294967296"), HasSubstr("out of range"));
  EXPECT_THAT(error_with("@sha256:" + Digest::of("release").hex(), ""), HasSubstr("its digest"));
  Poll poll = example();
  poll.report.node.gpus.resize(kMaxGpuKinds + 1, poll.report.node.gpus[0]);
  EXPECT_THAT(test::error_of([&] { decode<Poll>(encode(poll)); }), HasSubstr("more than 16"));
}

TEST(FleetMessages, KeepFreeTextShortAndHarmlessToATerminal) {
  std::string text = encode(example());
  text.replace(text.find("why"), 3, R"(a\u001b[2J\nb)" + std::string(5000, 'c'));
  const std::string reason = decode<Poll>(text).report.node.holdings.at(0).reason;
  EXPECT_EQ(reason, "a?[2J b" + std::string(593, 'c'));
}

TEST(Labels, AreReadAsPeopleTypeThem) {
  const Labels expected{{"pool", "search"}, {"topology.kubernetes.io/zone", "eu-1a"}};
  EXPECT_EQ(labels({"topology.kubernetes.io/zone=eu-1a", "pool=search"}), expected);
  EXPECT_EQ(labels({"pool = search, topology.kubernetes.io/zone=eu-1a,pool=search"}), expected);
  for (const char* bad : {"", ",", "pool", "pool=", "=a", "pool!=a", "pool==a", "a=1,a=2"}) {
    EXPECT_THROW(labels({bad}), UsageError) << bad;
  }
}

TEST(Labels, MatchASelectorThatTheyInclude) {
  const Labels node = labels({"pool=search,zone=a"});
  EXPECT_TRUE(matches({}, node));
  EXPECT_TRUE(matches(labels({"zone=a"}), node));
  EXPECT_FALSE(matches(labels({"zone=b"}), node));
  EXPECT_FALSE(matches(labels({"ring=canary,zone=a"}), node));
}

}  // namespace
}  // namespace stoker::artifact::fleet

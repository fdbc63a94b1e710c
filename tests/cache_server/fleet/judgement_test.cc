// What reports amount to, with the clock in hand.
#include "cache_server/fleet/judgement.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cache_server/fleet/roster.h"
#include "cache_server/storage/backends.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::cache_server::fleet {
namespace {

using artifact::fleet::State;
using artifact::fleet::Status;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Moment kSecond = 1'000'000;
constexpr Moment kStart = 1'800'000'000 * kSecond;

Order order(const std::string& id, const std::string& name, Labels selector = {}) {
  return {id, {"default", name, "v1", test::key(name)}, std::move(selector)};
}

class Judgement : public testing::Test {
 protected:
  Judgement() {
    report_.node.name = "gpu-1";
    report_.node.labels = {{"ring", "canary"}};
    report_.node.holdings = {{.order = "first", .state = State::kVerified}};
  }

  void hear(int second) {
    ++report_.sequence;
    record_ = updated(record_, report_, options_, kStart + second * kSecond).value();
    report_.is_known = true;
  }

  Status at(int second) const {
    return judge({&record_.value(), 1}, plan_, {}, options_, kStart + second * kSecond);
  }
  State state_at(int second) const { return at(second).nodes.at(0).state; }

  FleetOptions options_;
  Plan plan_{.orders = {order("first", "search")}, .names = {"search"}};
  Report report_{.run = "a"};
  std::optional<NodeRecord> record_;
};

TEST_F(Judgement, AReportSaysNothingOfALaterOrderEvenForTheSameRelease) {
  hear(0);
  EXPECT_EQ(state_at(0), State::kVerified);
  plan_.orders.push_back(order("second", "search", {{"ring", "canary"}}));
  EXPECT_EQ(state_at(0), State::kWaiting);
}

TEST_F(Judgement, ANodeIsAsBadAsItsWorstRelease) {
  plan_.orders.push_back(order("other", "ranking"));
  plan_.names.insert("ranking");
  report_.node.holdings.push_back({.order = "other", .state = State::kFailed, .reason = "full"});
  hear(0);
  EXPECT_EQ(state_at(0), State::kFailed);
  EXPECT_EQ(at(0).nodes[0].reason, "full");
  EXPECT_EQ(at(0).nodes[0].holdings.at(1).state, State::kVerified);
}

TEST_F(Judgement, ASilentNodeIsLostAndStillCountsUntilItExpires) {
  hear(0);
  EXPECT_EQ(state_at(59), State::kVerified);
  EXPECT_EQ(at(60).nodes.at(0).holdings.at(0).state, State::kLost);
  EXPECT_EQ(state_at(3599), State::kLost);
  EXPECT_TRUE(at(3600).nodes.empty());
}

TEST_F(Judgement, AStoppedNodeIsNotReadyAndSoonLeaves) {
  report_.is_stopping = true;
  hear(0);
  EXPECT_EQ(at(0).nodes.at(0).holdings.at(0).state, State::kStopped);
  EXPECT_TRUE(at(60).nodes.empty());
}

TEST_F(Judgement, AReportThatWasOvertakenIsDropped) {
  hear(0);
  const Report early = report_;
  hear(1);
  EXPECT_FALSE(updated(record_, early, options_, kStart + 2 * kSecond));
}

TEST_F(Judgement, ARestartIsNoClashButANamesakeIs) {
  hear(0);
  const Report namesake = std::exchange(report_, {.node = report_.node, .run = "b"});
  hear(1);
  EXPECT_EQ(state_at(1), State::kVerified);
  report_ = namesake;
  hear(2);
  hear(30);
  EXPECT_EQ(at(30).nodes.at(0).holdings.at(0).failure, "name_clash");
  EXPECT_EQ(state_at(62), State::kVerified);
}

TEST_F(Judgement, TheListIsInDoubtForAWhileAfterARecordWasLost) {
  hear(0);
  EXPECT_EQ(at(0).gap, "");
  record_.reset();
  hear(10);
  hear(30);
  EXPECT_THAT(at(69).gap, HasSubstr("no record of gpu-1"));
  EXPECT_EQ(at(70).gap, "");
  hear(5000);  // As after a long outage, in which all the others have expired too.
  EXPECT_NE(at(5000).gap, "");
}

TEST(Plan, GivesANodeTheNewestMatchingOrderOfEachName) {
  const Plan plan{.orders = {order("all", "search"), order("canary", "search", {{"ring", "1"}}),
                             order("elsewhere", "speech", {{"pool", "speech"}})},
                  .names = {"cancelled", "search", "speech"}};
  EXPECT_THAT(plan.assignment_for({{"ring", "1"}}).orders, ElementsAre(plan.orders[1]));
  EXPECT_THAT(plan.assignment_for({{"ring", "2"}}).orders, ElementsAre(plan.orders[0]));
  EXPECT_THAT(plan.assignment_for({}).unwanted, ElementsAre("cancelled", "speech"));
}

TEST(Roster, RefusesNewNodesAtItsLimitAndSaysThatSomeAreMissing) {
  const test::ScratchDirectory scratch;
  const Backends backends = open_backends({scratch / "server"});
  const FleetOptions options{.max_nodes = 600};
  Roster roster(*backends.index, options);
  const std::string space = "default";
  std::vector<Report> reports(602);
  std::vector<Roster::Arrival> arrivals;
  for (size_t i = 0; i < reports.size(); ++i) {
    reports[i].node.name = "gpu-" + std::to_string(i % 601);  // The first comes twice.
    reports[i].sequence = i;
    arrivals.push_back({&space, &reports[i]});
  }
  EXPECT_EQ(roster.record(arrivals).size(), 1);
  const std::vector<NodeRecord> records = roster.read(space).at(space);
  EXPECT_EQ(records.size(), 600);
  EXPECT_EQ(records.front().report.sequence, 601);
  EXPECT_THAT(judge(records, {}, {}, options, now()).gap, HasSubstr("limit of 600"));
}

}  // namespace
}  // namespace stoker::cache_server::fleet

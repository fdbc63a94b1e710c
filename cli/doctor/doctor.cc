#include "cli/doctor/doctor.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "artifact/error.h"
#include "cli/doctor/checkups.h"

namespace stoker::cli {
namespace {

const char* name_of(Finding::State state) {
  constexpr const char* kNames[] = {"ok", "absent", "broken"};
  return kNames[static_cast<int>(state)];
}

void print_text(const Findings& findings) {
  for (const auto& [subject, state, detail] : findings) {
    std::string heading = fmt::format("{:<7} {}", name_of(state), subject);
    for (const auto line : detail | std::views::split('\n')) {
      fmt::print("{:<20} {}\n", std::exchange(heading, ""),
                 std::string_view(line.begin(), line.end()));
    }
  }
}

void print_json(const Findings& findings) {
  using Json = nlohmann::ordered_json;
  Json checks = Json::array();
  for (const auto& [subject, state, detail] : findings) {
    checks.push_back({{"subject", subject}, {"state", name_of(state)}, {"detail", detail}});
  }
  fmt::print("{}\n", Json{{"checks", checks}}.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

void doctor(const DoctorArguments& arguments) {
  Findings findings = check_machine();
  std::ranges::move(check_caches(arguments.cache_url), std::back_inserter(findings));
  arguments.json ? print_json(findings) : print_text(findings);
  std::fflush(stdout);
  const auto broken = std::ranges::count(findings, Finding::State::kBroken, &Finding::state);
  if (broken > 0) throw Error(fmt::format("{} of {} checks failed", broken, findings.size()));
}

}  // namespace stoker::cli

#include "artifact/fleet/messages.h"

#include <fmt/format.h>

#include <algorithm>

namespace stoker::artifact::fleet {

std::string_view name_of(State state) {
  constexpr std::array<std::string_view, kStates.size()> kNames{
      "idle", "verified", "fetched", "fetching", "waiting", "failed", "stopped", "lost"};
  return kNames.at(static_cast<size_t>(state));
}

std::string Gpus::to_string() const {
  if (driver == 0) return architecture.name() + " (no driver)";
  return fmt::format("{} x {} ({}, CUDA {}.{})", count, name, architecture.name(), driver / 1000,
                     driver % 1000 / 10);
}

bool can_verify(const std::vector<Gpus>& gpus) {
  return !gpus.empty() && std::ranges::find(gpus, 0, &Gpus::driver) == gpus.end();
}

Digest Assignment::version() const {
  std::string text = std::to_string(roll_call);
  for (const Order& order : orders) text.append(" ").append(order.id);
  for (const std::string& name : unwanted) text.append(" -").append(name);
  return Digest::of(text);
}

}  // namespace stoker::artifact::fleet

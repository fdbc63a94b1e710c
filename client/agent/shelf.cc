#include "client/agent/shelf.h"

#include <algorithm>

#include "client/release/prewarm.h"

namespace stoker::client {
namespace {

constexpr const char* kRollbackHolder = "agent-rollback";

bool has_digest_of(const std::vector<Shelf::Reference>& references, const Shelf::Reference& other) {
  return std::ranges::find(references, other.digest, &Shelf::Reference::digest) != references.end();
}

}  // namespace

Shelf::Shelf(const CacheSettings& settings)
    : settings_(settings), releases_(local_releases(settings)) {}

void Shelf::advance_to(const Reference& next, const std::function<void()>& fetch) const {
  std::vector<Reference> outgoing = pinned(kHolder, next);
  std::erase_if(outgoing, [&](const Reference& old) { return old.digest == next.digest; });
  // First, since `next` takes the place of any pin with the same tag.
  for (const Reference& old : outgoing) releases_.pin({kRollbackHolder, old.without_tag()});
  std::vector<Reference> older = pinned(kRollbackHolder, next);
  std::erase_if(older, [&](const Reference& old) {
    return outgoing.empty() || old.digest == next.digest || has_digest_of(outgoing, old);
  });

  const auto unpin_older = [&] {
    for (const Reference& old : older) releases_.unpin({kRollbackHolder, old});
  };
  try {
    fetch();
  } catch (const Error& error) {
    if (failure_of(error) != Failure::kDiskFull || older.empty()) throw;
    unpin_older();
    try {
      fetch();
    } catch (const Error&) {
      // A release that cannot fit evicts nothing, and should not cost the rollback either.
      for (const Reference& old : older) {
        if (releases_.find(old)) releases_.pin({kRollbackHolder, old});
      }
      throw;
    }
  }
  unpin_older();
  releases_.unpin({kRollbackHolder, next.without_tag()});
  for (const Reference& old : pinned(kHolder, next)) {
    if (old != next) releases_.unpin({kHolder, old});
  }
}

void Shelf::let_go(const std::string& space, const std::string& name) const {
  for (const char* holder : {kHolder, kRollbackHolder}) {
    for (const Reference& old : pinned(holder, {space, name})) releases_.unpin({holder, old});
  }
}

bool Shelf::holds(const Reference& reference,
                  const std::vector<artifact::fleet::Gpus>& gpus) const {
  std::vector<Gpu> each;
  each.reserve(gpus.size());
  for (const artifact::fleet::Gpus& kind : gpus) each.push_back({kind.architecture, kind.driver});
  return std::ranges::count(pinned(kHolder, reference), reference) > 0 &&
         is_prewarmed(reference, settings_, each);
}

std::vector<Shelf::Reference> Shelf::pinned(const char* holder, const Reference& namesake) const {
  std::vector<Reference> references;
  for (artifact::LocalPin& pin : releases_.pins()) {
    if (pin.holder == holder && pin.reference.space == namesake.space &&
        pin.reference.name == namesake.name) {
      references.push_back(std::move(pin.reference));
    }
  }
  return references;
}

}  // namespace stoker::client

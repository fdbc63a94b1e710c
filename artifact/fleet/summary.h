#pragma once

#include <map>
#include <string>

#include "artifact/fleet/messages.h"

// A fleet's state in words, for the command line and the status page alike.
namespace stoker::artifact::fleet {

// "NAME:TAG", or the start of the digest if there is no tag.
std::string short_name(const ReleaseReference& release);
// "all nodes", or "nodes with pool=search"
std::string describe_selection(const Labels& selector);
// What there is to add to its state: the reason, or the progress.
std::string describe(const Holding& holding);

// Of the nodes for which `order` holds.
std::map<State, size_t> count_states(const Status& status, const Order& order);
// "3 verified, 1 failed"
std::string describe(const std::map<State, size_t>& counts);

}  // namespace stoker::artifact::fleet

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "artifact/fleet/messages.h"
#include "cache_server/fleet/options.h"
#include "cache_server/storage/storage.h"

namespace stoker::cache_server::fleet {

using artifact::fleet::Assignment;
using artifact::fleet::Labels;
using artifact::fleet::Order;

// What one namespace asks of its nodes.
struct Plan {
  std::vector<Order> orders;    // Oldest first.
  std::set<std::string> names;  // Of all that were ever ordered.
  uint64_t roll_call = 0;

  Assignment assignment_for(const Labels& labels) const;
  bool operator==(const Plan&) const = default;
};

using Plans = std::map<std::string, Plan>;  // By namespace.

// The standing orders of all namespaces, in storage. Any number of servers may change them at once.
// Thread-safe. Methods block, and throw as `Index` does.
class Orders {
 public:
  Orders(Storage& storage, const FleetOptions& options) : storage_(storage), options_(options) {}

  Plans plans();

  // Gives the order its ID and sequence, pins its release while it stands, and removes the orders
  // that it leaves no node to. Throws `http::Refusal` at a limit, or if the release is not whole.
  Order place(const std::string& space, Order order);
  // Cancels those for a name whose selectors include this one, and returns how many there were.
  size_t cancel(const std::string& space, const std::string& name, const Labels& selector);
  // Returns a number greater than any that a node has heard.
  uint64_t call_roll(const std::string& space);

 private:
  void remove(const std::string& space, const Order& order);

  Storage& storage_;
  FleetOptions options_;
};

}  // namespace stoker::cache_server::fleet

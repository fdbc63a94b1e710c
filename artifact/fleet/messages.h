#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/architecture.h"
#include "artifact/digest.h"
#include "artifact/fleet/labels.h"
#include "artifact/release/reference.h"

// What agents, servers and operators say to each other. docs/fleet-formats.md describes it.
namespace stoker::artifact::fleet {

// A node holds at most this many names of releases, and a namespace has no more among its orders.
inline constexpr size_t kMaxReleaseNames = 32;
inline constexpr size_t kMaxGpuKinds = 16;
// No server holds a poll for longer, which is well within what proxies allow.
inline constexpr std::chrono::seconds kLongestPoll{20};

// It stands until it is replaced, so that it also reaches the nodes that join later.
struct Order {
  // Random. A report names it, and so cannot be taken for the answer to a later order.
  std::string id;
  ReleaseReference release;  // With its digest, and any tag that nodes should know it by.
  Labels selector;
  // Of the orders for one name that match a node, the one with the greatest sequence holds.
  uint64_t sequence = 0;

  bool operator==(const Order&) const = default;
};

// From best to worst. An agent reports those from `kVerified` to `kFailed`.
enum class State : uint8_t {
  kIdle,      // Nothing is asked of the node.
  kVerified,  // It has the release, and the kernels load on each GPU.
  kFetched,   // It has the release, but no driver to prove it with.
  kFetching,
  kWaiting,  // It has not begun on the order.
  kFailed,
  kStopped,  // Its agent has said goodbye.
  kLost,     // Its agent is silent.
};

inline constexpr std::array kStates{State::kIdle,     State::kVerified, State::kFetched,
                                    State::kFetching, State::kWaiting,  State::kFailed,
                                    State::kStopped,  State::kLost};

std::string_view name_of(State state);

// How far a node has come with one order.
struct Holding {
  std::string order;
  ReleaseReference release;
  State state = State::kWaiting;
  std::string failure;  // Its kind, such as "disk_full".
  std::string reason;
  // Of what the node lacked.
  uint64_t fetched_bytes = 0;
  uint64_t needed_bytes = 0;
};

// A node's GPUs of one kind.
struct Gpus {
  std::string name;  // Empty if only the architecture was given.
  Architecture architecture;
  int driver = 0;  // As `Driver::version` has it. 0 without a driver.
  int count = 0;

  std::string to_string() const;  // "8 x NVIDIA H100 (sm_90, CUDA 13.0)"
  bool operator==(const Gpus&) const = default;
};

// Whether there are any, and a driver to load kernels on each.
bool can_verify(const std::vector<Gpus>& gpus);

struct Inventory {
  std::vector<Gpus> gpus;
  std::vector<Holding> holdings;
};

struct Node : Inventory {
  std::string name;
  Labels labels;
  // The last that it had heard when it checked its holdings.
  uint64_t roll_call = 0;
};

struct Report {
  Node node;
  std::string run;        // Random, and new each time that the agent starts.
  uint64_t sequence = 0;  // Counts the reports of a run, which may overtake each other.
  bool is_known = false;  // A server has accepted an earlier report of this run.
  bool is_stopping = false;
};

// What one node should do.
struct Assignment {
  std::vector<Order> orders;
  // Names whose releases it may let go. Not to have an order is not enough: Redis may have lost it.
  std::vector<std::string> unwanted;
  // When it changes, the node checks its holdings and reports at once.
  uint64_t roll_call = 0;
  std::chrono::milliseconds heartbeat = kLongestPoll;  // How often it should report, at least.

  Digest version() const;
};

// A report, which the server answers when the node's assignment is no longer `seen`.
struct Poll {
  Report report;
  Digest seen;
  std::chrono::milliseconds longest_wait{0};
};

// What a server keeps of a node. Times are in microseconds since 1970.
struct NodeRecord {
  Report report;
  int64_t heard = 0;
  int64_t rejoined = 0;  // When it turned out that the server had lost this record.
  int64_t clashed = 0;   // When two agents last used the name at once.
};

// A node as the server judges it. It has one holding for each order that applies to it.
struct NodeStatus : Node {
  State state = State::kIdle;  // The worst of them.
  std::string reason;
  std::chrono::milliseconds silence{0};
};

struct Status {
  std::vector<Order> orders;
  std::vector<NodeStatus> nodes;  // By name.
  // Why there may be nodes that are not listed. Usually empty.
  std::string gap;
};

// For `Order`, `Inventory`, `Assignment`, `Poll`, `NodeRecord` and `Status`, as JSON. Free text is
// cut short and reduced to printable ASCII, both ways. `decode` throws `Error`.
template <typename Message>
std::string encode(const Message& message);
template <typename Message>
Message decode(std::string_view text);

}  // namespace stoker::artifact::fleet

#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/tensor.h"

namespace stoker::compiler {

// Removes mutation. It follows which buffers of a captured graph share memory in eager, and which
// unchanging value that memory holds at the current step.
class Memory {
 public:
  explicit Memory(const artifact::Program& program);

  void advance_to(size_t step) { step_ = step; }

  void define(BufferId buffer, const Tensor& value);
  // A view that `overlaps` shows some element twice, and cannot be written.
  void define_view(BufferId buffer, BufferId source, const IndexMap& map, bool overlaps = false);
  // Says that two buffers are sure to be apart only where `condition` holds. That is then required,
  // but only if a write to one could be seen through the other.
  void may_share(BufferId a, BufferId b, const Expr& condition);

  Tensor read(BufferId buffer) const;
  // All that one step writes.
  void write(const std::vector<std::pair<BufferId, Tensor>>& writes);

  // Equal for buffers that share memory.
  int storage_of(BufferId buffer) const { return alias(buffer).storage; }
  std::optional<BufferId> parameter_of(BufferId buffer) const;
  // The buffer as a view of its storage.
  IndexMap map_of(BufferId buffer) const;
  // Whether the buffer is, for sure, all of an allocation in eager.
  bool is_whole(BufferId buffer) const;
  std::map<BufferId, ValueId> mutated_parameters() const;

 private:
  struct Alias {
    int storage = 0;
    std::optional<IndexMap> map;
    bool overlaps = false;
  };
  struct Neighbor {
    int storage;
    Expr apart_if;
  };
  struct Storage {
    Tensor value;
    std::vector<BufferId> members;  // the first is the one that made it
    std::vector<Neighbor> neighbors;
    bool written = false;
    bool whole = true;
  };

  const Alias& alias(BufferId buffer) const;
  bool is_parameter(const Storage& storage) const { return storage.members[0] < parameter_count_; }
  bool is_used_later(BufferId buffer) const { return last_use_[buffer] > step_; }
  void keep_neighbors_apart(int storage);
  bool may_overlap(BufferId a, BufferId b) const;
  void write_one(BufferId buffer, const Tensor& value, bool is_only_write);

  int parameter_count_;
  std::vector<size_t> last_use_;
  size_t step_ = 0;
  std::vector<std::optional<Alias>> aliases_;
  std::vector<Storage> storages_;
};

}  // namespace stoker::compiler

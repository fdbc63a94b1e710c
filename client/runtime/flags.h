#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"
#include "stoker/model.h"

namespace stoker::client {

// The scalar inputs that have a fixed value in each variant, and the values that are chosen for
// them. One named "self.NAME" stands for an attribute of the module: those come last, callers leave
// them out, and they start as in the first variant. Any thread may call any method.
class Flags {
 public:
  explicit Flags(const artifact::Bundle& bundle);

  size_t attribute_count() const { return attribute_count_; }
  std::map<std::string, Value> attributes() const;
  std::vector<Value> with_attributes(std::span<const Value> arguments) const;
  // Nothing if that input has several values, and none was chosen.
  std::optional<Value> value_of(size_t input) const;

  // Both throw `GuardError` for a name or a value that the model was not built for.
  void set_attribute(std::string_view name, const Value& value);
  void assign(std::string_view assignment);  // "use_det=True", for an attribute or an argument

 private:
  struct Flag {
    size_t input = 0;
    std::string name;
    bool is_attribute = false;
    std::vector<std::string> texts;
    std::vector<Value> values;
    std::atomic<int> chosen = -1;
  };

  Flag& find(std::string_view name, bool attributes_only);
  void choose(Flag& flag, const std::string& text) const;

  std::string advice_;
  std::deque<Flag> flags_;
  size_t attribute_count_ = 0;
};

}  // namespace stoker::client

#pragma once

#include <cstddef>
#include <random>
#include <string>

namespace stoker::fuzz {

// Makes small random changes. Equal seeds give equal changes.
class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

  std::string bytes(std::string text);
  // Works on the tokens of a size expression.
  std::string expression(std::string text);
  // Gives valid JSON for valid JSON. It also enters strings that hold JSON or an expression.
  std::string json(const std::string& text);

 private:
  std::mt19937_64 random_;
};

// Drops the members of an export that Stoker never reads, on which most changes would be wasted.
std::string without_unread_members(const std::string& text);

}  // namespace stoker::fuzz

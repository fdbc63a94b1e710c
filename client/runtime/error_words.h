#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::client {

// "aten.embedding.default at model.py:12, aten.add.Tensor at model.py:13"
std::string describe_step(const artifact::Variant& variant, const artifact::Step& step);

// A word for each launch that can meet bad data. They lie in host memory that kernels can write,
// so looking at them costs a call no synchronisation.
class ErrorWords {
 public:
  // One more than the launches need: see `unwatched`.
  static size_t count_in(const artifact::Bundle& bundle);

  // `words` holds `count_in(bundle)` zeros.
  explicit ErrorWords(std::shared_ptr<unsigned[]> words) : words_(std::move(words)) {}

  // A word of its own for a launch of these operators.
  unsigned* claim(std::string operators);

  // A word that is never raised, for launches on made-up data.
  unsigned* unwatched() const { return words_.get(); }

  bool any_set() const;
  // Clears the words, and throws `Error` for the first that was set. Wait for the device first.
  void raise();

 private:
  std::span<unsigned> claimed() const { return {words_.get() + 1, operators_.size()}; }

  std::shared_ptr<unsigned[]> words_;
  std::vector<std::string> operators_;
};

bool has_error_word(const artifact::Launch& launch);

}  // namespace stoker::client

// A coverage-guided fuzzer for code that GCC built with -fsanitize-coverage=trace-pc.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <ctime>
#include <set>

#include "artifact/digest.h"
#include "artifact/error.h"
#include "artifact/file.h"
#include "tests/fuzz/target.h"

namespace stoker::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr size_t kEdges = 1 << 16;
constexpr size_t kMaxInputSize = 80 << 10;
constexpr unsigned kSecondsPerInput = 20;

// Plain arrays: the linker may take a template's code from an instrumented file, which calls back.
uint8_t hits[kEdges];
uintptr_t previous_block;

class Fuzzer {
 public:
  Fuzzer(const Target& target, fs::path folder) : target_(target), folder_(std::move(folder)) {}

  void run(double seconds) {
    fs::create_directories(folder_ / "corpus");
    // The finding of an earlier run goes first, to show whether it is mended.
    if (fs::exists(current())) try_input(artifact::read_file(current()));
    for (const std::string& seed : target_.seeds()) try_input(seed);
    if (corpus_.empty())
      throw Error("this build records no coverage. Start it with tests/fuzz/run.");
    for (const fs::path& path :
         std::set<fs::path>(fs::directory_iterator(folder_ / "corpus"), {})) {
      try_input(artifact::read_file(path));
    }
    Mutator mutator{std::random_device()()};
    while (static_cast<double>(std::clock()) / CLOCKS_PER_SEC < seconds) {
      // What a reader refuses is mostly refused again, so such parents get fewer turns.
      const auto& parents = mutator.one_in(5) ? corpus_ : accepted_corpus_;
      const std::string input = target_.mutate(parents[mutator.below(parents.size())], mutator);
      if (input.size() <= kMaxInputSize) try_input(input);
    }
    fs::remove(current());
    fmt::print("{}: {} inputs, {} accepted, {} kept, {} edges, no fault\n", target_.name, tried_,
               accepted_, corpus_.size(), kEdges - std::ranges::count(seen_, 0));
  }

 private:
  fs::path current() const { return folder_ / "finding"; }

  // A fault ends the process, and leaves its input behind.
  void try_input(const std::string& input) {
    fs::remove(current());  // ext4 flushes a file that replaces another
    artifact::write_file(current(), input);
    std::ranges::fill(hits, 0);
    ++tried_;
    bool accepted = true;
    alarm(kSecondsPerInput);
    try {
      target_.read(current());
      ++accepted_;
    } catch (const Error&) {
      accepted = false;
    }
    alarm(0);
    if (!note_coverage()) return;
    corpus_.push_back(input);
    if (accepted) accepted_corpus_.push_back(input);
    artifact::write_file(folder_ / "corpus" / artifact::Digest::of(input).hex(), input);
  }

  // Whether an edge was taken a number of times that is new, to within a power of two.
  bool note_coverage() {
    bool is_new = false;
    for (size_t edge = 0; edge < kEdges; ++edge) {
      if (hits[edge] == 0) continue;
      const uint8_t bucket = std::bit_floor(hits[edge]);
      is_new |= (seen_[edge] & bucket) == 0;
      seen_[edge] |= bucket;
    }
    return is_new;
  }

  Target target_;
  fs::path folder_;
  std::vector<uint8_t> seen_ = std::vector<uint8_t>(kEdges);
  std::vector<std::string> corpus_;
  std::vector<std::string> accepted_corpus_;
  size_t tried_ = 0;
  size_t accepted_ = 0;
};

}  // namespace
}  // namespace stoker::fuzz

// Instrumented code calls this at the start of each block.
extern "C" void __sanitizer_cov_trace_pc() {
  using stoker::fuzz::previous_block;
  const auto block = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  uint8_t& count = stoker::fuzz::hits[(block ^ previous_block) % stoker::fuzz::kEdges];
  if (count < UINT8_MAX) ++count;
  previous_block = block >> 1;
}

int main(int argc, char** argv) try {
  for (const stoker::fuzz::Target& target : stoker::fuzz::all_targets()) {
    if (argc != 4 || target.name != argv[1]) continue;
    stoker::fuzz::Fuzzer(target, argv[3]).run(std::stod(argv[2]));
    return 0;
  }
  fmt::print(stderr, "Usage: fuzzer bundle|expression|pt2|request|safetensors SECONDS FOLDER\n");
  return 2;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}

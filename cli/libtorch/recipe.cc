#include "cli/libtorch/recipe.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <iterator>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "artifact/file.h"
#include "artifact/host/places.h"
#include "artifact/host/process.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr const char* kFolder = "share/stoker/runtime";
constexpr const char* kVersionFile = "lib/stoker/torch-version";
constexpr const char* kCheckHeader = "include/stoker/libtorch_check.h";
// Each takes about 1 GiB.
constexpr int kMostCompilers = 8;

void run_compiler(Words arguments) {
  const std::string compiler = artifact::environment_variable("CXX").value_or("g++");
  // As make does, let it be several words, such as "ccache g++".
  std::istringstream words(compiler);
  const Words command(std::istream_iterator<std::string>(words), {});
  arguments.insert(arguments.begin(), command.begin(), command.end());
  const artifact::Outcome outcome = artifact::run_program(std::move(arguments));
  if (outcome.succeeded) return;
  throw Error(fmt::format("{}: {}", compiler, outcome.output.substr(0, 4000)));
}

fs::path object_of(const std::string& source, const fs::path& scratch) {
  return scratch / (source + ".o");
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void link_or_copy(const fs::path& from, const fs::path& to) {
  fs::create_directories(to.parent_path());
  std::error_code failure;
  fs::create_hard_link(fs::canonical(from), to, failure);
  if (failure) fs::copy_file(from, to);
}

std::string read_installed(const fs::path& file) {
  if (fs::exists(file)) return artifact::read_file(file);
  throw Error(fmt::format("{} is missing. Install Stoker again.", file.string()));
}

}  // namespace

Recipe::Recipe(fs::path prefix) : prefix_(std::move(prefix)) {
  const auto recipe = nlohmann::json::parse(read_installed(prefix_ / kFolder / "recipe.json"));
  recipe.at("identity").get_to(identity_);
  recipe.at("files").get_to(files_);
  recipe.at("libraries").get_to(libraries_);
  for (const auto& [path, program] : recipe.at("programs").items()) {
    programs_[path] = {program.at("sources"), program.at("link_flags")};
  }
}

void Recipe::build(const LibTorch& torch, const fs::path& copy) const {
  // Beside the results, so that renaming them cannot cross file systems.
  const fs::path scratch = copy / kFolder / "objects";
  fs::remove_all(scratch);
  try {
    compile(torch, scratch);
    link(torch, scratch);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(scratch, ignored);
    throw;
  }
  if (copy != prefix_) {
    for (const std::string& file : files_) link_or_copy(prefix_ / file, copy / file);
  }
  // Files may be hard links to another tree's, so each is replaced and none is written to.
  artifact::write_file(copy / kVersionFile, "unfinished\n");
  for (const auto& [path, _] : programs_) fs::rename(scratch / path, copy / path);
  write_version(torch, copy);
  fs::remove_all(scratch);
}

void Recipe::compile(const LibTorch& torch, const fs::path& scratch) const {
  std::set<std::string> distinct;
  for (const auto& [_, program] : programs_) {
    distinct.insert(program.sources.begin(), program.sources.end());
  }
  const Words sources(distinct.begin(), distinct.end());
  const fs::path folder = prefix_ / kFolder;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      for (size_t n = 0; (n = next++) < sources.size();) {
        const fs::path object = object_of(sources[n], scratch);
        fs::create_directories(object.parent_path());
        run_compiler({"-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-w", "-iquote", folder, "-isystem",
                      folder / "third_party", "-isystem", torch.headers, "-isystem",
                      torch.headers / "torch/csrc/api/include", "-c", folder / sources[n], "-o",
                      object});
      }
    } catch (...) {
      next = sources.size();
      throw;
    }
  };
  std::vector<std::future<void>> workers(std::min(usable_cores(), kMostCompilers));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
}

void Recipe::link(const LibTorch& torch, const fs::path& scratch) const {
  for (const auto& [path, program] : programs_) {
    fs::create_directories((scratch / path).parent_path());
    Words words{"-o", scratch / path, "-Wl,--build-id=sha1", "-Wl,--as-needed",
                "-L", torch.libraries};
    for (const std::string& source : program.sources) words.push_back(object_of(source, scratch));
    for (const std::string& library : libraries_) words.push_back(prefix_ / library);
    // PyPI's LibTorch exports a std::filesystem of its own, which crashes code that finds it first.
    // And libtorch.so, which nothing refers to, is what loads the CUDA half.
    words.insert(words.end(),
                 {"-Wl,--no-as-needed", "-lstdc++", "-ltorch", "-ltorch_cpu", "-lc10"});
    words.insert(words.end(), program.link_flags.begin(), program.link_flags.end());
    run_compiler(std::move(words));
  }
}

void Recipe::write_version(const LibTorch& torch, const fs::path& copy) const {
  std::string header = artifact::read_file(prefix_ / kFolder / "libtorch_check.h.in");
  const std::string release =
      torch.version.substr(0, torch.version.find_first_not_of("0123456789."));
  const std::string_view placeholder = "@VERSION@";
  for (size_t at = 0; (at = header.find(placeholder, at)) != std::string::npos;) {
    header.replace(at, placeholder.size(), release.substr(0, release.find_last_not_of('.') + 1));
  }
  artifact::write_file(copy / kCheckHeader, header);
  artifact::write_file(copy / kVersionFile, torch.version + "\n");
}

std::string built_for(const fs::path& prefix) {
  const std::string text = read_installed(prefix / kVersionFile);
  return text.substr(0, text.find('\n'));
}

}  // namespace stoker::cli

#include "tests/artifact/store/fixtures.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <random>

#include "artifact/error.h"

namespace stoker::test {

namespace fs = std::filesystem;

ScratchDirectory::ScratchDirectory() {
  const char* const base = std::getenv("TEST_TMPDIR");
  std::string name = (base != nullptr ? base : fs::temp_directory_path()) / "scratch XXXXXX";
  ensure(mkdtemp(name.data()) != nullptr, "cannot create a scratch directory");
  path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

FileSizeLimit::FileSizeLimit(rlim_t bytes) {
  std::signal(SIGXFSZ, SIG_IGN);
  getrlimit(RLIMIT_FSIZE, &previous_);
  const rlimit limit{.rlim_cur = bytes, .rlim_max = previous_.rlim_max};
  ensure(setrlimit(RLIMIT_FSIZE, &limit) == 0, "cannot limit the size of files");
}

FileSizeLimit::~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &previous_); }

std::string noise(size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

artifact::CacheEntries model_entries(int kernels) {
  artifact::CacheEntries entries;
  artifact::CacheEntry& model = entries[key("model")] = {"plan"};
  for (int i = 0; i < kernels; ++i) {
    const std::string name = std::to_string(i);
    entries[key("kernel " + name)] = {"cubin " + name, "ptx " + name};
    model.insert(model.end(), {"source " + name, "cubin " + name, "ptx " + name});
  }
  return entries;
}

std::vector<fs::path> files_under(const fs::path& directory) {
  std::vector<fs::path> files;
  if (!fs::exists(directory)) return files;
  for (const auto& file : fs::recursive_directory_iterator(directory)) {
    if (file.is_regular_file()) files.push_back(file.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> damaged_copies(const std::string& bytes) {
  std::vector<std::string> copies = {bytes + "x"};
  for (size_t i = 0; i < bytes.size(); ++i) {
    copies.push_back(bytes.substr(0, i));
    copies.emplace_back(bytes)[i] ^= 1;
  }
  return copies;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace stoker::test

#include "compiler/kernel_builds.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>

#include "compiler/keys.h"

namespace stoker::compiler {

void KernelBuilds::want(const std::string& source, artifact::Architecture architecture) {
  builds_.try_emplace({source, architecture});
}

void KernelBuilds::provide(const std::string& source, artifact::Architecture architecture,
                           KernelImages images) {
  builds_[{source, architecture}] = std::move(images);
}

artifact::CacheEntries KernelBuilds::complete(artifact::Cache& cache, int jobs,
                                              const CompileProgress& progress) {
  std::map<artifact::Digest, Builds::value_type*> missing;
  std::vector<artifact::Digest> keys;
  for (auto& build : builds_) {
    if (!build.second.cubin.empty()) continue;
    const auto& [source, architecture] = build.first;
    missing[keys.emplace_back(kernel_key(source, nvrtc_.fingerprint(architecture)))] = &build;
  }
  if (missing.empty()) return {};
  for (auto& [key, entry] : cache.get(keys)) {
    if (entry.size() != 2 || !missing.contains(key)) continue;
    missing.extract(key).mapped()->second = {std::move(entry[0]), std::move(entry[1])};
  }

  std::vector<Builds::value_type*> to_compile;
  for (const auto& [key, build] : missing) to_compile.push_back(build);
  compile(to_compile, jobs, progress);
  artifact::CacheEntries compiled;
  for (const auto& [key, build] : missing) compiled[key] = {build->second.cubin, build->second.ptx};
  return compiled;
}

void KernelBuilds::compile(const std::vector<Builds::value_type*>& builds, int jobs,
                           const CompileProgress& progress) {
  std::atomic<size_t> next = 0;
  std::mutex reporting;
  size_t done = 0;
  const auto work = [&] {
    for (size_t index = 0; (index = next++) < builds.size();) {
      auto& [wanted, images] = *builds[index];
      images = nvrtc_.compile(wanted.first, wanted.second);
      const std::scoped_lock lock(reporting);
      if (progress) progress(++done, builds.size());
    }
  };
  std::vector<std::future<void>> workers;
  while (workers.size() < std::min<size_t>(jobs, builds.size())) {
    workers.push_back(std::async(std::launch::async, work));
  }
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace stoker::compiler

#include "compiler/kernel_builds.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "compiler/keys.h"

namespace stoker::compiler {
namespace {

using artifact::Digest;
using std::chrono::milliseconds;

// Few enough that other builds get a share, and enough to stay busy during a round trip.
constexpr size_t kClaimedPerJob = 4;
constexpr milliseconds kRenewalPause{1000};
constexpr milliseconds kShortestPoll{20};
constexpr milliseconds kLongestPoll{250};

// Compiles on its own threads, and leaves the caller's free to talk to the cache.
class CompileQueue {
 public:
  CompileQueue(size_t jobs, std::function<void(const Digest&)> compile)
      : jobs_(jobs), compile_(std::move(compile)) {}

  void add(const Digest& key) {
    const std::scoped_lock lock(mutex_);
    queued_.push_back(key);
    ++unfinished_;
    if (threads_.size() < jobs_) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
    changed_.notify_all();
  }

  // Waits until at most `left` are unfinished, or for `limit`, and returns what has finished.
  artifact::CompileTimes collect(size_t left, milliseconds limit) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, limit,
                      [&] { return failure_ || (!finished_.empty() && unfinished_ <= left); });
    if (failure_) std::rethrow_exception(failure_);
    return std::exchange(finished_, {});
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !queued_.empty() && !failure_; }) &&
           !stop.stop_requested()) {
      const Digest key = queued_.front();
      queued_.pop_front();
      lock.unlock();
      try {
        const auto start = std::chrono::steady_clock::now();
        compile_(key);
        const auto time = std::chrono::steady_clock::now() - start;
        lock.lock();
        finished_[key] = duration_cast<milliseconds>(time);
        --unfinished_;
      } catch (...) {
        if (!lock) lock.lock();
        failure_ = std::current_exception();
      }
      changed_.notify_all();
    }
  }

  size_t jobs_;
  std::function<void(const Digest&)> compile_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Digest> queued_;
  size_t unfinished_ = 0;
  artifact::CompileTimes finished_;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

bool take_images(artifact::CacheEntry& entry, KernelImages& images) {
  if (entry.size() != 2) return false;
  images = {std::move(entry[0]), std::move(entry[1])};
  return true;
}

}  // namespace

artifact::CacheEntry entry_of(KernelImages images) {
  return {std::move(images.cubin), std::move(images.ptx)};
}

void KernelBuilds::want(const std::string& source, artifact::Architecture architecture) {
  builds_.try_emplace({source, architecture});
}

void KernelBuilds::provide(const std::string& source, artifact::Architecture architecture,
                           KernelImages images) {
  builds_[{source, architecture}] = std::move(images);
}

size_t KernelBuilds::complete(artifact::Cache& cache, int jobs, const CompileProgress& progress) {
  Missing missing;
  std::vector<Digest> keys;
  for (auto& build : builds_) {
    if (!build.second.cubin.empty()) continue;
    const auto& [source, architecture] = build.first;
    missing[keys.emplace_back(kernel_key(source, nvrtc_.fingerprint(architecture)))] = &build;
  }
  if (missing.empty()) return 0;
  for (auto& [key, entry] : cache.get(keys)) {
    if (missing.contains(key) && take_images(entry, missing.at(key)->second)) missing.erase(key);
  }
  return share_out(missing, cache, jobs, progress);
}

size_t KernelBuilds::share_out(const Missing& missing, artifact::Cache& cache, size_t jobs,
                               const CompileProgress& progress) {
  CompileQueue queue(jobs, [&](const Digest& key) {
    auto& [wanted, images] = *missing.at(key);
    images = nvrtc_.compile(wanted.first, wanted.second);
  });
  std::set<Digest> open;
  for (const auto& [key, build] : missing) open.insert(key);
  std::set<Digest> own;
  const auto take_on = [&](const Digest& key) {
    if (open.erase(key) > 0) queue.add(*own.insert(key).first);
  };

  size_t compiled = 0;
  for (milliseconds poll = kShortestPoll; !open.empty() || !own.empty();) {
    std::vector<Digest> keys(own.begin(), own.end());
    keys.insert(keys.end(), open.begin(), open.end());
    artifact::Claim claim = cache.claim(keys, kClaimedPerJob * jobs);
    for (auto& [key, entry] : claim.found) {
      if (open.contains(key) && take_images(entry, missing.at(key)->second)) open.erase(key);
      take_on(key);
    }
    for (const Digest& key : claim.granted) take_on(key);

    if (!own.empty()) {
      // Refills the queue before it runs dry.
      const size_t left = open.empty() ? 0 : kClaimedPerJob * jobs / 2;
      const artifact::CompileTimes finished =
          queue.collect(left, progress ? kLongestPoll : kRenewalPause);
      artifact::CacheEntries entries;
      for (const auto& [key, time] : finished) {
        entries[key] = entry_of(missing.at(key)->second);
        own.erase(key);
      }
      cache.put(entries, finished);
      compiled += entries.size();
    } else if (!open.empty() && claim.found.empty()) {
      std::this_thread::sleep_for(std::exchange(poll, std::min(2 * poll, kLongestPoll)));
    }
    if (progress) progress(missing.size() - open.size() - own.size(), missing.size());
  }
  return compiled;
}

}  // namespace stoker::compiler

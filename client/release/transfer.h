#pragma once

#include <array>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "client/release/parallel.h"
#include "client/release/progress.h"
#include "client/release/registry.h"

namespace stoker::client {

// Moves blobs to or from a server, over several connections that open as they are needed. Small
// blobs share a request. Methods throw as `Registry` does.
class Transfer {
 public:
  using BlobSet = std::set<artifact::BlobRef>;

  Transfer(CacheSettings settings, std::string space, OnProgress on_progress = {});

  Registry& registry() { return connection(0); }

  // Adds to the totals ahead of time, or takes back what has turned up elsewhere.
  void expect(const BlobSet& blobs);
  void expect_no_more(const artifact::BlobRef& blob);
  const Progress& progress() const { return progress_; }

  // Hands over each blob's frame, from several threads at once. The sink must check it, and return
  // whether it was sound. If not, it may be given another.
  using Sink = std::function<bool(const artifact::BlobRef&, const std::string& frame)>;
  void download(const BlobSet& blobs, const Sink& sink);

  BlobSet missing(const BlobSet& blobs);
  // Asks for each blob's frame, from several threads at once.
  using Source = std::function<std::string(const artifact::BlobRef&)>;
  void upload(const BlobSet& blobs, const Source& source);

 private:
  Registry& connection(size_t worker);
  void count(std::span<const artifact::BlobRef> blobs, uint64_t wire_bytes);

  CacheSettings settings_;
  std::string space_;
  OnProgress on_progress_;
  std::array<std::optional<Registry>, kWorkers> connections_;

  std::mutex mutex_;
  BlobSet pending_;
  Progress progress_;
};

}  // namespace stoker::client

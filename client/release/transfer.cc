#include "client/release/transfer.h"

#include <utility>

namespace stoker::client {
namespace {

using artifact::BlobRef;
using artifact::Digest;
using Group = std::vector<BlobRef>;

constexpr size_t kBlobsPerRequest = 500;

std::vector<Group> in_groups(const Transfer::BlobSet& blobs, uint64_t max_bytes) {
  std::vector<Group> groups;
  uint64_t bytes = 0;
  for (const BlobRef& blob : blobs) {
    if (groups.empty() || groups.back().size() == kBlobsPerRequest ||
        bytes + blob.size > max_bytes) {
      groups.emplace_back();
      bytes = 0;
    }
    groups.back().push_back(blob);
    bytes += blob.size;
  }
  return groups;
}

std::vector<Digest> digests_of(const Group& group) {
  std::vector<Digest> digests;
  for (const BlobRef& blob : group) digests.push_back(blob.digest);
  return digests;
}

// The damage may have been done on the way, so it is worth asking once more.
void deliver(Registry& registry, const BlobRef& blob, Frames& frames, const Transfer::Sink& sink) {
  for (bool is_second = false; frames.contains(blob.digest); is_second = true) {
    if (sink(blob, frames.at(blob.digest))) return;
    if (is_second) {
      registry.report_damaged(blob.digest);
      throw ReleaseError(Failure::kCorrupt,
                         "the server's copy of blob " + blob.digest.hex() +
                             " does not match its digest. Push the release again.");
    }
    frames.erase(blob.digest);
    frames.merge(registry.download({&blob.digest, 1}));
  }
  throw ReleaseError(Failure::kNotFound, "the server no longer has blob " + blob.digest.hex() +
                                             ". Push the release again.");
}

}  // namespace

Transfer::Transfer(CacheSettings settings, std::string space, OnProgress on_progress)
    : settings_(std::move(settings)),
      space_(std::move(space)),
      on_progress_(std::move(on_progress)) {}

void Transfer::expect(const BlobSet& blobs) {
  const std::scoped_lock lock(mutex_);
  for (const BlobRef& blob : blobs) {
    if (!pending_.insert(blob).second) continue;
    ++progress_.total_blobs;
    progress_.total_bytes += blob.size;
  }
}

void Transfer::expect_no_more(const BlobRef& blob) {
  const std::scoped_lock lock(mutex_);
  if (pending_.erase(blob) == 0) return;
  --progress_.total_blobs;
  progress_.total_bytes -= blob.size;
}

void Transfer::download(const BlobSet& blobs, const Sink& sink) {
  expect(blobs);
  const std::vector<Group> groups = in_groups(blobs, artifact::kPieceBytes);
  in_parallel(groups.size(), [&](size_t index, size_t worker) {
    Registry& registry = connection(worker);
    Frames frames = registry.download(digests_of(groups[index]));
    uint64_t wire_bytes = 0;
    for (const BlobRef& blob : groups[index]) {
      deliver(registry, blob, frames, sink);
      wire_bytes += frames.at(blob.digest).size();
    }
    count(groups[index], wire_bytes);
  });
}

Transfer::BlobSet Transfer::missing(const BlobSet& blobs) {
  // The server looks at each large blob in S3, one after the other.
  const std::vector<Group> groups = in_groups(blobs, 64 * artifact::kPieceBytes);
  BlobSet absent;
  in_parallel(groups.size(), [&](size_t index, size_t worker) {
    const std::vector<Digest> answer = connection(worker).missing(digests_of(groups[index]));
    const std::set<Digest> digests(answer.begin(), answer.end());
    const std::scoped_lock lock(mutex_);
    for (const BlobRef& blob : groups[index]) {
      if (digests.contains(blob.digest)) absent.insert(blob);
    }
  });
  return absent;
}

void Transfer::upload(const BlobSet& blobs, const Source& source) {
  expect(blobs);
  const std::vector<Group> groups = in_groups(blobs, artifact::kPieceBytes);
  in_parallel(groups.size(), [&](size_t index, size_t worker) {
    Frames frames;
    uint64_t wire_bytes = 0;
    for (const BlobRef& blob : groups[index]) {
      wire_bytes += (frames[blob.digest] = source(blob)).size();
    }
    connection(worker).upload(std::move(frames));
    count(groups[index], wire_bytes);
  });
}

Registry& Transfer::connection(size_t worker) {
  std::optional<Registry>& registry = connections_.at(worker);
  return registry ? *registry : registry.emplace(settings_, space_);
}

void Transfer::count(std::span<const BlobRef> blobs, uint64_t wire_bytes) {
  const std::scoped_lock lock(mutex_);
  for (const BlobRef& blob : blobs) {
    pending_.erase(blob);
    ++progress_.blobs;
    progress_.bytes += blob.size;
  }
  progress_.wire_bytes += wire_bytes;
  if (on_progress_) on_progress_(progress_);
}

}  // namespace stoker::client

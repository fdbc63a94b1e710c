#include "cache_server/releases/releases.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "cache_server/http/message.h"
#include "cache_server/storage/eviction.h"

namespace stoker::cache_server {
namespace {

using artifact::Batch;
using artifact::BlobRef;
using artifact::Digest;
using artifact::SignedRelease;
using http::Refusal;
using nlohmann::json;

const std::string kReleasesTable = "releases";
constexpr char kHoldMark = '_';  // No tag starts with it.

// A line of JSON for listings, and then the envelope without its frame.
struct Record {
  json summary;
  Batch envelope;

  static Record decode(const std::string& value) {
    const size_t end = value.find('\n');
    return {json::parse(value.substr(0, end)), artifact::decode_batch(value.substr(end + 1))};
  }
  std::string encode() const { return summary.dump() + "\n" + encode_batch(envelope); }
};

Record new_record(const SignedRelease& release) {
  const std::set<BlobRef> blobs = release.release.blobs();
  json models = json::object();
  for (const auto& [name, model] : release.release.models) {
    json architectures = json::array();
    for (const auto& architecture : model.architectures()) {
      architectures.push_back(architecture.name());
    }
    models[name] = {{"architectures", architectures},
                    {"kernels", model.kernels},
                    {"has_weights", !model.weights.empty()}};
  }
  return {.summary = {{"name", release.reference.name},
                      {"digest", digest_text(release.digest())},
                      {"pushed_ms", now() / 1000},
                      {"bytes", artifact::size_of({blobs.begin(), blobs.end()})},
                      {"models", models}},
          .envelope = {.entries = release.envelope.entries}};
}

// The earliest stay, or any writer could push a trusted one out with keys of its own.
void add_signatures(const Batch& fresh, Batch& kept) {
  for (const auto& [key, signatures] : fresh.signatures) {
    for (const auto& signature : signatures) {
      if (kept.signatures[key].size() < artifact::kMaxSignatures)
        kept.signatures[key].insert(signature);
    }
  }
}

std::optional<Digest> first_item_of(std::string_view pin) {
  const std::string_view item = pin.substr(0, pin.find('\n'));
  return Digest::from_hex(item.substr(item.rfind('/') + 1));
}

[[noreturn]] void refuse_incomplete(const SignedRelease& release) {
  throw Refusal(409, "blobs of " + release.reference.unresolved().text() +
                         " are absent or were evicted; push it again, and check max-size");
}

}  // namespace

Batch Releases::get(const Reference& reference) {
  const std::optional<Digest> digest = resolve(reference);
  if (!digest) refuse_unknown(reference);
  const std::string value =
      storage_.records().get(kReleasesTable, record_name(reference.name, digest->hex()));
  if (value.empty()) refuse_unknown(reference);
  const SharedContent frame = storage_.open(item_name(space_, kind::kBlob, *digest));
  if (!frame) throw Refusal(404, reference.text() + " was evicted or lost; push it again");
  Batch envelope = Record::decode(value).envelope;
  envelope.frames.emplace(*digest, frame->read(0, frame->size()));
  return envelope;
}

std::optional<Digest> Releases::publish(const SignedRelease& release) {
  const Reference& reference = release.reference;
  const Names items = items_of(release);
  storage_.replace({items.front(), release.envelope.frames.at(release.digest())});
  if (storage_.find(items, Detail::kWithoutData).size() < items.size()) refuse_incomplete(release);

  const Turn turn = take_turn(reference.name);
  const std::string name = record_name(reference.name, release.digest().hex());
  const std::string before = storage_.records().get(kReleasesTable, name);
  Record record = before.empty() ? new_record(release) : Record::decode(before);
  add_signatures(release.envelope, record.envelope);
  if (record.encode() != before) storage_.records().set(kReleasesTable, name, record.encode());
  if (reference.tag.empty()) return std::nullopt;

  const std::optional<Digest> previous = resolve(reference.unresolved());
  if (!pin(storage_, record_name(reference.name, reference.tag), items)) {
    if (before.empty()) storage_.records().set(kReleasesTable, name, "");
    refuse_incomplete(release);
  }
  // Copying a pin to S3 can outlast the turn, and then a removal may have come in between.
  if (storage_.records().get(kReleasesTable, name).empty()) {
    storage_.records().set(kReleasesTable, name, record.encode());
  }
  return previous;
}

void Releases::remove(const Reference& reference) {
  const Turn turn = take_turn(reference.name);
  const std::optional<Digest> digest = resolve(reference.unresolved());
  if (!digest || reference.digest.value_or(*digest) != *digest) refuse_unknown(reference);
  const std::string name = record_name(reference.name, digest->hex());
  if (!reference.tag.empty()) {
    unpin(storage_, record_name(reference.name, reference.tag));
  } else if (storage_.records().get(kReleasesTable, name).empty()) {
    refuse_unknown(reference);
  }
  for (const auto& [leaf, pinned] : pins_of(reference.name)) {
    if (pinned != *digest) continue;
    if (!reference.tag.empty()) return;
    throw Refusal(
        409, leaf.starts_with(kHoldMark)
                 ? "nodes are ordered to hold it; order another, or run `stoker fleet cancel " +
                       reference.name + "`"
                 : "it has the tag " + leaf + "; delete or move that first");
  }
  storage_.records().set(kReleasesTable, name, "");
}

std::string Releases::list(const std::string& name) {
  const std::string prefix = name.empty() ? space_ + "/" : record_name(name, "");
  const std::map<std::string, std::string> pins = storage_.records().list(kPinsTable);
  std::vector<json> releases;
  for (const auto& [record_id, value] : storage_.records().list(kReleasesTable)) {
    if (!record_id.starts_with(prefix)) continue;
    auto [summary, envelope] = Record::decode(value);
    const Digest digest = envelope.entries.begin()->second.front().digest;
    const std::string folder = record_name(summary.at("name"), "");
    summary["tags"] = summary["signers"] = json::array();
    for (const auto& [pin, items] : pins) {
      if (pin.starts_with(folder) && pin[folder.size()] != kHoldMark &&
          first_item_of(items) == digest) {
        summary["tags"].push_back(pin.substr(folder.size()));
      }
    }
    for (const auto& [key, signatures] : envelope.signatures) {
      for (const auto& [signer, signature] : signatures) summary["signers"].push_back(signer.hex());
    }
    const bool is_evicted =
        summary["tags"].empty() &&
        storage_.find({item_name(space_, kind::kBlob, digest)}, Detail::kWithoutData).empty();
    if (!is_evicted) releases.push_back(std::move(summary));
  }
  std::ranges::stable_sort(releases, std::greater(),
                           [](const json& release) -> int64_t { return release.at("pushed_ms"); });
  return json{{"releases", releases}}.dump() + "\n";
}

void Releases::hold(const Reference& reference, const std::string& holder) {
  const Turn turn = take_turn(reference.name);
  const SignedRelease release = SignedRelease::open(reference, get(reference));
  if (!pin(storage_, record_name(reference.name, kHoldMark + holder), items_of(release))) {
    refuse_incomplete(release);
  }
}

void Releases::let_go(const std::string& name, const std::string& holder) {
  unpin(storage_, record_name(name, kHoldMark + holder));
}

Turn Releases::take_turn(const std::string& name) {
  return {storage_.index(), space_ + "/releases/" + name};
}

std::string Releases::record_name(const std::string& name, const std::string& leaf) const {
  return space_ + "/" + name + "/" + leaf;
}

Names Releases::items_of(const SignedRelease& release) const {
  std::set<Digest> blobs;
  for (const BlobRef& blob : release.release.blobs()) blobs.insert(blob.digest);
  Names items{item_name(space_, kind::kBlob, release.digest())};
  for (const Digest& digest : blobs) items.push_back(item_name(space_, kind::kBlob, digest));
  return items;
}

std::optional<Digest> Releases::resolve(const Reference& reference) {
  if (reference.digest) return reference.digest;
  return first_item_of(
      storage_.records().get(kPinsTable, record_name(reference.name, reference.tag)));
}

std::map<std::string, Digest> Releases::pins_of(const std::string& name) {
  const std::string folder = record_name(name, "");
  std::map<std::string, Digest> pins;
  for (const auto& [pin, items] : storage_.records().list(kPinsTable)) {
    const std::optional<Digest> digest = first_item_of(items);
    if (pin.starts_with(folder) && digest) pins.emplace(pin.substr(folder.size()), *digest);
  }
  return pins;
}

void Releases::refuse_unknown(const Reference& reference) {
  throw Refusal(404, "the namespace " + space_ + " has no release " + reference.text());
}

}  // namespace stoker::cache_server

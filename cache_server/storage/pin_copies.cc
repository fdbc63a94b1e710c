#include "cache_server/storage/pin_copies.h"

#include <algorithm>
#include <vector>

#include "artifact/error.h"
#include "artifact/store/wire.h"
#include "cache_server/storage/pins.h"

namespace stoker::cache_server {
namespace {

using artifact::Digest;

const std::string kFolder = "_pinned/";
const std::string kExtension = ".items";
// The stamp of each pin's copy. It is in the index alone, and written after the items, so an index
// that still has it has them too.
const std::string kStampsTable = "pin_copies";

constexpr artifact::WireFormat kFormat{.name = "copy of a pin", .magic = "STKP", .version = 1};
constexpr uint64_t kHeadBytes = kFormat.magic.size() + sizeof(uint64_t) + sizeof(Digest);
// Redis serves nobody else while it takes them.
constexpr size_t kItemsPerStep = 100;

// Changes whenever an item comes, goes or is rewritten.
Digest stamp_of(const Items& items) {
  std::string versions;
  for (const auto& [name, item] : items) versions += name + " " + item.version + "\n";
  return Digest::of(versions);
}

std::string encode(const Items& items) {
  artifact::WireWriter out(kFormat);
  out.digest(stamp_of(items));
  out.integer(items.size());
  for (const auto& [name, item] : items) {
    out.sized_bytes(name);
    out.sized_bytes(item.version);
    out.integer(item.size);
    out.integer(item.compile_ms);
    out.integer(item.is_object ? 1 : 0);
    out.sized_bytes(item.data);
  }
  out.digest(Digest::of(out.written()));
  return std::move(out).finish();
}

// Nothing if the bytes are damaged. Throws for another version of the format.
std::optional<Items> decode(std::string_view bytes) {
  const std::string_view body = bytes.substr(0, bytes.size() - sizeof(Digest));
  if (Digest::of(body).hex() != artifact::to_hex(bytes.substr(body.size()))) return std::nullopt;
  artifact::WireReader in(kFormat, body);
  in.digest();
  Items items;
  for (uint64_t left = in.integer(); left > 0; --left) {
    const std::string name(in.sized_bytes());
    items[name] = {.version = std::string(in.sized_bytes()),
                   .size = in.integer(),
                   .compile_ms = in.integer(),
                   .is_object = in.integer() != 0,
                   .data = std::string(in.sized_bytes())};
  }
  return items;
}

}  // namespace

void PinCopies::save(const std::string& pin, const Names& items, const std::string& epoch) {
  restore(epoch);
  // Looking again after each write keeps a slow server's copy from standing over a later one.
  while (stamp_of(index_.find(items, Detail::kWithoutData)).hex() !=
         index_.record(kStampsTable, pin)) {
    const Items present = index_.find(items, Detail::kWithData);
    if (index_.check() != epoch) throw Error("Redis restarted while a pin was being saved");
    const std::string bytes = encode(present);
    const NewObject object{kFolder + pin + kExtension, bytes};
    backup_.put({&object, 1});
    index_.set_record(kStampsTable, pin, stamp_of(present).hex(), std::nullopt);
  }
}

void PinCopies::remove(const std::string& pin) {
  index_.set_record(kStampsTable, pin, "", std::nullopt);
  backup_.remove(kFolder + pin + kExtension);
}

void PinCopies::restore(const std::string& epoch) {
  const std::scoped_lock lock(restoring_);
  if (restored_epoch_ == epoch) return;
  backup_.list(kFolder, [&](const ListedObject& object) {
    if (!object.name.ends_with(kExtension) || object.size < kHeadBytes) return true;
    const std::string pin =
        object.name.substr(kFolder.size(), object.name.size() - kFolder.size() - kExtension.size());
    if (index_.record(kPinsTable, pin).empty()) return true;
    // A copy that has changed since it was listed was saved by a server that had restored it.
    if (const SharedContent copy = backup_.open(object.name, object.size)) restore_pin(pin, *copy);
    return true;
  });
  restored_epoch_ = epoch;
}

void PinCopies::restore_pin(const std::string& pin, const Content& copy) {
  const std::string head = copy.read(0, kHeadBytes);
  const std::string stamp = artifact::to_hex(head.substr(kHeadBytes - sizeof(Digest)));
  if (index_.record(kStampsTable, pin) == stamp) return;
  std::optional<Items> saved = decode(copy.read(0, copy.size()));
  if (!saved) return;
  std::erase_if(*saved, [&](const auto& named) {
    const auto& [name, item] = named;
    return item.is_object && !backup_.open(object_name(name, item.version), item.size);
  });
  while (!saved->empty()) {
    Items step;
    while (!saved->empty() && step.size() < kItemsPerStep)
      step.insert(saved->extract(saved->begin()));
    restore_items(step);
  }
  index_.set_record(kStampsTable, pin, stamp, std::nullopt);
}

// Another version gives way, since an index that went back in time may name a removed object.
void PinCopies::restore_items(const Items& saved) {
  Names names;
  for (const auto& [name, item] : saved) names.push_back(name);
  std::vector<Change> changes;
  do {
    changes.clear();
    Items present = index_.find(names, Detail::kWithoutData);
    for (const auto& [name, item] : saved) {
      const std::string& version = present[name].version;
      if (version != item.version) changes.push_back({name, version, item, now()});
    }
  } while (!changes.empty() && !index_.apply(changes));
}

}  // namespace stoker::cache_server

#include "cache_server/storage/records.h"

#include "artifact/error.h"

namespace stoker::cache_server {
namespace {

// No namespace starts with an underscore.
const std::string kFolder = "_records/";
// Ends each object's name, since some stores cannot hold both "a" and "a/b".
constexpr std::string_view kExtension = ".record";

}  // namespace

std::map<std::string, std::string> Records::list(const std::string& table) {
  restore();
  return index_.records(table);
}

std::string Records::get(const std::string& table, const std::string& name) {
  restore();
  return index_.record(table, name);
}

void Records::set(const std::string& table, const std::string& name, const std::string& value) {
  if (backup_ != nullptr) {
    // A removal leaves an empty object, or a lost removal could not be told from a record that is
    // older than the backup.
    const NewObject object{kFolder + table + "/" + name + std::string(kExtension), value};
    backup_->put({&object, 1});
  }
  index_.set_record(table, name, value, std::nullopt);
}

std::string Records::restore() {
  if (backup_ == nullptr) return "";
  std::string epoch = index_.check();
  const std::scoped_lock lock(restoring_);
  if (restored_epoch_ == epoch) return epoch;
  backup_->list(kFolder, [&](const ListedObject& object) {
    restore_one(object);
    return true;
  });
  after_restore_(epoch);
  restored_epoch_ = epoch;
  return epoch;
}

void Records::restore_one(const ListedObject& object) {
  const size_t slash = object.name.find('/', kFolder.size());
  if (slash == std::string::npos || !object.name.ends_with(kExtension)) return;
  const std::string table = object.name.substr(kFolder.size(), slash - kFolder.size());
  const std::string name =
      object.name.substr(slash + 1, object.name.size() - slash - 1 - kExtension.size());
  // Read first, so that a write which overtakes this one makes the exchange fail, and stands.
  const std::string present = index_.record(table, name);
  const SharedContent saved = backup_->open(object.name, object.size);
  if (!saved) throw Error("the record " + object.name + " changed while it was being restored");
  const std::string value = saved->read(0, saved->size());
  if (value != present) index_.set_record(table, name, value, present);
}

}  // namespace stoker::cache_server

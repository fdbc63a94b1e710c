#include "cache_server/storage/redis_index.h"

#include <utility>

#include "artifact/store/store_file.h"
#include "cache_server/storage/redis_client.h"
#include "cache_server/storage/redis_scripts.h"

namespace stoker::cache_server {
namespace {

using std::to_string;
namespace scripts = redis_scripts;

constexpr const char* kSchemaVersion = "1";

// Sent whole each time, which spares loading it again after a failover. Redis compiles it once.
RedisCommand script(const char* body, std::initializer_list<std::string> arguments = {},
                    const char* header = scripts::kEvenIfFullHeader) {
  RedisCommand command{"EVAL", std::string(header) + scripts::kDefinitions + body, "0"};
  command.insert(command.end(), arguments);
  return command;
}

RedisCommand script_over(const char* body, std::span<const LastUse> uses) {
  RedisCommand command = script(body);
  for (const LastUse& use : uses) command.insert(command.end(), {use.name, to_string(use.moment)});
  return command;
}

Names names_in(RedisReply reply) {
  Names names;
  for (RedisReply& element : reply.elements) names.push_back(std::move(element.text));
  return names;
}

template <typename Visit>
void for_each_pair(const RedisReply& reply, const Visit& visit) {
  for (size_t i = 1; i < reply.elements.size(); i += 2) {
    visit(reply.elements[i - 1].text, reply.elements[i]);
  }
}

class RedisIndex : public Index {
 public:
  explicit RedisIndex(RedisAddress address)
      : redis_(std::move(address), script(scripts::kCheckFormat, {kSchemaVersion})) {}

  Items find(const Names& names, Detail detail) override {
    std::vector<RedisCommand> commands;
    for (const std::string& name : names) {
      commands.push_back(
          {"HMGET", "stoker:item:" + name, "version", "size", "compile_ms", "is_object"});
      if (detail == Detail::kWithData) commands.back().emplace_back("data");
    }
    std::vector<RedisReply> replies = redis_.run_all(commands);
    Items items;
    for (size_t i = 0; i < names.size(); ++i) {
      std::vector<RedisReply>& fields = replies[i].elements;
      if (fields.at(0).is_nil) continue;
      items[names[i]] = {.version = std::move(fields[0].text),
                         .size = static_cast<uint64_t>(fields.at(1).integer()),
                         .compile_ms = static_cast<uint64_t>(fields.at(2).integer()),
                         .is_object = fields.at(3).integer() != 0,
                         .data = fields.size() > 4 ? std::move(fields[4].text) : ""};
    }
    return items;
  }

  bool apply(std::span<const Change> changes) override {
    RedisCommand command = script(scripts::kApply, {}, scripts::kWritesHeader);
    const Item unchanged;
    for (const Change& change : changes) {
      const Item& item = change.item ? *change.item : unchanged;
      command.insert(command.end(),
                     {change.name, change.expected_version, item.version, to_string(item.size),
                      to_string(item.compile_ms), item.is_object ? "1" : "0",
                      to_string(item.space()), to_string(change.moment)});
      command.push_back(item.data);
    }
    return redis_.run(command).integer() == 1;
  }

  void touch(std::span<const LastUse> uses) override {
    redis_.run(script_over(scripts::kTouch, uses));
  }

  std::vector<LastUse> least_recently_used(size_t count) override {
    std::vector<LastUse> uses;
    for_each_pair(redis_.run({"ZRANGE", "stoker:used", "0", to_string(count - 1), "WITHSCORES"}),
                  [&](const std::string& name, const RedisReply& score) {
                    uses.push_back({name, score.integer()});
                  });
    return uses;
  }

  Names remove_unused(std::span<const LastUse> uses) override {
    return names_in(redis_.run(script_over(scripts::kRemoveUnused, uses)));
  }

  Names lease(const Names& names, const LeaseRequest& request) override {
    RedisCommand command = script(scripts::kLease, {request.holder, to_string(request.count),
                                                    to_string(request.duration.count())});
    command.insert(command.end(), names.begin(), names.end());
    return names_in(redis_.run(command));
  }

  void end_leases(const Names& names) override {
    RedisCommand command{"DEL"};
    for (const std::string& name : names) command.push_back("stoker:lease:" + name);
    if (!names.empty()) redis_.run(command);
  }

  std::map<std::string, std::string> records(const std::string& table) override {
    std::map<std::string, std::string> values;
    for_each_pair(
        redis_.run({"HGETALL", "stoker:records:" + table}),
        [&](const std::string& name, const RedisReply& value) { values[name] = value.text; });
    return values;
  }

  std::string record(const std::string& table, const std::string& name) override {
    return redis_.run({"HGET", "stoker:records:" + table, name}).text;
  }

  bool set_record(const std::string& table, const std::string& name, const std::string& value,
                  const std::optional<std::string>& expected) override {
    RedisCommand command = script(scripts::kSetRecord, {table, name, value});
    if (expected) command.push_back(*expected);
    return redis_.run(command).integer() == 1;
  }

  std::vector<std::string> find_records(const std::string& table, const Names& names) override {
    if (names.empty()) return {};
    RedisCommand command{"HMGET", "stoker:records:" + table};
    command.insert(command.end(), names.begin(), names.end());
    return names_in(redis_.run(command));
  }

  Names exchange_records(const std::string& table, std::span<const RecordChange> changes) override {
    RedisCommand command = script(scripts::kExchangeRecords, {table});
    for (const auto& [name, expected, value] : changes) {
      command.insert(command.end(), {name, expected, value});
    }
    return names_in(redis_.run(command));
  }

  Counters counters() override {
    Counters values;
    for_each_pair(
        redis_.run({"HGETALL", "stoker:counters"}),
        [&](const std::string& name, const RedisReply& value) { values[name] = value.integer(); });
    return values;
  }

  void add_to_counters(const Counters& amounts) override {
    RedisCommand command = script(scripts::kAddToCounters);
    for (const auto& [name, amount] : amounts)
      command.insert(command.end(), {name, to_string(amount)});
    redis_.run(command);
  }

  // A restart or a failover changes the run ID, and a flush the epoch.
  std::string check() override {
    const std::vector<RedisCommand> commands{script(scripts::kEpoch, {artifact::random_name()}),
                                             {"INFO", "server"}};
    const std::vector<RedisReply> replies = redis_.run_all(commands);
    const std::string& info = replies[1].text;
    const size_t start = std::min(info.find("run_id:"), info.size());
    return replies[0].text + info.substr(start, info.find('\r', start) - start);
  }

 private:
  RedisClient redis_;
};

}  // namespace

std::unique_ptr<Index> open_redis_index(RedisAddress address) {
  return std::make_unique<RedisIndex>(std::move(address));
}

}  // namespace stoker::cache_server

#include "cache_server/storage/redis_client.h"

#include <hiredis/hiredis.h>

#include <charconv>
#include <chrono>
#include <utility>

#include "artifact/store/store_file.h"

namespace stoker::cache_server {
namespace {

// Below the time that a build gives a server, so that it hears of the cause.
constexpr timeval kConnectTimeout{.tv_sec = 1};
constexpr timeval kCommandTimeout{.tv_sec = 3};

// It needs a password that it was not given.
class PasswordError : public OutageError {
 public:
  using OutageError::OutageError;
};

RedisReply copy_of(const redisReply& raw) {
  RedisReply reply{.is_nil = raw.type == REDIS_REPLY_NIL};
  if (raw.type == REDIS_REPLY_INTEGER) reply.text = std::to_string(raw.integer);
  if (raw.str != nullptr) reply.text.assign(raw.str, raw.len);
  for (size_t i = 0; i < raw.elements; ++i) reply.elements.push_back(copy_of(*raw.element[i]));
  return reply;
}

}  // namespace

int64_t RedisReply::integer() const {
  // A sorted set's score may have an exponent. Everything that is stored fits in 53 bits.
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return static_cast<int64_t>(number);
}

// Of no more use once it has thrown.
class RedisClient::Connection {
 public:
  Connection(const RedisHost& host, const std::optional<RedisTls>& tls)
      : name_("Redis at " + host.to_string()), context_(nullptr, redisFree) {
    redisOptions options{.options = REDIS_OPT_PREFER_IP_UNSPEC,
                         .connect_timeout = &kConnectTimeout,
                         .command_timeout = &kCommandTimeout};
    REDIS_OPTIONS_SET_TCP(&options, host.name.c_str(), host.port);
    context_.reset(redisConnectWithOptions(&options));
    if (!context_) throw std::bad_alloc();
    if (context_->err == 0 && tls) tls->start(*context_, host.name);
    if (context_->err != 0) lose(context_->errstr);
  }

  std::vector<RedisReply> run_all(std::span<const RedisCommand> commands) {
    for (const RedisCommand& command : commands) {
      std::vector<const char*> words;
      std::vector<size_t> sizes;
      for (const std::string& word : command) {
        words.push_back(word.data());
        sizes.push_back(word.size());
      }
      if (redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), words.data(),
                                 sizes.data()) != REDIS_OK) {
        lose(context_->errstr);
      }
    }
    std::vector<RedisReply> replies;
    while (replies.size() < commands.size()) replies.push_back(next_reply());
    return replies;
  }

  RedisReply run(const RedisCommand& command) { return std::move(run_all({&command, 1})[0]); }

  void log_in(const RedisAddress& address) {
    if (address.password.empty()) return;
    run({"AUTH", address.user.empty() ? "default" : address.user, address.password});
  }

  bool timed_out() const { return timed_out_; }

  [[noreturn]] void lose(const std::string& reason) const {
    throw OutageError(name_ + ": " + reason);
  }

 private:
  RedisReply next_reply() {
    void* raw = nullptr;
    if (redisGetReply(context_.get(), &raw) != REDIS_OK) {
      timed_out_ =
          context_->err == REDIS_ERR_TIMEOUT || (context_->err == REDIS_ERR_IO && errno == EAGAIN);
      lose(timed_out_ ? "timed out" : context_->errstr);
    }
    const std::unique_ptr<redisReply, void (*)(void*)> owner(static_cast<redisReply*>(raw),
                                                             freeReplyObject);
    RedisReply reply = copy_of(*owner);
    if (owner->type != REDIS_REPLY_ERROR) return reply;
    const std::string code = reply.text.substr(0, reply.text.find(' '));
    const std::string message = name_ + ": " + reply.text;
    if (code == "OOM") throw artifact::DiskFullError(message);
    if (code == "NOAUTH" || code == "WRONGPASS") throw PasswordError(message);
    // It is no longer the master, or not yet.
    if (code == "READONLY" || code == "MASTERDOWN" || code == "LOADING") throw OutageError(message);
    throw Error(message);
  }

  std::string name_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
  bool timed_out_ = false;
};

RedisClient::RedisClient(RedisAddress address, RedisCommand greeting)
    : address_(std::move(address)), greeting_(std::move(greeting)) {
  if (address_.uses_tls) tls_.emplace(address_.ca_file);
}

RedisClient::~RedisClient() = default;

std::vector<RedisReply> RedisClient::run_all(std::span<const RedisCommand> commands) {
  if (commands.empty()) return {};
  return breaker_.call([&] {
    std::unique_ptr<Connection> connection = pool_.take();
    std::vector<RedisReply> replies;
    try {
      if (connection) replies = connection->run_all(commands);
    } catch (const OutageError&) {
      // It may only be left over from before a restart, and then so are the others.
      pool_.clear();
      if (connection->timed_out()) throw;
    }
    if (replies.empty()) replies = (connection = connect())->run_all(commands);
    pool_.give_back(std::move(connection));
    return replies;
  });
}

std::unique_ptr<RedisClient::Connection> RedisClient::connect() const {
  if (address_.master_name.empty()) return connect_to_master(address_.hosts.front());
  std::string reasons;
  for (const RedisHost& sentinel : address_.hosts) {
    try {
      return connect_to_master(ask_sentinel(sentinel));
    } catch (const Error& error) {
      reasons += (reasons.empty() ? "" : "; ") + std::string(error.what());
    }
  }
  throw OutageError("no Sentinel leads to the master " + address_.master_name + ": " + reasons);
}

std::unique_ptr<RedisClient::Connection> RedisClient::connect_to_master(
    const RedisHost& host) const {
  auto connection = std::make_unique<Connection>(host, tls_);
  connection->log_in(address_);
  if (address_.database != 0) connection->run({"SELECT", std::to_string(address_.database)});
  const RedisReply role = connection->run({"ROLE"});
  if (role.elements.empty() || role.elements[0].text != "master") {
    connection->lose("it is not a master");
  }
  connection->run(greeting_);
  return connection;
}

RedisHost RedisClient::ask_sentinel(const RedisHost& sentinel) const {
  Connection connection(sentinel, tls_);
  const RedisCommand question{"SENTINEL", "get-master-addr-by-name", address_.master_name};
  RedisReply answer;
  try {
    answer = connection.run(question);
  } catch (const PasswordError&) {
    // Sentinels often have no password where the master has one.
    connection.log_in(address_);
    answer = connection.run(question);
  }
  if (answer.elements.size() != 2) connection.lose("it knows no such master");
  return {answer.elements[0].text, static_cast<int>(answer.elements[1].integer())};
}

}  // namespace stoker::cache_server

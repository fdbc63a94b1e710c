#include "cache_server/storage/s3_objects.h"

#include <curl/curl.h>

#include <cstdlib>
#include <ctime>
#include <utility>

#include "cache_server/storage/s3_client.h"

namespace stoker::cache_server {
namespace {

std::string escaped(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> result(
      curl_easy_escape(nullptr, std::string(text).c_str(), 0), curl_free);
  if (!result) throw std::bad_alloc();
  return result.get();
}

// A time that cannot be read counts as now, which keeps the object from being swept.
std::chrono::system_clock::time_point parse_time(std::string_view text) {
  std::tm parts{};
  if (strptime(std::string(text).c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) {
    return std::chrono::system_clock::now();
  }
  return std::chrono::system_clock::from_time_t(timegm(&parts));
}

class S3Content : public Content {
 public:
  S3Content(S3Client& client, std::string target, uint64_t size)
      : client_(client), target_(std::move(target)), size_(size) {}

  uint64_t size() const override { return size_; }

  std::string read(uint64_t offset, uint64_t length) const override {
    if (length == 0) return "";
    S3Answer answer = client_.send(
        {"GET", target_, std::to_string(offset) + "-" + std::to_string(offset + length - 1)});
    if (!answer.is_found || answer.body.size() != length) {
      throw Error("the S3 object " + target_ + " is gone or cut short");
    }
    return std::move(answer.body);
  }

 private:
  S3Client& client_;
  std::string target_;
  uint64_t size_;
};

class S3Objects : public ObjectStore {
 public:
  explicit S3Objects(S3Address address) : client_(std::move(address)) {}

  void put(std::span<const NewObject> objects) override {
    for (const NewObject& object : objects) {
      expect_bucket(client_.send({"PUT", target_of(object.name), "", object.payload}));
    }
  }

  SharedContent open(const std::string& name, uint64_t size) override {
    const S3Answer answer = client_.send({"HEAD", target_of(name)});
    if (!answer.is_found || answer.content_length != size) return nullptr;
    return std::make_shared<S3Content>(client_, target_of(name), size);
  }

  void remove(const std::string& name) override { client_.send({"DELETE", target_of(name)}); }

  void list(const std::string& folder,
            const std::function<bool(const ListedObject&)>& visit) override {
    const std::string& prefix = client_.address().prefix;
    std::string token;
    do {
      const std::string page =
          expect_bucket(
              client_.send({"GET", "?" +
                                       (token.empty() ? "" : "continuation-token=" + token + "&") +
                                       "list-type=2&prefix=" + escaped(prefix + folder)}))
              .body;
      for (size_t at = 0; (at = page.find("<Contents>", at)) != std::string::npos; ++at) {
        const std::string_view object = xml_element(std::string_view(page).substr(at), "Contents");
        const std::string_view key = xml_element(object, "Key");
        const std::string size(xml_element(object, "Size"));
        if (key.starts_with(prefix) &&
            !visit({.name = std::string(key.substr(prefix.size())),
                    .size = std::strtoull(size.c_str(), nullptr, 10),
                    .written = parse_time(xml_element(object, "LastModified"))})) {
          return;
        }
      }
      token = escaped(xml_element(page, "NextContinuationToken"));
    } while (!token.empty());
  }

  void check() override {
    expect_bucket(client_.send(
        {"GET", "?list-type=2&max-keys=1&prefix=" + escaped(client_.address().prefix)}));
  }

 private:
  std::string target_of(const std::string& name) const {
    std::string target = "/" + escaped(client_.address().prefix + name);
    for (size_t at = 0; (at = target.find("%2F", at)) != std::string::npos;) {
      target.replace(at, 3, "/");
    }
    return target;
  }

  S3Answer expect_bucket(S3Answer answer) const {
    if (!answer.is_found) throw Error("there is no S3 bucket at " + client_.address().bucket_url);
    return answer;
  }

  S3Client client_;
};

}  // namespace

std::unique_ptr<ObjectStore> open_s3_objects(S3Address address) {
  return std::make_unique<S3Objects>(std::move(address));
}

}  // namespace stoker::cache_server

#include "cache_server/storage/s3_client.h"

#include <curl/curl.h>

#include <cstdio>
#include <memory>
#include <thread>
#include <utility>

#include "artifact/store/authorities.h"

namespace stoker::cache_server {
namespace {

constexpr int kAttempts = 3;
constexpr std::chrono::milliseconds kFirstBackOff{50};
constexpr long kConnectSeconds = 2;
constexpr long kStallSeconds = 10;
// Between the last byte of an upload and its answer, a store may be syncing all of it.
constexpr uint64_t kBytesSyncedPerSecond = 20 << 20;
constexpr size_t kMaxAnswerBytes = 600 << 20;

// Trying again would only cost as long again.
class TimeoutError : public OutageError {
 public:
  using OutageError::OutageError;
};

size_t collect(char* data, size_t /*one*/, size_t size, void* destination) noexcept {
  auto& body = *static_cast<std::string*>(destination);
  if (body.size() + size > kMaxAnswerBytes) return CURL_WRITEFUNC_ERROR;
  body.append(data, size);
  return size;
}

}  // namespace

std::string_view xml_element(std::string_view xml, const std::string& name) {
  const size_t open = xml.find("<" + name + ">");
  if (open == std::string_view::npos) return {};
  xml.remove_prefix(open + name.size() + 2);
  return xml.substr(0, xml.find("</" + name + ">"));
}

// A libcurl handle, which keeps its connection between requests.
class S3Client::Session {
 public:
  explicit Session(const S3Address& address) : address_(address) {
    if (!easy_) throw Error("cannot start libcurl");
  }

  S3Answer send(const S3Request& request) {
    S3Answer answer;
    curl_easy_reset(easy_.get());
    headers_.reset();
    set(CURLOPT_URL, (address_.bucket_url + request.target).c_str());
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_NOBODY, long{request.method == "HEAD"});
    set(CURLOPT_WRITEFUNCTION, collect);
    set(CURLOPT_WRITEDATA, &answer.body);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
    set(CURLOPT_CAINFO, for_store_.file());
    set(CURLOPT_CAPATH, for_store_.folders());
    set(CURLOPT_PROXY_CAINFO, for_proxy_.file());
    set(CURLOPT_PROXY_CAPATH, for_proxy_.folders());
    if (!request.range.empty()) add_header("Range: bytes=" + request.range);
    if (request.body) attach(*request.body);
    sign();
    set(CURLOPT_HTTPHEADER, headers_.get());

    const CURLcode code = curl_easy_perform(easy_.get());
    file_.reset();
    if (code == CURLE_OPERATION_TIMEDOUT) throw TimeoutError(describe("timed out"));
    if (code != CURLE_OK) throw OutageError(describe(curl_easy_strerror(code)));
    interpret(answer);
    return answer;
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(easy_.get(), option, value); code != CURLE_OK) {
      throw Error(describe(curl_easy_strerror(code)));
    }
  }

  void add_header(const std::string& line) {
    curl_slist* const list = curl_slist_append(headers_.get(), line.c_str());
    if (list == nullptr) throw std::bad_alloc();
    if (!headers_) headers_.reset(list);
  }

  void attach(const Payload& payload) {
    add_header("Content-Type: application/octet-stream");
    if (const auto* const bytes = std::get_if<std::string_view>(&payload)) {
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(bytes->size()));
      set(CURLOPT_POSTFIELDS, bytes->empty() ? "" : bytes->data());
      return;
    }
    const std::filesystem::path& path = std::get<artifact::StagedFile*>(payload)->path();
    file_.reset(std::fopen(path.c_str(), "rbe"));
    if (!file_) artifact::throw_file_error("read", path);
    const uint64_t size = std::filesystem::file_size(path);
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_READDATA, file_.get());
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(size));
    set(CURLOPT_UPLOAD_BUFFERSIZE, 1L << 20);
    set(CURLOPT_LOW_SPEED_TIME, kStallSeconds + static_cast<long>(size / kBytesSyncedPerSecond));
  }

  void sign() {
    const S3Credentials credentials = S3Credentials::find();
    if (credentials.key_id.empty()) return;
    set(CURLOPT_AWS_SIGV4, ("aws:amz:" + address_.region + ":s3").c_str());
    set(CURLOPT_USERNAME, credentials.key_id.c_str());
    set(CURLOPT_PASSWORD, credentials.secret.c_str());
    // Clients check each blob's digest, so hashing it once more here would buy nothing.
    add_header("x-amz-content-sha256: UNSIGNED-PAYLOAD");
    if (!credentials.session_token.empty()) {
      add_header("x-amz-security-token: " + credentials.session_token);
    }
  }

  void interpret(S3Answer& answer) const {
    long status = 0;
    curl_off_t length = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    answer.content_length = length;
    if (status / 100 == 2) return;
    const std::string code(xml_element(answer.body, "Code").substr(0, 100));
    answer.is_found = false;
    if (status == 404 && code != "NoSuchBucket") return;
    const std::string message = describe("HTTP " + std::to_string(status) + " " + code);
    if (status == 507 || code == "QuotaExceeded") throw artifact::DiskFullError(message);
    if (status >= 500 || status == 429) throw OutageError(message);
    throw Error(message);
  }

  std::string describe(const std::string& problem) const {
    return "S3 at " + address_.bucket_url + ": " + problem;
  }

  const S3Address& address_;
  const artifact::Authorities for_store_{address_.ca_file};
  const artifact::Authorities for_proxy_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{curl_easy_init(), curl_easy_cleanup};
};

S3Client::S3Client(S3Address address) : address_(std::move(address)) {
  if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) throw Error("cannot start libcurl");
  S3Credentials::find();  // A mistake in their file should stop the server now.
}

S3Client::~S3Client() = default;

S3Answer S3Client::send(const S3Request& request) {
  return breaker_.call([&] {
    for (int attempt = 1;; ++attempt) {
      try {
        std::unique_ptr<Session> session = pool_.take();
        if (!session) session = std::make_unique<Session>(address_);
        S3Answer answer = session->send(request);
        pool_.give_back(std::move(session));
        return answer;
      } catch (const TimeoutError&) {
        throw;
      } catch (const OutageError&) {
        if (attempt == kAttempts) throw;
        std::this_thread::sleep_for(kFirstBackOff * attempt * attempt);
      }
    }
  });
}

}  // namespace stoker::cache_server

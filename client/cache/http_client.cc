#include "client/cache/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <new>
#include <system_error>
#include <utility>

#include "artifact/error.h"
#include "artifact/store/authorities.h"
#include "artifact/store/batch.h"

namespace stoker::client {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};

template <typename Value>
void set(CURL* easy, CURLoption option, Value value) {
  if (const CURLcode code = curl_easy_setopt(easy, option, value); code != CURLE_OK) {
    throw Error(std::string("cannot set up libcurl: ") + curl_easy_strerror(code));
  }
}

void check(CURLMcode code) {
  if (code != CURLM_OK) throw Error(std::string("libcurl failed: ") + curl_multi_strerror(code));
}

struct Download {
  CURL* easy;
  std::string& body;
};

size_t append_to_body(char* data, size_t /*one*/, size_t size, void* destination) {
  auto& [easy, body] = *static_cast<Download*>(destination);
  if (size > artifact::kMaxBatchBytes - body.size()) return CURL_WRITEFUNC_ERROR;
  try {
    if (body.empty()) {
      // Growing to a piece of weights would copy it, and fault its pages in, twice over.
      curl_off_t length = 0;
      curl_easy_getinfo(easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
      body.reserve(std::clamp<curl_off_t>(length, 0, artifact::kMaxBatchBytes));
    }
    body.append(data, size);
  } catch (const std::bad_alloc&) {
    return CURL_WRITEFUNC_ERROR;
  }
  return size;
}

// Keeps a transfer in progress for as long as it lives.
class Attachment {
 public:
  Attachment(CURLM* multi, CURL* easy) : multi_(multi), easy_(easy) {
    check(curl_multi_add_handle(multi_, easy_));
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() { curl_multi_remove_handle(multi_, easy_); }

 private:
  CURLM* multi_;
  CURL* easy_;
};

}  // namespace

struct HttpClient::Handles {
  void add_header(const std::string& line) {
    curl_slist* const list = curl_slist_append(headers.get(), line.c_str());
    if (list == nullptr) throw std::bad_alloc();
    if (!headers) headers.reset(list);
  }

  std::string describe(CURLcode code) const {
    if (code == CURLE_WRITE_ERROR) return "its answer is too large";
    long os_error = 0;
    curl_easy_getinfo(easy.get(), CURLINFO_OS_ERRNO, &os_error);
    if (code == CURLE_COULDNT_CONNECT && os_error != 0 && !used_proxy()) {
      return "cannot connect: " + std::generic_category().message(static_cast<int>(os_error));
    }
    const std::string reason = error[0] != '\0' ? error.data() : curl_easy_strerror(code);
    if (code != CURLE_PEER_FAILED_VERIFICATION) return reason;
    return reason + " (STOKER_CA_FILE names the authorities to trust)";
  }

  bool used_proxy() const {
    long used = 0;
    curl_easy_getinfo(easy.get(), CURLINFO_USED_PROXY, &used);
    return used != 0;
  }

  std::array<char, CURL_ERROR_SIZE> error{};
  std::unique_ptr<curl_slist, Releaser<curl_slist_free_all>> headers;
  // The multi interface lets the deadline move while a transfer runs.
  std::unique_ptr<CURLM, Releaser<curl_multi_cleanup>> multi{curl_multi_init()};
  std::unique_ptr<CURL, Releaser<curl_easy_cleanup>> easy{curl_easy_init()};
};

HttpClient::HttpClient(ServerUrl url, const std::string& token, Patience patience,
                       const std::filesystem::path& ca_file)
    : url_(std::move(url)), patience_(patience), balance_(patience.balance) {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (initialised == CURLE_OK) curl_ = std::make_unique<Handles>();
  if (!curl_ || !curl_->multi || !curl_->easy) throw Error("cannot start libcurl");

  curl_->add_header("Content-Type: application/octet-stream");
  curl_->add_header("Expect:");  // "100-continue" would add a round trip to each upload.
  if (!token.empty()) curl_->add_header("Authorization: Bearer " + token);

  CURL* const easy = curl_->easy.get();
  set(easy, CURLOPT_HTTPHEADER, curl_->headers.get());
  set(easy, CURLOPT_USERAGENT, "stoker");
  set(easy, CURLOPT_ERRORBUFFER, curl_->error.data());
  set(easy, CURLOPT_WRITEFUNCTION, append_to_body);
  set(easy, CURLOPT_BUFFERSIZE, 256L << 10);
  set(easy, CURLOPT_NOSIGNAL, 1L);
  set(easy, CURLOPT_QUICK_EXIT, 1L);  // Giving up must not wait for a stuck name lookup.
  const artifact::Authorities for_server(ca_file);
  set(easy, CURLOPT_CAINFO, for_server.file());
  set(easy, CURLOPT_CAPATH, for_server.folders());
  const artifact::Authorities for_proxy;
  set(easy, CURLOPT_PROXY_CAINFO, for_proxy.file());
  set(easy, CURLOPT_PROXY_CAPATH, for_proxy.folders());
  if (url_.is_loopback) set(easy, CURLOPT_PROXY, "");
}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::send(const char* method, std::string_view path, std::string_view body,
                              const std::stop_token& stop) {
  HttpResponse response;
  CURL* const easy = curl_->easy.get();
  set(easy, CURLOPT_URL, (url_.base + std::string(path)).c_str());
  set(easy, CURLOPT_CUSTOMREQUEST, method);
  Download download{easy, response.body};
  set(easy, CURLOPT_WRITEDATA, &download);
  if (body.empty()) {
    set(easy, CURLOPT_HTTPGET, 1L);
  } else {
    set(easy, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
    set(easy, CURLOPT_POSTFIELDS, body.data());
  }
  transfer(stop);

  const char* content_type = nullptr;
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &response.status);
  curl_easy_getinfo(easy, CURLINFO_CONTENT_TYPE, &content_type);
  if (content_type != nullptr) response.content_type = content_type;
  return response;
}

void HttpClient::transfer(const std::stop_token& stop) {
  CURLM* const multi = curl_->multi.get();
  const Attachment attachment(multi, curl_->easy.get());
  const std::stop_callback wake(stop, [multi] { curl_multi_wakeup(multi); });
  const Clock::time_point deadline = Clock::now() + balance_ + patience_.per_request;
  for (int running = 1; running != 0;) {
    check(curl_multi_perform(multi, &running));
    const milliseconds earned(patience_.per_mebibyte.count() * bytes_moved() >> 20);
    const Clock::duration left = deadline + earned - Clock::now();
    balance_ = std::clamp<Clock::duration>(left, {}, patience_.balance);
    if (running == 0) break;
    if (stop.stop_requested()) throw Error("the request was given up");
    if (left <= Clock::duration::zero()) {
      curl_off_t received = 0;
      curl_easy_getinfo(curl_->easy.get(), CURLINFO_SIZE_DOWNLOAD_T, &received);
      throw Error(received == 0 ? "timed out waiting for an answer"
                                : "timed out, as its answer came too slowly");
    }
    const auto wait = std::chrono::ceil<milliseconds>(left);
    check(curl_multi_poll(multi, nullptr, 0, static_cast<int>(wait.count()), nullptr));
  }
  int queued = 0;
  const CURLMsg* const done = curl_multi_info_read(multi, &queued);
  ensure(done != nullptr, "libcurl ended a transfer without a result");
  if (done->data.result != CURLE_OK) throw Error(curl_->describe(done->data.result));
}

uint64_t HttpClient::bytes_moved() const {
  curl_off_t sent = 0;
  curl_off_t received = 0;
  curl_easy_getinfo(curl_->easy.get(), CURLINFO_SIZE_UPLOAD_T, &sent);
  curl_easy_getinfo(curl_->easy.get(), CURLINFO_SIZE_DOWNLOAD_T, &received);
  return sent + received;
}

}  // namespace stoker::client

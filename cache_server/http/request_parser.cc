// The one file that includes Beast, which is slow to compile.
#include "cache_server/http/request_parser.h"

#include <boost/beast/http/basic_parser.hpp>

namespace stoker::cache_server::http {
namespace {

namespace beast = boost::beast;
using beast::error_code;
using beast::string_view;
using beast::http::field;

[[noreturn]] void refuse_large_body(uint64_t max_bytes) {
  throw Refusal(413, "the body is over the limit of " + std::to_string(max_bytes) + " bytes");
}

}  // namespace

class RequestParser::Impl : public beast::http::basic_parser<true> {
 public:
  Impl() {
    header_limit(kMaxHeaderBytes);
    body_limit(boost::none);
  }

  Request request;
  bool expects_continue = false;
  bool has_transfer_encoding = false;
  bool has_failed = false;
  std::string body;
  uint64_t received_bytes = 0;
  uint64_t max_body_bytes = 0;

 private:
  void on_request_impl(beast::http::verb /*verb*/, string_view method, string_view target,
                       int /*version*/, error_code& /*error*/) override {
    const size_t question = target.find('?');
    request.method = method;
    request.path = target.substr(0, question);
    if (question != string_view::npos) request.query = target.substr(question + 1);
  }

  void on_field_impl(field name, string_view /*spelling*/, string_view value,
                     error_code& /*error*/) override {
    if (name == field::authorization) request.authorization = value;
    if (name == field::range) request.range = value;
    if (name == field::origin) request.has_origin = true;
    if (name == field::expect) expects_continue = beast::iequals(value, "100-continue");
    if (name == field::transfer_encoding) has_transfer_encoding = true;
  }

  void on_header_impl(error_code& error) override {
    // A proxy in front might disagree on where such a body ends.
    if (has_transfer_encoding && !chunked()) error = beast::http::error::bad_transfer_encoding;
  }

  size_t on_body_impl(string_view bytes, error_code& error) override {
    received_bytes += bytes.size();
    if (received_bytes > max_body_bytes) {
      error = beast::http::error::body_limit;
      return 0;
    }
    body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t /*left*/, string_view bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int, string_view, int, error_code&) override {}
  void on_trailer_field_impl(field, string_view, string_view, error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, string_view, error_code&) override {}
  void on_finish_impl(error_code&) override {}
};

RequestParser::RequestParser() : impl_(std::make_unique<Impl>()) {}
RequestParser::~RequestParser() = default;

size_t RequestParser::feed(std::string_view bytes) {
  if (bytes.empty() || is_done()) return 0;
  impl_->eager(has_head());
  error_code error;
  const size_t taken = impl_->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
  // Beast waits for the whole of a chunk's size line, and of the trailers.
  const bool is_waiting = error == beast::http::error::need_more;
  if (!error || (is_waiting && bytes.size() - taken <= kMaxHeaderBytes)) return taken;
  impl_->has_failed = true;
  if (is_waiting || error == beast::http::error::header_limit) {
    throw Refusal(431,
                  "the header is over the limit of " + std::to_string(kMaxHeaderBytes) + " bytes");
  }
  if (error == beast::http::error::body_limit) refuse_large_body(impl_->max_body_bytes);
  throw Refusal(400, "malformed HTTP: " + error.message());
}

bool RequestParser::has_head() const { return impl_->is_header_done(); }
bool RequestParser::is_done() const { return impl_->is_done() && !impl_->has_failed; }
const Request& RequestParser::request() const { return impl_->request; }
bool RequestParser::keeps_alive() const { return impl_->keep_alive(); }
bool RequestParser::expects_continue() const { return impl_->expects_continue; }
std::string& RequestParser::body() { return impl_->body; }
uint64_t RequestParser::received_bytes() const { return impl_->received_bytes; }

void RequestParser::limit_body(uint64_t max_bytes) {
  if (impl_->content_length().value_or(0) > max_bytes) refuse_large_body(max_bytes);
  impl_->max_body_bytes = max_bytes;
}

}  // namespace stoker::cache_server::http

// What a connection may send to the cache server, through its parsers and its API into storage.
#include <cstdio>
#include <future>

#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/fleet/messages.h"
#include "artifact/release/signed_release.h"
#include "artifact/store/model_note.h"
#include "cache_server/api/api.h"
#include "cache_server/http/request_parser.h"
#include "cache_server/storage/backends.h"
#include "tests/cache_server/bazel_messages.h"
#include "tests/fuzz/target.h"

namespace stoker::fuzz {
namespace {

namespace http = cache_server::http;
using artifact::Digest;

constexpr std::string_view kLength = "Content-Length: ";
constexpr std::string_view kEndOfHead = "\r\n\r\n";

std::string with_body(const std::string& head, const std::string& body) {
  return head + std::string(kLength) + std::to_string(body.size()) + std::string(kEndOfHead) + body;
}

// Its one blob is that of the first seed.
artifact::SignedRelease release() {
  const artifact::Pieces part = artifact::cut_into_pieces("cubin");
  const artifact::ReleaseModel model{.manifest = part,
                                     .images = {{artifact::Architecture{90}, {part}}}};
  return artifact::SignedRelease::seal({"default", "search", "v1"}, {{{"model", model}}});
}

artifact::fleet::Order fleet_order() {
  return {.id = "1", .release = release().reference, .selector = {{"pool", "a"}}};
}

artifact::fleet::Poll fleet_poll() {
  artifact::fleet::Poll poll{.report = {.run = "r", .sequence = 1}};
  poll.report.node = {{.gpus = {{"<gpu>", {90}, 13000, 8}},
                       .holdings = {{"1", fleet_order().release, artifact::fleet::State::kFailed,
                                     "disk_full", "<reason>", 1, 2}}},
                      "node-1",
                      {{"pool", "a"}}};
  return poll;
}

std::vector<std::string> seeds() {
  const auto request = [](const std::string& line, const std::string& body = "",
                          const std::string& fields = "Authorization: Bearer t\r\n") {
    return with_body(line + " HTTP/1.1\r\n" + fields, body);
  };
  const Digest key = Digest::of("key");
  const std::string keys = artifact::encode_keys({&key, 1});
  const std::string tree = test::tree_message("", "");
  const std::string file = "/cas/" + Digest::of(tree).hex();
  return {
      request("PUT /v1/entries", encode_batch(artifact::pack({{key, {"cubin", "ptx"}}}))),
      request("POST /a/ns/b/v1/lookup", keys),
      request("POST /v1/lookup", keys),
      request("POST /v1/missing?signer=" + key.hex(), keys),
      request("POST /v1/leases?holder=h&count=2", keys),
      request("PUT /v1/models", artifact::encode_note({key, "<name>", 1, {"sm_90"}, {"a < b"}})),
      request("PUT /v1/pins/p", keys),
      request("PUT " + file, tree),
      request("GET " + file, "", "Authorization: Basic dTp0\r\nRange: bytes=1-20\r\n"),
      request("PUT /ac/" + key.hex(), test::action_result("", tree, "", tree)),
      request("GET /ac/" + key.hex()),
      request("POST /v1/gc?max_size=1.5MiB"),
      request("PUT /v1/blobs", encode_batch(artifact::pack({{key, {"piece"}}}))),
      request("POST /v1/blobs/missing", keys),
      request("POST /v1/blobs/fetch", keys),
      request("POST /v1/blobs/check/" + key.hex()),
      request("PUT /v1/releases/search:v1", encode_batch(release().envelope)),
      request("GET /v1/releases/search:v1"),
      request("GET /v1/releases?name=search"),
      request("POST /v1/fleet/orders", encode(fleet_order())),
      request("POST /v1/fleet/polls", encode(fleet_poll())),
      request("POST /v1/fleet/roll-calls"),
      request("GET /v1/fleet/nodes?selector=pool=a,zone=b"),
      request("GET /v1/stats"),
      request("GET /"),
      request("DELETE /v1/fleet/nodes/node-1"),
      request("DELETE /v1/fleet/orders/search?selector=pool=a"),
      request("DELETE /v1/releases/search:v1"),
      "PUT /cas/" + Digest::of("abc").hex() +
          " HTTP/1.1\r\nAuthorization: Bearer t\r\nExpect: 100-continue\r\n"
          "Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nab\r\n1\r\nc\r\n0\r\nA: b\r\n\r\n"};
}

std::string mutate(const std::string& input, Mutator& mutator) {
  const size_t length = input.find(kLength);
  const size_t end = input.find(kEndOfHead, length);
  if (end == std::string::npos || mutator.one_in(5)) return mutator.bytes(input);
  const std::string head = input.substr(0, length);
  const std::string body = input.substr(end + kEndOfHead.size());
  return body.empty() || mutator.one_in(3) ? with_body(mutator.bytes(head), body)
                                           : with_body(head, mutator.bytes(body));
}

struct Server {
  explicit Server(const std::filesystem::path& folder)
      : storage(cache_server::open_backends({folder / "server"}), 1 << 20),
        tokens(write_tokens(folder / "tokens")) {}

  static std::filesystem::path write_tokens(const std::filesystem::path& file) {
    artifact::write_file(file, "fuzzer admin * sha256:" + Digest::of("t").hex());
    return file;
  }

  cache_server::Storage storage;
  cache_server::Tokens tokens;
  cache_server::Log log{std::fopen("/dev/null", "w")};
  cache_server::Context context{storage,
                                tokens,
                                log,
                                {.lease_time = std::chrono::milliseconds(1),
                                 .fleet = {.node_timeout = std::chrono::milliseconds(30)}}};
  cache_server::Api api{context};
};

// The input arrives `step` bytes at a time.
http::Response answer(http::Service& service, http::RequestParser& parser, std::string_view input,
                      size_t step) {
  std::string buffer;
  const auto feed_until = [&](bool (http::RequestParser::*is_there)() const) {
    for (buffer.erase(0, parser.feed(buffer)); !(parser.*is_there)();
         buffer.erase(0, parser.feed(buffer))) {
      if (input.empty()) throw http::Refusal(408, "the request is cut short");
      buffer += input.substr(0, step);
      input.remove_prefix(std::min(step, input.size()));
    }
  };
  try {
    feed_until(&http::RequestParser::has_head);
    http::Reply reply = service.accept(parser.request());
    if (const auto* const deferral = std::get_if<http::Deferral>(&reply)) {
      parser.limit_body(deferral->max_body_bytes);
      feed_until(&http::RequestParser::is_done);
      const auto answer = std::make_shared<std::promise<http::Response>>();
      deferral->start(parser.body(), [answer](http::Response response) {
        answer->set_value(std::move(response));
      });
      return answer->get_future().get();
    }
    const auto* const work = std::get_if<http::Work>(&reply);
    if (work == nullptr) return std::get<http::Response>(reply);
    parser.limit_body(work->max_body_bytes);
    feed_until(&http::RequestParser::is_done);
    return work->finish(parser.body());
  } catch (const http::Refusal& refusal) {
    return http::Response::text(refusal.status(), refusal.what());
  } catch (const Error& error) {
    throw InternalError(std::string("a request was taken for a failure of storage: ") +
                        error.what());
  }
}

void read(const std::filesystem::path& path) {
  static Server server(path.parent_path());
  const std::string input = artifact::read_file(path);
  http::RequestParser parser;
  const http::Response response = answer(server.api, parser, input, 1 + input.size() % 200);
  server.api.record({parser.request(), response, "peer", 0, {}});
  if (response.content) {
    ensure(response.offset + response.length <= response.content->size(),
           "a range is out of bounds");
  }
  ensure(response.head(true).find(kEndOfHead) == response.head(true).size() - kEndOfHead.size(),
         "a request has split its answer's head");
  if (response.status >= 400) throw Error(response.body);
}

}  // namespace

Target request_target() { return {"request", seeds, mutate, read}; }

}  // namespace stoker::fuzz

#include "tests/cache_server/fixtures.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>
#include <utility>

#include "artifact/error.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::test {
namespace {

sockaddr_in loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

cache_server::ServerSettings in_directory(const std::filesystem::path& directory,
                                          cache_server::ServerSettings settings) {
  std::signal(SIGPIPE, SIG_IGN);
  settings.backends.directory = directory;
  settings.address = kAnyLoopbackPort;
  return settings;
}

}  // namespace

TestServer::TestServer(const std::filesystem::path& directory,
                       cache_server::ServerSettings settings)
    : directory_(directory), server_(in_directory(directory, std::move(settings)), stderr) {}

client::ServerClient TestServer::api(const std::string& prefix) const {
  return {client::ServerUrl::parse(url() + prefix), {}, kPatient};
}

client::HttpResponse TestServer::send(const char* method, const std::string& path,
                                      std::string_view body, const std::string& token) const {
  return client::HttpClient(client::ServerUrl::parse(url()), token, kPatient)
      .send(method, path, body);
}

std::string TestServer::exchange(const std::string& head) const {
  const Socket socket = Socket::connect_to(server_.address().port);
  socket.send(head + "\r\nConnection: close\r\n\r\n");
  return socket.receive_all();
}

uint64_t TestServer::counter(const std::string& name) const {
  const std::string metrics = exchange("GET /metrics HTTP/1.1");
  const std::string line = "\nstoker_" + name + "_total ";
  const size_t position = metrics.find(line);
  ensure(position != std::string::npos, "the server has no such counter");
  return std::stoull(metrics.substr(position + line.size()));
}

std::filesystem::path TestServer::blob_file(std::string_view contents) const {
  for (const std::filesystem::path& file : files_under(directory_ / "blobs")) {
    if (file.stem() == artifact::Digest::of(contents).hex()) return file;
  }
  return {};
}

bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 6000; ++tries) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

Socket Socket::connect_to(uint16_t port) {
  Socket result(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address = loopback(port);
  ensure(connect(result.fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
         "cannot connect");
  return result;
}

Socket Socket::bind_any() {
  Socket result(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address = loopback(0);
  ensure(bind(result.fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
         "cannot bind");
  return result;
}

Socket::Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}

Socket::~Socket() {
  if (fd_ >= 0) close(fd_);
}

uint16_t Socket::port() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(fd_, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

void Socket::listen() const { ensure(::listen(fd_, SOMAXCONN) == 0, "cannot listen"); }

Socket Socket::accept() const { return Socket(::accept(fd_, nullptr, nullptr)); }

void Socket::shut_down() const { shutdown(fd_, SHUT_RDWR); }

bool Socket::send(std::string_view bytes) const {
  return std::cmp_equal(::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
}

std::string Socket::receive_until(std::string_view marker) const {
  std::string received;
  std::array<char, 4096> chunk{};
  while (marker.empty() || received.find(marker) == std::string::npos) {
    const ssize_t count = recv(fd_, chunk.data(), chunk.size(), 0);
    if (count <= 0) break;
    received.append(chunk.data(), count);
  }
  return received;
}

}  // namespace stoker::test

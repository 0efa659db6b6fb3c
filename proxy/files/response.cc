#include "proxy/files/response.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "proxy/files/answer.h"
#include "proxy/files/media_type.h"
#include "proxy/files/path.h"
#include "proxy/http/named_fields.h"
#include "proxy/log/log.h"

namespace outrider::files {
namespace {

// What one task hands on: with a head and framing, just under four writes of 64 KiB.
constexpr size_t kPieceSize = size_t{255} << 10;

// Up to this size, one write with the head costs less than that and a sendfile.
constexpr size_t kSmallSize = size_t{32} << 10;

constexpr std::string_view kRevalidate = "no-cache";

bool IsMissing(int error) {
  return error == ENOENT || error == ENOTDIR || error == EISDIR || error == ENAMETOOLONG ||
         error == ELOOP || error == EXDEV;
}

}  // namespace

Response::Response(Cache& cache, const Settings& settings, std::string_view prefix,
                   Handler& handler)
    : cache_(cache), settings_(settings), prefix_size_(prefix.size()), handler_(&handler) {}

void Response::SendHead(const Head& head, bool /*end*/) {
  request_ = &head;
  cache_.loop().Schedule(task_, TaskClass::kNormal);
}

void Response::Resume() {
  if (!body_.empty()) cache_.loop().Schedule(task_, TaskClass::kBulk);
}

void Response::Close(uint32_t /*reset_code*/) {
  handler_ = nullptr;
  task_.Cancel();
  Waiter::Unlink();
  body_.Clear();
  self_.reset();
}

void Response::Run() { body_.empty() ? Resolve() : Send(); }

// Finding the file.

void Response::Resolve() {
  if (request_->method() != "GET" && request_->method() != "HEAD") {
    HeadPtr head = EmptyResponse(405);
    head->Add("Allow", "GET, HEAD");
    return handler_->OnHead(std::move(head), /*end=*/true);
  }
  thread_local std::string path;
  const PathVerdict verdict = DecodePath(request_->target().substr(prefix_size_), path);
  if (verdict == PathVerdict::kMalformed) {
    return handler_->OnFailure(Failure::BadRequest("the path has a % that is not an escape"));
  }
  if (!lookup_ && verdict == PathVerdict::kGood) return Seek(Attempt::kNamed, path);

  // A hidden name is answered as one that does not exist.
  const Lookup lookup = std::exchange(lookup_, std::nullopt).value_or(Lookup{.error = ENOENT});
  if (lookup.asset != nullptr) return Begin(lookup.asset);
  if (lookup.error == EXDEV) {
    LogThrottled(Severity::kWarning, "a link that leaves the directory was not followed",
                 {{"directory", settings_.directory}, {"path", path}});
  }
  if (lookup.error == EISDIR && attempt_ == Attempt::kNamed && !path.ends_with('/')) {
    return Seek(Attempt::kIndex, path);
  }
  // A missing script or image should fail as such. Browsers name HTML only when they want a page.
  if (IsMissing(lookup.error) && attempt_ != Attempt::kFallback && !settings_.fallback.empty() &&
      (ExtensionOf(path).empty() || WeightOf(*request_, "accept", "text/html") > 0)) {
    return Seek(Attempt::kFallback, path);
  }
  Refuse(lookup.error);
}

// `path` is the request's, and is overwritten.
void Response::Seek(Attempt attempt, std::string& path) {
  attempt_ = attempt;
  if (attempt == Attempt::kIndex) path += '/';
  if (attempt == Attempt::kFallback) {
    path.assign("/").append(settings_.fallback);
  } else if (path.ends_with('/')) {
    path += settings_.index.empty() ? "index.html" : settings_.index.c_str();
  }
  const std::optional<Lookup> known = cache_.Find(settings_.directory, path, *this);
  if (known) known->asset != nullptr ? Begin(known->asset) : Refuse(known->error);
}

void Response::OnLookup(const Lookup& lookup) {
  lookup_ = lookup;
  cache_.loop().Schedule(task_, TaskClass::kNormal);
}

void Response::Refuse(int error) {
  if (IsMissing(error)) {
    return handler_->OnFailure({ErrorType::kDestinationNotFound, 404, "there is no such file"});
  }
  if (error == EACCES || error == EPERM || error == ENXIO) {
    return handler_->OnFailure({ErrorType::kHttpRequestDenied, 403,
                                error == ENXIO ? "only regular files are served"
                                               : "the file's permissions forbid reading it"});
  }
  const std::string cause = "the file cannot be opened: " + std::generic_category().message(error);
  LogThrottled(Severity::kWarning, "cannot serve a file",
               {{"directory", settings_.directory}, {"error", cause}});
  const uint16_t status = IsShortage(error) || error == EAGAIN ? 503 : 500;
  handler_->OnFailure({ErrorType::kProxyInternalError, status, cause});
}

// Sending it.

void Response::Begin(const std::shared_ptr<const Asset>& asset) {
  if (attempt_ == Attempt::kIndex) {
    HeadPtr head = EmptyResponse(301);
    head->Add("Location", WithFinalSlash(request_->target()));
    return handler_->OnHead(std::move(head), /*end=*/true);
  }
  // What suits assets would have caches keep the fallback under names that may yet get a file.
  const bool revalidate = attempt_ == Attempt::kFallback || settings_.cache_control.empty();
  Answer answer =
      AnswerWith(*asset, *request_, revalidate ? kRevalidate : TrimBlanks(settings_.cache_control));
  if (answer.size == 0) return handler_->OnHead(std::move(answer.head), /*end=*/true);
  head_ = std::move(answer.head);
  const File& file = *answer.file;
  fd_ = {asset, &file.fd};
  body_ = Chain(fd_, answer.offset, answer.size);
  if (file.copy != nullptr) copy_ = {file.copy.get() + answer.offset, answer.size};
  if (file.size > kReadAheadSize) cold_ = answer.size;
  answer.size <= kSmallSize ? Send() : Resume();
}

void Response::Send() {
  if (unreadable_) return FailToRead();
  ReadFurther();
  if (body_.size() == cold_) return;
  if (head_) {
    handler_->OnHead(std::move(head_), /*end=*/false);
    if (handler_ == nullptr) return;
    // Only a body that goes to the socket unbroken gains by sendfile. Between frames of 16 KiB,
    // the calls cost more than the copying that they save.
    if (!copy_.empty() && (copy_.size() <= kSmallSize || handler_->Pipeable() == 0)) {
      body_ = Chain(fd_, copy_);
    }
  }
  const size_t size = std::min({body_.size() - cold_, kPieceSize, handler_->Wanted()});
  if (size == 0) return;
  if (body_.begin().in_file() && !handler_->TakesFileRanges() && !body_.Load(size)) {
    return FailToRead();
  }
  handler_->OnData(body_, size, /*end=*/size == body_.size());
  if (handler_ != nullptr && handler_->Wanted() > 0) Resume();
}

// Keeps the page cache ahead of the client, so that sending never waits for the disk.
void Response::ReadFurther() {
  const uint64_t warm = body_.size() - cold_;
  if (cold_ == 0 || warm >= kReadAheadSize || self_ != nullptr) return;
  const size_t size = std::min(cold_, kReadAheadSize);
  self_ = std::make_shared<Response*>(this);
  const bool begun = cache_.Offload(
      [self = std::weak_ptr(self_), fd = fd_, offset = body_.front_range().offset + warm, size] {
        return [self, size, read = ReadAhead(*fd, offset, size)] {
          if (self.expired()) return;
          Response& response = **self.lock();
          response.self_.reset();
          response.cold_ -= size;
          response.unreadable_ = !read;
          response.Resume();
        };
      });
  if (begun) return;
  self_.reset();  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misreads AnyInvocable.
  cold_ -= size;  // Better to risk a wait than to cut the response.
}

void Response::FailToRead() {
  Failure failure = {ErrorType::kProxyInternalError, 500, "the file could not be read to its end"};
  failure.ends_connection = head_ == nullptr;
  LogThrottled(Severity::kWarning, "cannot serve a file",
               {{"directory", settings_.directory}, {"error", failure.detail}});
  handler_->OnFailure(failure);
}

}  // namespace outrider::files

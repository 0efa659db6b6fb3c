#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/buffer/free_list.h"
#include "proxy/config/file_settings.h"
#include "proxy/files/cache.h"
#include "proxy/http/stream.h"

namespace outrider::files {

// A stream in the client's role, with a directory in the application's place. Its handler owns it,
// and must not destroy it from inside one of its calls.
class Response final : public Stream, private Cache::Waiter, public FreeListed<Response> {
 public:
  // The request's target begins with `prefix`, which has no final slash. `settings` and the head
  // that is sent must last until `Close`.
  Response(Cache& cache, const Settings& settings, std::string_view prefix, Handler& handler);

  void SendHead(const Head& head, bool end) override;
  void SendData(Chain& from, size_t size, bool /*end*/) override { from.Drop(size); }
  void SendTrailers(const Head& /*trailers*/) override {}
  size_t Credit() override { return BlockPool::kMaxCapacity; }
  void Resume() override;
  void Close(uint32_t reset_code) override;
  using Stream::Close;

 private:
  // The file that is sought: the one named; the index of a directory that was named without its
  // slash; or the fallback.
  enum class Attempt : uint8_t { kNamed, kIndex, kFallback };

  void Run();
  void Resolve();
  void Seek(Attempt attempt, std::string& path);
  void OnLookup(const Lookup& lookup) override;
  void Refuse(int error);
  void Begin(const std::shared_ptr<const Asset>& asset);
  void Send();
  void ReadFurther();
  void FailToRead();

  Cache& cache_;
  const Settings& settings_;
  const size_t prefix_size_;
  Handler* handler_;  // Null after `Close`.
  const Head* request_ = nullptr;
  Task task_{TaskName::kFile, Callback::To<&Response::Run>(this)};
  std::optional<Lookup> lookup_;  // Come, and not yet acted on.

  HeadPtr head_;  // Until the body's first bytes can go with it.
  Chain body_;
  std::shared_ptr<const int> fd_;
  std::string_view copy_;            // Of the body, if the file has one.
  uint64_t cold_ = 0;                // Bytes at the end of `body_` that are not yet read ahead.
  std::shared_ptr<Response*> self_;  // While a helper thread reads ahead.
  Attempt attempt_ = Attempt::kNamed;
  bool unreadable_ = false;
};

}  // namespace outrider::files

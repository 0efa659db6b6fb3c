#include "proxy/files/answer.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proxy/http/date.h"
#include "proxy/http/named_fields.h"
#include "proxy/http/own_response.h"

namespace outrider::files {
namespace {

constexpr uint64_t kEndless = std::numeric_limits<uint64_t>::max();

// RFC 9110 §12.5.3.
size_t ChooseCoding(const Asset& asset, const Head& request) {
  size_t best = 0;
  float highest = 0;
  for (size_t i = 0; i < kCodings.size(); ++i) {
    const float weight = WeightOf(request, "accept-encoding", kCodings[i].name);
    if (asset.files[i].exists() && weight > 0 && weight >= highest) {
      best = i;
      highest = weight;
    }
  }
  return best;
}

// Whether the field lists the file's tag. Empty if there is no such field.
std::optional<bool> ListsTag(const Head& request, std::string_view name, const File& file,
                             bool weak) {
  std::optional<bool> listed;
  ForEachElement(request, name, [&](std::string_view tag) {
    if (weak && tag.starts_with("W/")) tag.remove_prefix(2);
    listed = listed.value_or(false) || tag == "*" || tag == file.etag;
  });
  return listed;
}

// Whether the file is newer than the field's date. Empty if either has none that is valid.
std::optional<bool> IsNewer(const Head& request, std::string_view name, const File& file) {
  const std::optional<std::string_view> value = ValueOf(request, name);
  const std::optional<time_t> date = value ? ParseDate(*value) : std::nullopt;
  return date && file.modified ? std::optional(*file.modified > *date) : std::nullopt;
}

// RFC 9110 §13.2.2, steps 1 and 2.
bool FailsPrecondition(const Head& request, const File& file) {
  const std::optional<bool> listed = ListsTag(request, "if-match", file, /*weak=*/false);
  return listed ? !*listed : IsNewer(request, "if-unmodified-since", file).value_or(false);
}

// Steps 3 and 4.
bool IsNotModified(const Head& request, const File& file) {
  const std::optional<bool> listed = ListsTag(request, "if-none-match", file, /*weak=*/true);
  return listed ? *listed : !IsNewer(request, "if-modified-since", file).value_or(true);
}

// A number too large to hold is still a position, beyond any file's end.
std::optional<uint64_t> ParsePosition(std::string_view text) {
  if (text.empty() || text.find_first_not_of("0123456789") != text.npos) return std::nullopt;
  return ParseDecimal(text).value_or(kEndless);
}

struct Range {
  uint64_t first;
  uint64_t last;
};

// RFC 9110 §14.1.2. Empty where the whole file is to be sent, as §14.2 allows for several ranges.
std::optional<Range> RangeOf(const Head& request, const File& file) {
  constexpr std::string_view kUnit = "bytes=";
  const std::string_view value = ValueOf(request, "range").value_or("");
  if (!EqualsIgnoringCase(value.substr(0, kUnit.size()), kUnit) || request.method() != "GET") {
    return std::nullopt;
  }
  const std::string_view condition = ValueOf(request, "if-range").value_or(file.etag);
  if (condition != file.etag && (!file.modified || condition != file.last_modified))
    return std::nullopt;
  const std::string_view range = TrimBlanks(value.substr(kUnit.size()));
  const size_t dash = range.find('-');
  if (dash == std::string_view::npos) return std::nullopt;
  const std::optional<uint64_t> first = ParsePosition(range.substr(0, dash));
  const std::optional<uint64_t> last = ParsePosition(range.substr(dash + 1));
  if (dash == 0 && last && file.size > 0) {
    return Range{file.size - std::min(*last, file.size), kEndless};
  }
  if (first && dash + 1 == range.size()) return Range{*first, kEndless};
  if (first && last && *first <= *last) return Range{*first, *last};
  return std::nullopt;
}

}  // namespace

Answer AnswerWith(const Asset& asset, const Head& request, std::string_view cache_control) {
  const bool varies = asset.descriptors() > 1;
  const size_t coding = varies ? ChooseCoding(asset, request) : 0;
  const File& file = asset.files[coding];
  if (FailsPrecondition(request, file)) return {EmptyResponse(412)};
  const bool not_modified = IsNotModified(request, file);
  const std::optional<Range> range = not_modified ? std::nullopt : RangeOf(request, file);
  if (range && range->first >= file.size) {
    HeadPtr head = EmptyResponse(416);
    head->Add("Content-Range", absl::StrCat("bytes */", file.size));
    return {std::move(head)};
  }

  Answer answer = {NewDatedResponse(not_modified ? 304 : range ? 206 : 200), &file};
  Head& head = *answer.head;
  head.Add("ETag", file.etag);
  head.Add("Cache-Control", cache_control);
  if (varies) head.Add("Vary", "Accept-Encoding");
  if (not_modified) return answer;  // RFC 9110 §15.4.5.
  if (file.modified) head.Add("Last-Modified", file.last_modified);
  head.Add("Content-Type", asset.media_type);
  if (coding != 0) head.Add("Content-Encoding", kCodings[coding].name);
  head.Add("Accept-Ranges", "bytes");
  answer.size = file.size;
  if (range) {
    const uint64_t last = std::min(range->last, file.size - 1);
    head.Add("Content-Range", absl::StrCat("bytes ", range->first, "-", last, "/", file.size));
    answer.offset = range->first;
    answer.size = last + 1 - range->first;
  }
  AddContentLength(head, answer.size);
  if (request.method() == "HEAD") answer.size = 0;
  return answer;
}

HeadPtr EmptyResponse(uint16_t status) {
  HeadPtr head = NewDatedResponse(status);
  AddContentLength(*head, 0);
  return head;
}

}  // namespace outrider::files

// HTTP/1: a message is read the same however it is cut into reads, and what we pass on of it is the
// same message to another parser. The input is tried as a request and as a response.
#include <string>
#include <vector>

#include "proxy/http1/message_reader.h"
#include "proxy/http1/message_writer.h"
#include "tests/fuzz/http1_witness.h"
#include "tests/fuzz/message.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

using Reads = Http1Witness::Reads;
using Type = http1::MessageReader::Event::Type;

// Low, so that short inputs reach them.
constexpr HeadLimits kLimits = {.max_bytes = 1024, .max_fields = 40};

// Reads one message, and its interim heads, and writes them out again.
class Relay {
 public:
  Relay(Reads reads, const std::vector<std::string_view>& pieces)
      : reads_(reads),
        reader_(reads == Reads::kRequests ? http1::MessageKind::kRequest
                                          : http1::MessageKind::kResponse) {
    if (reads == Reads::kResponsesToHead) reader_.ExpectNoBody();
    for (const std::string_view piece : pieces) {
      input_.Append(piece);
      Read(/*ended=*/false);
    }
    Read(/*ended=*/true);
    Require(reader_.done() != failed_, "at the input's end a message is complete or has failed");
  }

  std::string read() const { return Text(messages_); }
  std::string left_over() const { return failed_ ? "" : input_.ToString(); }
  std::string written() const { return output_.ToString(); }

 private:
  void Read(bool ended) {
    for (;;) {
      const auto [type, end, size] = reader_.Next(input_, ended, kLimits);
      if (type == Type::kNeedsInput) return;
      if (type == Type::kFailed) {
        failed_ = true;
        Require(reader_.failure().status >= 400, "a failure has an error's status");
      } else if (type == Type::kHead) {
        OnHead(*reader_.TakeHead(), end);
      } else if (type == Type::kData) {
        Require(size <= input_.size(), "the data is in the input");
        messages_.back().body += input_.ToString().substr(0, size);
        writer_.WriteData(input_, size, end, output_);
      } else {
        const HeadPtr trailers = reader_.TakeHead();
        messages_.back().AddTrailers(*trailers);
        writer_.WriteTrailers(*trailers, output_);
      }
      if (end) messages_.back().complete = true;
    }
  }

  void OnHead(const Head& head, bool end) {
    messages_.emplace_back().AddHead(head);
    messages_.back().complete = head.interim();
    if (reads_ == Reads::kRequests) return writer_.WriteRequest(head, end, true, output_);
    writer_.WriteResponse(head, end, true, {.head_request = reads_ == Reads::kResponsesToHead},
                          output_);
  }

  Reads reads_;
  http1::MessageReader reader_;
  http1::MessageWriter writer_;
  Chain input_;
  Chain output_;
  std::vector<Message> messages_;
  bool failed_ = false;
};

}  // namespace

void Check(std::string_view input) {
  for (const Reads reads : {Reads::kRequests, Reads::kResponses, Reads::kResponsesToHead}) {
    const Relay whole(reads, {input});
    const Relay cut(reads, Pieces(input));
    RequireSame(whole.read(), cut.read(), "cuts do not change what is read");
    RequireSame(whole.left_over(), cut.left_over(), "cuts do not change where a message ends");
    Http1Witness witness(reads);
    witness.Feed(cut.written());
    RequireSame(cut.read(), Text(witness.messages()), "the next hop reads what we read");
  }
}

}  // namespace outrider::fuzz

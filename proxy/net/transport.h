#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

#include "proxy/buffer/chain.h"
#include "proxy/buffer/free_list.h"
#include "proxy/buffer/read_size.h"
#include "proxy/event/loop.h"
#include "proxy/net/io_context.h"
#include "proxy/net/socket_buffers.h"
#include "proxy/tls/session.h"

namespace outrider {

// A connected socket, clear or TLS, as two chains of bytes. It calls its handler only from its own
// tasks, never from inside a call that the handler made.
class Transport final : private Pollable {
 public:
  static constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();
  // The most that `queue_limit` can be.
  static constexpr size_t kMaxQueuedOutput = size_t{384} << 10;

  class Handler {
   public:
    // The connect, or a handshake, has completed.
    virtual void OnOpen() {}
    // The transport is clear again, with any alert in its output, and awaits a `Shutdown`.
    virtual void OnHandshakeFailed(const tls::Session::Fault& /*fault*/) {}

    // How many more bytes to read. Zero stops reading until `ResumeInput`.
    virtual size_t InputWanted() = 0;
    // How many more bytes the peer has undertaken to send without waiting for us.
    virtual uint64_t PromisedInput() { return 0; }
    // How many of the next bytes it would pass on unseen to a sink that takes piped slices.
    virtual uint64_t PipeableInput() { return 0; }
    // Whether the next bytes begin a message, which may be small however large the last was.
    virtual bool AwaitsHead() { return false; }
    // `input()` has grown or ended, or `ResumeInput` was called.
    virtual void OnInput() = 0;
    // The peer has sent a byte of TCP's urgent data, behind all the input so far.
    virtual void OnUrgent(char /*byte*/) {}
    // A flush begins, or has emptied the output: the time to add more.
    virtual void OnWritable() {}
    // The socket is closed, by either end. The last call, and it always comes.
    virtual void OnClosed() = 0;

   protected:
    ~Handler() = default;
  };

  // An upstream `fd` is still connecting.
  Transport(IoContext& io, Fd fd, Side side, Handler& handler);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  // Hands the transport on, with its unread bytes and its read size.
  void SetHandler(Handler& handler, Protocol protocol);

  // Runs a handshake, beginning with what `input()` holds.
  void StartTls(std::unique_ptr<tls::Session> session);

  // The references that `input` and `output` return last until the task that is running ends.
  Chain& input() { return work().input; }
  bool input_ended() const { return input_ended_; }
  void ResumeInput();
  // The same as bulk work: for input that the handler has left so that others go first.
  void YieldInput();
  // Whether the peer has sent anything, a close included, that the handler has not yet seen.
  bool has_news() const { return readable_ || input_ended_ || (work_ && !work_->input.empty()); }

  // Whether bytes have come that the handler has not taken.
  bool has_unread() const {
    return (readable_ && !input_ended_) || (work_ && !work_->input.empty());
  }

  // `awaits_input` is true from this call until the peer next sends something.
  void AwaitInput() { awaits_input_ = true; }
  bool awaits_input() const { return awaits_input_; }

  // What is added once the transport is no longer `open` may never be sent.
  Chain& output() { return work().output; }
  // Sends `output()` at the end of the turn, or now if it has reached `batch_size`.
  void Flush(size_t batch_size = kUnlimited);
  // Whether `output()` may be given slices that are not in memory: of pipes or files.
  bool takes_unseen() const { return tls_ == nullptr && allowance() >= kRoomyAllowance; }
  // Sends `byte` as urgent data, behind the output. Add no more until `queue_limit` is above zero.
  void SendUrgent(char byte);
  // Bytes that the kernel has not yet taken.
  size_t backlog() const {
    return (work_ ? work_->output.size() : 0) + (tls_ ? tls_->sending().size() : 0);
  }

  // The backlog at which its source should pause. It is smaller when memory is short.
  size_t queue_limit() const;
  // Whether it has lately moved more than a few KiB, or been held up.
  bool is_busy() const { return activity_ != nullptr; }
  // Whether the peer has acknowledged all the output. It makes a system call.
  bool IsDelivered() const;
  // Whether the kernel's attempts to reach the peer go unanswered. So does this.
  bool IsUnreachable() const;

  // Bytes that it holds, in either direction, the kernel's included.
  size_t held() const;

  // For output that only its orderly end shows to be whole. Until that end has been sent, closing
  // resets the connection, and so does the death of the process.
  void ResetUnlessEnded();

  // Sends what is left, and says that no more follows. Input goes on.
  void EndOutput();
  // The same, but discards input until the peer has had time to read it all, and then closes:
  // closing with input unread would reset the connection.
  void Shutdown();
  // The same for output that was cut short: it ends with a reset, so that it cannot pass for whole.
  void Abort();
  // Close at once. `Reset` tells the peer that the end is abnormal, and leaves no TIME_WAIT;
  // so does `Close` if output is lost.
  void Close();
  void Reset();

  // False once any of the last four has been called, or the socket has failed.
  bool open() const { return state_ == State::kOpen; }
  // The errno that ended it, or zero.
  int error() const { return error_; }

  void OnOptionsChanged();

  // Counts a limit that this peer has hit, and logs that at a bounded rate.
  void CountHit(Limit limit) const;

  IoContext& io() const { return io_; }
  tls::Session* tls() const { return tls_.get(); }
  Protocol protocol() const { return protocol_; }
  size_t read_size() const { return read_size_.Get(bounds()); }

 private:
  struct Activity;

  // What it needs only while bytes or tasks wait. An idle connection is much smaller without it.
  struct Work final : FreeListed<Work> {
    explicit Work(Transport& owner);

    Chain input;
    Chain output;
    Task read_task;
    Task flush_task;
  };

  // With a smaller allowance, output is handed to the kernel in small pieces.
  static constexpr size_t kRoomyAllowance = size_t{128} << 10;

  enum class State : uint8_t { kConnecting, kHandshaking, kOpen, kFlushing, kLingering, kClosed };

  static TaskName ReadTaskName(Side side) {
    return side == Side::kDownstream ? TaskName::kDownstreamRead : TaskName::kUpstreamRead;
  }
  ReadSize::Bounds bounds() const {
    const Options::Buffer& buffer = io_.options.buffer;
    return {buffer.min_size, io_.memory.tight() ? buffer.min_size : buffer.max_size};
  }
  TransportStats::Cells& cells() const {
    return io_.stats.cells[static_cast<size_t>(protocol_)][static_cast<size_t>(side_)];
  }

  Work& work() {
    if (!work_) work_ = std::make_unique<Work>(*this);
    return *work_;
  }
  template <void (Transport::*kStep)()>
  void RunTask();
  void ScheduleFlush() { io_.loop.ScheduleFlush(work().flush_task); }

  Activity& Activate();
  size_t allowance() const;
  void OnEvents(uint32_t events) override;
  void ScheduleRead();
  void RunRead();
  void FinishConnect();

  void ScheduleHandshake();
  void Handshake();
  void LeaveBacklog();
  void EndHandshake(HandshakeResult result);

  void ReadBatch();
  bool TakeUrgent();
  bool IsBeyondUse() const;
  void Gather(size_t received);
  void Decrypt();
  void Discard();
  bool Receive(Chain& into, size_t limit);
  bool Splice(Block* pipe, size_t limit);
  bool NoteRead(ssize_t result, int error, size_t asked);

  void RunFlush();
  void Write(bool more = false);
  void WriteUrgent();
  void SendFin();

  void BeginFlushing();
  void BeginLinger();
  bool MayStall() const;
  void WatchProgress();
  void SetProgressTimer();
  void CheckProgress();
  void CloseSocket(bool abortive);
  void Fail(int error);

  IoContext& io_;
  Handler* handler_;
  std::unique_ptr<tls::Session> tls_;
  std::unique_ptr<Work> work_;
  std::unique_ptr<Activity> activity_;
  ReadSize read_size_;
  Fd fd_;
  int16_t error_ = 0;
  uint16_t keepalive_seconds_ = 0;  // As the socket has it.
  State state_;
  Side side_;
  Protocol protocol_ = Protocol::kHttp1;
  SocketBuffers buffers_;
  bool readable_ : 1 = false;
  bool writable_ : 1 = true;
  bool hung_up_ : 1 = false;  // A close or an error waits behind the unread bytes.
  bool broken_ : 1 = false;   // Nothing more can be sent.
  bool socket_ended_ : 1 = false;
  bool input_ended_ : 1 = false;
  bool output_ended_ : 1 = false;
  bool fin_sent_ : 1 = false;
  bool aborted_ : 1 = false;
  bool resumed_ : 1 = false;
  bool heard_ : 1 = false;       // Since the last check of progress.
  bool tail_held_ : 1 = false;   // The kernel may be holding the tail of a write for the next.
  bool corked_ : 1 = false;      // The same by TCP_CORK, until the end of the turn.
  bool in_backlog_ : 1 = false;  // A client's handshake has yet to begin.
  bool spliced_ : 1 = false;     // The last read was.
  bool urgent_ : 1 = false;      // The peer has sent urgent data, at which every read stops.
  bool resets_on_close_ : 1 = false;
  bool awaits_input_ : 1 = false;
};

}  // namespace outrider

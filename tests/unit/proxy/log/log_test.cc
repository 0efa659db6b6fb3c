#include "proxy/log/log.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "proxy/log/quote.h"

namespace outrider {
namespace {

using ::testing::EndsWith;
using ::testing::MatchesRegex;

std::string Quoted(std::string_view text) {
  std::string out;
  AppendQuoted(out, text);
  return out;
}

TEST(AppendQuoted, EscapesQuotesAndBackslashes) {
  EXPECT_EQ(Quoted(""), R"("")");
  EXPECT_EQ(Quoted(R"(a "b" \c)"), R"("a \"b\" \\c")");
}

TEST(AppendQuoted, LeavesOnlyPrintableAscii) {
  EXPECT_EQ(Quoted({"\0\n\x1b\x7f\xff", 5}), R"("\u0000\u000a\u001b\u007f\u00ff")");
}

// Standard error is a pipe for the length of the test.
class LogTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(pipe(pipe_), 0);
    fcntl(pipe_[0], F_SETFL, O_NONBLOCK);
    dup2(pipe_[1], STDERR_FILENO);
  }

  void TearDown() override {
    dup2(real_stderr_, STDERR_FILENO);
    for (const int fd : {real_stderr_, pipe_[0], pipe_[1]}) close(fd);
    SetLogThreshold(Severity::kInfo);
  }

  size_t capacity() const { return fcntl(pipe_[0], F_GETPIPE_SZ); }

  std::string Written() {
    FlushLog(std::chrono::seconds(20));
    return Read();
  }

  std::string Read() {
    std::string text(capacity(), '\0');
    text.resize(std::max<ssize_t>(read(pipe_[0], text.data(), text.size()), 0));
    return text;
  }

 private:
  const int real_stderr_ = dup(STDERR_FILENO);
  int pipe_[2] = {-1, -1};
};

TEST_F(LogTest, WritesOneLogfmtLine) {
  Log(Severity::kWarning, "listening", {{"address", "[::1]:80"}});
  EXPECT_THAT(Written(), MatchesRegex("time=[0-9-]{10}T[0-9:]{8}\\.[0-9]{3}Z level=warning "
                                      "msg=listening address=\\[::1\\]:80\n"));
}

TEST_F(LogTest, AValueCannotForgeAFieldOrALine) {
  Log(Severity::kInfo, "two words", {{"a", ""}, {"b", "x=y"}, {"c", "\nlevel"}, {"d", "\""}});
  EXPECT_THAT(Written(), EndsWith(R"( msg="two words" a="" b="x=y" c="\u000alevel" d="\"")"
                                  "\n"));
}

TEST_F(LogTest, LeavesOutWhatIsBelowTheThreshold) {
  SetLogThreshold(Severity::kError);
  Log(Severity::kWarning, "quiet");
  LogThrottled(Severity::kWarning, "quiet");
  EXPECT_EQ(Written(), "");
  Log(Severity::kError, "loud");
  EXPECT_THAT(Written(), EndsWith("msg=loud\n"));
}

// The throttle is per thread, so these two use a new one.
TEST_F(LogTest, ThrottlesToTenLinesASecond) {
  const auto began = std::chrono::steady_clock::now();
  std::thread([] {
    for (int i = 0; i < 500; ++i) LogThrottled(Severity::kError, "again");
  }).join();
  const auto periods = 1 + (std::chrono::steady_clock::now() - began) / std::chrono::seconds(1);
  const auto lines = std::ranges::count(Written(), '\n');
  EXPECT_GE(lines, 10);
  EXPECT_LE(lines, 10 * periods);
}

TEST_F(LogTest, DropsAndCountsRatherThanWaitForAStalledReader) {
  constexpr int kLines = 2 * kLogQueueSize / 1000;
  for (int i = 0; i < kLines; ++i) Log(Severity::kInfo, std::string(1000, 'x'));
  std::string text;
  while (!text.ends_with('\n') || text.find("count=") == std::string::npos) text += Read();
  const int dropped = std::stoi(text.substr(text.rfind('=') + 1));
  EXPECT_GT(dropped, 0);
  EXPECT_EQ(std::ranges::count(text, '\n') - 1 + dropped, kLines);
  Log(Severity::kInfo, "again");
  EXPECT_THAT(Written(), EndsWith("msg=again\n"));
}

}  // namespace
}  // namespace outrider

#include "proxy/log/access_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

namespace outrider {
namespace {

std::string Contents(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

// Its length does not divide the queue's, so some line straddles the ring's end.
std::string Line(size_t queue, size_t number) {
  return std::to_string(queue) + " " + std::to_string(number) + " " + std::string(997, 'x') + "\n";
}

// Checks that the lines are whole and each queue's in order, and counts them.
size_t CountLines(const std::string& text) {
  std::istringstream lines(text);
  std::array<size_t, 2> next = {};
  size_t count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    size_t queue = 0;
    size_t number = 0;
    std::istringstream(line) >> queue >> number;
    EXPECT_EQ(line + "\n", Line(queue, number));
    EXPECT_LE(std::exchange(next.at(queue), number + 1), number);
  }
  return count;
}

TEST(AccessLog, AppendsToTheFileAndWritesWhatIsQueuedBeforeItEnds) {
  const std::string path = ::testing::TempDir() + "appended.log";
  std::ofstream(path) << "old\n";
  AccessLog::Open(path, 1).value()->Push(0, "new\n");
  EXPECT_EQ(Contents(path), "old\nnew\n");
}

TEST(AccessLog, NamesAFileThatItCannotOpen) {
  EXPECT_THAT(AccessLog::Open("/nonexistent/a.log", 1).status().ToString(),
              ::testing::HasSubstr("/nonexistent/a.log: No such file or directory"));
}

TEST(AccessLog, EveryLineOfEveryWorkerIsWrittenWholeOrCountedAsDropped) {
  constexpr size_t kLines = 4000;
  const std::string path = ::testing::TempDir() + "busy.log";
  std::ofstream(path).close();
  auto log = AccessLog::Open(path, 2).value();
  const auto work = [&](size_t queue) {
    for (size_t number = 0; number < kLines; ++number) {
      log->Push(queue, Line(queue, number));
      if (number % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  const uint64_t dropped = log->dropped();
  log.reset();
  EXPECT_EQ(CountLines(Contents(path)) + dropped, 2 * kLines);
}

TEST(AccessLog, DropsAndCountsRatherThanWaitForAStalledReader) {
  constexpr size_t kLines = 4 * AccessLog::kQueueSize / 1000;
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  auto log = AccessLog::Open("/proc/self/fd/" + std::to_string(ends[1]), 1).value();
  std::ifstream reader("/proc/self/fd/" + std::to_string(ends[0]));
  for (const int fd : ends) close(fd);

  for (size_t number = 0; number < kLines; ++number) log->Push(0, Line(0, number));
  const uint64_t dropped = log->dropped();
  EXPECT_GT(dropped, 0);

  const std::jthread closer([&] { log.reset(); });
  EXPECT_EQ(CountLines((std::ostringstream() << reader.rdbuf()).str()) + dropped, kLines);
}

}  // namespace
}  // namespace outrider

#include "proxy/event/loop.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "tests/unit/proxy/event/turns.h"

namespace outrider {
namespace {

using std::chrono::milliseconds;

class LoopTest : public ::testing::Test {
 protected:
  // Writes its letter to `trace_` when its task or its timer runs.
  struct Job {
    Job(LoopTest& test, char letter)
        : test(test), letter(letter), timer(test.loop_.timers(), Callback::To<&Job::Run>(this)) {}

    void Run() {
      test.trace_ += letter;
      if (then) then();
    }

    LoopTest& test;
    char letter;
    std::function<void()> then;
    Task task{TaskName::kPool, Callback::To<&Job::Run>(this)};
    Timer timer;
  };

  Job& NewJob(char letter) { return jobs_.emplace_back(*this, letter); }

  Job& Schedule(char letter, TaskClass task_class) {
    Job& job = NewJob(letter);
    loop_.Schedule(job.task, task_class);
    return job;
  }

  std::string TraceOfTurn() {
    Turn(loop_);
    return std::exchange(trace_, "");
  }

  const std::unique_ptr<Loop> owner_ = Loop::Create().value();
  Loop& loop_ = *owner_;
  std::deque<Job> jobs_;
  std::string trace_;
};

TEST_F(LoopTest, ATurnRunsTimersThenEachClassAndFlushesBeforeHeavyWork) {
  Schedule('h', TaskClass::kHeavy).then = [&] { loop_.ScheduleFlush(NewJob('F').task); };
  loop_.ScheduleFlush(NewJob('f').task);
  Schedule('b', TaskClass::kBulk);
  Schedule('1', TaskClass::kNormal);
  Schedule('2', TaskClass::kNormal);
  Schedule('u', TaskClass::kUrgent);
  NewJob('t').timer.Set(loop_.now());
  EXPECT_EQ(TraceOfTurn(), "tu12bfhF");
}

TEST_F(LoopTest, RunsOneHeavyTaskPerTurn) {
  for (const char letter : {'1', '2'}) Schedule(letter, TaskClass::kHeavy);
  EXPECT_EQ(TraceOfTurn(), "1");
  Schedule('n', TaskClass::kNormal);
  EXPECT_EQ(TraceOfTurn(), "n2");
}

TEST_F(LoopTest, NoClassStarvesWhileEveryClassHasEndlessWork) {
  constexpr std::string_view kLetters = "unbh";
  for (size_t i = 0; i < kLetters.size(); ++i) {
    const auto task_class = static_cast<TaskClass>(i);
    Job& job = Schedule(kLetters[i], task_class);
    job.then = [this, &job, task_class] { loop_.Schedule(job.task, task_class); };
  }
  Job& clock = NewJob('t');
  clock.then = [&] { clock.timer.Set(MonotonicTime()); };
  clock.then();
  for (int turn = 0; turn < 3; ++turn) {
    std::string trace = TraceOfTurn();
    trace.erase(std::unique(trace.begin(), trace.end()), trace.end());
    EXPECT_EQ(trace, "tunbh");
  }
}

TEST_F(LoopTest, BulkTasksOverTheBudgetTakeTurns) {
  const std::string letters = "abcdefghijklmnopqrstuvwxyz";
  for (const char letter : letters) {
    Job& job = Schedule(letter, TaskClass::kBulk);
    job.then = [this, &job] { loop_.Schedule(job.task, TaskClass::kBulk); };
  }
  std::string trace = TraceOfTurn();
  EXPECT_LT(trace.size(), letters.size());
  while (trace.size() < 2 * letters.size()) trace += TraceOfTurn();
  EXPECT_EQ(trace.substr(0, 2 * letters.size()), letters + letters);
}

TEST_F(LoopTest, SchedulingAWaitingTaskChangesNothing) {
  Job& first = Schedule('1', TaskClass::kNormal);
  Schedule('2', TaskClass::kNormal);
  loop_.Schedule(first.task, TaskClass::kBulk);
  EXPECT_EQ(TraceOfTurn(), "12");
}

TEST_F(LoopTest, ATaskMayCancelOrDestroyThoseBehindIt) {
  Job& first = Schedule('1', TaskClass::kNormal);
  Job& cancelled = Schedule('2', TaskClass::kNormal);
  auto destroyed = std::make_unique<Job>(*this, '3');
  loop_.Schedule(destroyed->task, TaskClass::kNormal);
  Schedule('4', TaskClass::kNormal);
  first.then = [&] {
    cancelled.task.Cancel();
    destroyed.reset();
  };
  EXPECT_EQ(TraceOfTurn(), "14");
}

TEST_F(LoopTest, FreesARetiredObjectOnlyAfterTheTurn) {
  auto object = std::make_shared<int>();
  const std::weak_ptr<int> watcher = object;
  Schedule('r', TaskClass::kUrgent).then = [&] {
    loop_.Retire(std::make_unique<std::shared_ptr<int>>(std::move(object)));
  };
  Schedule('h', TaskClass::kHeavy).then = [&] { EXPECT_FALSE(watcher.expired()); };
  EXPECT_EQ(TraceOfTurn(), "rh");
  EXPECT_TRUE(watcher.expired());
}

TEST_F(LoopTest, SleepsUntilATimerIsDue) {
  const MonotonicTime deadline = loop_.now() + milliseconds(5);
  Job& job = NewJob('t');
  job.timer.Set(deadline);
  job.then = [&] { loop_.Stop(); };
  loop_.Run();
  EXPECT_GE(loop_.now(), deadline);
}

TEST_F(LoopTest, RecordsHowLongATaskWaitedAndRanUnderItsNameAndClass) {
  Schedule('s', TaskClass::kNormal).then = [] { std::this_thread::sleep_for(milliseconds(2)); };
  Schedule('w', TaskClass::kBulk);
  Turn(loop_);
  const auto& by_class = loop_.stats()[static_cast<size_t>(TaskName::kPool)];
  const TaskTimes& slow = by_class[static_cast<size_t>(TaskClass::kNormal)];
  const TaskTimes& waiting = by_class[static_cast<size_t>(TaskClass::kBulk)];
  EXPECT_EQ(slow.run.total(), 1);
  EXPECT_GE(slow.run.sum(), 2'000'000);
  EXPECT_GE(waiting.latency.sum(), 2'000'000);
}

TEST_F(LoopTest, RunsEveryThreadsMessagesInTheOrderPosted) {
  constexpr int kMessages = 2000;
  std::array<int, 3> received = {};
  size_t finished = 0;
  std::vector<std::jthread> senders;
  for (int& count : received) {
    senders.emplace_back([&] {
      for (int i = 0; i < kMessages; ++i) loop_.Post([&count, i] { EXPECT_EQ(count++, i); });
      loop_.Post([&] {
        if (++finished == received.size()) loop_.Stop();
      });
    });
  }
  loop_.Run();
  EXPECT_EQ(received, (std::array{kMessages, kMessages, kMessages}));
}

TEST_F(LoopTest, AMessagePostedByAMessageWakesTheLoop) {
  loop_.Post([&] {
    loop_.Post([&] {
      trace_ += 'm';
      loop_.Stop();
    });
  });
  loop_.Run();
  EXPECT_EQ(trace_, "m");
}

}  // namespace
}  // namespace outrider

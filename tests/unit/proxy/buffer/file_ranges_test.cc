#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <string>

#include "proxy/buffer/chain.h"

namespace outrider {
namespace {

// Empties `chain`, showing each file range in brackets.
std::string SpellRanges(Chain& chain) {
  std::string text;
  while (!chain.empty()) {
    const bool range = chain.begin().in_file();
    if (range && !chain.Load(chain.front_range().size)) return text + "failed";
    text.append(range ? "[" : "").append(chain.front()).append(range ? "]" : "");
    chain.Drop(chain.front().size());
  }
  return text;
}

class FileRangeTest : public ::testing::Test {
 protected:
  FileRangeTest() { EXPECT_EQ(write(*fd_, "0123456789", 10), 10); }
  ~FileRangeTest() override { close(*fd_); }

  const std::shared_ptr<const int> fd_ = std::make_shared<int>(memfd_create("range", 0));
  Chain range_{fd_, 1, 8};
};

TEST_F(FileRangeTest, ARangeSurvivesSplittingDroppingSharingAndCompacting) {
  Chain out("<");
  out.MoveFrom(range_, 3);
  out.Append("|");
  range_.Drop(1);
  out.ShareFrom(range_);
  out.Append(">");
  out.Compact();
  EXPECT_EQ(SpellRanges(out), "<[123]|[5678]>");
  EXPECT_EQ(SpellRanges(range_), "[5678]");
}

TEST_F(FileRangeTest, OnlyPartsThatMeetAreJoined) {
  Chain out;
  out.MoveFrom(range_, 2);
  out.MoveFrom(range_, 2);
  range_.Drop(1);
  out.MoveFrom(range_, 1);
  out.MoveFrom(range_);
  EXPECT_EQ(SpellRanges(out), "[1234][678]");
}

TEST_F(FileRangeTest, ARangeHoldsItsFileAndNoMemory) {
  Chain out;
  out.MoveFrom(range_, 1);
  EXPECT_EQ(BlockPool::Local().usage().in_use_bytes.value(), 0);
  out.Append("own");
  EXPECT_EQ(out.held(), 3);
  range_.Clear();
  EXPECT_EQ(fd_.use_count(), 2);
  out.Clear();
  EXPECT_EQ(fd_.use_count(), 1);
}

TEST_F(FileRangeTest, ACopyIsLentAndNeverWrittenTo) {
  const std::string copy(10000, 'c');
  Chain lent(fd_, std::string_view(copy).substr(0, 9000));
  Chain out;
  out.MoveFrom(lent, 4000);
  out.MoveFrom(lent);
  out.Append("own");
  out.Compact();
  EXPECT_EQ(out.front().data(), copy.data());
  EXPECT_EQ(out.held(), 3);
  EXPECT_EQ(SpellRanges(out), std::string(9000, 'c') + "own");
  EXPECT_EQ(copy, std::string(10000, 'c'));
  EXPECT_EQ(fd_.use_count(), 2);
}

TEST_F(FileRangeTest, LoadingAPartLeavesTheRestInPlace) {
  range_.Append(">");
  ASSERT_TRUE(range_.Load(3));
  EXPECT_EQ(range_.size(), 9);
  EXPECT_EQ(SpellRanges(range_), "123[45678]>");
}

TEST_F(FileRangeTest, AFileThatHasShrunkIsFoundOutAndNothingIsLost) {
  ASSERT_EQ(ftruncate(*fd_, 9), 0);
  EXPECT_TRUE(range_.FileIsWhole(1));
  ASSERT_EQ(ftruncate(*fd_, 8), 0);
  EXPECT_FALSE(range_.FileIsWhole(2));
  EXPECT_FALSE(range_.Load(8));
  EXPECT_EQ(range_.front_range().size, 8);
}

}  // namespace
}  // namespace outrider

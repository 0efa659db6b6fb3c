#include "proxy/net/buffer_lender.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace outrider {
namespace {

class BufferLenderTest : public testing::Test {
 protected:
  static constexpr int64_t kCapacity = int64_t{64} << 20;
  static constexpr uint64_t kFast = uint64_t{1} << 30;

  BufferLenderTest() { lender_.SetCapacity(kCapacity); }

  // Has that many more transfers each take all that they may. Returns the sum beyond their least.
  int64_t Borrow(size_t transfers, uint64_t moved) {
    int64_t sum = 0;
    for (size_t i = 0; i < transfers; ++i) {
      const size_t allowance = lender_.Affordable(/*loan=*/0, moved);
      lender_.Update(loans_.emplace_back(), allowance);
      sum += static_cast<int64_t>(allowance - BufferLender::kLeast);
    }
    return sum;
  }

  BufferLender lender_;
  std::vector<int64_t> loans_;
};

TEST_F(BufferLenderTest, StalledTransfersShareAThirdAndLeaveTheRestForFastOnes) {
  EXPECT_LE(Borrow(2000, /*moved=*/0), kCapacity / 3);
  EXPECT_EQ(lender_.opening(), BufferLender::kLeast);
  EXPECT_GT(lender_.Affordable(/*loan=*/0, kFast), size_t{2} << 20);
}

TEST_F(BufferLenderTest, FastTransfersNeverBorrowMoreThanThereIs) {
  EXPECT_LE(Borrow(2000, kFast), kCapacity);
  EXPECT_EQ(lender_.Affordable(/*loan=*/0, kFast), BufferLender::kLeast);
  EXPECT_TRUE(lender_.overdrawn());
}

TEST_F(BufferLenderTest, WhatIsGivenBackIsLentAgain) {
  const size_t first = lender_.opening();
  Borrow(2000, kFast);
  for (int64_t& loan : loans_) lender_.Update(loan, 0);
  EXPECT_EQ(lender_.opening(), first);
  EXPECT_FALSE(lender_.overdrawn());
}

TEST_F(BufferLenderTest, WhatIsHeldOutsideLoansCannotBeLent) {
  const size_t first = lender_.opening();
  lender_.NoteHeld(kCapacity);
  EXPECT_EQ(lender_.Affordable(/*loan=*/0, kFast), BufferLender::kLeast);
  lender_.NoteHeld(0);
  EXPECT_EQ(lender_.opening(), first);
}

TEST_F(BufferLenderTest, ATransfersOwnLoanDoesNotCountAgainstIt) {
  const size_t allowance = lender_.opening();
  Borrow(1, /*moved=*/0);
  EXPECT_EQ(lender_.Affordable(loans_[0], /*moved=*/0), allowance);
}

TEST_F(BufferLenderTest, TheFirstWindowShrinksAtOnceAndGrowsBackSlowly) {
  const size_t first = lender_.first_window();
  lender_.CountStreams(2000);
  EXPECT_EQ(lender_.first_window(), BufferLender::kLeast);
  lender_.CountStreams(-2000);
  lender_.Tick();
  EXPECT_EQ(lender_.first_window(), BufferLender::kLeast);
  for (int i = 0; i < 200; ++i) lender_.Tick();
  EXPECT_EQ(lender_.first_window(), first);
}

}  // namespace
}  // namespace outrider
